"""How long and how often the pure coordinator tries a model that is out, on a simulated clock."""

import pytest

from gavel.coordinator.core import Coordinator
from gavel.coordinator.market.track_record import TrackRecord
from gavel.coordinator.state import GoalState
from gavel.protocols import messages as msg
from gavel.protocols.award import Award, Deferred, Delivered, Tally
from gavel.protocols.board import Dot
from gavel.protocols.commands import Resume, Submit
from gavel.protocols.config import Config
from gavel.protocols.cost import FREE, NANO, Cost, Price
from gavel.protocols.goal import GoalSpec
from gavel.protocols.ports import Stored
from gavel.protocols.product import Product
from gavel.views.result import result_of

FOR_EVER = float("inf")


class Outage:
    """The model `out` fails until a time. The other, if there is one, is `cheap` or `dear`."""

    def __init__(self, until, why="outage", wait_seconds=0, charged=FREE, other=None):
        self.now, self.until, self.charged = 0.0, until, charged
        self.fault = Deferred(why=why, reason="It is out.", wait_seconds=wait_seconds)
        self.core = Coordinator("c", Config(), TrackRecord(), self.now)
        prices = {"out": 10} | ({other: 1 if other == "cheap" else 100} if other else {})
        offers = tuple(msg.Offer(model, Price(usd, usd), 100, 64) for model, usd in prices.items())
        profile = msg.Profile(specialist="s", description="", skills=("k",), slots=8, offers=offers)
        self.core.receive(msg.Heartbeat(agent="a", profile=profile, awards=()), self.now)
        self.tries, self.reasons, self.records = [], set(), []

    def submit(self, id):
        task = {"id": "t", "skill": "k", "do": "Do.", "checks": [{"contains": "x"}]}
        spec = GoalSpec.model_validate({"goal": "Go.", "strategy": "solo", "tasks": [task]})
        self.core.adopt(state := GoalState(id), None, {}, self.now)
        self.core.command(id, 1, Submit(spec=spec, at=self.now), self.now)
        return state

    def run(self, state, until=7200):
        while state.status == "running" and self.now < until:
            turn = self.core.turn(self.now)
            self.records += [Stored("", 0, body) for body in turn.bodies.values()]
            for _, call in turn.calls:
                self.core.receive(msg.Bid(auction=call.auction, agent="a", free_slots=8), self.now)
            for award in (sent for _, sent in turn.sends if isinstance(sent, Award)):
                self.tries.append((award.model, self.now))
                report = msg.Report(goal=award.goal, award=award.id, tally=self._tally(award))
                self.core.receive(report, self.now)
            if not turn.calls and not turn.sends:
                self.reasons.add(result_of(state).reason)
                self.now += 1
                self.core.tick()
        return state

    def _tally(self, award):
        if award.model == "out" and self.now < self.until:
            return Tally(outcome=self.fault, spent=self.charged, started=True)
        failures = ("Wrong.",) * (award.model == "cheap")
        outcome = Delivered(product=Product(answer="x"), dot=Dot(award.id, 1), failures=failures)
        return Tally(outcome=outcome, started=True, progressed=True, replied=True)


def test_five_minutes_of_overload_are_waited_out_in_a_few_tries():
    outage = Outage(300)
    state = outage.run(outage.submit("g"))

    assert (state.status, state.tasks["t"].attempts_used) == ("done", 1)
    assert outage.now < 335
    assert len(outage.tries) < 30
    assert "Waiting to try again. It is out." in outage.reasons


@pytest.mark.parametrize("why", ["outage", "rate_limited"])
def test_a_goal_pauses_only_after_half_an_hour(why):
    outage = Outage(FOR_EVER, why)
    state = outage.run(outage.submit("g"))

    assert state.status == "paused"
    assert 1800 <= outage.now < 2000
    assert len(outage.tries) < 50


@pytest.mark.parametrize("usd", [0.01, 0.5, 1])
def test_calls_that_stay_charged_are_spread_so_that_the_budget_outlasts_an_outage(usd):
    outage = Outage(240, charged=Cost(int(usd * NANO), 100))
    assert outage.run(outage.submit("g")).status == "done"


def test_a_resume_tries_a_model_that_had_asked_for_a_very_long_wait():
    outage = Outage(1, "rate_limited", wait_seconds=3000)
    state = outage.run(outage.submit("g"))
    assert state.status == "paused"
    outage.now += 2
    (state := GoalState("g")).replay(outage.records)
    outage.core.adopt(state, None, {}, outage.now)
    outage.core.command("g", 2, Resume(), outage.now)
    assert outage.run(state).status == "done"


@pytest.mark.parametrize("why", ["outage", "rate_limited"])
def test_the_time_that_an_endpoint_names_holds_for_every_goal(why):
    outage = Outage(1, why, wait_seconds=45)
    outage.run(outage.submit("first"), until=5)
    outage.reasons.clear()

    assert outage.run(outage.submit("second")).status == "done"
    assert [at for _, at in outage.tries] == [0, 45, 45]
    assert "Waiting to try again. It is out." in outage.reasons


@pytest.mark.parametrize(("other", "status"), [(None, "paused"), ("dear", "done")])
def test_a_wait_beyond_patience_is_not_begun(other, status):
    outage = Outage(FOR_EVER, "rate_limited", wait_seconds=3000, other=other)
    assert outage.run(outage.submit("g")).status == status
    assert outage.now < 5


@pytest.mark.parametrize("why", ["outage", "rate_limited", "unreachable"])
def test_another_model_takes_over(why):
    outage = Outage(FOR_EVER, why, other="dear")
    assert outage.run(outage.submit("g")).status == "done"
    assert [model for model, _ in outage.tries] == ["out", "out", "dear"]


def test_an_outage_does_not_send_a_task_back_to_the_model_that_failed_it():
    outage = Outage(600, other="cheap")
    state = outage.run(outage.submit("g"))
    assert (state.status, state.tasks["t"].attempts_used) == ("done", 2)


@pytest.mark.parametrize(("has_answered", "status"), [(False, "paused"), (True, "done")])
def test_an_address_that_has_never_answered_is_taken_for_a_mistake(has_answered, status):
    outage = Outage(0, "unreachable")
    if has_answered:
        outage.run(outage.submit("earlier"))
    outage.until = 120

    assert outage.run(outage.submit("g")).status == status
    assert has_answered or outage.now < 30
