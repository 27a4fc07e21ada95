"""Routines and delegation in the market, on real NATS."""

import asyncio
import json
import threading
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gavel import InputError, Specialist, StepError, ToolContext, tool
from gavel.agents.specialists.catalog import load_catalog
from gavel.protocols import limits
from gavel.protocols.commands import Answer
from gavel.protocols.config import Config
from support import office
from support.endpoint import Says, calls, error
from support.solo import asks_for, solo, worker
from support.waiting import until


@pytest.fixture
def refunded():
    return []


@pytest.fixture
def refund(refunded):
    @tool(effect="once")
    def refund(order: str) -> str:
        refunded.append(order)
        return f"refunded {order}"

    return refund


@pytest.fixture
def cashier(refund):
    async def routine(steps):
        return await steps.call(refund, order=steps.task)

    return Specialist(name="cashier", skills=["refund"], instructions="", routine=routine)


async def test_calls_side_by_side_fit_a_budget_that_does_not_cover_all_worst_cases(stage):
    async def routine(steps):
        return await asyncio.gather(*(steps.ask(f"Item {n}" + " x" * 50 * n) for n in range(12)))

    async def handler(request):
        await asyncio.sleep(0.01)
        return Says(request.messages[-1]["content"].split()[1], usage=(100, 10))

    async with stage(handler, worker(routine=routine)) as (gavel, endpoint):
        result = await gavel.run("Go", **solo(budget={"tokens": 16_000}))
        awards = await gavel.events(result.id, "awarded")

    assert json.loads(result.answer) == [str(n) for n in range(12)]
    assert (result.tokens, result.estimated) == (12 * 110, False)
    assert (len(endpoint.requests), len(awards)) == (12, 1)


@pytest.mark.parametrize("most", [1, 4])
async def test_a_routine_keeps_to_the_model_s_concurrency(stage, most):
    flying, together = [], asyncio.Barrier(most)

    async def routine(steps):
        return await asyncio.gather(*(steps.ask(f"Item {n}") for n in range(8)))

    async def handler(request):
        flying.append(request)
        await together.wait()
        await asyncio.sleep(0.02)
        count = len(flying)
        flying.pop()
        return str(count)

    models = {"m": {"max_concurrency": most}}
    async with stage(handler, worker(routine=routine), models=models) as (gavel, _):
        result = await gavel.run("Go", **solo())

    assert max(map(int, json.loads(result.answer))) == most


async def test_a_delegation_holds_no_slot_and_jobs_of_one_reply_run_together(stage):
    def handler(request):
        if "Your task: part" in request.text:
            return request.text.split()[-1].upper()
        if request.tool_results:
            return " ".join(request.tool_results)
        return calls(*(("delegate", {"skill": "work", "do": f"part {p}"}) for p in "xy"))

    lone = {"worker": {"slots": 1}}
    async with stage(handler, worker(delegates=["work"]), specialists=lone) as (gavel, endpoint):
        result = await gavel.run("Go", **solo(attempts=1))
        (delegated,) = await gavel.events(result.id, "delegated")

    assert (result.status, result.answer, len(delegated.jobs)) == ("done", "X Y", 2)
    assert [(t.id, t.attempts) for t in result.tasks] == [("a", 1), ("a.work1", 1), ("a.work2", 1)]
    assert (len(endpoint.requests), result.tokens) == (4, endpoint.tokens)
    assert "- work: Work. (Can read files, delegate to work.)" in json.dumps(
        endpoint.requests[0].body["tools"]
    )
    assert "has handed you one job" in endpoint.requests[1].text


async def test_a_failed_job_is_the_caller_s_to_handle_and_depth_is_bounded(stage):
    async def routine(steps):
        try:
            return f"<{await steps.delegate('work', steps.task)}>"
        except StepError as refusal:
            assert "nested 3 deep" in str(refusal)
        with pytest.raises(StepError, match="no more"):
            await steps.delegate("work", "Again.")
        return "bottom"

    async def doomed(steps):
        raise OSError("the till is jammed")

    async def careful(steps):
        with pytest.raises(StepError) as raised:
            await steps.delegate("doom", "Try.")
        return str(raised.value)

    cast = [
        worker(routine=routine, delegates=["work"]),
        replace(worker(routine=doomed), name="doomed", skills=["doom"]),
        replace(worker(routine=careful, delegates=["doom"]), name="careful", skills=["care"]),
    ]
    async with stage(None, *cast) as (gavel, _):
        nested, handled = await gavel.run("Go", **solo()), await gavel.run("Go", **solo("care"))

    assert (nested.answer, handled.status) == ("<<<bottom>>>", "done")
    assert "the till is jammed" in handled.answer


async def test_jobs_past_the_limit_are_refused(stage, cashier, refunded, monkeypatch):
    monkeypatch.setattr(limits, "MAX_JOBS", 2)

    async def routine(steps):
        jobs = (steps.delegate("refund", order) for order in "ABC")
        return list(map(str, await asyncio.gather(*jobs, return_exceptions=True)))

    async with stage(None, worker(routine=routine, delegates=["refund"]), cashier) as (gavel, _):
        result = await gavel.run("Go", **solo())

    assert (sorted(refunded), "delegate no more" in result.answer) == (["A", "B"], True)


@pytest.mark.parametrize("reworded", [False, True])
async def test_a_later_attempt_does_not_repeat_a_job_s_effect(stage, cashier, refunded, reworded):
    async def routine(steps):
        first = await steps.delegate("refund", "a" if reworded and steps.feedback else "A")
        return f"{first}, {await steps.delegate('refund', 'B')}, {await steps.ask('Sign it.')}"

    def handler(request):
        return "yours truly" if "was rejected" in request.text else "bye"

    async with stage(handler, worker(routine=routine, delegates=["refund"]), cashier) as (gavel, _):
        result = await gavel.run("Go", **solo(checks=[{"contains": "truly"}]))

    assert refunded == ["A", "B"]
    if reworded:
        assert "An earlier attempt already called refund" in result.questions[0].text
    else:
        assert result.answer == "refunded A, refunded B, yours truly"


@pytest.mark.parametrize("delegates", [False, True])
async def test_a_routine_that_changes_under_a_goal_is_noticed(
    stage, cashier, refund, refunded, quick_leases, delegates
):
    release = threading.Event()

    def version(order):
        async def routine(steps):
            await steps.ask("Greet.")
            await (
                steps.delegate("refund", order) if delegates else steps.call(refund, order=order)
            )
            return await steps.ask("Sign.")

        return worker(routine=routine, delegates=["refund"])

    def handler(request):
        return "Sign." in request.text and release.wait(20) and "Signed."

    async with stage(lambda r: handler(r) or "Hello.", version("A"), cashier) as (gavel, endpoint):
        id = await gavel.submit("Go", **solo())
        await until(lambda: len(endpoint.requests) == 2)
        gavel.specialists["worker"] = version("order A")
        await office.replace(gavel, "worker")
        release.set()
        paused = await gavel.result(id)

    assert (paused.status, refunded, len(endpoint.requests)) == ("paused", ["A"], 2)
    assert 'called refund({"order": "A"})' in paused.questions[0].text
    assert any("The routine of task a has changed" in warning for warning in paused.warnings)


async def test_a_routine_is_never_run_as_a_swarm(stage, cashier, refunded):
    async with stage(None, cashier) as (gavel, _):
        result = await gavel.run("Go", **solo("refund", strategy="swarm"))

    assert (result.status, refunded) == ("done", ["Do it."])


@pytest.mark.parametrize("where", ["own", "earlier", "job"])
async def test_the_critic_sees_that_a_refund_was_denied(stage, refund, where):
    def handler(request):
        if asks_for(request, "approved"):
            return {"approved": False, "reasons": ["Nothing was refunded."]}
        if request.tool_results or "Your task: Tell" in request.text:
            return "The refund has been issued."
        if "Your task: Have" in request.text:
            return calls(("delegate", {"skill": "work", "do": "Refund A1."}))
        return calls(("refund", {"order": "A1"}))

    last = {"id": "z", "skill": "work", "strategy": "reviewed"}
    tasks = {
        "own": [last | {"do": "Refund A1."}],
        "earlier": [*solo()["tasks"], last | {"do": "Tell the customer.", "needs": ["a"]}],
        "job": [last | {"do": "Have it refunded."}],
    }[where]
    clerk = worker(replace(refund, approval=True), delegates=["work"])
    async with stage(handler, "critic", clerk) as (gavel, endpoint):
        paused = await gavel.run("Go", strategy="solo", attempts=1, tasks=tasks)
        await gavel.goals.command(
            paused.id, Answer(question=paused.questions[0].id, approved=False)
        )
        result = await gavel.result(paused.id)

    assert 'refund({"order": "A1"}) FAILED: The user denied' in endpoint.requests[-1].text
    assert 'refund({"order": "A1"}) was denied, so it was not run.' in result.warnings


async def test_the_planner_sees_how_files_start_and_a_splitter_sees_the_skills(
    stage, cashier, tmp_path
):
    (tmp_path / "brief.txt").write_text("Refund the three orders.\n" + "More.\n" * 100 + "THE END")
    long_brief = "Do this carefully. " * 1000

    def handler(request):
        if asks_for(request, "tasks"):
            return {"tasks": [{"id": "a", "skill": "work", "do": "Begin."}]}
        if "Your task: Begin." not in request.text or "Answer of" in request.text:
            return "Done."
        parts = [{"id": id, "skill": "work", "do": long_brief} for id in "xy"]
        return calls(("split_task", {"tasks": parts}))

    async with stage(handler, "planner", worker(), cashier) as (gavel, endpoint):
        result = await gavel.run("Go", strategy="solo", inputs=[str(tmp_path / "brief.txt")])

    planning, splitting = endpoint.requests[:2]
    assert "brief.txt begins:\nRefund the three orders." in planning.text
    assert "THE END" not in planning.text
    for text in (planning.text, json.dumps(splitting.body["tools"])):
        assert "work: Work. (Can read files.)" in text
        assert "refund: (May be unable to read files.)" in text
    assert (result.status, len(result.tasks)) == ("done", 3)


def test_a_delegate_that_nobody_offers_is_refused_at_the_start():
    config = Config.model_validate({"specialists": {"writer": {"delegates": ["reserch"]}}})
    with pytest.raises(InputError, match="delegates: 'reserch' is unknown"):
        load_catalog(config, {})


async def test_equal_calls_side_by_side_keep_their_keys_after_a_crash(stage, quick_leases):
    keys, ended = [], asyncio.Event()

    @tool(effect="idempotent")
    async def charge(context: ToolContext) -> str:
        keys.append(context.idempotency_key)
        if len(keys) == 1:
            await asyncio.Future()
        return context.idempotency_key

    async def routine(steps):
        async def branch():
            key = await steps.call(charge)
            ended.set()
            return key

        return await asyncio.gather(branch(), branch())

    async with stage(None, worker(charge, routine=routine)) as (gavel, _):
        id = await gavel.submit("Go", **solo())
        await ended.wait()
        await office.replace(gavel, "worker")
        result = await gavel.result(id)

    assert keys[2] == keys[0] != keys[1]
    assert set(json.loads(result.answer)) == set(keys)


@pytest.mark.parametrize("delegates", [False, True])
@pytest.mark.parametrize("orders", ["AAA", "ABC"])
async def test_a_batch_that_broke_off_goes_on_unasked(
    stage, cashier, refund, refunded, orders, delegates
):
    async def routine(steps):
        for order in orders:
            await (
                steps.delegate("refund", order) if delegates else steps.call(refund, order=order)
            )
            if not steps.feedback:
                raise OSError("a blip")
        return "All done."

    async with stage(None, worker(routine=routine, delegates=["refund"]), cashier) as (gavel, _):
        result = await gavel.run("Go", **solo())

    assert (result.status, refunded) == ("done", list(orders))


async def test_many_once_calls_side_by_side_ask_nothing(stage, refund, refunded):
    async def routine(steps):
        few = asyncio.Semaphore(4)

        async def one(order):
            async with few:
                await steps.call(refund, order=order)

        return await asyncio.gather(*map(one, map(str, range(100))))

    async with stage(None, worker(routine=routine)) as (gavel, _):
        result = await gavel.run("Go", **solo())

    assert (result.status, len(refunded)) == ("done", 100)


async def test_a_failed_job_that_is_delegated_again_does_not_act_again(stage, refund, refunded):
    async def job(steps):
        await steps.call(refund, order="A")
        raise OSError("the mail is down")

    async def routine(steps):
        for _ in range(2):
            with pytest.raises(StepError):
                await steps.delegate("refund", "Refund A.")
        raise OSError(await steps.delegate("echo", "Hello."))

    async def echo(steps):
        return steps.task

    cast = [
        worker(routine=routine, delegates=["refund", "echo"]),
        replace(worker(routine=job), name="cashier", skills=["refund"]),
        replace(worker(routine=echo), name="echo", skills=["echo"]),
    ]
    async with stage(None, *cast) as (gavel, _):
        result = await gavel.run("Go", **solo(attempts=1))

    # A job's answer is its caller's, and no deliverable.
    assert (refunded, result.status, result.answer) == (["A"], "failed", "")
    assert result.reason.startswith("Task a failed")


async def test_a_request_that_the_endpoint_rejects_is_one_step_s_failure(stage, cashier):
    async def routine(steps):
        asked = await asyncio.gather(*map(steps.ask, ("Nice.", "Rude.")), return_exceptions=True)
        await steps.delegate("refund", "A")
        return [isinstance(reply, StepError) for reply in asked]

    def handler(request):
        return error(400, "Content filtered.") if "Rude" in request.text else "Fine."

    async with stage(handler, worker(routine=routine, delegates=["refund"]), cashier) as (
        gavel,
        seen,
    ):
        result = await gavel.run("Go", **solo())

    assert (result.answer, len(seen.requests)) == ("[false, true]", 2)


@pytest.mark.parametrize("goes_on", [False, True])
async def test_after_a_no_to_an_unknown_outcome_the_next_call_asks(stage, goes_on):
    made = []

    @tool(effect="once")
    def send(number: int) -> None:
        made.append(number)
        if not number:
            raise TimeoutError

    async def routine(steps):
        for number in range(4):
            with suppress(StepError):
                await steps.call(send, number=number)
        return "Sent."

    async with stage(None, worker(routine=routine)) as (gavel, _):
        result = await gavel.run("Go", **solo())
        for yes in (False, goes_on):
            await gavel.goals.command(
                result.id, Answer(question=result.questions[0].id, approved=yes)
            )
            result = await gavel.result(result.id)

    assert (result.status, made) == (("done", [0, 1, 2, 3]) if goes_on else ("paused", [0]))


async def test_a_failed_job_s_second_try_is_not_taken_for_its_twin(stage, refund, refunded):
    async def job(steps):
        if steps.work.brief.task == "a.refund1":
            raise OSError("a blip")
        return await steps.call(refund, order="A")

    async def routine(steps):
        twins = (steps.delegate("refund", "Refund A.") for _ in range(2))
        await asyncio.gather(*twins, return_exceptions=True)
        return await steps.delegate("refund", "Refund A.")

    cashier = replace(worker(routine=job), name="cashier", skills=["refund"])
    async with stage(None, worker(routine=routine, delegates=["refund"]), cashier) as (gavel, _):
        result = await gavel.run("Go", **solo(attempts=1))

    assert (result.status, refunded) == ("done", ["A", "A"])


async def test_a_jobs_answer_outlasts_a_rollback_of_the_callers_replica(
    stage, cashier, monkeypatch
):
    async def routine(steps):
        if steps.work.brief.jobs:
            monkeypatch.setattr(steps.work, "board", SimpleNamespace(read=lambda key: []))
        return await steps.delegate("refund", "7")

    async with stage(None, worker(routine=routine, delegates=["refund"]), cashier) as (gavel, _):
        result = await gavel.run("Go", **solo(attempts=1))

    assert (result.status, result.answer) == ("done", "refunded 7")
