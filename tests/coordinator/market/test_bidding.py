"""Who wins the work, in the pure coordinator with the test as its one agent."""

import cProfile
import random
from collections import Counter

import pytest

from gavel.coordinator.core import Coordinator
from gavel.coordinator.market.strategy import pick_arm
from gavel.coordinator.market.track_record import ArmScore, TrackRecord
from gavel.coordinator.state import GoalState
from gavel.protocols import messages as msg
from gavel.protocols.award import Award, Deferred, Delivered, Tally
from gavel.protocols.board import Dot
from gavel.protocols.commands import Submit
from gavel.protocols.config import Config
from gavel.protocols.cost import Cost, Price
from gavel.protocols.goal import GoalSpec
from gavel.protocols.product import Product


class Floor:
    """Models are given as dollars per million tokens. Each solves all unless `skill` says less."""

    def __init__(self, prices, **market):
        self.now, self.rng = 0.0, random.Random(1)
        self.core = Coordinator("c", Config(market=market), TrackRecord(), self.now)
        self.skill, self.tokens, self.seconds, self.faults = {}, {}, {}, {}
        self.offers, self.calls = {}, 0
        for model, usd in prices.items():
            self.join(model, usd)

    def join(self, model, usd):
        self.offers[model] = msg.Offer(model, None if usd is None else Price(usd, usd), 100, 64)
        offers = tuple(self.offers.values())
        profile = msg.Profile(specialist="s", description="", skills=("k",), slots=8, offers=offers)
        self.core.roster.forget_unheard_since(float("inf"))
        self.core.receive(msg.Heartbeat(agent="a", profile=profile, awards=()), self.now)

    def task(self):
        """Run a goal of one checked task, and return the models of its awards."""
        id, models = f"g{len(self.core.record.counted)}", []
        task = {"id": "t", "skill": "k", "do": "Do.", "checks": [{"contains": "x"}]}
        spec = GoalSpec.model_validate({"goal": "Go.", "strategy": "solo", "tasks": [task]})
        self.core.adopt(GoalState(id), None, {}, self.now)
        self.core.command(id, 1, Submit(spec=spec, owner="o", at=self.now), self.now)
        for _ in range(200):
            turn = self.core.turn(self.now)
            if turn.rested:
                return models
            self.calls += len(turn.calls)
            for _, call in turn.calls:
                self.core.receive(msg.Bid(auction=call.auction, agent="a", free_slots=8), self.now)
            for award in (sent for _, sent in turn.sends if isinstance(sent, Award)):
                models.append(award.model)
                self.now += self.seconds.get(award.model, 1)
                report = msg.Report(goal=id, award=award.id, tally=self._tally(award))
                self.core.receive(report, self.now)
            if not turn.calls and not turn.sends:
                self.now += 1
                self.core.tick()
        raise AssertionError("the goal never came to rest")

    def _tally(self, award):
        if faults := self.faults.get(award.model):
            outcome = Deferred(why=faults.pop(), reason="", wait_seconds=1)
            return Tally(outcome=outcome, spent=Cost(0, 50_000), started=True)
        solved = self.rng.random() < self.skill.get(award.model, 1)
        outcome = Delivered(
            product=Product(answer="x"),
            dot=Dot(award.id, 1),
            failures=() if solved else ("Wrong.",),
            checked=True,
        )
        spent = Cost(0, self.tokens.get(award.model, 400))
        return Tally(outcome=outcome, spent=spent, started=True, progressed=True)

    def firsts(self, tasks):
        return Counter(self.task()[0] for _ in range(tasks))


@pytest.mark.parametrize("rival_usd", [1, 3, 40])
def test_a_bidder_that_turns_bad_loses_its_work_and_wins_it_back(rival_usd):
    floor = Floor({"a": 1, "rival": rival_usd})
    floor.skill["rival"] = 0.8
    assert floor.firsts(100)["a"] > 70
    floor.skill["a"] = 0
    assert floor.firsts(30)["a"] < 15
    assert floor.firsts(30)["a"] <= 5
    floor.skill["a"] = 1
    floor.firsts(30)
    assert floor.firsts(30)["a"] > 20


@pytest.mark.parametrize("usd", [0.5, 1, 1.2, None])
def test_a_newcomer_is_tried_after_a_long_and_perfect_history(usd):
    floor = Floor({"old": 1})
    floor.firsts(200)
    floor.join("new", usd)
    assert floor.firsts(3)["new"]


def test_a_failed_check_escalates_to_the_strong_rather_than_the_next_in_price():
    floor = Floor({"cheap": 1, "peer": 1.5, "strong": 40})
    floor.skill = {"cheap": 0, "peer": 0}
    first, *retries = floor.task()
    assert (first, retries[-1]) == ("cheap", "strong")
    assert "cheap" not in retries


def test_a_useless_free_model_neither_hides_other_prices_nor_takes_the_last_attempt():
    floor = Floor({"free": 0, "cheap": 1, "strong": 40})
    floor.skill = {"free": 0, "cheap": 0.75}
    floor.firsts(20)
    assert floor.firsts(60)["cheap"] > 45
    floor.skill = dict.fromkeys(floor.offers, 0)
    assert floor.task()[-1] != "free"


def test_a_verbose_model_is_judged_by_what_it_really_costs():
    floor = Floor({"verbose": 1, "terse": 2})
    floor.tokens["verbose"] = 8000
    assert floor.task() == ["verbose"]
    assert floor.firsts(40)["terse"] > 35


@pytest.mark.parametrize(
    ("prefer", "winner"), [("cost", "cheap"), ("quality", "strong"), ("speed", "quick")]
)
def test_prefer_changes_the_winner(prefer, winner):
    floor = Floor({"cheap": 1, "quick": 10, "strong": 30}, prefer=prefer)
    floor.skill = {"cheap": 0.75, "quick": 0.75}
    floor.seconds = {"cheap": 10, "quick": 1, "strong": 10}
    assert floor.firsts(100)[winner] > 60


@pytest.mark.parametrize("fault", ["rate_limited", "outage"])
def test_a_fault_of_the_endpoint_lowers_no_record(fault):
    floor = Floor({"a": 1, "b": 2})
    floor.firsts(5)
    floor.faults["a"] = [fault] * 2
    assert len(floor.task()) > 1
    for record in floor.core.record.bidders["k"]["s"].values():
        assert not record.failed
        assert record.first.wins == record.first.count
        assert record.first.tokens == pytest.approx(400 * record.first.measured)


def test_an_award_takes_no_more_work_after_a_thousand():
    floor = Floor({f"m{n}": 2**n for n in range(6)})

    def calls_in_a_task():
        with cProfile.Profile() as profile:
            floor.task()
        return sum(entry.callcount for entry in profile.getstats())

    floor.firsts(10)
    early = calls_in_a_task()
    floor.firsts(1000)
    assert calls_in_a_task() < 1.1 * early


class Listed(list):
    def since(self, start):
        return self[start:]


def picks(record, tasks, works):
    chosen = Counter()
    for n in range(tasks):
        arm = pick_arm(record, "k", ["solo", "reviewed", "swarm"])
        tokens = {"solo": 100, "reviewed": 200, "swarm": 300}[arm]
        record.counted.clear()
        record.count("g", Listed([ArmScore("k", arm, works(arm, n), tokens, 1)]))
        chosen[arm] += 1
    return chosen


def test_auto_does_not_leave_solo_for_an_unlucky_start():
    assert picks(TrackRecord(), 200, lambda arm, n: n % 20 != 0)["solo"] > 190


def test_auto_follows_the_arm_that_works_and_returns_to_the_cheapest():
    record = TrackRecord()
    assert picks(record, 60, lambda arm, n: arm == "swarm")["swarm"] > 45
    picks(record, 300, lambda arm, n: True)
    assert picks(record, 50, lambda arm, n: True)["solo"] > 45


@pytest.mark.parametrize(("seconds", "calls"), [(0.03, 3), (1, 12)])
def test_bids_stand_for_work_that_follows_at_once(seconds, calls):
    floor = Floor({"m": 1})
    floor.seconds["m"] = seconds
    assert [floor.task() for _ in range(12)] == [["m"]] * 12
    assert floor.calls == calls


def test_bids_that_stand_do_not_shut_out_a_newcomer():
    floor = Floor({"dear": 100})
    floor.seconds["dear"] = 0.001
    assert floor.task() == ["dear"]
    floor.join("cheap", 1)
    assert floor.task() == ["cheap"]
