"""What comes with an award, and what an agent takes from the board."""

from unittest.mock import patch

from gavel.cluster.nodes.boards import Board
from gavel.protocols.steps import Reserved
from support.simulator.stories import rest, story, task


async def awaited_by(world, *tasks):
    """The needs of the task `last` that it waited for on the board."""
    with patch.object(Board, "wait_for", autospec=True, side_effect=Board.wait_for) as waits:
        state = world.submit("g", tasks=tasks, strategy="solo")
        await rest(world)
    assert state.status == "done"
    last = state.tasks["last"]
    log = world.referee.goals["g"].logs[last.kept.awards[0]]
    prompt = next(entry for entry in log if isinstance(entry, Reserved)).messages[-1].content
    assert all(f"{need.id}:\n{need.delivered.product.answer}" in prompt for need in last.needs)
    dots = {dot for call in waits.call_args_list for dot in call.args[1]}
    return {need.id for need in last.needs if need.delivered.dot in dots}


@story("coordinator", "thinker", "clerk")
async def test_a_small_need_comes_with_the_award_unless_notes_go_with_it(world):
    tasks = task("a"), task("b", "note"), task("last", "", "a", "b", skill="act")
    assert await awaited_by(world, *tasks) == {"b"}


@story("coordinator", "thinker")
async def test_a_large_need_is_read_from_the_board(world):
    with patch("gavel.coordinator.briefs._MAX_ENCLOSED_BYTES", 100):
        assert await awaited_by(world, task("a"), task("last", "", "a")) == {"a"}


@story("coordinator", "thinker")
async def test_many_needs_are_read_from_the_board(world):
    assert await awaited_by(world, *map(task, "abcde"), task("last", "", *"abcde")) == {*"abcde"}
