"""With a safeguard removed, the simulator must find a seed that breaks the promise it keeps."""

from contextlib import nullcontext

import pytest

from gavel.agents.runtime.effects import Use
from gavel.agents.runtime.recorder import Recorder
from gavel.agents.runtime.scheduler import Scheduler
from gavel.blackboard import kernel, replica, store
from gavel.coordinator.goal import Goal
from gavel.coordinator.market.roster import Roster
from gavel.coordinator.state import GoalState
from gavel.protocols import steps
from gavel.testing._memory import MemoryJournal
from support.simulator import scenario
from support.simulator.storm import SeedFailed, simulate


def assert_breaks(promise):
    for seed in range(300):
        try:
            simulate(seed)
        except SeedFailed as failure:
            assert f"--seed {seed}" in str(failure)
            if promise in str(failure):
                return
    pytest.fail(f"No seed broke the promise {promise!r}.")


@pytest.mark.parametrize(
    ("kinds", "promise"),
    [({"steps"}, "a closed log stays closed"), ({"events", "lease", "record"}, "one history")],
)
def test_without_the_fence_the_presumed_dead_write_on(monkeypatch, kinds, promise):
    write = MemoryJournal.write

    def unfenced(self, subject, body, *, after):
        return write(self, subject, body, after=None if subject.split(".")[2] in kinds else after)

    monkeypatch.setattr(MemoryJournal, "write", unfenced)
    assert_breaks(promise)


def test_without_the_reservation_the_budget_is_overspent(monkeypatch):
    async def always(self, worst):
        pass

    monkeypatch.setattr(Recorder, "_afford", always)
    assert_breaks("within budget")


def test_if_the_last_reservation_is_settled_the_journal_misses_the_bill(monkeypatch):
    def nameless(log, charged=steps.charged):
        return charged([e.model_copy(update={"step": ""}) for e in log])

    monkeypatch.setattr(steps, "charged", nameless)
    assert_breaks("the journal covers the bill")


def test_without_the_recorded_order_a_routine_asks_anew(monkeypatch):
    async def at_once(self, name):
        self.unreached.pop(name, None)

    monkeypatch.setattr(Scheduler, "_turn", at_once)
    assert_breaks("no recorded call repeated")


def test_without_the_hash_check_damage_stays(monkeypatch):
    for module in (kernel, store, replica):
        monkeypatch.setattr(module, "intact", lambda entry: True)
    assert_breaks("replicas agree")


def test_without_replay_a_recorded_call_is_made_again(monkeypatch):
    monkeypatch.setattr(Recorder, "replayed", lambda self, step: None)
    assert_breaks("no recorded call repeated")


def test_without_asking_an_effect_is_repeated(monkeypatch):
    async def run_it(self, call, validated, others, why_ask):
        return None

    monkeypatch.setattr(Use, "_stand_in", run_it)
    assert_breaks("no effect unasked")


def _rebuild_only_open_repairs(self, *arguments, rebuild=replica.Replica.rebuild):
    if self.repairing:
        rebuild(self, *arguments)


@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "promise"),
    [
        (Goal, "contained", lambda self: nullcontext(), "a bug"),
        (GoalState, "_on_ticked", lambda self, event: None, "only running time counts"),
        (replica.Replica, "rebuild", _rebuild_only_open_repairs, "the journal prevails"),
    ],
    ids=["containment", "steady clock", "last word"],
)
def test_without_a_later_safeguard_its_promise_breaks(monkeypatch, owner, name, stand_in, promise):
    monkeypatch.setattr(owner, name, stand_in)
    assert_breaks(promise)


def test_without_patience_a_replacement_is_not_waited_for(monkeypatch):
    """It takes a pinned task whose one agent is away, so the seeds are steered to that."""
    monkeypatch.setattr(Roster, "missing", lambda self, skill: set())
    monkeypatch.setattr(scenario, "staff", lambda random: ["coordinator", "clerk", "teller"])
    task = {"id": "t", "skill": "act", "do": "t" + " look" * 8, "model": "small"}
    monkeypatch.setattr(scenario, "goal", lambda random: {"strategy": "solo", "tasks": [task]})
    assert_breaks("a replacement is waited for")
