"""A `once` call that fails: which failures pause the goal, and which go back to the model."""

import asyncio
import json
import socket
import subprocess
import urllib.error

import httpx2
import pytest

from gavel import InputError, ToolContext, tool
from gavel.agents.tools import results
from gavel.protocols import limits
from gavel.testing import Call, run_attempt
from support.endpoint import calls
from support.office import answer
from support.solo import solo, worker


def raising(error):
    def fail(context):
        raise error

    return fail


def status(code):
    def fail(context):
        httpx2.Response(code, request=httpx2.Request("POST", "http://shop")).raise_for_status()

    return fail


def wrapped_timeout(context):
    try:
        raise httpx2.ReadTimeout("")
    except httpx2.HTTPError:
        raise ValueError("The payment failed.") from None


async def cancelled(context):
    raise asyncio.CancelledError


def decline(context):
    raise ValueError("The card is declined.")


def no_listener(context):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        socket.create_connection(taken.getsockname())


def paying(then, paid):
    @tool
    def pay(cents: int, context: ToolContext) -> str:
        paid.append(cents)
        return then(context)

    return worker(pay)


def attempt_with(then, *amounts):
    paid = []
    replies = [*(Call("pay", cents=cents) for cents in amounts), "Done."]
    return run_attempt(paying(then, paid), "Pay.", replies=replies).failures, paid


@pytest.mark.parametrize(
    "then",
    [
        raising(TimeoutError("read timed out")),
        raising(RuntimeError("The gateway timed out.")),
        raising(type("DeadlineExceeded", (Exception,), {})()),
        raising(subprocess.CalledProcessError(28, "curl")),
        raising(ConnectionResetError()),
        raising(httpx2.RemoteProtocolError("")),
        raising(urllib.error.URLError(TimeoutError())),
        raising(subprocess.TimeoutExpired("pay", 1)),
        raising(ExceptionGroup("", [KeyError(), BrokenPipeError()])),
        status(504),
        wrapped_timeout,
        cancelled,
        lambda context: "x" * 101,
        lambda context: (context.folder / "receipt").write_bytes(b"x" * 101),
    ],
)
def test_an_unknown_outcome_asks_at_once(then, monkeypatch):
    monkeypatch.setattr(results, "MAX_RESULT_CHARS", 100)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    (failure,), paid = attempt_with(then, 5)

    assert 'ask: pay({"cents": 5}) began, and its outcome is unknown (' in failure
    assert paid == [5]


@pytest.mark.parametrize(
    "then",
    [
        raising(RuntimeError("no receipt")),
        lambda context: json.loads("<html>"),
        lambda context: int("<html>"),
        lambda context: {}["receipt"],
        no_listener,
    ],
)
def test_another_exception_goes_to_the_model_and_asks_before_the_same_call(then):
    assert attempt_with(then, 5, 6) == ([], [5, 6])
    (failure,), paid = attempt_with(then, 5, "5")

    assert "outcome is unknown (Error: " in failure
    assert paid == [5]


@pytest.mark.parametrize("then", [decline, raising(InputError("No such card.")), status(422)])
def test_a_refused_call_may_be_made_again(then):
    assert attempt_with(then, 5, 5) == ([], [5, 5])


def test_a_result_that_is_no_valid_text_is_still_a_result():
    assert attempt_with(lambda context: "paid \udcff", 5) == ([], [5])


@pytest.mark.parametrize(("approved", "runs"), [(True, 2), (False, 1)])
@pytest.mark.parametrize("error", [TimeoutError, RuntimeError])
async def test_a_model_that_tries_again_gets_only_the_runs_that_are_approved(
    stage, error, approved, runs
):
    paid = []

    def first_fails(context):
        if len(paid) == 1:
            raise error("no receipt")
        return "Paid."

    def handler(request):
        is_over = "Paid." in request.tool_results or len(request.tool_results) == 3
        return "Done." if is_over else calls(("pay", {"cents": 5}))

    async with stage(handler, paying(first_fails, paid)) as (gavel, _):
        id = await gavel.submit("Pay", **solo())
        assert ((await gavel.result(id)).status, paid) == ("paused", [5])
        question = await answer(gavel, id, approved=approved)
        result = await gavel.result(id)

    assert f"{error.__name__}: no receipt" in question
    assert (result.status, len(paid)) == ("done", runs)


async def test_a_call_in_other_words_asks_after_a_no(stage):
    paid = []

    def handler(request):
        turn = len(request.tool_results)
        return calls(("pay", {"cents": 5 + turn})) if turn < 2 else "Done."

    async with stage(handler, paying(raising(TimeoutError()), paid)) as (gavel, _):
        id = await gavel.submit("Pay", **solo())
        await answer(gavel, id, approved=False)
        question = await answer(gavel, id, approved=False)
        result = await gavel.result(id)

    assert 'pay({"cents": 5}) may already have taken effect' in question
    assert (result.status, paid) == ("done", [5])
