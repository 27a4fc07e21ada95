"""The Responses API, used without state on the server so that any agent can continue a task."""

from typing import Any

from gavel.agents.models.apis.dialect import Incoming, Outgoing, function_of
from gavel.agents.models.parsing import call_of, clean, object_of, objects_of
from gavel.protocols.chat import Message

PATH = "responses"


def write(outgoing: Outgoing) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": outgoing.model,
        "input": [item for m in outgoing.messages for item in _items(m, outgoing.extra_of(m))],
        "max_output_tokens": outgoing.max_output_tokens,
        "store": False,
    }
    if outgoing.dialect.provider_fields:
        body["include"] = ["reasoning.encrypted_content"]
    # This API is strict by default, and strict schemas may have no optional properties.
    if outgoing.tools:
        body["tools"] = [
            {"type": "function", **dict(tool), "strict": False} for tool in outgoing.tools
        ]
    if outgoing.schema is not None:
        named = {"name": "reply", "schema": outgoing.schema, "strict": False}
        body["text"] = {"format": {"type": "json_schema", **named}}
    if outgoing.temperature is not None:
        body["temperature"] = outgoing.temperature
    return body


def _items(message: Message, extra: dict[str, Any]) -> list[dict[str, Any]]:
    content = clean(message.content)
    if message.role == "tool":
        return [
            {"type": "function_call_output", "call_id": message.tool_call_id, "output": content}
        ]
    items = list(extra.get("reasoning", ()))
    if content or not message.tool_calls:
        items.append({"role": message.role, "content": content or "(empty)"})
    for call in message.tool_calls:
        items.append({"type": "function_call", "call_id": call.id, **function_of(call)})
    return items


def read(body: dict[str, Any]) -> Incoming:
    output = objects_of(body.get("output"))
    messages = _of_type(output, "message")
    parts = [part for message in messages for part in objects_of(message.get("content"))]
    reasoning = [item for item in _of_type(output, "reasoning") if item.get("encrypted_content")]
    calls = _of_type(output, "function_call")
    refusal = "".join(str(part.get("refusal") or "") for part in _of_type(parts, "refusal"))
    filtered = object_of(body.get("incomplete_details")).get("reason") == "content_filter"
    return Incoming(
        text="".join(str(part.get("text") or "") for part in _of_type(parts, "output_text")),
        calls=[call_of(call.get("name"), call.get("arguments")) for call in calls],
        extra={"reasoning": reasoning} if reasoning else {},
        cut_off=body.get("status") == "incomplete",
        declined="a content filter stopped it" if filtered else refusal,
    )


def _of_type(items: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [item for item in items if item.get("type") == kind]
