"""Goals that meet no fault, through the real nodes in memory."""

import asyncio

from gavel.coordinator.deliverable import deliverable
from gavel.protocols.commands import Resume
from gavel.protocols.goal import Budget
from support.simulator.stories import rest, story, task

STAFF = ("coordinator", "thinker", "clerk", "planner", "critic")


@story(*STAFF)
async def test_own_tasks_run_in_order_and_hand_on_their_files(world):
    tasks = [task("a", "save"), task("b", "note send", skill="act"), task("c", "look", "a", "b")]
    state = world.submit("g", tasks=tasks, strategy="solo")
    await rest(world)
    product = deliverable(state)
    assert (state.status, product.answer) == ("done", "c is RIGHT.")
    assert list(product.files) == ["a-0.txt"]


@story(*STAFF)
async def test_a_planned_goal_splits_and_is_reviewed(world):
    state = world.submit("g", plan=[task("a", "split"), task("b", "", "a")])
    await rest(world)
    assert state.status == "done"
    assert {"@plan", "a.x", "a.y", "@review b #1"} <= state.tasks.keys()


@story(*STAFF)
async def test_a_rejection_by_the_critic_brings_a_revision(world):
    state = world.submit("g", tasks=[task("a", "weak")], strategy="reviewed")
    await rest(world)
    assert state.status == "done"
    assert [attempt.phase for attempt in state.tasks["a"].attempts] == ["rejected", "accepted"]


@story("coordinator", "thinker", "thinker", slots=100, concurrency=200)
async def test_a_budget_for_a_tenth_of_the_tasks_is_mostly_used_and_more_finishes_them(world):
    tasks = [task(f"t{n}") for n in range(200)]
    state = world.submit("g", tasks=tasks, strategy="solo", budget={"tokens": 14_000})
    books = world.referee.goals["g"]
    await rest(world)
    assert state.status == "paused" and "--budget-tokens" in state.reason
    assert 0.7 * 14_000 <= books.billed.tokens <= 14_000
    books.budget = Budget(tokens=1_000_000)
    world.command("g", Resume(budget=books.budget))
    await rest(world)
    assert state.status == "done"


@story("coordinator", "thinker", "planner", "critic")
async def test_a_task_that_fails_while_a_new_plan_is_drawn_is_not_forgotten(world):
    plan = [task("a", "replan"), task("b", "look look look stuck"), task("c", "", "a")]
    state = world.submit("g", plan=plan, strategy="solo", attempts=1)
    await world.until(lambda: "a" in state.tasks)
    world.freeze(next(process for process in world.nodes if "planner" in process.name), 4)
    await rest(world)
    assert state.tasks["b"].status == "failed"
    assert "task b failed" in state.replans[1]
    assert state.status == "partial"


@story("coordinator", "thinker")
async def test_tasks_that_form_no_graph_fail_their_goal_and_no_other(world):
    bad = world.submit("bad", tasks=[task("a", "", "missing")])
    good = world.submit("g", tasks=[task("a")])
    await rest(world)
    assert (bad.status, good.status) == ("failed", "done")
    assert "'missing', which is not a task" in bad.reason


@story("coordinator", *["thinker"] * 20)
async def test_a_goals_end_is_not_news_for_every_agent(world):
    await asyncio.sleep(1.5)
    world.delivered.clear()
    world.submit("g", tasks=[task("a")], strategy="solo")
    await rest(world)
    await asyncio.sleep(0.1)
    assert world.delivered["agents"] + world.delivered["agent"] < 20
    agents = [node for node in world.nodes.values() if hasattr(node, "boards")]
    assert [node.boards.goals for node in agents] == [[]] * 20
