"""`[limits]`, on real nodes and in the ledger alone."""

import asyncio
import threading

from gavel.cluster.nodes.term import Term
from gavel.coordinator.ledger import Ledger
from gavel.coordinator.market.track_record import DaySpending
from gavel.coordinator.state import GoalState
from gavel.coordinator.team import Team
from gavel.intake.submission import Submission, new_id
from gavel.protocols import events as ev
from gavel.protocols.award import Sealed, Tally
from gavel.protocols.commands import Resume, Submit
from gavel.protocols.config import Config
from gavel.protocols.config.limits import LimitsConfig
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.goal import Budget, GoalSpec
from support.api import api, finished, one_task
from support.endpoint import Says

# A dollar for each thousand tokens of output, so a call's worst case is ten cents.
MODELS = {"fake": {"input_usd_per_mtok": 0, "output_usd_per_mtok": 1000, "max_output_tokens": 100}}
DAY = 86_400


def dime(request):
    return Says("Hello.", usage=(0, 100))


async def today(client):
    return round((await client.get("/me")).json()["today"]["usd"], 6)


async def restart_coordinator(market):
    await market.stop(next(name for name in market.nodes if name.startswith("coordinator")))
    await market.start()


async def test_no_way_in_passes_the_limit_of_a_goal(link, tmp_path, endpoint):
    endpoint.handler = dime
    limits = {"goal_usd": 0.5, "goal_minutes": 600}
    async with api(link, tmp_path, endpoint, models=MODELS, limits=limits) as web:
        paused = await finished(web.ann, one_task(budget={"usd": 0.01}))
        path, more = f"/goals/{paused['id']}", {"budget": {"usd": 0.6}}
        for route, body in [
            ("/goals", one_task(**more)),
            (f"{path}/resume", more),
            (f"{path}/fork", {"task": "a", **more}),
        ]:
            refused = await web.ann.post(route, json=body)
            assert (refused.status_code, "goal_usd" in refused.text) == (400, True)
        lowered = {"usd": 0.5, "tokens": None, "minutes": 60, "unpriced": []}
        assert (await finished(web.ann, one_task()))["budget"] == lowered

        await web.market.goals.command(paused["id"], Resume(budget=Budget(usd=9)))
        assert (await finished(web.ann, paused["id"]))["budget"] == lowered
        direct = await web.market.submit("Greet.", tasks=one_task()["tasks"], budget={"usd": 9})
        assert (await web.market.state(direct)).budget.usd == 0.5


async def test_daily_limits_hold_across_goals_restarts_and_deletions(link, tmp_path, endpoint):
    endpoint.handler = dime
    limits = {"user_day_usd": 0.35, "day_usd": 0.55}
    async with api(link, tmp_path, endpoint, models=MODELS, limits=limits) as web:
        goals = await asyncio.gather(*(finished(web.ann, one_task()) for _ in range(6)))
        assert sorted(goal["status"] for goal in goals) == ["done"] * 3 + ["paused"] * 3
        paused = next(goal for goal in goals if goal["status"] == "paused")
        assert "daily limit of the user ann" in paused["reason"]
        assert "$0.3000 of $0.3500" in paused["reason"]

        for goal in goals:
            if goal["status"] == "done":
                assert (await web.ann.delete(f"/goals/{goal['id']}")).status_code == 204
        await restart_coordinator(web.market)
        await web.ann.post(f"/goals/{paused['id']}/resume")
        assert (await finished(web.ann, paused["id"]))["reason"] == paused["reason"]

        wide = one_task() | {"tasks": [{"id": n, "skill": "write", "do": "Hi."} for n in "abcd"]}
        bobs = await finished(web.bob, wide)
        assert ("daily limit of this Gavel" in bobs["reason"], bobs["spent_usd"]) == (True, 0.2)
        await restart_coordinator(web.market)
        await web.bob.post(f"/goals/{bobs['id']}/resume")
        await finished(web.bob, bobs["id"])
        assert (await today(web.ann), await today(web.bob), len(endpoint.requests)) == (0.3, 0.2, 5)


async def test_an_abandoned_award_still_counts_once_its_goal_is_deleted(link, tmp_path, endpoint):
    release = False

    async def handler(request):
        while not release:
            await asyncio.sleep(0.01)
        return dime(request)

    endpoint.handler = handler
    async with api(link, tmp_path, endpoint, models=MODELS, limits={"day_usd": 0.15}) as web:
        market = web.market
        first = (await web.ann.post("/goals", json=one_task())).json()["id"]
        while not endpoint.requests:
            await asyncio.sleep(0.01)
        await market.stop(next(name for name in market.nodes if name.startswith("coordinator")))
        second = new_id()
        await Submission(market.goals, second, "bob").send(GoalSpec(**one_task()), {})
        # With no agents alive, a deletion takes the open award with it.
        await market.goals.delete(first, agents_alive=False)
        release = True
        await market.start()
        assert "daily limit" in (await market.result(second)).reason
        assert (await today(web.ann), len(endpoint.requests)) == (0.1, 1)


async def test_a_successor_counts_goals_that_it_has_not_adopted_yet(
    link, tmp_path, endpoint, monkeypatch
):
    release, adopt = threading.Event(), Term._adopt
    endpoint.handler = lambda request: release.wait(60) and dime(request)
    async with api(link, tmp_path, endpoint, models=MODELS, limits={"day_usd": 0.25}) as web:
        market = web.market
        spender = await market.submit("Greet.", strategy="solo", tasks=one_task()["tasks"])
        while not endpoint.requests:
            await asyncio.sleep(0.01)

        async def all_but_the_spender(term, goal):
            if goal != spender:
                await adopt(term, goal)

        monkeypatch.setattr(Term, "_adopt", all_but_the_spender)
        await restart_coordinator(market)
        wide = [{"id": name, "skill": "write", "do": "Hi."} for name in "abc"]
        other = await market.submit("Greet.", strategy="solo", tasks=wide)
        while not (awards := await market.events(other, "awarded")):
            await asyncio.sleep(0.01)
        release.set()
        assert len(awards) == 1


def test_an_award_is_held_over_midnight_and_charged_to_the_day_of_its_close():
    state, own = GoalState("g"), Cost(0, 10**6)
    state.apply(ev.Opened(submit=Submit(at=0, spec=GoalSpec(**one_task()), owner="ann")), 0)
    state.apply(ev.Started(task="a", arm="solo", review=False), 0)
    who = {"task": "a", "attempt": 0, "agent": "w", "specialist": "w", "model": "m"}

    def award(id, tokens):
        return ev.Awarded(award=id, priced=False, allowance=Cost(0, tokens), bids=(), **who)

    def close(id, tokens):
        return ev.Closed(award=id, tally=Tally(outcome=Sealed(), spent=Cost(0, tokens)))

    limits, spending = LimitsConfig(user_day_tokens=100), DaySpending()
    ledger = Ledger(Team.of(Config(limits=limits)), spending)
    for event in (award("a1", 50), close("a1", 40), award("a2", 30)):
        state.apply(event, DAY - 1)
        ledger.count(state, DAY - 1)
    assert ledger.uncommitted(own, "ann", DAY - 1).tokens == 30
    yesterday = spending.model_copy(deep=True)
    assert ledger.uncommitted(own, "ann", DAY).tokens == 70
    state.apply(close("a2", 20), DAY)
    ledger.count(state, DAY)
    assert [ledger.unspent(own, name, DAY).tokens for name in ("ann", "bob")] == [80, 100]

    for snapshot in (DaySpending(), yesterday, spending.model_copy(deep=True)):
        successor = Ledger(Team.of(Config(limits=limits)), snapshot)
        for _ in range(2):
            successor.take_up(state, FREE, DAY + 1)
        assert successor.uncommitted(own, "ann", DAY + 1).tokens == 80
