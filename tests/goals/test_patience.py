"""Goals whose model is overloaded, limited or down. Its timing is in the coordinator's tests."""

import asyncio
import socket

import pytest

from gavel import tool
from gavel.coordinator import patience
from gavel.coordinator.market import roster
from gavel.protocols import subjects
from gavel.protocols.commands import Resume
from gavel.views.trace import Trace
from support.endpoint import calls, error
from support.solo import solo, worker

PRICED = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 5, "context_tokens": 400_000}


def nowhere():
    """An address on loopback at which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"http://127.0.0.1:{free.getsockname()[1]}/v1"


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(patience, "_FIRST_DELAY_SECONDS", 0.001)
    monkeypatch.setattr(patience, "_LONGEST_QUICK_SECONDS", 0.001)
    monkeypatch.setattr(roster, "_BENCH_SECONDS", 0.001)
    monkeypatch.setattr(patience, "_LONGEST_EARLY_SECONDS", 0.001)


async def stored_bytes(gavel, id):
    logs = (subjects.events(id), subjects.steps(id, subjects.ANY))
    return sum([len(each.body) for log in logs for each in await gavel.link.journal.read(log)])


async def fan_out(steps):
    return str(await asyncio.gather(*(steps.ask(word * 100_000) for word in "abcd")))


async def test_a_long_overload_loses_no_step_costs_nothing_and_stores_little(stage):
    read, refusals = [], [error(529, "Overloaded")] * 12

    @tool(effect="read")
    def page(number: int) -> str:
        read.append(number)
        return str(number) * 100_000

    def handler(request):
        steps = len(request.tool_results)
        if steps == 4 and refusals:
            return refusals.pop()
        return calls(("page", {"number": steps})) if steps < 5 else "Read."

    async with stage(handler, worker(page), models={"m": PRICED}) as (gavel, endpoint):
        result = await gavel.run("Read", **solo(attempts=1))
        stored, waits = (
            await stored_bytes(gavel, result.id),
            await gavel.events(result.id, "waiting"),
        )
        trace = await Trace.read(gavel.goals, result.id)
        trace.logs = await gavel.goals.step_logs(result.id)

    assert (result.status, read, len(endpoint.requests)) == ("done", [*range(5)], 6 + 12)
    assert (result.tokens, result.estimated) == (endpoint.tokens, False)
    assert ["HTTP 529: Overloaded" in wait.reason for wait in waits] == [True] * 12
    # Each page is stored as a result, and as a part of one prompt.
    assert stored < 2 * 500_000 + 12 * 4000
    last = trace.task("a").attempts[0].awards[-1].steps[0]
    assert [each.text for each in last.prompt[3::2]] == endpoint.requests[-2].tool_results


async def test_calls_side_by_side_are_not_stored_again_either(stage):
    refusals = [error(529, "Overloaded")] * 20

    async def handler(request):
        return refusals.pop() if refusals else "Seen."

    async with stage(handler, worker(routine=fan_out), models={"m": PRICED}) as (gavel, _):
        result = await gavel.run("Read", **solo(attempts=1))
        assert await stored_bytes(gavel, result.id) < 450_000

    assert result.status == "done"


async def test_a_goal_pauses_when_patience_ends_and_goes_on_from_its_last_step(stage):
    is_down = True

    @tool
    def pay() -> str:
        return "Paid."

    def handler(request):
        if not request.tool_results:
            return calls(("pay", {}))
        return error(500, "Broken") if is_down else "Done."

    async with stage(handler, worker(pay), market={"patience_minutes": 0.002}) as (gavel, endpoint):
        paused = await gavel.run("Pay", **solo(attempts=1))
        is_down = False
        await gavel.goals.command(paused.id, Resume())
        result = await gavel.result(paused.id)

    assert (paused.status, result.answer) == ("paused", "Done.")
    assert "Broken" in paused.reason
    assert "patience_minutes" in paused.reason
    assert sum(not request.tool_results for request in endpoint.requests) == 1


@tool(effect="read")
def page(number: int) -> str:
    return f"FACT{number} " + "x" * 20_000


def reader(*faults):
    """The model `m` meets these faults after five pages."""
    left = list(faults)

    def handler(request):
        if (steps := len(request.tool_results)) < 5:
            return calls(("page", {"number": steps}))
        return left.pop(0) if left else f"{request.text.count('FACT')} facts."

    return handler


async def test_one_empty_reply_in_an_overload_loses_no_step(stage):
    handler = reader(*[error(529, "Overloaded")] * 8, "")
    async with stage(handler, worker(page)) as (gavel, endpoint):
        result = await gavel.run("Read", **solo())

    assert (result.answer, len(endpoint.requests)) == ("5 facts.", 6 + 9)


@pytest.mark.parametrize("is_running", [True, False])
async def test_a_spare_model_that_cannot_do_the_task_does_not_end_the_wait(stage, is_running):
    spare = {"context_tokens": 8000} if is_running else {"base_url": nowhere()}
    dear = {"input_usd_per_mtok": 9, "output_usd_per_mtok": 50}
    handler, models = reader(*[error(529, "Overloaded")] * 10), {"m": PRICED, "spare": dear | spare}
    async with stage(handler, worker(page), models=models) as (gavel, endpoint):
        result = await gavel.run("Read", **solo(attempts=1))

    assert (result.answer, {request.model for request in endpoint.requests}) == ("5 facts.", {"m"})


async def test_a_tools_result_does_not_make_a_wrong_address_seem_right(stage):
    async def look_first(steps):
        return await steps.ask(await steps.call(page, number=1))

    models = {"m": {"base_url": nowhere()}}
    async with stage(None, worker(routine=look_first), models=models) as (gavel, _):
        result = await gavel.run("Read", **solo())

    assert (result.status, "cannot be reached" in result.reason) == ("paused", True)
