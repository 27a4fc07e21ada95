"""Whole replies of OpenAI's two APIs, cut into the events that would have streamed them."""

import json

_MOST_PIECES = 8


def event_bytes(event):
    return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


def pieces(text):
    size = max(5, -(-len(text) // _MOST_PIECES))
    return [text[at : at + size] for at in range(0, len(text), size)]


def completion_chunks(body):
    choice = body["choices"][0]
    message = dict(choice["message"])
    text, calls = message.pop("content") or "", message.pop("tool_calls", [])
    deltas = [message, *({"content": piece} for piece in pieces(text))]
    for index, call in enumerate(calls):
        opening = {**call, "function": {"name": call["function"]["name"], "arguments": ""}}
        rest = [{"function": {"arguments": p}} for p in pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in (opening, *rest)]
    choices = [{"delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": choice["finish_reason"]})
    for piece in choices:
        yield {**body, "choices": [{"index": 0, **piece}], "usage": None}
    if "usage" in body:
        yield {**body, "choices": []}


def response_events(body):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    for index, item in enumerate(body["output"]):
        at = {"output_index": index}
        yield {"type": "response.output_item.added", **at, "item": {**item, "content": []}}
        for part in item["content"] if item["type"] == "message" else ():
            for piece in pieces(part["text"]):
                yield {"type": "response.output_text.delta", **at, "delta": piece}
        yield {"type": "response.output_item.done", **at, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}
