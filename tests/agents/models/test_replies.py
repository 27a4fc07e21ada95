"""Replies that arrive, in all the shapes that endpoints give them."""

import json

import jsonschema
import pytest

from gavel.agents.models.parsing import find_json
from gavel.protocols.chat import ToolSchema
from gavel.protocols.cost import cost_of
from support.asking import PLAN, READ, answered, ask, fault_of, request
from support.endpoint import Raw, Says, calls

both_apis = pytest.mark.parametrize("api", ["chat", "responses"])
CALL = '{"name": "read_file", "arguments": {"path": "a"}}'


def completion(message, **fields):
    return Raw(200, {"choices": [{"message": message, "finish_reason": None}], **fields})


@both_apis
async def test_a_tool_round_trip_costs_what_was_reported_and_adds_no_prompt(serve, endpoint, api):
    model = serve(calls(("read_file", {"path": "a"})), "It is 42.", api=api)
    prepared = await model.prepare(request(tools=(READ,), max_output_tokens=50))
    assert endpoint.requests == []
    first = await model.send(prepared)
    assert first.cost == cost_of(model.price, endpoint.input_tokens, endpoint.output_tokens)
    assert prepared.worst == cost_of(model.price, endpoint.requests[0].size, 50)
    last = await ask(model, "Go.", *answered(first.message), tools=(READ,), max_output_tokens=9999)
    assert (last.message.content, last.estimated) == ("It is 42.", False)
    assert [seen.cap for seen in endpoint.requests] == [50, 9999]
    assert (endpoint.requests[0].text, endpoint.requests[1].tool_results) == ("Go.", ["42"])


async def test_a_small_window_bounds_the_cap_and_the_worst_case(serve):
    model = serve(context_tokens=2048)
    assert (await model.prepare(request("x" * 4000))).worst.tokens == 2048 + 512
    assert model.room == (2048 - 512) * 3


async def test_wrapped_json_is_accepted_unchanged(serve, endpoint):
    plan = '{"tasks": ["run ```ls``` and print }"]}'
    model = serve(f'<think>{{"tasks": []}}</think>Here [1] it is:\n```json\n{plan}\n```\nDone.')
    assert (await ask(model, answer_schema=PLAN)).message.content == plan
    assert [(seen.schema, seen.text) for seen in endpoint.requests] == [(PLAN, "Go.")]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('Use {braces} so: {"a": {"b": 1}} ok', '{"a": {"b": 1}}'),
        ('Not {"a": "a longer example"} but\n```\n[1, 2]\n```', "[1, 2]"),
        ('{"a": "</think>"}', '{"a": "</think>"}'),
        ('{"tasks": [{"id": "a"}, {"id": ', None),
        ('{"tasks": [{"id": "a"},, {"id": "b"}]}', None),
        ("Sources:\n[1] offers.pdf", None),
        pytest.param('{"a":' * 100_000, None, id="too deep"),
        pytest.param('x {"a"}' * 300_000, None, id="many broken"),
        pytest.param('x {"a' + "{" * 1_000_000, None, id="never closed"),
    ],
)
def test_find_json(text, found):
    assert find_json(text) == found


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>\nhm\n</think>\n\nParis", "Paris"),
        ("hm, the template opened this\n</think>\nParis", "Paris"),
        ("Close it with `</think>`.", "Close it with `</think>`."),
    ],
)
async def test_reasoning_never_reaches_the_answer(serve, text, answer):
    assert (await ask(serve(text))).message.content == answer


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (CALL, ["read_file"]),
        (f"```json\n{CALL}\n```", ["read_file"]),
        (f"<tool_call>\n{CALL}\n</tool_call>\n<tool_call>{CALL}</tool_call>", ["read_file"] * 2),
        ('{"name": "invented", "arguments": {}}', ["invented"]),
        (f"You could send {CALL}", []),
        (f"{CALL} is how a call looks.", []),
        ('{"name": "Ada", "born": 1815}', []),
    ],
)
async def test_a_call_as_text_runs_only_if_it_is_the_whole_reply(serve, text, names):
    model = serve(text)
    message = (await ask(model, tools=(READ,))).message
    assert [call.name for call in message.tool_calls] == names
    assert message.content == ("" if names else text)
    assert (await ask(model)).message.tool_calls == ()


async def test_loose_calls_get_ids_of_our_own_and_a_valid_history(serve, endpoint):
    loose = [
        {"id": "", "function": {"name": "read_file", "arguments": {"path": "a"}}},
        {"id": "", "function": {"name": "no such.tool", "arguments": '{"path": '}},
    ]
    model = serve(completion({"content": None, "tool_calls": loose}))
    first, second = [(await ask(model, step=step, tools=(READ,))).message for step in "12"]
    assert [call.arguments for call in first.tool_calls] == ['{"path":"a"}', '{"path":']
    ids = {call.id for call in first.tool_calls + second.tool_calls}
    assert len(ids) == 4 and all(len(id) == 9 and id.isalnum() for id in ids)
    await ask(model, "Go.", *answered(first), *answered(second), tools=(READ,))
    assert endpoint.requests[-1].messages[1]["tool_calls"][1]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": None}, {"prompt_tokens": 0}, "none"])
async def test_missing_usage_is_a_cautious_estimate(serve, usage):
    model = serve(completion({"content": "word " * 100}, usage=usage))
    prepared = await model.prepare(request("word " * 400))
    reply = await model.send(prepared)
    assert reply.estimated and reply.cost.tokens > 625 and reply.cost.within(prepared.worst)


async def test_thinking_counted_only_in_the_total_is_charged(serve):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    model = serve(completion({"content": "ok"}, usage=usage))
    assert (await ask(model)).cost == cost_of(model.price, 10, 105)


@both_apis
async def test_a_cut_off_call_is_not_run_and_the_history_stays_valid(serve, api):
    model = serve(Says(calls=[("read_file", '{"path": "a')], cut_off=True), "ok", api=api)
    reply = await ask(model, tools=(READ,))
    assert reply.cut_off and reply.message.tool_calls == ()
    assert (await ask(model, "Go.", reply.message)).message.content == "ok"


@both_apis
async def test_provider_fields_go_back_only_to_the_same_model(serve, endpoint, api):
    says = Says(calls=[("read_file", {})], extra={"encrypted_content": "sealed"})
    history = answered((await ask(serve(says, api=api), tools=(READ,))).message)
    for name in ("cheap", "strong"):
        await ask(serve(name=name, api=api), "Go.", *history, tools=(READ,))
    assert ["sealed" in str(seen.body) for seen in endpoint.requests] == [False, True, False]


async def test_a_signature_goes_back_on_its_own_call(serve, endpoint):
    signature = {"google": {"thought_signature": "signed"}}
    call = {"function": {"name": "read_file"}}
    model = serve(completion({"tool_calls": [call, {**call, "extra_content": signature}]}))
    await ask(model, "Go.", *answered((await ask(model, tools=(READ,))).message))
    sent = endpoint.requests[1].messages[1]["tool_calls"]
    assert [call.get("extra_content") for call in sent] == [None, signature]


async def test_nuls_and_lone_surrogates_are_cleaned_both_ways(serve, endpoint):
    written = {"path": "a\x00\ud800😀\\u0000"}
    model = serve(Says("b\x00\udc00", calls=[("read_file", written)]))
    message = (await ask(model, "é\x00\udcff", tools=(READ,))).message
    assert (endpoint.requests[0].text, message.content) == ("é\ufffd", "b\ufffd")
    assert json.loads(message.tool_calls[0].arguments) == {"path": "a\ufffd😀\\u0000"}


async def test_json_mode_gives_the_loop_ordinary_calls_and_answers(serve, endpoint):
    step = {"tool": "read_file", "arguments": {"path": "a"}}
    model = serve(step, {"answer": "It is 42."}, "Hello.", tool_mode="json")
    first = (await ask(model, tools=(READ,))).message
    last = (await ask(model, "Go.", *answered(first), tools=(READ,))).message
    assert (model.guided, first.tool_calls[0].name) == (False, "read_file")
    assert last.content == "It is 42."
    seen = endpoint.requests[1]
    assert [m["role"] for m in seen.messages] == ["system", "user", "assistant", "user"]
    assert seen.tools == [] and "read_file(path: string): Read a file." in seen.text
    jsonschema.validate(json.loads(seen.messages[2]["content"]), seen.schema)
    assert not jsonschema.Draft202012Validator(seen.schema).is_valid({**step, "arguments": {}})
    await ask(model)
    assert (endpoint.requests[2].schema, endpoint.requests[2].text) == (None, "Go.")


async def test_json_mode_keeps_clashing_definitions_apart(serve, endpoint):
    def holding(kind):
        return {"properties": {"x": {"$ref": "#/$defs/X"}}, "$defs": {"X": {"type": kind}}}

    tool = ToolSchema(name="put", description="", parameters=holding("integer"))
    model = serve({"answer": {"x": "a"}}, tool_mode="json")
    reply = await ask(model, tools=(tool,), answer_schema=holding("string"))
    assert json.loads(reply.message.content) == {"x": "a"}
    is_valid = jsonschema.Draft202012Validator(endpoint.requests[0].schema).is_valid
    assert is_valid({"answer": {"x": "a"}}) and is_valid({"tool": "put", "arguments": {"x": 1}})
    assert not is_valid({"answer": {"x": 1}})


async def test_beside_native_tools_the_schema_is_in_the_prompt(serve, endpoint):
    await ask(serve({"tasks": []}), tools=(READ,), answer_schema=PLAN)
    assert endpoint.requests[0].schema is None and '"tasks"' in endpoint.requests[0].text


async def test_an_ignored_response_format_moves_the_schema_into_the_prompt(serve, endpoint):
    model = serve("First I would read.")
    fault = await fault_of(model, answer_schema=PLAN)
    assert (fault.kind, fault.cost.tokens) == ("adapted", endpoint.tokens)
    assert (await ask(model, answer_schema=PLAN)).message.content == "First I would read."
    assert ['"tasks"' in seen.text for seen in endpoint.requests] == [False, True]
