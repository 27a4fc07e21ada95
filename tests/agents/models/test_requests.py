"""What each API is sent: its key, effort, schemas, cache marks, and a history that it accepts."""

import json

import pytest

from gavel.agents.models.apis import schemas
from gavel.agents.models.apis.dialect import first_dialect
from gavel.agents.models.translation import outgoing_of
from gavel.agents.models.window import fit
from gavel.agents.redaction import Redactor
from gavel.protocols.chat import Message, Request, ToolCall
from gavel.protocols.codec import Codec
from gavel.protocols.config.models import ModelConfig
from support.asking import PLAN, READ, answered, ask, fault_of
from support.endpoint import Raw, Says, error, streamed
from support.samples import FORMATS, SIGNATURE, THOUGHT, reply

every_format = pytest.mark.parametrize("api", FORMATS)
SYSTEM, TASK = Message(role="system", content="Help."), Message(role="user", content="Go.")
NOTE = Message(role="user", content="Hurry.")
SECRET = "sk-0123456789abcdefghij"


def foreign(*ids):
    calls = tuple(ToolCall(id=id, name="read_file", arguments="{}") for id in ids)
    return answered(Message(role="assistant", tool_calls=calls))


async def prepared(model, *history, opening=(SYSTEM, TASK), tools=(READ,), **fields):
    step = str(len(history))
    return await model.prepare(
        Request(step=step, messages=(*opening, *history), tools=tools, **fields)
    )


async def body_for(model, *history, **fields):
    return json.loads((await prepared(model, *history, **fields)).body.data)


async def turn(model, *history, **fields):
    """The next reply as it comes back from the journal, and its result."""
    message = (await model.send(await prepared(model, *history, **fields))).message
    return answered(Codec(Message).decode(Codec(Message).encode(message)))


def kinds(message):
    return [block["type"] for block in message["content"]]


@pytest.mark.parametrize(
    ("api", "path", "header", "value"),
    [
        ("chat", "chat/completions?v=1", "authorization", "Bearer k3y"),
        ("responses", "responses?v=1", "authorization", "Bearer k3y"),
        ("anthropic", "messages?v=1", "x-api-key", "k3y"),
        ("gemini", "models/fake:streamGenerateContent?v=1&alt=sse", "x-goog-api-key", "k3y"),
    ],
)
async def test_each_api_has_its_path_and_header(serve, endpoint, api, path, header, value):
    key = {"environ": {"K": "k3y"}, "api_key_env": "K", "base_url": f"{endpoint.url}?v=1"}
    await ask(serve(reply(api, "ok"), api=api, **key))
    seen = endpoint.requests[0]
    assert seen.path == f"/v1/{path}"
    assert {name: v for name, v in seen.headers.items() if "k3y" in v} == {header: value}
    assert ("anthropic-version" in seen.headers) == (api == "anthropic")


@every_format
async def test_reasoning_goes_back_only_to_its_model_and_the_prefix_stays(serve, api):
    history = await turn(serve(reply(api, "Reading.", call={"path": "a"}), api=api))
    restarted, other = serve(api=api), serve(api=api, name="strong")
    shorter, longer = await body_for(restarted), await body_for(restarted, *history, NOTE)
    assert SIGNATURE in str(longer) and THOUGHT in str(longer)
    assert SIGNATURE not in str(await body_for(other, *history))
    mark = ', "cache_control": {"type": "ephemeral"}'
    start, grown = (json.dumps(body).replace(mark, "") for body in (shorter, longer))
    assert grown.startswith(start.removesuffix("]}"))


@every_format
async def test_no_copy_escapes_redaction_or_shortening(serve, api):
    redact = Redactor([SECRET], {})
    model = serve(reply(api, f"Use {SECRET}", call={"path": SECRET + "x" * 9000}), api=api)
    history = fit([SYSTEM, TASK, *map(redact.message, await turn(model))], (), 3000).messages
    sent = json.dumps(await body_for(model, *history[2:]))
    assert SIGNATURE in sent and SECRET not in sent and len(sent) < 4000


@every_format
async def test_reasoning_that_was_redacted_is_not_sent_with_its_signature(serve, api):
    model = serve(reply(api, call={"path": "a"}, thought=f"It is {SECRET}."), api=api)
    history = map(Redactor([SECRET], {}).message, await turn(model))
    sent = str(await body_for(model, *history))
    assert SIGNATURE not in sent and SECRET not in sent


async def test_responses_items_go_back_in_order_with_their_phases(serve):
    model = serve(reply("responses", "Reading.", call={"path": "a"}), api="responses")
    items = (await body_for(model, *await turn(model)))["input"][2:]
    assert [(item["type"], item.get("id"), item.get("phase")) for item in items] == [
        ("reasoning", "rs_1", None),
        ("message", "msg_commentary", "commentary"),
        ("message", "msg_final_answer", "final_answer"),
        ("function_call", "fc_1", None),
        ("function_call_output", None, None),
    ]


@every_format
async def test_fields_stored_by_the_first_release_are_still_sent(serve, api):
    old = {"message": {"reasoning": "old"}, "calls": [{"a": 1}]}
    if api == "responses":
        old = {"reasoning": [{"type": "reasoning", "encrypted_content": "old"}]}
    said, result = foreign("a")
    said = said.model_copy(update={"extra": json.dumps(old), "extra_for": "cheap:fake"})
    sent = str(await body_for(serve(api=api), said, result))
    assert "read_file" in sent and ("'old'" in sent) == (api in ("chat", "responses"))


async def test_claudes_thinking_is_dropped_after_any_edit_of_what_preceded_it(serve):
    model = serve(reply("anthropic", call={"path": "a"}), api="anthropic")
    first = await turn(model)
    second = await turn(model, *first)

    async def thinks(*history, **fields):
        messages = (await body_for(model, *history, **fields))["messages"]
        return [kinds(m)[0] == "thinking" for m in messages if m["role"] == "assistant"]

    shortened = (first[0], first[1].model_copy(update={"content": "4"}))
    assert await thinks(*first, *second, NOTE) == [True, True]
    assert await thinks(*shortened, *second) == [True, False]
    assert await thinks(*second) == [False]
    assert await thinks(*first, opening=(TASK,)) == [False]
    assert await thinks(*first, tools=(READ.model_copy(update={"description": "New."}),)) == [False]
    third = await turn(model, *shortened, *second)
    assert await thinks(*shortened, *second, *third) == [True, False, True]


async def test_thinking_by_budget_is_off_in_calls_that_another_model_began(serve):
    settings = {"api": "anthropic", "model": "claude-sonnet-4-5", "reasoning_effort": "medium"}
    model = serve(reply("anthropic", call={"path": "a"}), **settings)
    own = await turn(model)
    assert "thinking" in await body_for(model, *own, NOTE)
    assert "thinking" not in str(await body_for(model, *own, *foreign("a")))
    assert "thinking" not in await body_for(model, max_output_tokens=1000)


async def test_a_note_after_results_suits_each_api(serve):
    history = (*foreign("a", "b"), NOTE)
    claude = (await body_for(serve(api="anthropic"), *history))["messages"]
    assert len(claude) == 3 and kinds(claude[2]) == ["tool_result", "tool_result", "text"]
    _, calls, results, note = (await body_for(serve(api="gemini"), *history))["contents"]
    assert calls["parts"][0]["thoughtSignature"] == "skip_thought_signature_validator"
    assert [part["functionResponse"]["id"] for part in results["parts"]] == ["a", "b"]
    assert note == {"role": "user", "parts": [{"text": "Hurry."}]}
    mistral = (await body_for(serve(model="mistral-large-latest"), *history))["messages"]
    assert [message["role"] for message in mistral[-3:]] == ["tool", "assistant", "user"]


async def test_past_calls_reach_claude_as_text_if_no_tools_are_offered(serve):
    body = await body_for(serve(api="anthropic"), *foreign("a"), tools=())
    assert list(map(kinds, body["messages"])) == [["text"]] * 3


@pytest.mark.parametrize(
    ("name", "words", "added"),
    [
        ("deepseek-v4-pro", "`reasoning_content` must be passed back", "'reasoning_content': ''"),
        ("gemini-3.8-flash", "Function call is missing a thought_signature", "skip_thought_sig"),
        ("devstral", "Unexpected role 'user' after role 'tool'", "'OK'"),
    ],
)
async def test_a_chat_endpoints_demand_is_known_by_name_or_learnt(serve, name, words, added):
    history, unnamed = (*foreign("a"), NOTE), serve(error(400, words))
    assert added in str(await body_for(serve(model=name), *history))
    assert added not in str(await body_for(unnamed, *history))
    assert (await fault_of(unnamed, "Go.", *history, tools=(READ,))).kind == "adapted"
    assert added in str(await body_for(unnamed, *history))


async def test_streamed_reasoning_details_go_back_whole_with_the_id_that_they_name(serve):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"data": "d", "id": "tool_7"}
    details = [{**text, "text": "a"}, {**text, "text": "b"}, {**text, "signature": "s"}, sealed]
    deltas = [{"reasoning_details": [detail]} for detail in details]
    deltas.append({"tool_calls": [{"id": "tool_7", "function": {"name": "read_file"}}]})
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    model = serve(streamed(*chunks, {"choices": [{"finish_reason": "tool_calls"}]}))
    said, result = (await body_for(model, *await turn(model)))["messages"][2:]
    assert said["reasoning_details"] == [{**text, "text": "ab", "signature": "s"}, sealed]
    assert said["tool_calls"][0]["id"] == result["tool_call_id"] == "tool_7"


@pytest.mark.parametrize(
    ("api", "model", "effort", "sent"),
    [
        ("chat", "m", "low", '"reasoning_effort": "low"'),
        ("responses", "m", "low", '"reasoning": {"effort": "low"}'),
        ("anthropic", "claude-opus-4-6", "max", '"adaptive"}, "output_config": {"effort": "max"}'),
        ("anthropic", "claude-haiku-4-5", "high", '"enabled", "budget_tokens": 12288'),
        ("anthropic", "claude-haiku-4-5", "none", '"thinking": {"type": "disabled"}'),
        ("gemini", "gemini-4-argon", "low", '"thinkingLevel": "LOW"'),
        ("gemini", "gemini-2.5-flash", "medium", '"thinkingBudget": 8192'),
    ],
)
async def test_each_api_is_told_the_effort_in_its_own_terms(serve, api, model, effort, sent):
    body = await body_for(serve(api=api, model=model, reasoning_effort=effort), temperature=0.5)
    assert sent in json.dumps(body) and ("temperature" in str(body)) == (api != "anthropic")


async def test_a_claude_of_unknown_age_steps_down_to_a_budget(serve):
    refusal = error(400, "adaptive thinking is not supported on this model")
    model = serve(refusal, api="anthropic", reasoning_effort="low")
    assert (await fault_of(model)).kind == "adapted"
    assert (await body_for(model))["thinking"] == {"type": "enabled", "budget_tokens": 2048}


@pytest.mark.parametrize("settings", [{"api": "anthropic"}, {"model": "anthropic/claude-opus-5"}])
async def test_claudes_marks_keep_the_last_requests_end_and_spare_a_single_call(serve, settings):
    async def marked(*history, **fields):
        body = await body_for(serve(**settings), *history, **fields)
        contents = [body.get("system", []), *(m["content"] or [] for m in body["messages"])]
        blocks = [block for content in contents for block in content if "cache_control" in block]
        return [block.get("text") or block["content"] for block in blocks]

    assert await marked(*foreign(*map(str, range(30))), NOTE) == ["Help.", "Go.", "Hurry."]
    assert await marked(*foreign("a"), NOTE, *foreign("b")) == ["Help.", "Hurry.", "42"]
    assert await marked(tools=()) == ["Help."]


async def test_openai_gets_one_cache_key_for_a_task_and_no_write_for_a_single_call(serve):
    model = serve(error(400, "Unknown: prompt_cache_key"), model="gpt-6-luna", api="responses")
    first, later = await body_for(model), await body_for(model, *foreign("a"))
    single = await body_for(model, tools=())
    assert first["prompt_cache_key"] == later["prompt_cache_key"] != single["prompt_cache_key"]
    assert "prompt_cache_options" not in later
    assert single["prompt_cache_options"] == {"mode": "explicit"}
    assert ["breakpoint" in str(item) for item in single["input"]] == [True, False]
    assert (await fault_of(model)).kind == "adapted"
    assert "cache" not in str([await body_for(model, tools=()), await body_for(serve())])


ITEM = {"type": "object", "properties": {"title": {"const": "a"}, "n": {"type": "integer"}}}
ORDER = {
    "title": "Order",
    "type": "object",
    "properties": {
        "item": {"$ref": "#/definitions/Item", "description": "The item."},
        "code": {"oneOf": [{"type": "string", "minLength": 2}, {"type": "null"}]},
    },
    "definitions": {"Item": ITEM},
}


def test_a_schema_is_cut_to_what_gemini_and_claude_accept():
    properties = {
        "item": {"$ref": "#/$defs/Item"},
        "code": {"anyOf": [{"type": "string", "description": '{"minLength":2}'}, {"type": "null"}]},
    }
    listed = {**ITEM, "properties": {**ITEM["properties"], "title": {"enum": ["a"]}}}
    closed, common = {"additionalProperties": False}, {"type": "object", "properties": properties}
    assert schemas.for_gemini(ORDER) == {**common, "$defs": {"Item": listed}}
    assert schemas.for_anthropic(ORDER) == {**common, **closed, "$defs": {"Item": ITEM | closed}}


@pytest.mark.parametrize(
    "schema",
    [
        PLAN,
        {"type": "object", "additionalProperties": {"type": "string"}},
        {"type": "object", "properties": {"any": {}}},
        {"type": "object", "properties": {"next": {"$ref": "#"}}},
    ],
)
async def test_a_schema_that_claude_cannot_enforce_goes_into_the_prompt(serve, schema):
    body = await body_for(serve(api="anthropic"), tools=(), answer_schema=schema)
    assert "output_config" not in body and "in this schema" in body["system"][0]["text"]


def test_a_tools_parameters_become_one_plain_object():
    union = {
        "anyOf": [{"$ref": "#/$defs/Item"}, {"properties": {"b": {}}}],
        "$defs": {"Item": ITEM},
    }
    plain = schemas.parameters_of(union)
    assert plain["type"] == "object" and "anyOf" not in plain and "anyOf" in plain["description"]
    assert plain["properties"].keys() == {"title", "n", "b"}
    assert schemas.parameters_of({}) == {"type": "object", "properties": {}}


async def test_the_cap_grows_only_if_unset_and_only_into_what_the_window_leaves(serve):
    async def cap(model, text="Go."):
        long = Message(role="user", content=text)
        return (await body_for(model, long, tools=(), max_output_tokens=10**6))["max_tokens"]

    wide, narrow = serve(context_tokens=10**6), serve(context_tokens=40_000)
    assert (wide.max_output_tokens, wide.most_output_tokens) == (8192, await cap(wide))
    assert (await cap(wide), await cap(narrow)) == (128_000, 30_000)
    assert 19_900 < await cap(narrow, "x" * 60_000) < 20_000
    assert serve(reasoning_effort="low").max_output_tokens == 16_384
    stated = serve(max_output_tokens=500)
    assert (stated.max_output_tokens, stated.most_output_tokens, await cap(stated)) == (500,) * 3


@pytest.mark.parametrize(
    ("words", "most"),
    [
        ("max_tokens: 90000 > 64000, which is the maximum allowed", 64_000),
        ("maxOutputTokens: the range is from 1 (inclusive) to 65537 (exclusive)", 65_536),
        ("Your input exceeds the context window of this model.", 45_000),
    ],
)
async def test_a_grown_cap_that_is_refused_costs_neither_the_usual_one_nor_room(serve, words, most):
    model = serve(error(400, words))
    room = model.room
    await fault_of(model, max_output_tokens=90_000)
    assert (model.most_output_tokens, model.max_output_tokens, model.room) == (most, 8192, room)


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("anthropic", {"content": [{"type": "text", "text": "Par"}], "stop_reason": "max_tokens"}),
        ("gemini", {"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]}),
    ],
)
async def test_a_whole_reply_to_a_request_for_a_stream_can_be_cut_off(serve, api, body):
    model = serve(Raw(200, body), api=api)
    answer = await ask(model)
    assert answer.cut_off and answer.cost.tokens > model.max_output_tokens
    assert '""' not in json.dumps(await body_for(serve(Says(), api=api), answer.message, NOTE))


@pytest.mark.parametrize("texts", [["\n"], ["Use ", SECRET]])
async def test_responses_reasoning_keeps_the_message_that_followed_it(serve, texts):
    output = []
    for at, text in enumerate(texts):
        words = [{"type": "output_text", "text": text}]
        output += [
            {"type": "reasoning", "id": f"rs_{at}", "encrypted_content": SIGNATURE},
            {"type": "message", "id": f"msg_{at}", "content": words},
        ]
    output.append({"type": "function_call", "id": "fc", "name": "read_file", "arguments": "{}"})
    model = serve(Raw(200, {"output": output}), api="responses")
    history = map(Redactor([SECRET], {}).message, await turn(model))
    items = (await body_for(model, *history))["input"][2:-1]
    assert [item["id"] for item in items] == [item["id"] for item in output]


def sent_to_openai(schema):
    config = ModelConfig(model="gpt-4.1")
    dialect = first_dialect(config)
    request = Request(step="a", messages=(SYSTEM, TASK), answer_schema=schema)
    return outgoing_of(request, dialect, config, 100, "")


def test_openai_gets_a_strict_schema_where_that_forbids_no_answer():
    fields = {"a": {"type": "string", "minLength": 2}, "b": {"type": "integer", "default": 1}}
    whole = {"type": "object", "properties": fields, "required": ["a"]}
    strict = sent_to_openai(whole)
    assert strict.is_strict and strict.schema == {
        "type": "object",
        "properties": {
            "a": {"type": "string", "description": '{"minLength":2}'},
            "b": {"type": "integer", "description": '{"default":1}'},
        },
        "required": ["a", "b"],
        "additionalProperties": False,
    }

    loose = sent_to_openai(whole | {"required": []})
    assert not loose.is_strict and loose.schema["required"] == []
    listed = sent_to_openai({"type": "array", "items": whole})
    assert listed.schema is None and "in this schema" in listed.system
