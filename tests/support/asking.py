"""Short ways to put a request to a `Model`."""

import pytest

from gavel.protocols.chat import Message, ModelFaultError, Request, ToolSchema

READ = ToolSchema(
    name="read_file",
    description="Read a file.",
    parameters={"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
PLAN = {"type": "object", "properties": {"tasks": {"type": "array"}}, "required": ["tasks"]}


def request(text="Go.", *history, step="1", **fields):
    return Request(step=step, messages=(Message(role="user", content=text), *history), **fields)


def answered(message):
    """An assistant's message, followed by a result for each of its calls."""
    results = [Message(role="tool", content="42", tool_call_id=c.id) for c in message.tool_calls]
    return (message, *results)


async def ask(model, *args, **fields):
    return await model.send(await model.prepare(request(*args, **fields)))


async def fault_of(model, *args, **fields):
    with pytest.raises(ModelFaultError) as raised:
        await ask(model, *args, **fields)
    return raised.value
