"""Refusals in the words of hosted providers."""

import pytest

from gavel.protocols.cost import FREE
from support.asking import READ, ask, fault_of
from support.endpoint import Raw, error, streamed


def quota(name, **more):
    details = [{"violations": [{"quotaId": name}]}, more]
    return Raw(429, {"error": {"message": "You exceeded your current quota", "details": details}})


@pytest.mark.parametrize(
    ("reply", "kind", "wait_seconds"),
    [
        (error(503, "Unavailable"), "outage", 0),
        (error(529, "Overloaded", headers={"Retry-After": "12"}), "outage", 12),
        (error(429, "Slow down"), "rate_limited", 0),
        (error(429, "Please try again in 1m2.5s."), "rate_limited", 62.5),
        (quota("RequestsPerMinutePerProject", retryDelay="45.8s"), "rate_limited", 45.8),
        (quota("RequestsPerDayPerProject"), "denied", 0),
        (error(429, "Limit on requests per day. Please try again in 9s."), "rate_limited", 9),
        (error(429, "This would exceed your account's monthly spend limit."), "denied", 0),
        (error(429, "Your prepayment credits are depleted."), "denied", 0),
        (error(400, "User location is not supported.", code="FAILED_PRECONDITION"), "denied", 0),
        (error(400, "This organization has been disabled."), "denied", 0),
        (error(403, "This content is not allowed"), "rejected", 0),
        (error(403, "The prompt violates our safety rules"), "rejected", 0),
        (error(403, "Your input was flagged: the context length of a key"), "rejected", 0),
        (error(403, "Request blocked by a guardrail"), "rejected", 0),
        (Raw(403, "<h1>Sorry, you have been blocked</h1>"), "rejected", 0),
        (error(403, "Your API key may not generate content"), "denied", 0),
        (error(403, "Requests to this API are blocked", code="API_KEY_BLOCKED"), "denied", 0),
    ],
)
async def test_an_explicit_refusal_is_free(serve, reply, kind, wait_seconds):
    fault = await fault_of(serve(reply))
    assert (fault.kind, fault.cost, fault.wait_seconds) == (kind, FREE, wait_seconds)


@pytest.mark.parametrize(
    ("api", "words"),
    [
        ("chat", "Unsupported value: 'reasoning_effort' does not support 'max' with this model."),
        ("chat", '"fake" does not support thinking'),
        ("responses", "Unsupported parameter: 'reasoning.effort' is not supported."),
        ("anthropic", "This model does not support effort level 'max'."),
        ("gemini", "Thinking level MAX is not supported for this model."),
    ],
)
async def test_an_effort_that_the_model_lacks_is_denied_with_the_fix(serve, api, words):
    model = serve(error(400, words), api=api, reasoning_effort="max")
    fault = await fault_of(model, tools=(READ,))
    assert fault.kind == "denied" and 'Change reasoning_effort from "max"' in str(fault)


FAILED = {"code": "tool_use_failed", "message": "Bad tools", "failed_generation": "read(" * 999}
MALFORMED = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "Malformed: read("}


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("chat", Raw(400, {"error": FAILED})),
        ("chat", streamed({"error": FAILED})),
        ("gemini", streamed({"candidates": [MALFORMED]})),
    ],
)
async def test_a_call_that_the_endpoint_withholds_is_the_models_slip(serve, endpoint, api, reply):
    model = serve(reply, api=api)
    for _ in range(2):
        answer = await ask(model, tools=(READ,))
        assert "read(" in answer.slip and len(answer.slip) < 1100
        assert answer.estimated and answer.cost.tokens > 0 and not answer.message.tool_calls
    assert "tools" in endpoint.requests[1].body


@pytest.mark.parametrize(
    ("api", "body", "tokens"),
    [
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, 0),
        ("anthropic", {"content": [], "stop_reason": "refusal", "usage": {"input_tokens": 9}}, 9),
    ],
)
async def test_a_blocked_prompt_is_that_requests_refusal(serve, api, body, tokens):
    fault = await fault_of(serve(Raw(200, body), api=api))
    assert (fault.kind, fault.cost.tokens) == ("rejected", tokens)


def failed(code, message):
    failure = {"error": {"code": code, "message": message}}
    return streamed({"type": "response.created"}, {"type": "response.failed", "response": failure})


FLAGGED = "Your prompt was flagged. See https://example.com/guides/reasoning#advice"


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (failed("insufficient_quota", "You exceeded your current quota."), "denied"),
        (failed("context_length_exceeded", "Your input exceeds the context window."), "overflow"),
        (failed("cyber_policy", "This content was flagged as a possible risk."), "rejected"),
        (failed("invalid_prompt", FLAGGED), "rejected"),
        (error(400, FLAGGED), "rejected"),
    ],
)
async def test_a_refusal_is_free_inside_a_stream_too_and_content_changes_no_setting(
    serve, reply, kind
):
    fault = await fault_of(serve(reply, api="responses"), tools=(READ,))
    assert (fault.kind, fault.cost) == (kind, FREE)


async def test_a_gateways_deadline_is_no_overflow(serve):
    model = serve(error(504, "context deadline exceeded (Client.Timeout or context cancellation)"))
    room = model.room
    assert ((await fault_of(model, "a " * 999)).kind, model.room) == ("outage", room)


async def test_a_claude_without_formats_gets_the_schema_in_its_prompt(serve):
    model = serve(error(400, "'claude-old' does not support output format."), api="anthropic")
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    assert (await fault_of(model, answer_schema=schema)).kind == "adapted"
