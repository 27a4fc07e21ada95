"""The store comes back without the last records of a log, and the goal goes on from the rest."""

from gavel.coordinator.state import GoalState
from gavel.protocols import subjects
from gavel.protocols.commands import Answer, Pause, Resume
from support.simulator.stories import rest, story, task


def stop_everything(world):
    for process in list(world.nodes):
        world.crash(process)


def lose(world, subject, keep):
    del world.journal._subjects[subject][keep:]


@story("coordinator", "thinker")
async def test_a_result_that_its_step_log_has_lost_is_taken_from_the_events(world):
    state = world.submit("g", tasks=[task("a", "save"), task("b", "look", "a")], strategy="solo")
    await world.until(lambda: "a" in state.tasks and state.tasks["a"].status == "done")
    stop_everything(world)
    lose(world, subjects.steps("g", "a1"), keep=1)
    await rest(world)
    assert state.status == "done"
    assert list(state.tasks["b"].delivered.product.files) == ["a-0.txt"]


@story("coordinator", "clerk")
async def test_a_once_call_that_its_step_log_has_lost_is_not_made_again_unasked(world):
    state = world.submit("g", tasks=[task("a", "send look look", skill="act")], strategy="solo")
    books = world.referee.goals["g"]
    world.at_write("steps", lambda _: world.command("g", Pause()), holding=b"tool_ended")
    await rest(world)
    lose(world, subjects.steps("g", "a1"), keep=1)
    books.recorded.clear()
    world.command("g", Resume())
    await rest(world)
    assert state.status == "paused" and "lost steps" in state.reason
    world.command("g", Answer(question=next(iter(state.questions)), approved=False))
    await rest(world)
    assert (state.status, books.effects.total()) == ("done", 1)
    assert any("lost steps of task a" in notice for notice in state.notices)


@story("coordinator", "thinker", "clerk")
async def test_step_logs_that_the_events_have_lost_are_paid_for_and_not_taken_for_new_work(world):
    tasks = [task("a", "send", skill="act"), task("b", "", "a"), task("c", "look look", "b")]
    world.submit("g", tasks=tasks, strategy="solo")
    books = world.referee.goals["g"]
    await world.until(lambda: books.logs.get("a3"))
    stop_everything(world)
    lose(world, subjects.events("g"), keep=1)
    state = books.state = GoalState("g")
    state.replay(world.journal.records(subjects.events("g")))
    books.accepted.clear()
    books.recorded.clear()
    assert not state.awards_made
    await rest(world)
    world.command("g", Answer(question=next(iter(state.questions)), approved=False))
    await rest(world)
    assert (state.status, state.awards_made, books.effects.total()) == ("done", 7, 1)
    assert books.billed.within(state.spent)
    assert any("has lost" in notice for notice in state.notices)
