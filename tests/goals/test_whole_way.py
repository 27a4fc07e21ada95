"""A goal from its plan to its deliverable, on real NATS."""

import asyncio
import threading

import msgpack
import pytest

from gavel import Specialist, tool
from gavel.protocols import subjects
from gavel.protocols.codec import FORMAT_VERSION
from support.endpoint import calls
from support.market import market
from support.track_record import stored_record
from support.waiting import until

PLAN = {
    "tasks": [
        {"id": "find", "skill": "research", "do": "Find the rent."},
        {"id": "say", "skill": "write", "do": "State the rent.", "needs": ["find"]},
    ]
}


def is_planning(request):
    return "tasks" in (request.schema or {}).get("properties", {})


def is_review(request):
    return "approved" in (request.schema or {}).get("properties", {})


async def test_a_sentence_is_planned_researched_written_reviewed_and_revised(
    link, tmp_path, endpoint
):
    (tmp_path / "lease.txt").write_text("The rent is 950 EUR a month.")

    def handler(request):
        if is_planning(request):
            return PLAN
        if is_review(request):
            return {
                "approved": "a month" in request.text.split("Rent:")[-1][:30],
                "reasons": ["Name the period."],
            }
        if "Find the rent." in request.text:
            return "The rent is 950 EUR a month [1]."
        return (
            "Rent: 950 EUR a month [1]."
            if "Name the period." in request.text
            else "Rent: 950 EUR [1].\n\nThat is all there is to say."
        )

    endpoint.handler = handler
    async with market(link, tmp_path, endpoint) as gavel:
        result = await gavel.run("What is the rent?", inputs=[tmp_path / "lease.txt"])
        record = await stored_record(gavel.goals)

    assert (record.bidders["research"]["researcher"]["fake"].passed, result.status) == (1, "done")
    assert result.answer.startswith("Rent: 950 EUR a month [1].\n\nSources:\n[1] lease.txt")
    assert [(t.specialist, t.attempts) for t in result.tasks] == [("researcher", 1), ("writer", 2)]
    assert result.tokens == endpoint.tokens


async def test_a_prompt_holds_its_needs_and_nothing_else_of_the_plan(link, tmp_path, endpoint):
    endpoint.handler = lambda request: request.text.rpartition("Your task: ")[2].upper()
    tasks = [
        {"id": "a", "skill": "write", "do": "alpha"},
        {"id": "b", "skill": "write", "do": "beta", "needs": ["a"]},
        {"id": "c", "skill": "write", "do": "gamma"},
    ]
    async with market(link, tmp_path, endpoint) as gavel:
        result = await gavel.run("Letters", strategy="solo", tasks=tasks)

    assert result.answer == "BETA\n\nGAMMA"
    assert len(endpoint.requests) == 3
    (second,) = [request.text for request in endpoint.requests if "beta" in request.text]
    assert "ALPHA" in second
    assert "gamma" not in second.lower()


async def test_a_note_reaches_a_sibling_that_is_already_running(link, tmp_path, endpoint):
    listening, posted = threading.Event(), threading.Event()

    @tool(effect="read")
    async def wait() -> str:
        """Wait."""
        listening.set()
        while not posted.is_set():
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        return "waited"

    def handler(request):
        if "Your task: tell" in request.text:
            if request.tool_results:
                posted.set()
                return "told"
            listening.wait(20)
            return calls(("post_note", {"text": "the door code is heron"}))
        if not request.tool_results:
            assert "heron" not in request.text
            return calls(("wait", {}))
        return "heard" if "the door code is heron" in request.text else "deaf"

    endpoint.handler = handler
    listener = Specialist(name="listener", skills=["listen"], instructions="Listen.", tools=[wait])
    tasks = [
        {"id": "a", "skill": "write", "do": "tell"},
        {"id": "b", "skill": "listen", "do": "hear"},
    ]
    async with market(link, tmp_path, endpoint, listener) as gavel:
        result = await gavel.run("Talk", strategy="solo", tasks=tasks)

    assert result.answer == "told\n\nheard"


async def test_work_that_fails_its_check_is_never_done(link, tmp_path, endpoint):
    tasks = [
        {"id": "a", "skill": "write", "do": "first", "checks": [{"contains": "absent"}]},
        {"id": "b", "skill": "write", "do": "second", "needs": ["a"]},
        {"id": "c", "skill": "write", "do": "third"},
    ]
    async with market(link, tmp_path, endpoint) as gavel:
        result = await gavel.run("Try", strategy="solo", tasks=tasks, attempts=2)

    assert result.status == "partial"
    assert [(t.status, t.attempts) for t in result.tasks] == [
        ("failed", 2),
        ("skipped", 0),
        ("done", 1),
    ]
    assert "absent" in result.reason


@pytest.mark.parametrize(("pattern", "status"), [("ok\\s+ok", "done"), ("no", "partial")])
async def test_the_goals_checks_see_all_final_answers(link, tmp_path, endpoint, pattern, status):
    tasks = [{"id": id, "skill": "write", "do": id} for id in "ab"]
    async with market(link, tmp_path, endpoint) as gavel:
        result = await gavel.run("Two", strategy="solo", tasks=tasks, checks=[{"matches": pattern}])

    assert result.status == status


async def test_a_goal_whose_files_are_gone_pauses_and_says_so(link, tmp_path, endpoint):
    (tmp_path / "a.txt").write_text("text")
    tasks = [{"id": "a", "skill": "write", "do": "a"}]
    async with market(link, tmp_path, endpoint) as gavel:
        await gavel.stop(next(name for name in gavel.nodes if name.startswith("coordinator")))
        id = await gavel.submit("Read", strategy="solo", tasks=tasks, inputs=[tmp_path / "a.txt"])
        await link.files.drop(id)
        await gavel.start()
        result = await gavel.result(id)

    assert result.status == "paused"
    assert "file" in result.reason.lower()
    assert not endpoint.requests


async def test_a_step_log_of_a_newer_format_holds_up_no_other_goal(link, tmp_path, endpoint):
    release, newer = threading.Event(), msgpack.packb([FORMAT_VERSION + 1, []])
    endpoint.handler = lambda request: str("slow" in request.text and release.wait(30))
    async with market(link, tmp_path, endpoint) as gavel:

        async def submit(do):
            tasks = [{"id": "a", "skill": "write", "do": do}]
            return await gavel.submit("Go", strategy="solo", tasks=tasks)

        stuck = await submit("slow")
        await until(lambda: endpoint.requests)
        await link.journal.append(subjects.steps(stuck, "a1"), newer, after=None)
        await gavel.stop(next(name for name in gavel.nodes if name.startswith("coordinator")))
        await gavel.start()
        result = await gavel.result(await submit("quick"))
        release.set()

    assert result.status == "done"
    assert (await link.journal.last(subjects.steps(stuck, "a1"))).body == newer
