"""A fault in one goal stays in that goal."""

import asyncio
from unittest.mock import patch

import msgpack
import pytest

from gavel.coordinator.market.track_record import TRACK_RECORD
from gavel.protocols import limits, subjects
from gavel.protocols.board import Dot
from gavel.protocols.commands import Cancel, Pause, Resume, Seed, Submit
from gavel.protocols.errors import StorageFullError, UnavailableError
from gavel.protocols.events import SUMMARY, Noticed
from gavel.protocols.product import Product
from gavel.views.result import result_of
from support.simulator.stories import holder, rest, story, task
from support.simulator.world import World

STOPPED = "goal stopped by an error"


def submit(world, *tasks, goal="g", **spec):
    return world.submit(goal, tasks=tasks, strategy="solo", **spec)


@pytest.mark.parametrize("kind", ["started", "awarded", "closed", "judged", "finished", "stopped"])
def test_a_bug_in_one_goals_turn_pauses_it_and_loses_nothing(kind):
    async def tell(world):
        world.excused = {STOPPED}
        world.bug_at = lambda goal, event: (goal.state.id, event.kind) == ("g", kind)
        bad = submit(world, task("a", "look"), task("b", "look look look"))
        good = submit(world, task("a", "look look look"), goal="h")
        leader = None
        for _ in range(2):
            await rest(world)
            assert bad.status == "paused" and "ZeroDivisionError" in bad.reason
            assert leader in (None, leader := world.leader())
            world.command("g", Resume())
        await rest(world, "h")
        await rest(world)
        assert good.status == "done"
        world.bug_at = lambda goal, event: False
        world.command("g", Resume())
        await rest(world)
        assert bad.status == "done"
        assert not +world.nodes[leader].term.core.roster.agent_load
        world.referee.check_ending()

    World(["coordinator", "thinker"]).run(tell)


@story("coordinator", "thinker")
async def test_a_goal_that_a_bug_has_paused_can_be_cancelled_and_owns_up_to_its_cost(world):
    world.excused = {STOPPED}
    world.bug_at = lambda goal, event: event.kind == "closed"
    state = submit(world, task("a"))
    await rest(world)
    world.command("g", Cancel())
    await rest(world)
    assert (state.status, state.estimated) == ("cancelled", True)
    world.referee.check_ending()


@story("coordinator", "clerk")
async def test_an_effect_of_an_award_that_a_bug_left_open_is_audited_and_pointed_to(world):
    world.excused = {STOPPED}
    world.bug_at = lambda goal, event: event.kind == "closed"
    state = submit(world, task("a", "send", skill="act"))
    await rest(world)
    assert "gavel audit g" in result_of(state).warnings[-1]
    world.command("g", Cancel())
    await rest(world)
    assert "gavel audit g" in result_of(state).warnings[-1]
    assert world.referee.goals["g"].effects.total() == 1
    world.referee.check_ending()


@story("coordinator", "thinker")
async def test_a_goal_that_is_cancelled_as_a_bug_pauses_it_leaves_no_step_log_open(world):
    world.excused = {STOPPED}
    world.bug_at = lambda goal, event: event.kind == "closed"
    world.at_write("events", lambda _: world.command("g", Cancel()), holding=b"paused")
    state = submit(world, task("a"), task("b", "look look look"))
    await rest(world)
    assert state.status == "cancelled"
    world.referee.check_ending()


@story("coordinator", "thinker")
async def test_a_record_that_cannot_be_encoded_pauses_only_its_goal(world):
    def add_a_bad_notice(goal, event):
        if (goal.state.id, event.kind) == ("g", "awarded"):
            goal.emit(Noticed.model_construct(text="\ud800"))

    world.excused, world.bug_at = {STOPPED}, add_a_bad_notice
    bad, good = submit(world, task("a")), submit(world, task("a", "look"), goal="h")
    await rest(world, "h")
    assert not bad.awards_made and not world.referee.goals["g"].logs
    assert (bad.status, good.status) == ("paused", "done")


@story("coordinator", "thinker")
async def test_a_goal_that_cannot_be_opened_fails(world):
    world.excused = {STOPPED}
    seed = Seed(task="no such task", product=Product(answer=""), dot=Dot("seed1", 1))
    with patch("support.simulator.world.Submit", lambda **fields: Submit(seeds=(seed,), **fields)):
        bad = submit(world, task("a"))
    good = submit(world, task("a"), goal="h")
    await rest(world, "h")
    assert (bad.status, good.status, world.at_rest("g")) == ("failed", "done", True)


@pytest.mark.parametrize("body", [b"not a record", msgpack.packb([99, {}])])
def test_an_unreadable_track_record_stops_no_goal_and_keeps_the_days_spending(body):
    async def tell(world):
        first = submit(world, task("a"))
        await rest(world)
        world.crash(world.leader())
        world.journal.write(subjects.RECORD, body, after=None)
        second = submit(world, task("a"), goal="h")
        await rest(world, "h")
        assert second.status == "done"
        stored = world.journal.records(subjects.RECORD)[0].body
        if body == b"not a record":
            record = TRACK_RECORD.decode(stored)
        else:
            assert stored == body, "a later version's record is left untouched"
            record = world.nodes[world.leader()].term.core.record
        assert record.spending.total == first.spent.plus(second.spent)

    World(["coordinator", "thinker"]).run(tell)


@story("coordinator", "thinker")
async def test_a_damaged_summary_is_written_anew(world):
    state = submit(world, task("a", "look look"))
    world.command("g", Pause())
    await rest(world)
    world.journal.write(subjects.summary("g"), b"not a summary", after=None)
    world.command("g", Resume())
    await rest(world)
    filed = SUMMARY.decode(world.journal.records(subjects.summary("g"))[0].body)
    assert (state.status, filed.status) == ("done", "done")


@story("coordinator", "thinker")
async def test_an_open_step_log_that_cannot_be_read_pauses_its_goal(world):
    world.excused = {STOPPED}
    world.model_gate.clear()
    state = submit(world, task("a"))
    await world.until(lambda: world.referee.goals["g"].billed.tokens)
    world.journal.write(subjects.steps("g", "a1"), b"not a step", after=None)
    world.crash(holder(world, state))
    await rest(world)
    assert state.status == "paused" and "step log of award a1" in state.reason


@story("coordinator", "thinker")
async def test_a_closed_step_log_that_cannot_be_read_pauses_its_goal(world):
    state = submit(world, task("a", "look look"))
    await world.until(lambda: world.referee.goals["g"].billed.tokens)
    world.command("g", Pause())
    await rest(world)
    world.journal.write(subjects.steps("g", "a1"), b"not a step", after=None)
    world.command("g", Resume())
    await rest(world)
    assert state.status == "paused" and "damaged" in state.reason


@pytest.mark.parametrize(("seconds", "status"), [(3, "done"), (40, "paused")])
def test_a_seal_that_fails_is_tried_again(seconds, status):
    async def tell(world):
        world.excused = {STOPPED}
        world.model_gate.clear()
        state = submit(world, task("a"))
        await world.until(lambda: world.referee.goals["g"].billed.tokens)
        world.crash(holder(world, state))
        world.model_gate.set()
        world.write_error = lambda subject: ".steps." in subject and UnavailableError("No room.")
        world.later(limits.LEASE_SECONDS + seconds, setattr, world, "write_error", lambda _: None)
        await asyncio.sleep(50)
        assert state.status == status
        world.command("g", Resume())
        await rest(world)
        assert state.status == "done"

    World(["coordinator", "thinker"]).run(tell)


@story("coordinator", "thinker")
async def test_a_damaged_lease_runs_out_like_any_other(world):
    await world.until(world.leader)
    world.crash(world.leader())
    await asyncio.sleep(0.1)
    world.journal.write(subjects.LEASE, b"not a name", after=None)
    state = submit(world, task("a"))
    await rest(world)
    assert state.status == "done"


@story("coordinator", "thinker")
async def test_a_goal_can_be_cancelled_while_its_step_logs_have_no_room(world):
    world.excused = {STOPPED}
    world.write_error = lambda subject: ".steps." in subject and StorageFullError("No room.")
    state = submit(world, task("a"))
    await world.until(lambda: state.holdings)
    world.command("g", Cancel())
    await rest(world)
    assert state.status == "cancelled"
