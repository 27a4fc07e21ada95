"""One tool call: validate it, run it under its timeout, and turn what comes back into text."""

import asyncio
import json
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError, to_json

from gavel.agents.recorder import digest
from gavel.agents.tools.tool import Tool, ToolContext, invoke
from gavel.protocols.errors import FencedError, GavelError, OutcomeUnknownError
from gavel.protocols.product import Source
from gavel.protocols.steps import ToolResult

if TYPE_CHECKING:
    from gavel.agents.work import Work

MAX_RESULT_CHARS = 20_000_000


async def run_tool(work: "Work", tool: Tool, step: str, arguments: str) -> ToolResult:
    try:
        parsed = json.loads(arguments or "{}")
        if not isinstance(parsed, dict):
            raise ValueError("they must be a JSON object")
        keywords = tool.validate(parsed)
    except Exception as error:
        text = work.agent.redact(f"Not run: bad arguments for {tool.name}: {error}")
        return ToolResult(text=text, failed=True)
    # From the validated values, so that 5 and 5.0, or a default spelt out, are the same call.
    plain = json.loads(to_json(keywords, fallback=str))
    canonical = json.dumps(plain, sort_keys=True, ensure_ascii=False)
    call = (tool.name, work.agent.redact.written(canonical))
    key = digest(work.award.goal, work.brief.task, work.step("key", call))

    async def run() -> ToolResult | None:
        work.desk.show(f"{tool.name} {call[1][:80]}")
        for name, kind in tool.given.items():
            if kind is ToolContext:
                keywords[name] = ToolContext(work.agent.setup, await work.workspace.folder(), key)
            else:
                keywords[name] = work
        return await _run(work, tool, keywords)

    once = tool.effect == "once"
    return await work.recorder.tool_call(step, call, run, once=once, approval=tool.approval)


async def _run(work: "Work", tool: Tool, keywords: dict[str, Any]) -> ToolResult | None:
    """None if a `once` call may or may not have taken effect."""
    redact = work.agent.redact
    deadline = asyncio.timeout(tool.timeout_seconds)
    try:
        async with deadline:
            value = await invoke(tool.function, **keywords)
        result = _as_result(value)
    except FencedError:
        raise
    except Exception as error:
        if tool.effect == "once" and (deadline.expired() or isinstance(error, OutcomeUnknownError)):
            return None
        if not deadline.expired():
            kind = "" if isinstance(error, GavelError) else f"{type(error).__name__}: "
            return ToolResult(text=redact(f"Error: {kind}{error}"), failed=True)
        text = f"Error: {tool.name} passed its timeout of {tool.timeout_seconds:g} s."
        return ToolResult(text=text, failed=True)
    sources = tuple(map(redact.source, result.sources))
    # Gavel's own tools show the task's files, which the model may write back.
    hide = redact.known if set(tool.given.values()) - {ToolContext} else redact
    return ToolResult(text=hide(result.text), sources=sources, failed=result.failed)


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
    return ToolResult.model_construct(text=text)


def _plain(value: Any) -> Any:
    """Database rows are mappings in all but name, and print as an address."""
    return dict(value) if hasattr(value, "keys") else str(value)


def as_source(tool: str, arguments: str, text: str) -> Source:
    """A tool's result as something to cite."""
    return Source(origin=f"{tool}({arguments[:200]})", text=text)
