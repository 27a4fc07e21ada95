"""One tool call: validate it, run it under its timeout, and turn what comes back into text."""

import asyncio
import inspect
import json
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from gavel.agents.runtime.effects import Use
from gavel.agents.runtime.recorder import digest
from gavel.agents.runtime.work import Work
from gavel.agents.tools.failures import is_refusal, is_unknown
from gavel.agents.tools.tool import Tool, ToolContext, invoke
from gavel.protocols.errors import FencedError, GavelError, OutcomeUnknownError
from gavel.protocols.steps import ToolResult

MAX_RESULT_CHARS = 20_000_000


async def use_tool(work: Work, tool: Tool, /, **arguments: Any) -> ToolResult:
    text = json.dumps(arguments)
    return await run_tool(work, tool, work.step("call", tool.name, text), text)


async def run_tool(work: Work, tool: Tool, step: str, arguments: str) -> ToolResult:
    """An exception in the tool gives a `failed` result."""
    return await work.scheduler.step(step, lambda: _take(work, tool, step, arguments))


async def _take(work: Work, tool: Tool, step: str, arguments: str) -> ToolResult:
    # Whatever has become of the tool since, a recorded call was made.
    recorded = work.recorder.replayed_call(step)
    try:
        parsed = json.loads(arguments or "{}")
        if not isinstance(parsed, dict):
            raise ValueError("they must be a JSON object")
        keywords = tool.validate(parsed)
    except Exception as error:
        text = work.agent.redact(f"Not run: bad arguments for {tool.name}: {error}")
        return recorded or ToolResult(text=text, failed=True)
    use = Use(work.brief, work.agent.specialist.name, work.recorder, work.scheduler, tool, step)
    valid = json.loads(to_json(keywords, fallback=str))
    validated = work.call_of(tool.name, valid)
    # Logs of 0.1.0 have every call in its validated form.
    call = (
        validated
        if use.is_known(validated)
        else work.call_of(tool.name, _given(tool, parsed, valid))
    )
    occurrence = work.step("key", call)
    if recorded:
        return recorded

    async def run() -> ToolResult:
        work.line.show(f"{tool.name} {call[1][:80]}")
        for name, kind in tool.given.items():
            if kind is ToolContext:
                key = digest(
                    await work.recorder.origin(), work.brief.key or work.brief.task, occurrence
                )
                keywords[name] = ToolContext(work.agent.setup, await work.workspace.folder(), key)
            else:
                keywords[name] = work
        return await _run(work, tool, keywords)

    return await use.make(call, validated, run)


def _given(tool: Tool, given: dict[str, Any], valid: dict[str, Any]) -> dict[str, Any]:
    """A call is known by what the model gave, since validation may add the time or hide a value.

    Still, 5, 5.0 and "5" make the same call, and so does a default that is spelt out.
    """
    left_out = {name: tool.parameters["properties"][name] for name in valid.keys() - given}
    arguments = {name: field["default"] for name, field in left_out.items() if "default" in field}
    for name, value in given.items():
        is_same = valid.get(name) == value or str(valid.get(name)) == str(value)
        arguments[name] = valid.get(name) if is_same else value
    return arguments


async def _run(work: Work, tool: Tool, keywords: dict[str, Any]) -> ToolResult:
    """Raises `OutcomeUnknownError` if a `once` call may or may not have taken effect."""
    redact = work.agent.redact
    deadline, returned = asyncio.timeout(tool.timeout_seconds), False
    try:
        async with deadline:
            value = await invoke(tool.function, **keywords)
        returned = True
        result = _as_result(value)
    except FencedError:
        raise
    except Exception as error:
        kind = "" if isinstance(error, GavelError) else f"{type(error).__name__}: "
        late = f"{tool.name} passed its timeout of {tool.timeout_seconds:g} s."
        if not inspect.iscoroutinefunction(tool.function):
            late += " It may still be running."
        problem = late if deadline.expired() else redact(f"{kind}{error}".removesuffix(": "))
        if tool.effect == "once" and (returned or deadline.expired() or is_unknown(error)):
            raise OutcomeUnknownError(problem) from None
        return ToolResult(text=f"Error: {problem}", failed=True, refused=is_refusal(error))
    sources = tuple(map(redact.source, result.sources))
    # Gavel's own tools show the task's files, which the model may write back.
    hide = redact.known if set(tool.given.values()) - {ToolContext} else redact
    return ToolResult(
        text=hide(result.text), sources=sources, is_json=result.is_json, failed=result.failed
    )


def _as_result(value: Any) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    try:
        text = value if isinstance(value, str) else to_json(value, fallback=_plain).decode()
    except (PydanticSerializationError, ValueError):
        # The call did succeed, and a model that is told otherwise makes it again.
        text = repr(value)
    if len(text) > MAX_RESULT_CHARS:
        raise ValueError(f"the result is over the limit of {MAX_RESULT_CHARS:,} characters")
    return ToolResult.model_construct(text=text, is_json=not isinstance(value, str))


def _plain(value: Any) -> Any:
    """Database rows are mappings in all but name, and print as an address."""
    return dict(value) if hasattr(value, "keys") else str(value)
