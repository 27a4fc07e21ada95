"""Requests that bring no reply: their kind, their cost, and what the model learns."""

import asyncio
import socket
import ssl
import subprocess
import time
from email.utils import formatdate

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from gavel.agents.models.apis.shapes import Usage
from gavel.agents.models.capacity import Capacity
from gavel.agents.models.window import size
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.cost import FREE
from support.asking import PLAN, READ, ask, fault_of, request
from support.endpoint import Endpoint, Raw, Says, error

LONG = "The quick brown fox jumps over it. " * 1000


@pytest.mark.parametrize(
    ("reply", "kind", "cost"),
    [
        (error(401, "Incorrect API key provided"), "denied", FREE),
        (error(402, "Payment required"), "denied", FREE),
        (error(429, "You exceeded your quota", code="insufficient_quota"), "denied", FREE),
        (error(400, "Your credit balance is too low"), "denied", FREE),
        (error(404, "model 'fake' not found, try pulling it"), "denied", FREE),
        (Raw(400, [{"error": {"code": 400, "message": "API key not valid."}}]), "denied", FREE),
        (error(200, "Insufficient credits", code=402), "denied", FREE),
        (error(200, "Slow down", code=429), "rate_limited", FREE),
        (error(429, "Too many tokens per minute; see billing"), "rate_limited", FREE),
        (error(400, "Something else is wrong with tools that were never sent"), "rejected", FREE),
        (error(200, "Upstream failed"), "unusable", None),
        (error(500, "context deadline exceeded"), "outage", None),
        (Raw(502, "<html>Bad gateway</html>"), "outage", None),
        (Raw(200, "<html>Sign in</html>"), "unusable", None),
        (Raw(200, b"\xff\xfe"), "unusable", None),
    ],
)
async def test_each_error_has_its_kind_and_cost(serve, endpoint, reply, kind, cost):
    fault = await fault_of(serve(reply))
    assert (fault.kind, fault.cost, len(endpoint.requests)) == (kind, cost, 1)
    assert endpoint.url in str(fault)


@pytest.mark.parametrize("reply", ["", " \n", "<think>hm", Says(), Raw(200, {"choices": None})])
async def test_an_empty_reply_is_unusable_and_charged(serve, reply):
    fault = await fault_of(serve(reply))
    assert fault.kind == "unusable" and fault.cost.tokens > 0


async def test_retry_after_as_seconds_or_as_a_date(serve):
    async def wait_for(value):
        model = serve(error(429, "Slow down", headers={"Retry-After": value}))
        return (await fault_of(model)).wait_seconds

    assert [await wait_for(value) for value in ("7", "nan", "999999")] == [7, 0, 3600]
    assert 500 < await wait_for(formatdate(time.time() + 600, usegmt=True)) <= 600


@pytest.mark.parametrize(
    ("field", "words", "fields"),
    [
        ("tools", "gemma does not support tools", {"tools": (READ,)}),
        ("tools", '"auto" tool choice requires --enable-auto-tool-choice', {"tools": (READ,)}),
        ("response_format", "This response_format type is unavailable", {"answer_schema": PLAN}),
        ("temperature", "Unsupported value: 'temperature'", {"temperature": 0.0}),
        ("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", {}),
        ("messages", "Function tools are not supported here. Use /v1/responses.", {}),
    ],
)
async def test_simultaneous_refusals_step_down_once(serve, endpoint, field, words, fields):
    endpoint.handler = lambda seen: error(400, words) if field in seen.body else {"tasks": []}
    model = serve()
    prepared = [await model.prepare(request(**fields)) for _ in range(4)]
    faults = await asyncio.gather(*map(model.send, prepared), return_exceptions=True)
    assert {(fault.kind, fault.cost) for fault in faults} == {("adapted", FREE)}
    assert len({str(fault) for fault in faults}) == 1
    assert (await ask(model, **fields)).message.content == '{"tasks": []}'
    last = endpoint.requests[-1]
    assert last.cap == 8192
    assert ('"tasks"' in last.text) == (field == "response_format")
    assert (last.schema is not None) == (field == "tools") and not model.guided


async def test_the_output_cap_is_never_dropped(serve, endpoint):
    model = serve(error(400, "max_tokens and max_completion_tokens are not supported"))
    assert [(await fault_of(model)).kind for _ in range(2)] == ["adapted", "rejected"]
    assert [seen.cap for seen in endpoint.requests] == [8192, 8192]


@pytest.mark.parametrize(
    ("words", "cap"),
    [
        ("max_tokens is too large: 4096. It supports at most 1000", 1000),
        ("max_tokens too high", 4096),
    ],
)
async def test_a_cap_that_is_too_high_is_lowered_under_the_same_name(serve, endpoint, words, cap):
    model = serve(error(400, words), "ok")
    assert (await fault_of(model)).kind == "adapted"
    await ask(model)
    assert endpoint.requests[1].body["max_tokens"] == cap


async def test_native_mode_is_kept_when_the_user_chose_it(serve):
    model = serve(error(400, "tools are not supported"), tool_mode="native")
    fault = await fault_of(model, tools=(READ,))
    assert fault.kind == "rejected" and "tool_mode" in str(fault)


@pytest.mark.parametrize(
    ("status", "words", "states_window"),
    [
        (400, "This model's maximum context length is 4,096 tokens. You requested 9000.", True),
        (400, "prompt is too long: 9000 tokens > 4096 maximum", True),
        (
            400,
            "The input token count (9000) exceeds the maximum number of tokens allowed (4096)",
            True,
        ),
        (400, "request (9000 tokens) exceeds the available context size (4096 tokens)", True),
        (
            400,
            "Prompt contains 9000 tokens, too large for model with 4096 maximum context length",
            True,
        ),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 9000", True),
        (400, "Your input exceeds the context window of this model.", False),
        (400, "Input is too long for requested model.", False),
        (429, "Request too large for fake on tokens per min (TPM): Limit 6000", False),
        (413, "nginx", False),
    ],
)
async def test_overflow_shrinks_the_room_once(serve, status, words, states_window):
    model = serve(error(status, words))
    for _ in range(2):
        fault = await fault_of(model, LONG)
        assert (fault.kind, fault.cost) == ("overflow", FREE)
        assert model.room == (3072 * 3 if states_window else size(request(LONG).messages) // 2)


async def test_an_overflow_by_the_cap_alone_leaves_room_and_does_not_repeat(serve):
    model = serve(error(400, "This model's maximum context length is 4096 tokens."))
    assert [(await fault_of(model)).kind for _ in range(2)] == ["overflow", "rejected"]
    assert (model.max_output_tokens, model.room) == (1024, 3072 * 3)


async def test_silent_truncation_is_noticed_and_charged(serve):
    model = serve(Says("A guess.", usage=(2050, 3)))
    fault = await fault_of(model, LONG)
    assert (fault.kind, fault.cost.tokens) == ("overflow", 2053) and "num_ctx" in str(fault)
    assert model.room // 3 + model.max_output_tokens <= 2050
    assert (await ask(model, LONG[: model.room])).message.content == "A guess."


@pytest.mark.parametrize(
    ("text", "usage"),
    [
        pytest.param(LONG, {"prompt_tokens": 1000}, id="placeholder"),
        pytest.param(LONG, {"prompt_tokens": 2050, "cache_read_input_tokens": 6000}, id="cached"),
        pytest.param(("a" + " " * 40 + "-" * 40) * 1000, {"prompt_tokens": 3000}, id="padding"),
        pytest.param("नमस्ते" * 2000, {"prompt_tokens": 3000}, id="wide characters"),
    ],
)
async def test_a_low_count_is_not_always_truncation(serve, text, usage):
    model = serve(Raw(200, {"choices": [{"message": {"content": "ok"}}], "usage": usage}))
    assert (await ask(model, text)).message.content == "ok"


async def test_a_call_never_sent_is_free_and_one_that_was_lost_is_not(serve, endpoint):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        fault = await fault_of(serve(base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"))
    assert (fault.kind, fault.cost) == ("unreachable", FREE)

    async def hang_up(reader, writer):
        await reader.read(1)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        fault = await fault_of(serve(base_url=f"http://127.0.0.1:{port}/v1"))
    assert (fault.kind, fault.cost) == ("outage", None)

    endpoint.handler = lambda seen: asyncio.sleep(60)
    fault = await fault_of(serve(timeout_seconds=0.1))
    assert (fault.kind, fault.cost) == ("outage", None) and "timeout_seconds" in str(fault)


async def test_a_connection_that_llama_cpp_has_streamed_on_is_not_used_again(serve):
    streamed_on = set()

    async def stream_once(incoming):
        if incoming.transport in streamed_on:
            incoming.transport.close()
        streamed_on.add(incoming.transport)
        response = web.StreamResponse(headers={"Server": "llama.cpp"})
        await response.prepare(incoming)
        await asyncio.sleep(0.2)
        await response.write_eof(
            b'data: {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}\n\n'
        )
        return response

    app = web.Application()
    app.router.add_post("/v1/chat/completions", stream_once)
    async with Server(app) as server:
        model = serve(base_url=str(server.make_url("/v1")))
        assert [(await ask(model)).message.content for _ in range(2)] == ["Hi", "Hi"]


async def test_tls_trusts_only_the_named_authority_and_a_refusal_is_free(
    serve, tmp_path, monkeypatch
):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    openssl = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*openssl.split(), *names], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)

    async def answer(_):
        return web.json_response({"choices": [{"message": {"content": "ok"}}]})

    app = web.Application()
    app.router.add_post("/chat/completions", answer)
    server = Server(app, host="127.0.0.1")
    await server.start_server(ssl=tls)
    async with server:
        url = str(server.make_url(""))
        fault = await fault_of(serve(base_url=url))
        assert (fault.kind, fault.cost) == ("denied", FREE) and "set SSL_CERT_FILE" in str(fault)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
        fault = await fault_of(serve(base_url=url))
        assert fault.cost == FREE and "SSL_CERT_FILE" in str(fault)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        model = serve(base_url=url)
        assert (await ask(model)).message.content == "ok"
        await model.close()


async def test_a_reply_is_bounded(serve):
    fault = await fault_of(serve(Raw(200, b" " * (17 << 20))))
    assert (fault.kind, fault.cost) == ("outage", None) and "16 MiB" in str(fault)


async def test_only_the_named_key_is_sent_and_no_error_repeats_it(serve, endpoint, monkeypatch):
    ambient = {
        "OPENAI_API_KEY": "leak",
        "OPENAI_ORG_ID": "leak",
        "OPENAI_CUSTOM_HEADERS": "A: leak",
    }
    for variable, value in ambient.items():
        monkeypatch.setenv(variable, value)
    await ask(serve(environ=ambient))
    environ = {**ambient, "MY_KEY": "sk-mine\n"}
    fault = await fault_of(serve(error(401, "Bad: sk-mine"), environ=environ, api_key_env="MY_KEY"))
    assert "sk-mine" not in str(fault) and "MY_KEY" in str(fault)
    headers = [seen.headers for seen in endpoint.requests]
    assert [sent.get("authorization") for sent in headers] == [None, "Bearer sk-mine"]
    assert "leak" not in str(headers)


async def test_no_redirect_is_followed_and_loopback_takes_no_proxy(serve):
    with Endpoint() as other:
        moved = Raw(307, "", {"Location": f"{other.url}/chat/completions"})
        fault = await fault_of(serve(moved, environ={"HTTP_PROXY": other.url.removesuffix("/v1")}))
    assert (fault.kind, other.requests) == ("denied", []) and "redirect" in str(fault)


async def test_calls_do_not_queue_behind_one_another(serve, endpoint):
    everyone = asyncio.Barrier(300)

    async def answer_together(seen):
        await everyone.wait()
        return seen.text

    endpoint.handler = answer_together
    model = serve(timeout_seconds=60)
    replies = await asyncio.gather(*(ask(model, str(number)) for number in range(300)))
    assert [reply.message.content for reply in replies] == [str(number) for number in range(300)]


def test_a_provider_is_never_suspected_of_truncating():
    asked, url = request("A" * 80_000), "http://127.0.0.1:1/v1"
    hosted, local = (Capacity(ModelConfig(model="m", **at)) for at in ({}, {"base_url": url}))
    counts = (asked, asked.messages, 80_100, Usage(10_000, 1))
    assert (hosted.cut_to(*counts), local.cut_to(*counts)) == (None, 10_000)
