"""From the loop's request to what is sent, and from what comes back to the loop's message.

A model without native calls gets JSON mode: its tools as a constraining schema and a short prompt.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from gavel.agents.models.apis import schemas
from gavel.agents.models.apis.dialect import Dialect
from gavel.agents.models.apis.shapes import Incoming, Outgoing, sealed
from gavel.agents.models.parsing import (
    TextCall,
    call_of,
    calls_in_text,
    clean,
    clean_json,
    compact,
    find_json,
    object_of,
    parsed,
    without_reasoning,
)
from gavel.agents.models.providers import OPENAI, provider_at
from gavel.agents.models.window import without_pictures
from gavel.protocols.chat import ANSWER, Message, Request, ToolCall, ToolSchema
from gavel.protocols.config.models import ModelConfig

Schema = dict[str, Any]

_UNSEEN = "You cannot be shown pictures. Do not guess at what they show, and say so if it matters."


def outgoing_of(
    request: Request, dialect: Dialect, config: ModelConfig, cap: int, author: str
) -> Outgoing:
    messages, tools, schema = request.messages, request.tools, request.answer_schema
    if not dialect.sees:
        messages = tuple(without_pictures(message, _UNSEEN) for message in messages)
    is_anthropic = dialect.api == "anthropic"
    # Anthropic's API refuses past calls in a request that offers no tools.
    lacks_tools = is_anthropic and not tools and any(message.tool_calls for message in messages)
    if not dialect.native_tools or lacks_tools:
        messages = _as_plain_chat(messages)
    in_json_mode = bool(tools) and not dialect.native_tools
    if in_json_mode:
        messages = _instructed(messages, _step_prompt(request))
        tools, schema = (), _step_schema(request)
    # On many servers a response format leaves the model no way to call a tool.
    enforced = schema if dialect.response_format and not tools else None
    strict = None
    if enforced is not None and is_anthropic:
        enforced = schemas.for_anthropic(enforced)
    elif enforced is not None and provider_at(config.base_url) is OPENAI:
        # It takes only an object, and holds the model to a schema only if that is strict.
        strict = schemas.strict_for_openai(enforced)
        enforced = (strict or enforced) if enforced.get("type") == "object" else None
    is_told = in_json_mode or shows_schema(request)
    if schema is not None and not is_told and (enforced is None or dialect.schema_in_prompt):
        messages = _instructed(messages, answer_prompt(schema))
    return Outgoing(
        model=config.model,
        dialect=dialect,
        messages=messages,
        tools=tools,
        schema=enforced,
        max_output_tokens=cap,
        temperature=request.temperature if dialect.temperature else None,
        effort=config.reasoning_effort,
        goes_on=bool(request.tools),
        author=author,
        is_strict=strict is not None,
    )


def message_of(incoming: Incoming, request: Request, sent: Outgoing) -> Message:
    text, calls, extra = without_reasoning(clean(incoming.text)), incoming.calls, incoming.extra
    if incoming.cut_off or incoming.slip:
        return Message(role="assistant", content=text)
    if extra and sent.dialect.api == "anthropic":
        *_, past = sent.pasts()
        extra = {**extra, "past": past}
    if request.tools and not calls:
        read = _read_native if sent.dialect.native_tools else _read_step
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
        extra=sealed(extra) if extra else "",
        extra_for=sent.author if extra else "",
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


def _step_schema(request: Request) -> Schema:
    """One call or the answer. The name comes first, so the model chooses before it fills in."""
    definitions: Schema = {}
    choices = []
    allowed = request.choices or (ANSWER, *(tool.name for tool in request.tools))
    for tool in (tool for tool in request.tools if tool.name in allowed):
        arguments = _embed({"type": "object", **tool.parameters}, f"{tool.name}_", definitions)
        choices.append(_exactly({"tool": {"enum": [tool.name]}, "arguments": arguments}))
    if ANSWER in allowed:
        answer = _embed(request.answer_schema or {"type": "string"}, "answer_", definitions)
        choices.append(_exactly({"answer": answer}))
    return {"anyOf": choices, "$defs": definitions} if definitions else {"anyOf": choices}


def _step_prompt(request: Request) -> str:
    lines = ["Tools:", *map(_describe, request.tools), ""]
    lines.append('To use a tool, reply {"tool": "NAME", "arguments": {...}}.')
    if request.answer_schema is None:
        lines.append('To finish, reply {"answer": "..."}.')
    else:
        schema = compact(request.answer_schema)
        lines.append(f'To finish, reply {{"answer": VALUE}}, with VALUE in this schema: {schema}')
    return "\n".join(lines)


def shows_schema(request: Request) -> bool:
    """Whether the task's own words have it."""
    schema = request.answer_schema
    return bool(schema and any(answer_prompt(schema) in m.content for m in request.messages[:2]))


def answer_prompt(schema: Schema) -> str:
    return f"Give your final answer as JSON only, in this schema: {compact(schema)}"


def _instructed(messages: Sequence[Message], prompt: str) -> tuple[Message, ...]:
    """Add to the system message, since many chat templates allow only one."""
    if messages and messages[0].role == "system":
        return (Message(role="system", content=f"{messages[0].content}\n\n{prompt}"), *messages[1:])
    return (Message(role="system", content=prompt), *messages)


def _as_plain_chat(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Calls and results as text, in the alternating roles that strict chat templates demand."""
    names = {call.id: call.name for message in messages for call in message.tool_calls}
    plain: list[Message] = []
    for message in messages:
        if message.role == "tool":
            name = names.get(message.tool_call_id, "the tool")
            message = Message(role="user", content=f"Result of {name}:\n{message.content}")
        elif message.tool_calls:
            lines = [
                f'{{"tool": {compact(call.name)}, "arguments": {call.arguments}}}'
                for call in message.tool_calls
            ]
            message = Message(role="assistant", content="\n".join(lines))
        if plain and plain[-1].role == message.role:
            last = plain.pop()
            joined, shown = f"{last.content}\n\n{message.content}", last.pictures + message.pictures
            message = Message(role=message.role, content=joined, pictures=shown)
        plain.append(message)
    return tuple(plain)


def _read_step(text: str, request: Request) -> tuple[str, list[TextCall]]:
    """The answer or the calls. Text that is neither, from an unconstrained model, is the answer."""
    if calls := calls_in_text(text):
        return "", calls
    found = find_json(text) or ""
    step = object_of(parsed(found))
    # Here a call is the reply that was asked for, so a sentence may lead up to it.
    if (
        "tool" in step
        and step.keys() <= {"tool", "arguments"}
        and text.rstrip("`\n ").endswith(found)
    ):
        return "", [call_of(step["tool"], step.get("arguments"))]
    if step.keys() != {"answer"}:
        return text, []
    answer = step["answer"]
    if request.answer_schema is None and isinstance(answer, str | None):
        return clean(answer or ""), []
    return compact(answer), []


def _exactly(properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _embed(schema: Schema, prefix: str, definitions: Schema) -> Schema:
    """References resolve from the root, so definitions move there under names that cannot clash."""
    text = compact(schema)
    for section in ("$defs", "definitions"):
        text = text.replace(f'"$ref":"#/{section}/', f'"$ref":"#/$defs/{prefix}')
    embedded = object_of(parsed(text))
    for section in ("$defs", "definitions"):
        for name, definition in embedded.pop(section, {}).items():
            definitions[prefix + name] = definition
    return embedded


def _describe(tool: ToolSchema) -> str:
    required = tool.parameters.get("required", ())
    parameters = ", ".join(
        f"{name}{'' if name in required else '?'}: {_kind(object_of(schema))}"
        for name, schema in object_of(tool.parameters.get("properties")).items()
    )
    definitions = tool.parameters.get("$defs")
    types = f" $defs: {compact(definitions)}" if definitions else ""
    return f"- {tool.name}({parameters}): {' '.join(tool.description.split())}{types}"


def _kind(schema: Schema) -> str:
    """A plain type by its name, and anything richer by its schema."""
    shape = {key: schema[key] for key in schema if key not in ("title", "description", "default")}
    kind = str(shape["type"]) if shape.keys() == {"type"} else compact(shape)
    return f"{kind} ({schema['description']})" if "description" in schema else kind
