"""Who gets the next free slot, what a waiting goal says, and what many open goals cost a turn."""

from collections import Counter

import pytest

from gavel.cluster.telemetry.market_watch import MarketWatch
from gavel.cluster.telemetry.metrics import Sheet
from gavel.coordinator import stopping
from gavel.coordinator.core import Coordinator
from gavel.coordinator.market.bidding import Bidding
from gavel.coordinator.market.track_record import TRACK_RECORD, TrackRecord
from gavel.coordinator.state import GoalState
from gavel.protocols import messages as msg
from gavel.protocols.award import Award, Deferred, Delivered, Tally
from gavel.protocols.board import Dot
from gavel.protocols.commands import Cancel, Submit
from gavel.protocols.config import Config
from gavel.protocols.cost import Cost, Price
from gavel.protocols.goal import GoalSpec
from gavel.protocols.product import Product
from gavel.views.result import result_of


class Floor:
    """`agents` gives each one's skills and slots, and `models` each one's calls at once."""

    def __init__(self, agents, models=None, **limits):
        self.now, self.core = 0.0, Coordinator("c", Config(limits=limits), TrackRecord(), 0.0)
        models = models or {"m": 1000}
        self.offers = tuple(msg.Offer(name, Price(1, 1), 100, n) for name, n in models.items())
        self.states, self.open, self.awarded, self.slots, self.mute = {}, [], [], {}, set()
        for name, (skills, slots) in agents.items():
            self.join(name, skills, slots)

    def join(self, name, skills, slots):
        self.slots[name] = slots
        profile = msg.Profile(
            specialist=name, description="", skills=skills, slots=slots, offers=self.offers
        )
        self.core.receive(msg.Heartbeat(agent=name, profile=profile, awards=()), self.now)

    def submit(self, id, tasks=1, skill="k", model=None, **fields):
        """The id starts with its owner's name. `tasks` is a plan, or a number of tasks."""
        if isinstance(tasks, int):
            task = {"skill": skill, "do": "Do.", "model": model}
            tasks = [task | {"id": f"t{n}"} for n in range(tasks)]
        spec = GoalSpec.model_validate({"goal": "Go.", "strategy": "solo", "tasks": tasks} | fields)
        self.states[id] = GoalState(id)
        self.core.adopt(self.states[id], None, {}, self.now)
        self.core.command(id, 1, Submit(spec=spec, owner=id[:3], at=self.now), self.now)
        self.now += 1e-4

    def settle(self):
        """Each bid comes in a turn of its own, and those of the earliest call first."""
        calls = []
        while True:
            turn = self.core.turn(self.now)
            awards = [sent for _, sent in turn.sends if isinstance(sent, Award)]
            self.open += awards
            self.awarded += [award.goal for award in awards]
            calls += turn.calls
            if calls:
                subject, call = calls.pop(0)
                if (agent := subject.rpartition(".")[2]) not in self.mute:
                    free = self.slots[agent] - self.core.roster.agent_load[agent]
                    bid = msg.Bid(auction=call.auction, agent=agent, free_slots=free)
                    self.core.receive(bid, self.now)
            elif not turn.is_behind:
                return

    def finish(self, count=1, seconds=0.01):
        """The oldest open awards, one at a time. Returns the goals that got the free slots."""
        before = len(self.awarded)
        for _ in range(count):
            award = self.open.pop(0)
            self.now += seconds
            delivered = Delivered(product=Product(answer="Done."), dot=Dot(award.id, 1))
            tally = Tally(outcome=delivered, spent=Cost(9, 9))
            self.core.receive(msg.Report(goal=award.goal, award=award.id, tally=tally), self.now)
            self.settle()
        return self.awarded[before:]

    def limit(self, seconds):
        """The oldest open award meets a 429."""
        award = self.open.pop(0)
        outcome = Deferred(why="rate_limited", reason="Too many.", wait_seconds=seconds)
        report = msg.Report(goal=award.goal, award=award.id, tally=Tally(outcome=outcome))
        self.core.receive(report, self.now)
        self.settle()

    def wait(self, seconds):
        for _ in range(round(4 * seconds)):
            self.now += 0.25
            self.core.tick()
            self.settle()

    def crowd(self, count, user="ann", **fields):
        for _ in range(count):
            self.submit(f"{user}{len(self.states)}", **fields)
        self.settle()

    @property
    def held(self):
        return Counter(award.goal[:3] for award in self.open)


def test_users_share_the_slots_equally_however_many_goals_they_have():
    floor = Floor({"a": (("k",), 6)})
    floor.crowd(200, tasks=3)
    floor.crowd(1, "bob", tasks=100)
    floor.crowd(5, "cyd", tasks=20, priority=99)
    floor.finish(6)
    for _ in range(30):
        assert floor.held == {"ann": 2, "bob": 2, "cyd": 2}
        floor.finish()


@pytest.mark.parametrize("seconds", [0.01, 1])
@pytest.mark.parametrize(
    ("agents", "models"),
    [
        ({"a": (("k",), 4), "b": (("other",), 4)}, {"m": 4}),
        ({"a": (("k",), 4), "b": (("other",), 4)}, {"m": 1}),
        ({"a": (("k", "other"), 4)}, None),
    ],
    ids=["one model", "one call at a time", "one agent"],
)
def test_another_skill_gets_the_next_slot_of_what_they_share(agents, models, seconds):
    floor = Floor(agents, models)
    floor.crowd(100)
    floor.finish(3, seconds)
    floor.crowd(1, "bob", skill="other")
    assert floor.finish(1, seconds) == ["bob100"]


def test_an_agent_that_does_not_bid_holds_up_another_skill_only_briefly():
    floor = Floor({"a": (("k",), 4), "b": (("other",), 4)}, {"m": 4})
    floor.crowd(100)
    floor.mute.add("b")
    floor.crowd(1, "bob", skill="other")
    floor.finish()
    floor.wait(1)
    assert floor.held == {"ann": 4}


def test_much_work_in_one_skill_does_not_starve_a_user_in_another():
    floor = Floor({"a": (("k",), 30), "b": (("other",), 4)})
    floor.crowd(1, tasks=100)
    floor.crowd(1, "bob", tasks=100, skill="other")
    floor.crowd(1, skill="other")
    floor.open.reverse()
    assert floor.finish() == ["ann2"]


def test_a_higher_priority_goes_first_among_a_user_s_goals():
    floor = Floor({"a": (("k",), 2)})
    floor.crowd(3)
    floor.submit("ann-low", priority=-1)
    floor.submit("ann-high", tasks=3, priority=1)
    floor.submit("ann-plain")
    assert floor.finish(6) == ["ann-high"] * 3 + ["ann2", "ann-plain", "ann-low"]


def test_a_few_goals_take_turns_and_a_long_line_ends_them_in_order():
    floor = Floor({"a": (("k",), 1)})
    floor.crowd(2, tasks=3)
    assert floor.finish(5) == ["ann1", "ann0", "ann1", "ann0", "ann1"]
    floor.finish()
    floor.submit("ann-large", tasks=100)
    floor.crowd(100, tasks=3)
    assert floor.finish(21) == ["ann-large"] * 15 + ["ann3"] * 3 + ["ann4"] * 3


def test_goals_for_a_full_model_do_not_hold_up_those_for_another():
    floor = Floor({"a": (("k",), 8)}, {"one": 2, "two": 2})
    floor.crowd(50, model="one")
    floor.crowd(50, model="two")
    floor.finish(20)
    assert Counter(award.model for award in floor.open) == {"one": 2, "two": 2}


@pytest.mark.parametrize(
    ("floor", "skill", "words"),
    [
        ({"agents": {"a": (("k",), 1)}}, "k", "slots and replicas in [specialists.a]"),
        ({"agents": {"a": (("k",), 9)}, "models": {"m": 1}}, "k", "the model m"),
        ({"agents": {"a": (("k",), 9)}, "day_tokens": 2000}, "k", "the daily limit"),
        ({"agents": {"a": (("k",), 9)}}, "rare", "an agent that offers the skill rare"),
    ],
)
def test_a_waiting_goal_says_what_it_waits_for(floor, skill, words):
    floor = Floor(**floor)
    floor.crowd(1)
    floor.crowd(1, "bob", skill=skill)
    floor.wait(2)
    assert words in result_of(floor.states["bob1"]).reason
    floor.join("b", ("rare",), 1)
    floor.finish()
    assert (floor.held, result_of(floor.states["bob1"]).reason) == ({"bob": 1}, None)


def test_waiting_for_a_slot_uses_none_of_the_time_budget_and_working_does():
    floor = Floor({"a": (("k",), 1)})
    floor.submit("ann-slow", tasks=2, budget={"minutes": 1})
    floor.settle()
    floor.crowd(1, "bob")
    assert floor.finish() == ["bob1"]
    floor.wait(120)
    assert floor.finish() == ["ann-slow"]
    floor.wait(55)
    assert not floor.states["ann-slow"].stopping
    floor.wait(6)
    assert "time budget" in floor.states["ann-slow"].stopping.reason


def test_a_goal_in_line_behind_another_is_not_reported_as_stalled():
    floor = Floor({"a": (("k",), 1)})
    watch, turn = MarketWatch(Sheet(), lambda: floor.now), floor.core.turn
    floor.core.turn = lambda now: (watch.on_turn(floor.core, made := turn(now)), made)[1]
    floor.crowd(3)
    floor.wait(2)
    assert [watch.stalled(floor.now + seconds) for seconds in (0, 1000)] == [0, 1]


def test_every_goal_in_a_long_line_hears_that_it_cannot_run():
    floor = Floor({"a": (("k",), 4)})
    floor.crowd(300, budget={"tokens": 1})
    floor.crowd(300, skill="rare")
    assert Counter(s.status for s in floor.states.values()) == {"paused": 300, "running": 300}
    floor.wait(32)
    assert not floor.core.goals


def work_for(open_goals, monkeypatch):
    """The visits and the choices of winners that 20 tasks, a cancel and ten seconds take."""
    floor = Floor({"a": (("k",), 8)}, {"full": 4, "idle": 4})
    floor.crowd(open_goals, model="full")
    floor.wait(2)
    counts = Counter()
    with monkeypatch.context() as patch:
        for owner, name in ((stopping, "consider"), (Bidding, "choose")):
            real = getattr(owner, name)
            patch.setattr(owner, name, lambda *a, f=real, n=name: counts.update([n]) or f(*a))
        floor.finish(20)
        floor.core.command("ann45", 2, Cancel(), floor.now)
        floor.wait(10)
    return counts, len(TRACK_RECORD.encode(floor.core.record))


def test_turns_and_the_snapshot_cost_no_more_with_many_open_goals(monkeypatch):
    (few, few_bytes), (many, many_bytes) = (work_for(n, monkeypatch) for n in (50, 1000))
    assert few["choose"] >= 20
    assert many <= few
    assert many_bytes < 1.1 * few_bytes


def test_a_goal_that_met_a_429_uses_no_time_budget_in_line_afterwards():
    floor = Floor({"a": (("k",), 1)})
    floor.crowd(1, budget={"minutes": 1})
    floor.crowd(1, "bob", tasks=2)
    floor.limit(5)
    floor.wait(4)
    assert "Too many" in result_of(floor.states["ann0"]).reason
    floor.wait(120)
    assert "free slot" in result_of(floor.states["ann0"]).reason
    assert floor.finish() == ["ann0"]


def test_patience_with_a_model_ends_for_goals_that_share_it():
    floor = Floor({"a": (("k",), 1)})
    floor.core.roster.model_patience_seconds = 60
    floor.crowd(3)
    for _ in range(90):
        if floor.open:
            floor.limit(5)
        floor.wait(1)
    assert ["patience_minutes" in state.reason for state in floor.states.values()] == [True] * 3


def test_a_long_line_ends_its_goals_in_order_though_they_need_several_skills():
    floor = Floor({"a": (("k",), 4), "b": (("other",), 4)}, {"m": 1})
    plan = [
        {"id": f"t{n}", "skill": skill, "do": "Do.", "needs": [f"t{n - 1}"] if n else []}
        for n, skill in enumerate(["k", "other", "other"])
    ]
    for n in range(100):
        floor.submit(f"ann{n}", plan)
    floor.settle()
    assert floor.finish(8) == ["ann0"] * 2 + ["ann1"] * 3 + ["ann2"] * 3


@pytest.mark.parametrize("seconds", [0.01, 1])
@pytest.mark.parametrize("skill", ["k", "other"])
def test_small_calls_do_not_keep_the_daily_limit_from_another_user_s_larger_one(skill, seconds):
    floor = Floor({"a": (("k",), 50), "b": (("other",), 50)}, day_tokens=20_000)
    floor.crowd(200)
    floor.crowd(1, "bob", skill=skill, goal="Go. " * 1000)
    assert "bob200" in floor.finish(5, seconds)
    floor.finish(5, seconds)
    assert floor.held["ann"] > 5


def test_a_user_at_their_own_daily_limit_holds_up_nobody():
    floor = Floor({"a": (("k",), 50)}, user_day_tokens=20_000, day_tokens=1_000_000)
    floor.crowd(1, goal="Go. " * 3000)
    floor.crowd(1, goal="Go. " * 3000)
    floor.crowd(5, "bob")
    assert floor.held == {"ann": 1, "bob": 5}
