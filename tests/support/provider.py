"""A handler that caches prompts and keeps a bill as a provider does, in each of the four formats.

It plays a model that calls `page` once a step, and refuses a history without its own reasoning.
Prices are the providers' listed ones, written out here so that the bill is not Gavel's own sum.
"""

import json
from hashlib import sha256
from itertools import accumulate
from typing import NamedTuple

from support.endpoint import error, streamed
from support.streams import completion_chunks, response_events

_LEAST_CACHED_TOKENS = 1024
_LOOK_BACK_BLOCKS = 20
_WORDS, _THOUGHTS = 40, 300


class Rates(NamedTuple):
    model: str
    fresh: float
    read: float
    write: float
    output: float


RATES = {
    "chat": Rates("gpt-4.1", 2, 0.5, 2, 8),
    "responses": Rates("gpt-6.2-sol", 2, 0.1, 2.5, 10),
    "anthropic": Rates("claude-sonnet-4-5", 3, 0.3, 3.75, 15),
    "gemini": Rates("gemini-2.5-flash", 0.3, 0.03, 0.3, 2.5),
}


class Provider:
    def __init__(self, api, steps):
        self._api, self._steps = api, steps
        self._cache = set()
        self.turns = []
        self.usd = self.input_tokens = self.cached_tokens = 0

    def __call__(self, request):
        blocks = _blocks(request.body)
        whole = json.dumps(blocks)
        turn = whole.count("signed-")
        if any(f"signed-{n}." not in whole for n in range(whole.count("holds FACT"))):
            return error(400, "A call came back without its signature.")
        self.turns.append(turn)
        total, read, written = self._use_cache(blocks)
        rates = RATES[self._api]
        self.usd += (
            (total - read - written) * rates.fresh
            + read * rates.read
            + written * rates.write
            + (_WORDS + _THOUGHTS) * rates.output
        ) / 1e6
        self.input_tokens += total
        self.cached_tokens += read
        arguments = {"number": turn} if turn < self._steps else None
        reply = globals()[f"_{self._api}"]
        return streamed(*reply(arguments, f"signed-{turn}.", total, read, written))

    def _use_cache(self, blocks):
        """Tokens in all, read from the cache, and written to it. Anthropic caches only if asked."""
        marks = [at for at, block in enumerate(blocks) if "cache_control" in block]
        texts = [json.dumps({k: b[k] for k in b if k != "cache_control"}) for b in blocks]
        keys = list(accumulate(texts, lambda a, b: sha256((a + b).encode()).hexdigest()))
        ends = list(accumulate(len(text) // 4 for text in texts))
        looked_at = range(len(blocks))
        if self._api == "anthropic":
            assert len(marks) <= 4
            looked_at = [
                at for at in looked_at if any(0 <= m - at < _LOOK_BACK_BLOCKS for m in marks)
            ]
        else:
            marks = list(looked_at)
        read = max((ends[at] for at in looked_at if keys[at] in self._cache), default=0)
        kept = [at for at in marks if ends[at] >= _LEAST_CACHED_TOKENS]
        self._cache.update(keys[at] for at in kept)
        bills_writes = self._api in ("anthropic", "responses") and kept
        return ends[-1], read, max(ends[kept[-1]] - read, 0) if bills_writes else 0


def _blocks(body):
    blocks = [{"tools": body["tools"]}, *body.get("system", [body.get("systemInstruction", {})])]
    for message in body.get("messages") or body.get("input") or body["contents"]:
        content = message.get("content")
        blocks += content if "system" in body and isinstance(content, list) else [message]
    return blocks


def _chat(arguments, signature, total, read, written):
    message = {"role": "assistant", "content": "All read.", "reasoning_content": signature}
    if arguments:
        function = {"name": "page", "arguments": json.dumps(arguments)}
        calls = [{"id": "c", "type": "function", "function": function}]
        message |= {"content": None, "tool_calls": calls}
    usage = {
        "prompt_tokens": total,
        "completion_tokens": _WORDS + _THOUGHTS,
        "prompt_tokens_details": {"cached_tokens": read},
    }
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return *completion_chunks({"choices": [choice], "usage": usage}), "[DONE]"


def _responses(arguments, signature, total, read, written):
    said = [{"type": "output_text", "text": "All read."}]
    item = {"type": "message", "role": "assistant", "content": said}
    if arguments:
        item = {"type": "function_call", "call_id": "c", "name": "page"}
        item["arguments"] = json.dumps(arguments)
    usage = {
        "input_tokens": total,
        "output_tokens": _WORDS + _THOUGHTS,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }
    thought = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": signature}
    return response_events({"status": "completed", "output": [thought, item], "usage": usage})


def _anthropic(arguments, signature, total, read, written):
    usage = {
        "input_tokens": total - read - written,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": 1,
    }
    blocks = [({"type": "thinking", "thinking": ""}, {"signature": signature})]
    if arguments:
        call = {"type": "tool_use", "id": "c", "name": "page", "input": {}}
        blocks.append((call, {"partial_json": json.dumps(arguments)}))
    else:
        blocks.append(({"type": "text", "text": ""}, {"text": "All read."}))
    yield {"type": "message_start", "message": {"usage": usage}}
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": "tool_use" if arguments else "end_turn"}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": _WORDS + _THOUGHTS}}
    yield {"type": "message_stop"}


def _gemini(arguments, signature, total, read, written):
    part = {"text": "All read."}
    if arguments:
        part = {"functionCall": {"name": "page", "args": arguments}}
    usage = {
        "promptTokenCount": total,
        "cachedContentTokenCount": read,
        "candidatesTokenCount": _WORDS,
        "thoughtsTokenCount": _THOUGHTS,
    }
    content = {"role": "model", "parts": [part | {"thoughtSignature": signature}]}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}
