"""Small replies in each wire format, as the events of a stream. All of them are made up."""

import json

from support.endpoint import Raw, streamed
from support.streams import completion_chunks, pieces, response_events

FORMATS = ["chat", "responses", "anthropic", "gemini"]
THOUGHT, SIGNATURE = "Let me think.", "c2lnbmVk"


def sample(api, text="", *, call=None, thought=THOUGHT):
    """Reasoning, the text, and a call of `read_file`: 1,000 tokens in (600 cached), 50 out."""
    return list(_SAMPLES[api](text, call, thought))


def reply(api, *args, **fields) -> Raw:
    return streamed(*sample(api, *args, **fields))


def _chat(text, call, thought):
    message = {"role": "assistant", "content": text, "reasoning_content": thought}
    if call:
        function = {"name": "read_file", "arguments": json.dumps(call)}
        signed = {"extra_content": {"google": {"thought_signature": SIGNATURE}}}
        message["tool_calls"] = [{"id": "call_1", "function": function, **signed}]
    details = {"prompt_tokens_details": {"cached_tokens": 600}}
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, **details}
    choices = [{"message": message, "finish_reason": "stop"}]
    yield from completion_chunks({"choices": choices, "usage": usage})
    yield {"choices": [], "usage": None}
    yield "[DONE]"


def message_item(text, phase):
    parts = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": f"msg_{phase}", "phase": phase, "content": parts}


def _responses(text, call, thought):
    summary = [{"type": "summary_text", "text": thought}]
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE},
        message_item("I am on it.", "commentary"),
        message_item(text, "final_answer"),
    ]
    if call:
        function = {"name": "read_file", "arguments": json.dumps(call)}
        output.append({"type": "function_call", "id": "fc_1", "call_id": "call_1", **function})
    details = {"input_tokens_details": {"cached_tokens": 600}}
    usage = {"input_tokens": 1000, "output_tokens": 50, **details}
    return response_events({"status": "completed", "output": output, "usage": usage})


def _anthropic(text, call, thought):
    usage = {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 1}
    yield {"type": "message_start", "message": {"content": [], "usage": usage}}
    thinking = [*({"thinking": piece} for piece in pieces(thought)), {"signature": SIGNATURE}]
    blocks = [({"type": "thinking", "thinking": "", "signature": ""}, thinking)]
    if text:
        blocks.append(({"type": "text", "text": ""}, [{"text": piece} for piece in pieces(text)]))
    if call:
        opening = {"type": "tool_use", "id": "toolu_1", "name": "read_file", "input": {}}
        blocks.append((opening, [{"partial_json": p} for p in ("", *pieces(json.dumps(call)))]))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "ping"}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}}
    yield {"type": "message_delta", **ending}
    yield {"type": "message_stop"}


def _gemini(text, call, thought):
    parts = [{"text": thought, "thought": True}, *({"text": piece} for piece in pieces(text))]
    last = {"functionCall": {"name": "read_file", "args": call}} if call else {"text": ""}
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 600}
    for part in parts:
        yield {"candidates": [{"content": {"parts": [part]}}], "usageMetadata": usage}
    content = {"parts": [{**last, "thoughtSignature": SIGNATURE}]}
    usage = {**usage, "candidatesTokenCount": 20, "thoughtsTokenCount": 30}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


_SAMPLES = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}
