"""Long loops on hosted models: caches, bills, room, and what each request holds."""

import asyncio
import threading
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from gavel import tool
from gavel.protocols.project import Project
from support.endpoint import Says, calls, error, in_turn
from support.provider import RATES, Provider
from support.solo import solo, worker


@tool(effect="read")
def page(number: int) -> str:
    """Read a page."""
    return "Nothing of note is here. " * 160 + f"Page {number} holds FACT{number}."


def only_grows(requests):
    return all(
        new.body["tools"] == old.body["tools"] and new.messages[: len(old.messages)] == old.messages
        for old, new in pairwise(requests)
    )


@pytest.mark.parametrize("api", RATES)
async def test_thirty_steps_and_a_crash_cost_what_the_provider_bills(stage, quick_leases, api):
    provider, stuck, refusals = Provider(api, 30), threading.Event(), [error(529, "Overloaded")]

    @tool(effect="read")
    async def page(number: int) -> str:
        """Read a page."""
        if number == 20 and not stuck.is_set():
            stuck.set()
            await asyncio.sleep(60)
        return "Nothing of note is here. " * 160 + f"Page {number} holds FACT{number}."

    def handler(request):
        return refusals.pop() if len(provider.turns) == 10 and refusals else provider(request)

    models = {"m": {"api": api, "model": RATES[api].model, "reasoning_effort": "low"}}
    async with stage(handler, worker(page), models=models) as (gavel, _):
        id = await gavel.submit("Read all", **solo(attempts=1))
        assert await asyncio.to_thread(stuck.wait, 30)
        await gavel.stop("worker-1")
        await gavel.start("worker")
        result = await gavel.result(id)

    assert (result.answer, result.estimated, provider.turns) == ("All read.", False, [*range(31)])
    assert result.spent_usd == pytest.approx(provider.usd, rel=1e-6)
    assert result.cached_tokens == provider.cached_tokens > 0.9 * provider.input_tokens


async def test_notes_arrive_at_the_end_and_a_successor_puts_the_same_conversation(stage):
    posted, ended, refusals = threading.Event(), threading.Event(), [error(503, "Busy")]

    def handler(request):
        steps = len(request.tool_results)
        if "Your task: Tell." in request.text:
            if steps:
                posted.set()
                return "Told."
            assert ended.wait(30)
            return calls(("post_note", {"text": "The key is under the mat."}))
        if steps == 1:
            ended.set()
            assert posted.wait(30)
        if steps == 4 and refusals:
            return refusals.pop()
        return calls(("page", {"number": steps})) if steps < 6 else "Read."

    tasks = [{"id": do, "skill": "work", "do": do} for do in ("Read.", "Tell.")]
    async with stage(handler, worker(page)) as (gavel, endpoint):
        result = await gavel.run("Go", strategy="solo", tasks=tasks)

    requests = [request for request in endpoint.requests if "Your task: Read." in request.text]
    assert (result.status, len(requests)) == ("done", 8)
    assert only_grows(requests)
    assert [request.text.count("under the mat") for request in requests] == [0, 0] + [1] * 6


async def test_room_is_made_rarely_from_old_tool_output_which_can_be_read_again(stage):
    def handler(request):
        steps = len(request.tool_results)
        if steps < 30:
            return calls(("page", {"number": steps}))
        if steps == 30:
            return calls(("read_more", {"result": "old1", "find": "holds"}))
        return request.tool_results[-1]

    models = {"m": {"context_tokens": 20_000, "max_output_tokens": 1000}}
    async with stage(handler, worker(page), models=models) as (gavel, endpoint):
        result = await gavel.run("Read all", **solo(attempts=1))

    edits = sum(not only_grows(pair) for pair in pairwise(endpoint.requests))
    assert "FACT0" in result.answer
    assert "FACT0" not in endpoint.requests[30].text
    assert (len(endpoint.requests), edits) == (32, 3)


async def test_reading_calls_run_side_by_side_but_never_past_a_write(stage):
    meeting, order = threading.Barrier(2, timeout=20), []

    @tool(effect="read")
    def look(name: str) -> str:
        meeting.wait()
        order.append("look")
        return f"Saw {name}."

    @tool(effect="idempotent")
    def save() -> str:
        order.append("save")
        return "Saved."

    first, last = ([("look", {"name": name}) for name in names] for names in ("ab", "cd"))
    handler = in_turn(calls(*first, ("save", {}), *last), "Done.")
    async with stage(handler, worker(look, save)) as (gavel, endpoint):
        await gavel.run("Look", **solo())

    assert order == ["look", "look", "save", "look", "look"]
    assert endpoint.requests[1].tool_results == ["Saw a.", "Saw b.", "Saved.", "Saw c.", "Saw d."]


async def ask_once(steps):
    return await steps.ask("Write at length.")


@pytest.mark.parametrize("routine", [None, ask_once])
async def test_the_output_cap_grows_when_a_reply_is_cut_off(stage, routine):
    refusals = [error(503, "Busy")]

    def handler(request):
        if request.cap > 10_000 and refusals:
            return refusals.pop()
        return "Whole." if request.cap > 40_000 else Says("Ha", cut_off=True)

    async with stage(handler, worker(routine=routine)) as (gavel, endpoint):
        result = await gavel.run("Write", **solo(attempts=1))

    assert result.answer == "Whole."
    assert [request.cap for request in endpoint.requests][:3] == [8192, 32_768, 32_768]
    assert len(endpoint.requests) == 4


async def test_a_cap_that_the_user_set_does_not_grow(stage):
    models = {"m": {"max_output_tokens": 500}}
    async with stage(in_turn(Says("Ha", cut_off=True)), worker(), models=models) as staged:
        result = await staged[0].run("Write", **solo(attempts=1))

    assert (result.status, [request.cap for request in staged[1].requests]) == ("failed", [500] * 3)


async def test_a_call_that_the_endpoint_finds_malformed_is_the_models_slip(stage):
    slip = error(400, "Failed to call a function.", code="tool_use_failed")
    handler = in_turn(slip, calls(("page", {"number": 1})), "Read.")
    async with stage(handler, worker(page)) as (gavel, endpoint):
        result = await gavel.run("Read", **solo(attempts=1))

    assert result.answer == "Read."
    assert "Failed to call a function" in endpoint.requests[1].messages[-1]["content"]
    assert only_grows(endpoint.requests)


async def test_a_model_is_told_when_its_steps_run_out(stage):
    def handler(request):
        is_told = "5 replies left" in request.text
        return "So far." if is_told else calls(("page", {"number": len(request.tool_results)}))

    async with stage(handler, worker(page), specialists={"worker": {"max_steps": 12}}) as staged:
        result = await staged[0].run("Read", **solo(attempts=1))

    assert (result.answer, len(staged[1].requests)) == ("So far.", 8)


async def test_prompts_give_the_date_of_submission_and_the_skipped_inputs(stage, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "notes.txt").write_text("Some notes.")
    (tmp_path / "in" / ".env").write_text("PASSWORD=hunter2hunter2")
    async with stage(in_turn("Done."), worker()) as (gavel, endpoint):
        gavel.goals.clock = lambda: datetime(2024, 2, 29, 23, tzinfo=UTC).timestamp()
        await gavel.run("Read", inputs=[str(tmp_path / "in")], **solo())

    (request,) = endpoint.requests
    assert "Thursday, 2024-02-29" in request.text
    assert ".env (" in request.text
    assert "hunter2" not in request.text


@pytest.mark.parametrize(("unpriced", "status"), [((), "done"), (("other",), "paused")])
async def test_where_prices_are_known_only_dollars_cap_a_goal_by_default(stage, unpriced, status):
    def handler(request):
        steps = len(request.tool_results)
        return Says("Read.", [("page", {"number": steps})] * (steps < 3), usage=(900_000, 9))

    models = {"m": {"input_usd_per_mtok": 0.1, "output_usd_per_mtok": 1}}
    async with stage(handler, worker(page), models=models) as (gavel, _):
        result = await gavel.run("Read", project=Project(unpriced=unpriced), **solo())

    assert result.status == status


async def test_a_model_that_falls_silent_after_a_tool_is_asked_to_go_on(stage):
    def handler(request):
        if request.messages[-1]["role"] == "tool":
            return ""
        return "Read." if request.tool_results else calls(("page", {"number": 1}))

    async with stage(handler, worker(page)) as (gavel, endpoint):
        result = await gavel.run("Read", **solo(attempts=1))

    assert (result.answer, len(endpoint.requests)) == ("Read.", 3)
    assert only_grows(endpoint.requests)


@pytest.mark.parametrize(("usd", "caps"), [(1, [8192, 16_384]), (0.4, [8192])])
async def test_a_grown_cap_is_fitted_to_the_budget_but_never_below_the_last(stage, usd, caps):
    def handler(request):
        is_cut = request.cap < 9000
        return Says("Whole.", cut_off=is_cut, usage=(100, min(request.cap, 9000)))

    models = {"m": {"input_usd_per_mtok": 1, "output_usd_per_mtok": 25}}
    async with stage(handler, worker(), models=models) as (gavel, endpoint):
        result = await gavel.run("Write", **solo(budget={"usd": usd}))

    assert [request.cap for request in endpoint.requests] == caps
    assert result.status == ("done" if len(caps) > 1 else "paused")


async def test_a_cap_that_the_endpoint_holds_down_stops_growing(stage):
    def handler(request):
        too_high = error(400, "max_tokens is too large: it must be at most 8192.")
        return too_high if request.cap > 8192 else Says("Ha", cut_off=True)

    async with stage(handler, worker(routine=ask_once)) as (gavel, endpoint):
        await gavel.run("Write", **solo(attempts=1))

    assert [request.cap for request in endpoint.requests] == [8192, 32_768, 8192]


async def test_an_allowance_covers_the_first_call_with_the_loops_own_tools(stage):
    tasks = [{"id": id, "skill": "work", "do": "Do it."} for id in "ab"]
    async with stage(in_turn("Done."), worker(), models={"m": {"model": "gpt-6.2-sol"}}) as staged:
        result = await staged[0].run("Go", strategy="solo", tasks=tasks)
        assert (result.status, await staged[0].events(result.id, "topped_up")) == ("done", [])
