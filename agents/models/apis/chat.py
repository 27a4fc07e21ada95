"""The chat completions API."""

from typing import Any

from gavel.agents.models.apis.dialect import Incoming, Outgoing, function_of
from gavel.agents.models.parsing import call_of, clean, object_of, objects_of
from gavel.protocols.chat import Message

PATH = "chat/completions"

_MESSAGE_FIELDS = {"role", "content", "tool_calls", "function_call", "refusal", "annotations"}
_CALL_FIELDS = {"id", "type", "index", "function"}


def write(outgoing: Outgoing) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": outgoing.model,
        "messages": [_write_message(m, outgoing.extra_of(m)) for m in outgoing.messages],
        outgoing.dialect.cap_field: outgoing.max_output_tokens,
    }
    if outgoing.tools:
        body["tools"] = [{"type": "function", "function": dict(tool)} for tool in outgoing.tools]
    if outgoing.schema is not None:
        named = {"name": "reply", "schema": outgoing.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    if outgoing.temperature is not None:
        body["temperature"] = outgoing.temperature
    return body


def _write_message(message: Message, extra: dict[str, Any]) -> dict[str, Any]:
    # Several providers refuse empty text.
    content = clean(message.content) or (None if message.tool_calls else "(empty)")
    written = {**extra.get("message", {}), "role": message.role, "content": content}
    if message.role == "tool":
        written["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        fields = dict(enumerate(extra.get("calls", ())))
        written["tool_calls"] = [
            {**fields.get(at, {}), "id": call.id, "type": "function", "function": function_of(call)}
            for at, call in enumerate(message.tool_calls)
        ]
    return written


def read(body: dict[str, Any]) -> Incoming:
    choice = next(iter(objects_of(body.get("choices"))), {})
    message = object_of(choice.get("message"))
    calls = objects_of(message.get("tool_calls"))
    functions = [object_of(call.get("function")) for call in calls]
    extra: dict[str, Any] = {}
    if fields := _others(message, _MESSAGE_FIELDS):
        extra["message"] = fields
    if any(call_fields := [_others(call, _CALL_FIELDS) for call in calls]):
        extra["calls"] = call_fields
    finish = choice.get("finish_reason")
    filtered = "a content filter stopped it" if finish == "content_filter" else ""
    return Incoming(
        text=_text_of(message.get("content")),
        calls=[call_of(function.get("name"), function.get("arguments")) for function in functions],
        extra=extra,
        cut_off=finish in ("length", "max_tokens", "model_length"),
        declined=str(message.get("refusal") or filtered),
    )


def _others(fields: dict[str, Any], standard: set[str]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value and name not in standard}


def _text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    parts = [part for part in objects_of(content) if part.get("type", "text") == "text"]
    return "".join(str(part.get("text") or "") for part in parts)
