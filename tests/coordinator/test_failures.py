"""Failure stories. Besides what each asserts, the referee checks every promise at every step."""

import asyncio
from unittest.mock import patch

import pytest

from gavel.agents.runtime.effects import Use
from gavel.cluster.goals.client import Goals
from gavel.coordinator.lifecycle import MAX_LOSSES
from gavel.coordinator.market.track_record import TRACK_RECORD
from gavel.protocols import limits, steps, subjects
from gavel.protocols.award import Question
from gavel.protocols.commands import Answer, Cancel, Pause, Resume
from gavel.protocols.events import RECORD, SUMMARY, Deleted, Record
from support.simulator.stories import holder, rest, story, task
from support.simulator.world import World


def submit(world, *tasks, goal="g"):
    return world.submit(goal, tasks=tasks, strategy="solo")


def replies(world):
    logs = world.referee.goals["g"].logs
    return [sum(isinstance(entry, steps.Replied) for entry in log) for log in logs.values()]


@story("coordinator", "thinker", "thinker")
async def test_the_winner_dies_after_the_award(world):
    state = submit(world, task("a", "save look"))
    world.at_write("steps", world.crash, holding=b"tool_ended")
    await world.until(lambda: state.status == "done", seconds=10)
    assert replies(world) == [1, 2]
    assert state.tasks["a"].attempts_used == 1
    assert list(state.tasks["a"].delivered.product.files) == ["a-0.txt"]


@story("coordinator", "clerk")
async def test_a_once_call_with_an_unknown_outcome_waits_for_the_user(world):
    state = submit(world, task("a", "send", skill="act"))
    effects = world.referee.goals["g"].effects
    world.at_write("steps", lambda clerk: world.later(0.01, world.crash, clerk), b"tool_began")
    await rest(world)
    assert state.status == "paused" and "outcome is unknown" in state.reason
    world.command("g", Answer(question=next(iter(state.questions)), approved=False))
    await rest(world)
    assert (state.status, effects.total()) == ("done", 1)


@story("coordinator", "thinker", "thinker")
async def test_a_frozen_agent_wakes_and_is_fenced_out(world):
    state = submit(world, task("a", "look look"))
    world.at_write("steps", lambda agent: world.freeze(agent, 15), holding=b"tool_ended")
    await asyncio.sleep(20)
    assert state.status == "done"
    assert steps.tally(world.referee.goals["g"].logs["a1"]).outcome.kind == "sealed"
    assert replies(world) == [1, 2]


@story("coordinator", "coordinator", "thinker")
async def test_a_frozen_coordinator_wakes(world):
    world.pace_seconds = 2
    state = submit(world, task("a"), task("b", "look look look", "a"))
    await world.until(lambda: state.holdings)
    sleeper = world.leader()
    world.freeze(sleeper, 8)
    await rest(world)
    assert world.leader() is not sleeper
    assert (state.status, state.awards_made) == ("done", 2)
    world.referee.check_ending()


@story("coordinator", "thinker", slots=8)
async def test_a_task_that_kills_its_agent_ends_without_its_neighbours(world):
    neighbours = [task(f"n{n}", "look look") for n in range(4)]
    state = submit(world, task("killer", "explode"), *neighbours)
    await rest(world)
    assert f"died {MAX_LOSSES} times" in state.tasks["killer"].reason
    assert [state.tasks[each["id"]].status for each in neighbours] == ["done"] * 4
    assert state.status == "partial"


@story("coordinator", "thinker")
async def test_silence_does_not_count_while_the_coordinator_is_deaf(world):
    world.model_gate.clear()
    state = submit(world, task("a"))
    await world.until(lambda: state.holdings)
    world.cut_off(world.leader(), 4 * limits.LEASE_SECONDS, ["off_bus"])
    await asyncio.sleep(6 * limits.LEASE_SECONDS)
    world.model_gate.set()
    await rest(world)
    assert (state.status, state.awards_made) == ("done", 1)


@story("coordinator", "thinker")
async def test_everything_dies(world):
    state = submit(world, task("a", "look"), task("b", "look", "a"))
    world.at_write("steps.g.a2", lambda _: [*map(world.crash, list(world.nodes))], b"tool_ended")
    await rest(world)
    assert (state.status, replies(world)) == ("done", [2, 1, 1])
    world.referee.check_ending()


@story("coordinator", "coordinator", "thinker")
async def test_a_deposed_coordinator_cannot_file_an_old_summary(world):
    state = submit(world, task("a", "look"))
    await world.until(lambda: state.holdings)
    world.at_write("record", lambda leader: world.freeze(leader, 15))
    world.command("g", Pause())
    await world.until(lambda: state.status == "paused")
    world.command("g", Resume())
    await asyncio.sleep(20)
    assert SUMMARY.decode(world.journal.records(subjects.summary("g"))[0].body).status == "done"


@story("coordinator", "coordinator", "thinker")
async def test_a_deposed_coordinator_cannot_store_an_old_track_record(world):
    first = submit(world, task("a"))
    world.at_write("events", lambda leader: world.freeze(leader, 15), holding=b"stopped")
    await world.until(lambda: first.status == "done")
    submit(world, task("a"), goal="h")
    await asyncio.sleep(20)
    world.referee.check_ending()


@story("coordinator", "thinker")
async def test_a_coordinator_that_stops_amid_a_command_no_longer_follows_the_inbox(world):
    await asyncio.sleep(1)
    leader = world.leader()
    submit(world, task("a"))
    await asyncio.sleep(0.0015)
    world.cut_off(leader, 1, ["off_journal"])
    world.retire(leader)
    await world.until(lambda: leader not in world.nodes)
    assert not world.follows[0].ag_frame


@story("coordinator", "thinker")
async def test_the_track_record_does_not_grow_with_each_restart(world):
    for goal in "ghij":
        submit(world, task("a"), goal=goal)
        await rest(world, goal)
        world.crash(world.leader())
    record = TRACK_RECORD.decode(world.journal.records(subjects.RECORD)[0].body)
    assert list(record.counted) == ["j"]


@story("coordinator", "thinker")
async def test_an_agent_that_missed_the_revocation_still_stops(world):
    world.model_gate.clear()
    state = submit(world, task("a"))
    await world.until(lambda: world.referee.goals["g"].billed.tokens)
    world.cut_off(holder(world, state), 0.5, ["off_bus"])
    world.command("g", Cancel())
    await world.until(lambda: not world.leftovers(), seconds=2)
    assert state.status == "cancelled"


@story("coordinator", "thinker")
async def test_a_goal_that_is_deleted_with_an_award_open_harms_no_other(world):
    world.model_gate.clear()
    doomed = submit(world, task("a"))
    await world.until(lambda: doomed.holdings)
    tombstone = RECORD.encode(Record(at=world.loop.now, events=(Deleted(),)))
    world.write("user", subjects.events("g"), tombstone, None)
    await rest(world)
    world.model_gate.set()
    await asyncio.sleep(3 * limits.LEASE_SECONDS)
    other = submit(world, task("a"), goal="h")
    await rest(world, "h")
    assert other.status == "done"


@story("coordinator", "thinker", "planner")
async def test_a_plan_may_use_a_specialist_that_is_restarting(world):
    world.restart_seconds = 10
    await asyncio.sleep(1)
    world.crash(next(process for process in world.nodes if "thinker" in process.name))
    await asyncio.sleep(limits.LEASE_SECONDS + 2)
    state = world.submit("g", plan=[task("a")], strategy="solo")
    await rest(world)
    assert (state.status, state.planner.attempts_used) == ("done", 1)


@story("coordinator", "thinker", "planner")
async def test_a_new_coordinator_does_not_plan_before_a_slow_specialist_is_back(world):
    world.restart_seconds = 10
    world.crash(next(process for process in world.nodes if "thinker" in process.name))
    state = world.submit("g", plan=[task("a")], strategy="solo")
    await rest(world)
    assert (state.status, state.planner.attempts_used) == ("done", 1)


@story("coordinator", "thinker", "clerk", "planner")
async def test_planning_does_not_wait_for_ever_for_a_specialist(world):
    world.restart_seconds = 1000
    world.crash(next(process for process in world.nodes if "clerk" in process.name))
    state = world.submit("g", plan=[task("a")], strategy="solo")
    await rest(world)
    assert state.status == "done"


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_a_step_of_the_clock_is_no_running_time_and_holds_nothing_up(seconds):
    async def tell(world):
        tasks = [task("a", "look look"), task("b", "look", "a")]
        state = world.submit("g", tasks=tasks, strategy="solo", budget={"minutes": 30})
        await world.until(lambda: state.holdings)
        world.step_clock(seconds)
        await rest(world)
        assert state.status == "done"
        assert 0.3 < state.seconds(state.at) < 10 and 0.1 < state.tasks["a"].seconds < 10

    World(["coordinator", "thinker"]).run(tell)


@story("coordinator", "thinker")
async def test_a_machine_that_sleeps_uses_up_no_time_budget(world):
    state = world.submit("g", tasks=[task("a", "look")], strategy="solo", budget={"minutes": 1})
    await world.until(lambda: state.holdings)
    for process in world.nodes:
        world.freeze(process, 90)
    await rest(world)
    assert (state.status, state.awards_made) == ("done", 1)


@pytest.mark.parametrize(("away_seconds", "status"), [(20, "done"), (100, "paused")])
def test_a_pinned_task_waits_for_the_replacement_of_its_models_only_agent(away_seconds, status):
    async def tell(world):
        world.restart_seconds = away_seconds
        state = submit(world, task("a", "look look", skill="act") | {"model": "small"})
        await world.until(lambda: state.holdings)
        world.crash(holder(world, state))
        await rest(world)
        assert state.status == status

    World(["coordinator", "clerk", "teller"]).run(tell)


@story("coordinator", "clerk", "teller")
async def test_a_specialist_that_returns_during_an_auction_is_asked_too(world):
    world.crash(next(process for process in world.nodes if "clerk" in process.name), 1000)
    await asyncio.sleep(limits.LEASE_SECONDS)
    # The teller's silence keeps the auction open.
    world.freeze(next(process for process in world.nodes if "teller" in process.name), 0.4)
    world.later(0.2, world.start, "clerk")
    state = submit(world, task("a", skill="act") | {"model": "small"})
    await rest(world)
    assert state.status == "done"


@pytest.mark.parametrize(("away_seconds", "questions"), [(20, 1), (100, 2)])
def test_an_approval_waits_for_its_specialist_and_passes_to_no_other(away_seconds, questions):
    async def tell(world):
        world.restart_seconds = away_seconds
        state, askers = submit(world, task("a", "pay", skill="act")), []
        await rest(world)
        world.crash(next(p for p in world.nodes if p.name == next(iter(state.agents))))
        while state.questions:
            ((id, (question, attempt)),) = state.questions.items()
            askers.append(attempt.asker)
            world.referee.approved("g", question, attempt.asker)
            world.command("g", Answer(question=id, approved=True))
            await rest(world)
        assert (state.status, len(askers), len(set(askers))) == ("done", questions, questions)

    World(["coordinator", "clerk", "teller"]).run(tell)


@pytest.mark.parametrize(
    ("first", "then"), [((200, 100_000), (400, 100_000)), ((400, 900), (400, 100_000))]
)
def test_an_agent_with_another_output_cap_or_window_pays_for_no_recorded_call(first, then):
    def set_limits(world, output_tokens, room):
        for node in world.nodes.values():
            for model in node._agent.models.values() if hasattr(node, "_agent") else ():
                model.max_output_tokens, model.room = output_tokens, room

    async def tell(world):
        set_limits(world, *first)
        world.at_write("steps", world.crash, holding=b"replied")
        state = submit(world, task("a", skill="read"))
        await world.until(lambda: world.faults["agent crash"])
        await asyncio.sleep(2 * world.restart_seconds)
        set_limits(world, *then)
        await rest(world)
        assert (state.status, replies(world)) == ("done", [1, 1])

    World(["coordinator", "reader"]).run(tell)


@story("coordinator", "coordinator", "thinker")
async def test_a_deposed_coordinator_cannot_bring_back_a_deleted_goals_summary(world):
    submit(world, task("a"))
    world.at_write("record", lambda leader: world.freeze(leader, 60))
    await rest(world)
    await Goals(world.journal, world.files, world.clock).delete("g", agents_alive=True)
    # It wakes with its next write in hand, before it can find that it has lost the lease.
    await asyncio.sleep(60)
    assert not world.journal.records(subjects.summary("g"))


@story("coordinator", "thinker", "clerk")
async def test_a_lack_of_money_does_not_wait_for_a_missing_specialist(world):
    world.crash(next(process for process in world.nodes if "clerk" in process.name), 1000)
    state = world.submit("g", tasks=[task("a")], strategy="solo", budget={"tokens": 10})
    await world.until(lambda: state.status == "paused", seconds=10)


@story("coordinator", "clerk", "teller")
async def test_an_approval_that_the_first_release_stored_passes_to_no_other_specialist(world):
    def unsigned(self, key, why, text, call):
        return Question(key=key, why=why, text=text, step=self.step)

    with patch.object(Use, "_question", unsigned):
        state = submit(world, task("a", "pay", skill="act"))
        await rest(world)
    ((id, (question, attempt)),) = state.questions.items()
    world.referee.approved("g", question, attempt.asker)
    world.banish(attempt.asker)
    world.command("g", Answer(question=id, approved=True))
    await rest(world)
    assert state.status == "paused" and "The task has passed from" in state.reason
