"""Streams in each format: their words, their ends and their silences."""

import asyncio
import json
import random
from itertools import pairwise

import pytest

from gavel.agents.models import live, receiving
from gavel.agents.models.apis import chat
from gavel.agents.models.apis.events import EventSplitter
from gavel.agents.models.apis.shapes import Outgoing
from gavel.agents.models.providers import ANTHROPIC, OPENAI
from gavel.protocols.cost import FREE
from support.asking import PLAN, READ, ask, fault_of, request
from support.endpoint import Raw, Says, error, streamed
from support.samples import FORMATS, sample
from support.streams import event_bytes

every_format = pytest.mark.parametrize("api", FORMATS)
TEXT = "Grüße aus 東京 😀,\r\nand more."
CALL = '{"name": "read_file", "arguments": {"path": "a"}}'


async def heard(model, **fields):
    words = []
    return await model.send(await model.prepare(request(**fields)), words.append), words


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_the_bytes_are_cut(end):
    lines = [
        "\ufeffdata: é\u2028",
        "",
        ": ping",
        "",
        "event: a",
        "data:1",
        "data:  2",
        "",
        "data: z",
    ]
    data = end.join(lines).encode()
    for first in range(len(data)):
        for second in range(first + 1, len(data)):
            splitter = EventSplitter()
            chunks = filter(None, (data[:first], data[first:second], data[second:]))
            events = [event for piece in chunks for event in splitter.add(piece)]
            assert events + splitter.end() == ["é\u2028", "1\n 2", "z"]


@every_format
async def test_a_stream_cut_anywhere_gives_its_text_call_and_counts(serve, api):
    events = [json.dumps(e, ensure_ascii=False) for e in sample(api, TEXT, call={"path": "é"})]
    data, chance = b"".join(map(event_bytes, events)), random.Random(api)

    async def in_chunks():
        for start, end in pairwise([0, *sorted(chance.sample(range(1, len(data)), 80)), None]):
            yield data[start:end]
            await asyncio.sleep(0.001)

    answer, words = await heard(serve(Raw(200, in_chunks()), api=api), tools=(READ,))
    calls = [(call.name, json.loads(call.arguments)) for call in answer.message.tool_calls]
    assert (answer.message.content, calls) == (TEXT, [("read_file", {"path": "é"})])
    assert "".join(words) == TEXT and len(words) > 1
    assert (answer.cost.tokens, answer.cached_tokens, answer.estimated) == (1050, 600, False)


@every_format
async def test_words_arrive_before_the_stream_ends(serve, api):
    events, first_words = sample(api, TEXT), asyncio.Event()
    loop = asyncio.get_running_loop()

    async def held_back():
        yield b"".join(map(event_bytes, events[:-1]))
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(first_words.wait(), loop))
        yield event_bytes(events[-1])

    model = serve(Raw(200, held_back()), api=api)
    answer = await model.send(await model.prepare(request()), lambda _: first_words.set())
    assert answer.message.content == TEXT


@every_format
async def test_a_stream_that_ends_early_is_never_an_answer(serve, api):
    events = sample(api, TEXT, call={"path": "a"})
    # A chat stream is complete at its finish reason, which its usage and `[DONE]` follow.
    for length in range(len(events) - 3 * (api == "chat")):
        fault = await fault_of(serve(streamed(*events[:length]), api=api), tools=(READ,))
        has_usage = api == "anthropic" and length == len(events) - 1
        assert (fault.kind, fault.cost is not None) == ("outage", has_usage)


async def test_an_event_that_is_damaged_breaks_the_stream(serve):
    model = serve(streamed(chunk(content="A"), '{"choices": [', chunk("stop", content="C")))
    assert (await fault_of(model)).kind == "outage"


async def test_a_server_that_never_names_a_finish_reason_is_asked_for_whole_replies(
    serve, endpoint
):
    model = serve(streamed(chunk(content="Par"), "[DONE]"), "Paris")
    assert (await fault_of(model)).kind == "outage"
    assert (await heard(model))[1] == ["Paris"] and "stream" not in endpoint.requests[1].body


@pytest.mark.parametrize(
    ("api", "event", "kind"),
    [
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error"}}, "outage"),
        ("anthropic", {"type": "error", "error": {"type": "rate_limit_error"}}, "rate_limited"),
        ("responses", {"type": "error", "code": "rate_limit_exceeded"}, "rate_limited"),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"code": "server_is_overloaded"}}},
            "outage",
        ),
        ("chat", {"error": {"code": 429, "message": "Slow down"}}, "rate_limited"),
        ("gemini", {"error": {"code": 503, "status": "UNAVAILABLE"}}, "outage"),
    ],
)
async def test_an_error_event_is_free_only_before_any_output(serve, api, event, kind):
    events = sample(api, TEXT)
    opening = events[:1] if api in ("anthropic", "responses") else []
    early = await fault_of(serve(streamed(*opening, event), api=api))
    late = await fault_of(serve(streamed(*events[:3], event), api=api))
    assert (early.kind, early.cost, late.kind, late.cost) == (kind, FREE, kind, None)


async def test_an_error_after_the_finish_reason_is_charged_its_usage(serve):
    failure = {"error": {"message": "The stream failed"}}
    usage = {"choices": [], "usage": {"prompt_tokens": 40, "completion_tokens": 2}}
    fault = await fault_of(serve(streamed(chunk("stop", content="A"), failure, usage, "[DONE]")))
    assert (fault.kind, fault.cost.tokens) == ("outage", 42)


def piece(arguments, name=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece("", "f", index=0),
            piece("[2", "f", index=1),
            piece("[1]", index=0),
            piece("]", index=1),
        ],
        [piece("[1]", "f", index=0, id="a"), piece("[2]", "f", index=0, id="b")],
        [piece("[1]", "f", id=""), piece("[2", "f", id=""), piece("]")],
        [
            piece("[", "f", index=0, id="a"),
            piece("1]", "f", index=0, id="a"),
            piece("[2]", "f", index=1),
        ],
    ],
    ids=["interleaved", "one index", "no index", "name repeated"],
)
async def test_each_way_of_streaming_calls_gives_the_same_calls(serve, pieces):
    model = serve(streamed(*(chunk(tool_calls=[piece]) for piece in pieces), chunk("stop")))
    calls = (await ask(model, tools=(READ,))).message.tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("f", "[1]"), ("f", "[2]")]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("text", "fields", "shown"),
    [
        ("<think>\na < b > c\n</think>\n\nParis", {}, "Paris"),
        ("<b>Paris</b>", {}, "<b>Paris</b>"),
        (CALL, {"tools": (READ,)}, ""),
        (f"<think>hm</think><tool_call>{CALL}</tool_call>", {"tools": (READ,)}, ""),
        (f"```json\n{CALL}\n```", {"tools": (READ,)}, ""),
        ("```python\nprint()\n```", {"tools": (READ,)}, "```python\nprint()\n```"),
        ('{"born": 1815}', {"tools": (READ,)}, '{"born": 1815}'),
        ('{"tasks": []}', {"answer_schema": PLAN}, ""),
    ],
)
async def test_only_the_words_of_an_answer_are_shown(serve, stream, text, fields, shown):
    by_letter = streamed(*(chunk(content=letter) for letter in text), chunk("stop"))
    _, words = await heard(serve(by_letter if stream else text, stream=stream), **fields)
    assert "".join(words) == shown and (stream or len(words) <= 1)


async def test_json_mode_shows_nothing(serve):
    answer, words = await heard(serve({"answer": "Paris"}, tool_mode="json"), tools=(READ,))
    assert (answer.message.content, words) == ("Paris", [])


async def test_a_template_that_opens_the_thought_is_remembered(serve):
    model = serve("Let me see, then.</think>Paris")
    await ask(model)
    assert "".join((await heard(model))[1]) == "Paris"


@pytest.mark.parametrize("field", ["stream", "stream_options"])
async def test_a_refused_stream_setting_is_dropped_once(serve, endpoint, field):
    refusal = error(400, f"Unknown parameter: '{field}'")
    endpoint.handler = lambda seen: refusal if field in seen.body else "ok"
    model = serve()
    fault = await fault_of(model)
    assert (fault.kind, fault.cost, (await ask(model)).message.content) == ("adapted", FREE, "ok")
    assert ("stream" in endpoint.requests[1].body) == (field != "stream")


async def test_a_stream_may_be_far_longer_than_a_whole_reply(serve):
    padded = {**chunk(content="a"), "obfuscation": "x" * 1000}
    model = serve(streamed(*[padded] * 18_000, chunk("stop")), max_output_tokens=20_000)
    assert len((await ask(model)).message.content) == 18_000


async def test_a_stream_without_end_is_bounded(serve):
    async def endless():
        while True:
            yield event_bytes(chunk(content="a" * 100_000))

    fault = await fault_of(serve(Raw(200, endless()), max_output_tokens=10))
    assert (fault.kind, fault.cost) == ("outage", None) and "sent a reply of over" in str(fault)


@pytest.mark.parametrize("filler", [b"", b": ping\n\n", event_bytes(chunk(content=""))])
async def test_a_stream_that_hangs_or_only_pings_is_dropped(serve, filler):
    async def stuck():
        yield event_bytes(chunk(content="Par"))
        while True:
            await asyncio.sleep(0.01)
            if filler:
                yield filler

    fault = await fault_of(serve(Raw(200, stuck()), timeout_seconds=0.1))
    assert (fault.kind, fault.cost) == ("outage", None)


async def test_a_stream_left_open_after_its_end_is_an_answer(serve):
    async def left_open():
        yield event_bytes(chunk("stop", content="Paris")) + event_bytes("[DONE]")
        await asyncio.Event().wait()

    assert (await ask(serve(Raw(200, left_open())))).message.content == "Paris"


async def test_the_wait_depends_on_what_the_stream_last_brought(serve, monkeypatch):
    now = 0.0
    monkeypatch.setattr(receiving, "monotonic", lambda: now)

    async def waits(timeout_seconds, *steps, stream=True, **fields):
        nonlocal now
        prepared = await serve(Says(), stream=stream).prepare(request(**fields))
        sent: Outgoing = prepared.body.outgoing
        receiver = receiving.Receiver(sent, timeout_seconds, lambda _: None)
        found = [receiver.patience()[0]]
        for seconds, data in steps:
            now += seconds
            receiver.add(data)
            found.append(receiver.patience()[0])
        return found

    ping, words = b": ping\n\n", event_bytes(chunk(content="a"))
    thought = event_bytes(chunk(reasoning="hm"))
    assert await waits(None, (500, ping), (500, thought), (500, words)) == [600, 600, 600, 60]
    assert await waits(None, (1, words), tools=(READ,)) == [600, 300]
    assert await waits(None, *[(500, ping)] * 3) == [600, 600, 600, 300]
    assert await waits(5, (4, words), (4, ping), (44, ping)) == [5, 5, 5, 2]
    assert await waits(5, (4, b" "), stream=False) == [5, 1]


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({"base_url": ANTHROPIC.url}, 120),
        ({"base_url": OPENAI.url, "model": "gpt-5"}, 120),
        ({"base_url": OPENAI.url, "model": "gpt-5", "api": "chat"}, 600),
        ({"base_url": ANTHROPIC.url, "timeout_seconds": 900}, 900),
        ({"base_url": ANTHROPIC.url, "stream": False}, 600),
        ({"api": "anthropic"}, 600),
    ],
)
async def test_a_stream_that_opens_before_its_thinking_must_open_soon(serve, settings, seconds):
    sent = (await serve(**settings).prepare(request())).body.outgoing
    receiver = receiving.Receiver(sent, settings.get("timeout_seconds"), lambda _: None)
    assert round(receiver.patience()[0], -1) == seconds
    receiver.add(event_bytes({"type": "ping"}))
    assert round(receiver.patience()[0], -1) == max(seconds, 600)


async def test_long_thoughts_and_calls_are_not_read_again_for_each_piece(serve, monkeypatch):
    read = []

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda text: read.append(len(text)) or function(text))

    count(live, "without_reasoning")
    count(chat, "parsed")
    thought = [chunk(content=words) for words in ("<think>", *["a", " ->"] * 500, "</think>Hi")]
    call = [chunk(tool_calls=[piece(text, "f", index=0)]) for text in ('{"a":"', *"b" * 999, '"}')]
    answer, words = await heard(serve(streamed(*thought, *call, chunk("stop"))), tools=(READ,))
    assert (words, len(answer.message.tool_calls)) == (["Hi"], 1) and sum(read) < 10_000


async def test_a_running_count_is_not_the_bill_of_a_stream_that_broke(serve):
    counted = {**chunk(content="Par"), "usage": {"prompt_tokens": 40, "completion_tokens": 1}}
    assert (await fault_of(serve(streamed(counted)))).cost is None


@pytest.mark.parametrize(
    "text", ["Drop all up to </think> and keep the rest.", "Try:\n```\nsed 's,.*</think>,,'\n```"]
)
async def test_an_answer_about_the_closing_tag_keeps_its_start(serve, text):
    assert (await ask(serve(text))).message.content == text
