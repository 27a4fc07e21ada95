"""Swarm, the critic and `auto`, each against the same goal without it."""

import asyncio
from dataclasses import replace

import pytest

from gavel import tool
from support.endpoint import calls
from support.goals import priced, staffed, task, task_of, worker

MODELS = priced(cheap=1, middle=5, strong=40)
RIGHT = [{"contains": "right"}]


async def test_checks_settle_a_swarm(link, tmp_path, endpoint):
    endpoint.handler = lambda request: "right" if request.model == "strong" else "wrong"
    goal = {"tasks": [task("a", checks=RIGHT)], "attempts": 1}
    async with staffed(link, tmp_path, endpoint, models=MODELS) as gavel:
        solo = await gavel.run("Go", strategy="solo", **goal)
        swarm = await gavel.run("Go", strategy="swarm", **goal)

    assert (solo.status, swarm.status, swarm.answer) == ("partial", "done", "right")


async def test_a_vote_settles_a_swarm_that_has_no_check(link, tmp_path, endpoint):
    endpoint.handler = lambda request: "It is 41." if request.model == "cheap" else "It is 42."
    async with staffed(link, tmp_path, endpoint, models=MODELS) as gavel:
        solo = await gavel.run("Go", strategy="solo", tasks=[task("a")])
        swarm = await gavel.run("Go", strategy="swarm", tasks=[task("a")])

    assert (solo.answer, swarm.answer) == ("It is 41.", "It is 42.")


async def test_candidates_see_each_others_notes(link, tmp_path, endpoint):
    looks = iter(range(1000))

    @tool(effect="read")
    async def wait(look: int) -> str:
        """Wait."""
        await asyncio.sleep(0.2)
        return "waited"

    def handler(request):
        if request.model == "cheap":
            return "no idea" if request.tool_results else calls(("post_note", {"text": "heron"}))
        return "right" if "heron" in request.text else calls(("wait", {"look": next(looks)}))

    endpoint.handler = handler
    listener = replace(worker, tools=[wait])
    async with staffed(link, tmp_path, endpoint, listener, models=MODELS) as gavel:
        result = await gavel.run(
            "Go", strategy="swarm", tasks=[task("a", checks=RIGHT)], attempts=1
        )

    assert (result.status, result.answer) == ("done", "right")


@pytest.mark.parametrize("declared", [{"effect": "once"}, {"effect": "read", "approval": True}])
async def test_there_is_no_swarm_where_a_tool_has_effects(link, tmp_path, endpoint, declared):
    @tool(**declared)
    def send() -> str:
        """Send."""
        return "sent"

    sender = replace(worker, tools=[send])
    async with staffed(link, tmp_path, endpoint, sender, models=MODELS) as gavel:
        result = await gavel.run("Go", strategy="swarm", tasks=[task("a")])

    assert (result.status, len(endpoint.requests)) == ("done", 1)
    assert "No swarm" in result.warnings[0]


async def test_auto_moves_to_the_arm_that_works(link, tmp_path, endpoint):
    def handler(request):
        if task_of(request) == "review":
            return {"approved": True}
        # Only a swarm's later candidates sample, so no choice of model helps the other arms.
        return "right" if request.body.get("temperature") else "wrong"

    endpoint.handler = handler
    goal = {"tasks": [task("a", checks=RIGHT)], "attempts": 1}
    async with staffed(link, tmp_path, endpoint, models=MODELS) as gavel:
        statuses = [(await gavel.run("Go", **goal)).status for _ in range(16)]

    assert statuses[0] == "partial"
    assert statuses[-8:].count("done") >= 6


async def test_auto_reviews_the_deliverable_unless_checks_cover_it(link, tmp_path, endpoint):
    endpoint.handler = lambda r: {"approved": True} if task_of(r) == "review" else "right"
    tasks = [task("a"), task("b", "a")]
    async with staffed(link, tmp_path, endpoint) as gavel:
        await gavel.run("Go", tasks=tasks)
        await gavel.run("Go", tasks=tasks, checks=RIGHT)

    assert [task_of(request) for request in endpoint.requests] == ["a", "b", "review", "a", "b"]


async def test_the_critic_is_not_the_author_and_is_told_the_terms(link, tmp_path, endpoint):
    def handler(request):
        if task_of(request) == "review":
            return {"approved": "in euros" in request.text, "reasons": ["Name the currency."]}
        return "right, in euros" if "Name the currency." in request.text else "right"

    endpoint.handler = handler
    author = replace(worker, skills=["work", "review"])
    goal = {"tasks": [task("a", checks=RIGHT, criteria=["Is exact"])], "constraints": ["Be brief"]}
    async with staffed(link, tmp_path, endpoint, author) as gavel:
        solo = await gavel.run("Go", strategy="solo", **goal)
        reviewed = await gavel.run("Go", strategy="reviewed", **goal)
        awards = await gavel.events(reviewed.id, "awarded")

    assert (solo.answer, reviewed.answer) == ("right", "right, in euros")
    assert [award.specialist for award in awards] == ["worker", "critic"] * 2
    assert {bid.specialist: bid.passed_over for bid in awards[1].bids}["worker"] == "the author"
    told = endpoint.requests[-1].text
    assert all(term in told for term in ("Is exact", "Be brief"))
    assert "contains: right" not in told


@pytest.mark.parametrize("checks", [RIGHT, [{"max_words": 9}], []])
async def test_a_critic_that_rejects_all_destroys_nothing(link, tmp_path, endpoint, checks):
    answers = ["right and good", "right but worse", "ruined"]

    def handler(request):
        if task_of(request) != "review":
            return answers.pop(0)
        score = 0.6 if "and good" in request.text else 0.2
        return {"approved": False, "reasons": ["I dislike it."], "score": score}

    endpoint.handler = handler
    async with staffed(link, tmp_path, endpoint) as gavel:
        result = await gavel.run("Go", strategy="reviewed", tasks=[task("a", checks=checks)])

    assert (result.status, result.answer) == ("partial", "right and good")
    assert result.tasks[0].objections == ["I dislike it."]
    assert "I dislike it." in result.reason


@pytest.mark.parametrize("skill", ["plan", "review"])
async def test_a_written_plan_may_use_gavels_own_skills(link, tmp_path, endpoint, skill):
    endpoint.handler = lambda request: "Seen." if "The draft." in request.text else "The draft."
    async with staffed(link, tmp_path, endpoint) as gavel:
        tasks = [task("a"), task("b", "a", skill=skill)]
        result = await gavel.run("Go", strategy="solo", tasks=tasks)

    assert (result.status, result.answer, len(endpoint.requests)) == ("done", "Seen.", 2)
    assert task_of(endpoint.requests[1]) == "b"
    assert "JSON" not in endpoint.requests[1].text
