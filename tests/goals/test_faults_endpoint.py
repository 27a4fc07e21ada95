"""Whole goals whose endpoint refuses, fails or loses text."""

import asyncio
import re
import threading
import time

import pytest

from gavel import tool
from gavel.coordinator import patience
from gavel.protocols.commands import Resume
from support.endpoint import Raw, Says, calls, error, in_turn
from support.solo import solo, worker

LONG_GOAL = " ".join(f"Sentence number {n} of a very long goal." for n in range(900))
PAGES = 14


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    monkeypatch.setattr(patience, "_FIRST_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(patience, "_QUICK_TRIES", 3)


@tool(effect="read")
def page(number: int) -> str:
    """Read a page."""
    return f"Page {number} holds FACT{number}. " + "Nothing else of note is on it. " * 40


@pytest.mark.parametrize("reply", ["", Raw(200, {"error": {"message": "upstream broke"}})])
async def test_failure_shaped_like_success(stage, reply):
    async with stage(in_turn(reply), worker()) as (gavel, endpoint):
        result = await gavel.run("Greet", **solo())

    assert (result.status, result.answer, len(endpoint.requests)) == ("paused", "", 3)
    assert endpoint.url in result.reason


async def test_refused_feature(stage):
    features = ["tools", "max_tokens", "response_format"]

    def handler(request):
        if refused := next((name for name in features if name in request.body), None):
            return error(400, f"Unsupported parameter: '{refused}'.", param=refused)
        if "FACT1" in request.text:
            return {"answer": "FACT1"}
        return {"tool": "page", "arguments": {"number": 1}}

    async with stage(handler, worker(page)) as (gavel, endpoint):
        first = await gavel.run("Read", **solo())
        second = await gavel.run("Read again", **solo())

    assert first.answer == second.answer == "FACT1"
    assert len(endpoint.requests) == len(features) + 2 + 2
    assert all(any(name in warning for warning in first.warnings) for name in features)
    assert all(request.cap for request in endpoint.requests)


class Reader:
    """Reads page after page, keeps the facts in summaries, and insists on its own fields."""

    def __init__(self, window_tokens):
        self.window_tokens = window_tokens
        self.refused, self.summaries = [], []

    def __call__(self, request):
        facts = sorted(set(map(int, re.findall(r"FACT(\d+)", request.text))))
        unsigned = [m for m in request.messages if m.get("tool_calls") and "signature" not in m]
        if unsigned or request.size // 4 + request.cap > self.window_tokens:
            self.refused.append(request)
            return error(400, "A signature is missing, or the request does not fit.")
        if not request.tools:
            self.summaries.append(facts)
        elif len(facts) < PAGES:
            return Says(calls=[("page", {"number": len(facts)})], extra={"signature": "signed"})
        return " ".join(f"FACT{fact}" for fact in facts)


@pytest.mark.parametrize("window_tokens", [1024, 2048, 5000])
@pytest.mark.parametrize("hand_over", [False, True])
async def test_lossy_history(stage, quick_leases, window_tokens, hand_over):
    reader, stuck = Reader(window_tokens), threading.Event()

    def handler(request):
        if hand_over and request.tools and "FACT11" in request.text and not stuck.is_set():
            stuck.set()
            return asyncio.sleep(60)
        return reader(request)

    models = {"m": {"context_tokens": window_tokens, "max_output_tokens": 200}}
    async with stage(handler, worker(page), models=models) as (gavel, endpoint):
        id = await gavel.submit("Read all", **solo(attempts=1))
        if hand_over:
            assert await asyncio.to_thread(stuck.wait, 30)
            await gavel.stop("worker-1")
            await gavel.start("worker")
        result = await gavel.result(id)

    assert result.answer.split() == [f"FACT{n}" for n in range(PAGES)]
    # In the largest window, it is enough to take out old tool output.
    assert bool(reader.summaries) == (window_tokens < 5000)
    assert not reader.refused
    assert len(set(map(tuple, reader.summaries))) == len(reader.summaries)
    assert len(endpoint.requests) - len(reader.summaries) == PAGES + 1 + hand_over


async def test_rate_limit(stage):
    times = []

    def handler(request):
        times.append(time.monotonic())
        return (
            error(429, "Slow down.", headers={"Retry-After": "0.7"}) if len(times) == 1 else "Hi."
        )

    async with stage(handler, worker(), "writer") as (gavel, _):
        first = await gavel.submit("Greet", **solo())
        while not await gavel.events(first, "closed"):
            await asyncio.sleep(0.01)
        results = [await gavel.run("Another agent", **solo("write")), await gavel.result(first)]
        verdicts = await gavel.events(first, "judged")

    assert [(r.status, r.tasks[0].attempts) for r in results] == [("done", 1)] * 2
    assert min(times[1:]) - times[0] >= 0.7
    assert [verdict.verdict for verdict in verdicts] == ["accepted"]


async def test_no_credit_and_another_model_takes_over(stage):
    def handler(request):
        broke = error(429, "You exceeded your quota.", code="insufficient_quota")
        return broke if request.model == "cheap" else "Hi."

    prices = {"cheap": 1, "dear": 50}
    models = {m: {"input_usd_per_mtok": p, "output_usd_per_mtok": p} for m, p in prices.items()}
    async with stage(handler, worker(), models=models) as (gavel, endpoint):
        result = await gavel.run("Greet", **solo(attempts=1))

    assert (result.status, [r.model for r in endpoint.requests]) == ("done", ["cheap", "dear"])


@pytest.mark.parametrize(("status", "fix"), [(401, "SHOP_KEY"), (402, "Add credit")])
async def test_bad_key_or_no_credit_pauses_with_the_fix(stage, status, fix):
    config = {"models": {"m": {"api_key_env": "SHOP_KEY"}}, "environ": {"SHOP_KEY": "sk-stale-key"}}
    async with stage(in_turn(error(status, "No."), "Hi."), worker(), **config) as (gavel, endpoint):
        paused = await gavel.run("Greet", **solo())
        assert (paused.status, len(endpoint.requests)) == ("paused", 1)
        assert fix in paused.reason
        await gavel.goals.command(paused.id, Resume())
        assert (await gavel.result(paused.id)).answer == "Hi."


@pytest.mark.parametrize(
    "words", ["This model's maximum context length is 2048 tokens.", "Input is too long."]
)
async def test_overflow(stage, words):
    async with stage(lambda r: error(400, words) if r.size > 7000 else "Hi.", worker()) as staged:
        gavel, endpoint = staged
        result = await gavel.run(LONG_GOAL, **solo(attempts=1))

    sizes = [request.size for request in endpoint.requests]
    assert (result.status, sizes) == ("done", sorted(set(sizes), reverse=True))
    assert len(sizes) > 1
    assert "Your task: Do it." in endpoint.requests[-1].text


async def test_silent_truncation(stage):
    def handler(request):
        return Says("Half read.", usage=(2050, 3)) if request.size // 4 > 2050 else "All read."

    async with stage(handler, worker()) as (gavel, endpoint):
        result = await gavel.run(LONG_GOAL, **solo(attempts=1))

    assert (result.answer, len(endpoint.requests)) == ("All read.", 2)
    assert "OLLAMA_CONTEXT_LENGTH" in " ".join(result.warnings)


def signed(content, **fields):
    choices = [{"message": {"content": content}, "finish_reason": "stop"}]
    usage = {"prompt_tokens": 40, "completion_tokens": 3}
    return Raw(200, {"choices": choices, "usage": usage, **fields})


async def test_silent_truncation_of_whole_messages_as_by_ollama(stage):
    def handler(request):
        answer = "Half read." if request.size // 4 > 1024 else "All read."
        return signed(answer, system_fingerprint="fp_ollama")

    async with stage(handler, worker()) as (gavel, endpoint):
        endpoint.pages["/api/ps"] = {"models": [{"name": "fake:latest", "context_length": 1024}]}
        result = await gavel.run(LONG_GOAL, **solo(attempts=1))

    assert (result.answer, len(endpoint.requests)) == ("All read.", 2)
    assert "1024 tokens" in " ".join(result.warnings)


@pytest.mark.parametrize(("supported", "answer"), [(False, "FACT1"), (True, "A guess.")])
async def test_tools_silently_dropped_as_by_llama_cpp(stage, supported, answer):
    guess = signed("A guess.", timings={"predicted_n": 3})
    handler = in_turn(guess, {"tool": "page", "arguments": {"number": 1}}, {"answer": "FACT1"})
    async with stage(handler, worker(page)) as (gavel, endpoint):
        endpoint.pages["/props"] = {"chat_template_caps": {"supports_tools": supported}}
        result = await gavel.run("Read", **solo(attempts=1))

    assert result.answer == answer
    assert ("drops tools" in " ".join(result.warnings)) != supported


async def test_repeated_effect(stage, tmp_path):
    ledger, failures = tmp_path / "ledger", []

    @tool
    def append(line: str) -> str:
        with ledger.open("a") as file:
            print(line, file=file)
        return "Appended."

    def handler(request):
        if not request.tool_results:
            return calls(("append", {"line": "paid"}))
        if "earlier attempt" not in request.text:
            failures.append(request)
            return Raw(200, "Broken.")
        return "Noted."

    async with stage(handler, worker(append)) as (gavel, _):
        result = await gavel.run("Note it", **solo())

    assert (result.status, result.tasks[0].attempts) == ("done", 2)
    assert len(failures) > 1
    assert ledger.read_text() == "paid\n"
