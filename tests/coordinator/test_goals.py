"""Goals that meet no fault, through the real nodes in memory."""

from gavel.coordinator.deliverable import deliverable
from support.simulator.world import World

STAFF = ["coordinator", "thinker", "clerk", "planner", "critic"]


def task(id, script="", *needs, skill="think", **more):
    return {"id": id, "skill": skill, "do": f"{id} {script}", "needs": needs} | more


def finish(**spec):
    async def story(world):
        state = world.submit("g", **spec)
        await world.until(lambda: world.at_rest("g"))
        world.referee.check_ending()
        return state

    return World(STAFF).run(story)


def test_own_tasks_run_in_order_and_hand_on_their_files():
    tasks = [task("a", "save"), task("b", "note send", skill="act"), task("c", "look", "a", "b")]
    state = finish(tasks=tasks, strategy="solo")
    product = deliverable(state)
    assert (state.status, product.answer) == ("done", "c is RIGHT.")
    assert list(product.files) == ["a-0.txt"]


def test_a_planned_goal_splits_and_is_reviewed():
    state = finish(plan=[task("a", "split"), task("b", "", "a")])
    assert state.status == "done"
    assert {"@plan", "a.x", "a.y", "@review b #1"} <= state.tasks.keys()


def test_a_rejection_by_the_critic_brings_a_revision():
    state = finish(tasks=[task("a", "weak")], strategy="reviewed")
    assert state.status == "done"
    assert [attempt.phase for attempt in state.tasks["a"].attempts] == ["rejected", "accepted"]
