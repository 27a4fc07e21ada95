"""Budgets, judged by the endpoint's own count."""

import asyncio

import psutil
import pytest

from gavel.protocols.commands import Cancel, Resume
from gavel.protocols.goal import Budget
from support.endpoint import Says, calls
from support.market import market
from support.office import OTHERS_OFF, Office, replace, shorten_leases, submit
from support.stack import survivors
from support.waiting import until

CAP = 1000
PRICED = {"max_output_tokens": CAP, "input_usd_per_mtok": 2.0, "output_usd_per_mtok": 10.0}


def usd(endpoint):
    return (2 * endpoint.input_tokens + 10 * endpoint.output_tokens) / 1e6


def many(count):
    return [{"id": f"t{n}", "skill": "file", "do": f"File number {n}."} for n in range(count)]


async def near_the_cap(request):
    await asyncio.sleep(0.02)
    return "word " * (CAP * 3 // 4)


@pytest.mark.parametrize("unit", ["usd", "tokens"])
async def test_200_parallel_tasks_on_a_budget_for_20(link, tmp_path, endpoint, unit):
    office = Office(endpoint)
    endpoint.handler = near_the_cap

    def spent():
        return usd(endpoint) if unit == "usd" else endpoint.tokens

    model = PRICED | {"max_concurrency": 256}
    async with office.market(link, tmp_path, model, replicas=2, slots=100) as gavel:
        await gavel.result(await submit(gavel, tasks=many(2)))
        budget = 10 * spent()
        endpoint.input_tokens = endpoint.output_tokens = 0
        endpoint.requests.clear()

        id = await submit(gavel, tasks=many(200), budget={unit: budget})
        paused = await gavel.result(id)
        assert 0.7 * budget <= spent() <= budget
        assert paused.status == "paused"
        assert f"--budget-{unit}" in paused.reason

        await gavel.goals.command(id, Resume(budget=Budget(**{unit: 11 * budget})))
        result = await gavel.result(id)

    assert (result.status, len(endpoint.requests)) == ("done", 200)
    assert (result.tokens, result.spent_usd) == (endpoint.tokens, pytest.approx(usd(endpoint)))


async def test_the_output_cap_is_lowered_to_use_the_end_of_a_budget(link, tmp_path, endpoint):
    office = Office(endpoint)
    endpoint.handler = lambda request: "word " * 240
    async with office.market(link, tmp_path, {"max_output_tokens": 4096}) as gavel:
        await gavel.result(await submit(gavel, tasks=many(2)))
        budget, endpoint.input_tokens, endpoint.output_tokens = 10 * endpoint.tokens, 0, 0
        await gavel.result(await submit(gavel, tasks=many(40), budget={"tokens": budget}))

    assert 0.7 * budget <= endpoint.tokens <= budget


async def test_a_reply_that_the_budget_cut_off_pauses_and_is_not_kept(link, tmp_path, endpoint):
    office = Office(endpoint)
    endpoint.handler = lambda request: (
        "whole" if request.cap == 4096 else Says("half", cut_off=True)
    )
    async with office.market(link, tmp_path, {"max_output_tokens": 4096}) as gavel:
        id = await submit(gavel, tasks=many(1), budget={"tokens": 4000})
        assert (await gavel.result(id)).status == "paused"
        await gavel.goals.command(id, Resume(budget=Budget(tokens=20_000)))
        result = await gavel.result(id)

    assert (result.answer, result.tasks[0].attempts) == ("whole", 1)
    assert result.tokens == endpoint.tokens
    assert "cut off" not in endpoint.requests[-1].text


async def test_calls_lost_in_crashes_stay_within_the_budget(link, tmp_path, endpoint, monkeypatch):
    shorten_leases(monkeypatch)
    office, billed = Office(endpoint), []

    async def bill_and_hang(request):
        billed.append(request.size + CAP)
        await asyncio.Event().wait()

    endpoint.handler = bill_and_hang
    async with office.market(link, tmp_path, PRICED) as gavel:
        id = await submit(gavel, tasks=many(3), budget={"tokens": 14_500})
        resting = asyncio.create_task(gavel.result(id))
        # Only once all that was reserved has been sent, so that the endpoint counts every call.
        for count in (3, 4):
            await until(lambda count=count: len(billed) >= count)
            await replace(gavel, "clerk")
            await replace(gavel, "coordinator")
        await resting

    assert resting.result().status == "paused"
    assert 11_500 < sum(billed) <= resting.result().tokens <= 14_500


async def test_a_growing_conversation_stops_at_the_budget_and_goes_on_from_there(
    link, tmp_path, endpoint
):
    office = Office(endpoint, *(f"send {n}" for n in range(8)))

    async def dearest(request):
        reply = await office.reply(request)
        says = reply if isinstance(reply, Says) else Says(reply)
        says.usage = (request.size, CAP)
        return says

    endpoint.handler = dearest
    async with office.market(link, tmp_path, PRICED) as gavel:
        id = await submit(gavel, budget={"tokens": 10_000})
        assert (await gavel.result(id)).status == "paused"
        assert 7000 < endpoint.tokens <= 10_000
        await gavel.goals.command(id, Resume(budget=Budget(tokens=100_000)))
        result = await gavel.result(id)

    assert (result.status, result.tasks[0].attempts) == ("done", 1)
    assert len(office.done) == len(set(office.done)) == 17


async def test_the_time_budget_interrupts_a_call_and_resume_goes_on(link, tmp_path, endpoint):
    office = Office(endpoint, "look")
    office.hold("turn 1")
    async with office.market(link, tmp_path) as gavel:
        # A process's first goal is slow, and would use up the time.
        office.script = ()
        await gavel.result(await submit(gavel))
        office.script, office.done = ("look",), []
        id = await submit(gavel, budget={"minutes": 0.04})
        paused = await gavel.result(id)
        await gavel.goals.command(id, Resume(budget=Budget(minutes=5)))
        result = await gavel.result(id)

    assert paused.status == "paused"
    assert "--budget-minutes" in paused.reason
    assert any("in flight" in warning for warning in paused.warnings)
    assert result.status == "done"
    assert office.done == ["turn 0", "look", "turn 1", "turn 1"]


async def test_an_endpoint_that_bills_past_the_worst_case_is_named(link, tmp_path, endpoint):
    office = Office(endpoint)
    async with office.market(link, tmp_path, PRICED) as gavel:
        honest = await gavel.result(await submit(gavel))
        endpoint.handler = lambda request: Says("Done.", usage=(100, 5 * CAP))
        dear = await gavel.result(await submit(gavel))

    assert honest.warnings == []
    assert "more than its worst case" in dear.warnings[0]


async def test_a_dollar_budget_spends_nothing_on_a_model_with_no_price(link, tmp_path, endpoint):
    async with Office(endpoint).market(link, tmp_path) as gavel:
        result = await gavel.result(await submit(gavel, budget={"usd": 1}))

    assert (result.status, endpoint.requests) == ("paused", [])
    assert "input_usd_per_mtok" in result.reason


async def test_cancel_stops_the_spending_and_the_sandbox(link, tmp_path, endpoint):
    async def handler(request):
        if "Your task: Sleep." in request.text:
            return calls(("run_command", {"command": "sleep 987"}))
        return await near_the_cap(request)

    def sleepers():
        family = psutil.Process().children(recursive=True)
        return [p for p in family if p.as_dict(["cmdline"])["cmdline"] == ["sleep", "987"]]

    endpoint.handler = handler
    runner = {"skills": ["file"], "instructions": "Run.", "tools": ["run_command"], "slots": 2}
    tasks = [{"id": "sleep", "skill": "file", "do": "Sleep."}, *many(1000)]
    async with market(link, tmp_path, endpoint, specialists=OTHERS_OFF | {"run": runner}) as gavel:
        id = await submit(gavel, tasks=tasks)
        sandboxed = await until(sleepers)
        await gavel.goals.command(id, Cancel())
        result = await gavel.result(id)
        await until(lambda: not survivors(sandboxed))
        await asyncio.sleep(0.5)
        made = len(endpoint.requests)
        await gavel.goals.command(id, Resume())
        assert (await gavel.result(id)).status == "cancelled"
        await asyncio.sleep(0.5)

    assert result.status == "cancelled"
    assert len(endpoint.requests) == made < 1000
    assert result.tokens >= endpoint.tokens
