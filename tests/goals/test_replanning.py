"""Plans that change, tasks that split, and the reasons for which a goal stops."""

import asyncio
from dataclasses import replace

from gavel.protocols import limits
from support.endpoint import calls
from support.goals import staffed, task, task_of, worker

picky = replace(worker, checks=[lambda answer: "It is stuck." if answer == "stuck" else None])


def script(plans, **answers):
    """The plans in turn, then the last again. An answer may be a function of the request."""

    def handler(request):
        do = task_of(request)
        if do == "plan":
            return {"tasks": plans.pop(0) if len(plans) > 1 else plans[0]}
        answer = answers.get(do, do.upper())
        return answer(request) if callable(answer) else answer

    return handler


def asked(endpoint):
    return [task_of(request) for request in endpoint.requests]


async def test_a_failed_task_brings_a_new_plan_that_keeps_finished_work(link, tmp_path, endpoint):
    first = [task("map"), task("road", "map"), task("arrive", "road")]
    endpoint.handler = script([first, [task("rail", "map")]], road="stuck")
    async with staffed(link, tmp_path, endpoint, picky) as gavel:
        planned = await gavel.run("Travel", strategy="solo", attempts=1)
        assert asked(endpoint) == ["plan", "map", "road", "plan", "rail"]
        as_written = await gavel.run("Travel", strategy="solo", attempts=1, tasks=first)

    assert (planned.status, planned.answer) == ("done", "RAIL")
    assert "It is stuck." in endpoint.requests[3].text
    assert "MAP" in endpoint.requests[4].text
    assert as_written.status == "partial"
    assert "Task road failed" in as_written.reason


async def test_a_finding_replaces_the_rest_of_the_plan(link, tmp_path, endpoint):
    def look(request):
        return "Seen." if request.tool_results else calls(("change_plan", {"reason": "a flood"}))

    plans = [[task("look"), task("road", "look")], [task("boat", "look")]]
    endpoint.handler = script(plans, look=look)
    async with staffed(link, tmp_path, endpoint) as gavel:
        result = await gavel.run("Travel", strategy="solo")

    assert (result.status, result.answer) == ("done", "BOAT")
    assert asked(endpoint) == ["plan", "look", "look", "plan", "boat"]
    assert "a flood" in endpoint.requests[3].text
    assert (result.tasks[1].status, result.tasks[1].reason) == ("skipped", "replaced by a new plan")


async def test_a_final_verdict_of_no_brings_a_new_plan(link, tmp_path, endpoint):
    def review(request):
        return {"approved": "WHOLE" in request.text, "reasons": ["Half is missing."]}

    endpoint.handler = script([[task("half")], [task("whole", "half")]], review=review)
    async with staffed(link, tmp_path, endpoint) as gavel:
        result = await gavel.run("Report", attempts=1)

    assert (result.status, result.answer, result.reason) == ("done", "WHOLE", None)
    assert "Half is missing." in endpoint.requests[3].text


async def test_tasks_split_down_to_the_depth_limit(link, tmp_path, endpoint):
    def count(request):
        do = task_of(request)
        if do == "plan":
            return {"tasks": [task("n")]}
        if "split_task" in request.tools:
            return calls(("split_task", {"tasks": [task(f"{do}l"), task(f"{do}r")]}))
        return "leaf " * (request.text.count("leaf") or 1)

    endpoint.handler = count
    async with staffed(link, tmp_path, endpoint) as gavel:
        split = await gavel.run("Count", strategy="solo")
        as_written = await gavel.run("Count", strategy="solo", tasks=[task("n")])

    assert (split.status, len(split.answer.split())) == ("done", 2**limits.MAX_SPLIT_DEPTH)
    assert as_written.answer == "leaf"


async def test_each_stop_gives_its_reason(link, tmp_path, endpoint):
    async def slowly(request):
        await asyncio.sleep(30)

    async with staffed(link, tmp_path, endpoint, picky) as gavel:

        async def stops(handler, status, reason, **goal):
            endpoint.handler = handler
            result = await gavel.run("Go", strategy="solo", **goal)
            assert result.status == status
            assert reason in result.reason

        stuck = script([[task("a")]], a="stuck")
        await stops(stuck, "partial", f"limit of {limits.MAX_REPLANS} new plans", attempts=1)
        assert asked(endpoint).count("plan") == 1 + limits.MAX_REPLANS
        await stops(stuck, "partial", "Task a failed on attempt 3", tasks=[task("a")])
        await stops(script([[task("a", "a")]]), "failed", "No valid plan in 3 attempts")
        await stops(stuck, "paused", "--budget-tokens", budget={"tokens": 10})
        await stops(slowly, "paused", "--budget-minutes", budget={"minutes": 0.005})
