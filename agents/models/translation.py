"""From the loop's request to what is sent, and from what comes back to the loop's message."""

from hashlib import blake2b

from gavel.agents.models import guided
from gavel.agents.models.apis.dialect import Dialect, Incoming, Outgoing
from gavel.agents.models.parsing import (
    TextCall,
    calls_in_text,
    clean,
    clean_json,
    compact,
    find_json,
    object_of,
    without_reasoning,
)
from gavel.protocols.chat import Message, Request, ToolCall


def outgoing_of(request: Request, dialect: Dialect, model: str, cap: int, author: str) -> Outgoing:
    messages, tools, schema = request.messages, request.tools, request.answer_schema
    if not dialect.native_tools:
        messages = guided.as_plain_chat(messages)
    if tools and not dialect.native_tools:
        messages = guided.instructed(messages, guided.step_prompt(request))
        tools, schema = (), guided.step_schema(request)
    elif schema is not None and (tools or dialect.schema_in_prompt):
        messages = guided.instructed(messages, guided.answer_prompt(schema))
    return Outgoing(
        model=model,
        dialect=dialect,
        messages=messages,
        tools=tools,
        # On many servers a response format leaves the model no way to call a tool.
        schema=schema if dialect.response_format and not tools else None,
        max_output_tokens=min(request.max_output_tokens or cap, cap),
        temperature=request.temperature if dialect.temperature else None,
        author=author,
    )


def message_of(incoming: Incoming, request: Request, sent: Outgoing) -> Message:
    text, calls = without_reasoning(clean(incoming.text)), incoming.calls
    if incoming.cut_off:
        return Message(role="assistant", content=text)
    if request.tools and not calls:
        read = _read_native if sent.dialect.native_tools else guided.read_step
        text, calls = read(text, request)
    if request.answer_schema is not None and not calls:
        text = clean_json(find_json(text, request.answer_schema.get("required", ())) or text)
    return Message(
        role="assistant",
        content=text,
        tool_calls=tuple(
            ToolCall(id=_call_id(request.step, position), name=call.name, arguments=call.arguments)
            for position, call in enumerate(calls)
        ),
        extra=clean(compact(incoming.extra)) if incoming.extra else "",
        extra_for=sent.author if incoming.extra else "",
    )


def _read_native(text: str, request: Request) -> tuple[str, list[TextCall]]:
    calls = calls_in_text(text)
    if not calls:
        return text, []
    offered = {tool.name for tool in request.tools}
    answer_fields = object_of((request.answer_schema or {}).get("properties"))
    may_be_the_answer = "name" in answer_fields or "tool" in answer_fields
    if may_be_the_answer and not any(call.name in offered for call in calls):
        return text, []
    return "", calls


def _call_id(step: str, position: int) -> str:
    """Nine letters and digits, the only form that Mistral accepts."""
    return blake2b(f"{step}/{position}".encode(), digest_size=5).hexdigest()[:9]
