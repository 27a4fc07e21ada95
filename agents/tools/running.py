"""One tool call: validate it, run it under its timeout, and turn what comes back into text."""

import inspect
import json
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from copy import deepcopy
from typing import Any

from pydantic_core import from_json, to_json

from gavel.agents.runtime.effects import Use
from gavel.agents.runtime.recorder import Stop, digest
from gavel.agents.runtime.work import Work
from gavel.agents.timeouts import awake_timeout
from gavel.agents.tools.failures import is_refusal, is_unknown
from gavel.agents.tools.parameters import parse
from gavel.agents.tools.results import TooLongError, result_of
from gavel.agents.tools.tool import Tool, ToolContext, invoke, taken_by
from gavel.protocols.award import Deferred
from gavel.protocols.errors import FencedError, GavelError, OutcomeUnknownError
from gavel.protocols.steps import ToolEnded, ToolResult

_WRONG_THREAD = "SQLite objects created in a thread can only be used in that same thread"
_SHARE = (
    "The tool {} uses a SQLite connection from another thread: each call of a sync tool has its "
    "own. Connect inside the tool, or with sqlite3.connect(..., check_same_thread=False)."
)


async def run_tool(
    work: Work, tool: Tool, step: str, arguments: str, *, by_code: bool = False
) -> ToolResult:
    """An exception in the tool gives a `failed` result."""
    use = Use(
        work.brief, work.agent.specialist.name, work.recorder, work.scheduler, tool, step, by_code
    )
    make = _prepare(work, use, arguments)

    async def take() -> ToolResult:
        # Whatever has become of the tool since, a recorded call was made.
        return work.recorder.replayed_call(step) or await make()

    return await work.scheduler.step(step, take)


def _prepare(work: Work, use: Use, arguments: str) -> Callable[[], Awaitable[ToolResult]]:
    """Without waiting, so that equal calls get their keys in the same order after a crash."""
    tool, redact = use.tool, work.redact
    try:
        parsed = parse(arguments)
        keywords = tool.validate(parsed)
    except Exception as error:
        result = ToolResult(
            text=redact(f"Not run: bad arguments for {tool.name}: {error}"), failed=True
        )
        said = redact.written(arguments)
        ended = ToolEnded(step=use.step, tool=tool.name, arguments=said, result=result)
        return lambda: work.recorder.stand_in(ended)
    valid = parsed
    with suppress(Exception):
        # A copy, since a lazy value can be read only once. It cannot be copied either.
        valid = json.loads(to_json(deepcopy(keywords), fallback=str))
    validated = work.call_of(tool.name, valid)
    # Logs of 0.1.0 have every call in its validated form.
    call = (
        validated
        if use.is_known(validated)
        else work.call_of(tool.name, _given(tool, parsed, valid))
    )
    occurrence = work.step("key", call)
    work.recorder.met.add(call)

    async def given() -> dict[str, Any]:
        if ToolContext not in tool.given.values():
            return dict.fromkeys(tool.given, work)
        key = digest(await work.recorder.origin(), work.brief.key or work.brief.task, occurrence)
        context = await tool_context(work, key)
        return {name: context if kind is ToolContext else work for name, kind in tool.given.items()}

    async def why_ask() -> str | None:
        if not callable(tool.approval):
            return "" if tool.approval else None
        async with work.workspace.lent():
            return await _ask_approval(work, tool.approval, tool, parsed, await given())

    async def run() -> ToolResult:
        work.line.show(f"{tool.name} {call[1][:80]}")
        edits = Work in tool.given.values() and tool.effect == "idempotent"
        folder = work.workspace.lent() if tool.given else nullcontext()
        async with work.editing if edits else nullcontext(), folder:
            keywords.update(await given())
            return await _run(work, tool, keywords)

    return lambda: use.make(call, validated, run, why_ask)


async def tool_context(work: Work, key: str) -> ToolContext:
    brief, folder = work.brief, await work.workspace.folder()
    serves = (brief.user, work.award.goal, brief.task)
    return ToolContext(work.agent.setup, folder, key, *serves, dict(brief.metadata))


async def _ask_approval(
    work: Work, function: Callable[..., object], tool: Tool, parsed: Any, given: dict[str, Any]
) -> str | None:
    """If the function cannot say, a person must."""
    try:
        # NaN is above no threshold.
        from_json(to_json(tool.validate(deepcopy(parsed)), fallback=str), allow_inf_nan=False)
    except ValueError:
        return "Its arguments are not all finite numbers and plain data."
    try:
        # Validated anew, so that it cannot use up or change what the tool is given.
        keywords = tool.validate(deepcopy(parsed)) | given
        async with awake_timeout(tool.timeout_seconds):
            with work.agent.calling(tool.timeout_seconds):
                taken = {name: keywords[name] for name in taken_by(function, keywords)}
                return "" if await invoke(function, **taken) else None
    except Exception as error:
        return work.redact(f"Its approval function failed: {error!r:.300}")


def _given(tool: Tool, given: dict[str, Any], valid: dict[str, Any]) -> dict[str, Any]:
    """A call is known by what the model gave, since validation may add the time or hide a value.

    Still, 5, 5.0 and "5" make the same call, and so does a default that is spelt out.
    """
    fields = tool.parameters["properties"].items()
    arguments = {name: f["default"] for name, f in fields if isinstance(f, dict) and "default" in f}
    for name, value in given.items():
        read = valid.get(name, value)
        arguments[name] = read if read == value or str(read) == str(value) else value
    return arguments


async def _run(work: Work, tool: Tool, keywords: dict[str, Any]) -> ToolResult:
    """Raises `OutcomeUnknownError` if a `once` call may or may not have taken effect."""
    redact = work.redact
    is_own = tool.is_own
    try:
        async with awake_timeout(tool.timeout_seconds) as deadline:
            with nullcontext() if is_own else work.agent.calling(tool.timeout_seconds):
                result = await result_of(tool.function, keywords)
    except FencedError:
        raise
    except Exception as error:
        if type(error).__name__ == "ProgrammingError" and _WRONG_THREAD in str(error):
            raise Stop(Deferred(why="unavailable", reason=_SHARE.format(tool.name))) from None
        returned = isinstance(error, TooLongError)
        kind = "" if isinstance(error, GavelError) else f"{type(error).__name__}: "
        late = f"{tool.name} passed its timeout of {tool.timeout_seconds:g} s."
        if not inspect.iscoroutinefunction(tool.function):
            late += " It may still be running."
        if deadline.expired() and not is_own:
            work.workspace.pin()
        problem = late if deadline.expired() else redact(f"{kind}{error}".removesuffix(": "))
        if tool.effect == "once" and (returned or deadline.expired() or is_unknown(error)):
            raise OutcomeUnknownError(problem) from None
        return ToolResult(text=f"Error: {problem}", failed=True, refused=is_refusal(error))
    sources = tuple(map(redact.source, result.sources))
    # Gavel's own tools show the task's files, which the model may write back.
    hide = redact.known if is_own else redact
    return ToolResult(
        text=hide(result.text), sources=sources, is_json=result.is_json, failed=result.failed
    )
