"""Tools that run code in the sandbox.

They are idempotent: they reach only the task's folder, which a hand-over restores.
"""

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field

from gavel.agents.credentials import without_keys
from gavel.agents.runtime.recorder import Stop, digest
from gavel.agents.runtime.work import Work
from gavel.agents.tools.tool import Tool, tool
from gavel.protocols.award import Deferred
from gavel.protocols.errors import UnavailableError
from gavel.protocols.goal import requirement
from gavel.protocols.steps import ToolResult

# The sandbox times each run itself. This only bounds the wait for a free core.
QUEUE_SECONDS = 24 * 3600.0
_Package = Annotated[str, Field(max_length=200), AfterValidator(requirement)]


def _sandboxed(function: Callable[..., object], *, approval: bool = False) -> Tool:
    made = tool(effect="idempotent", approval=approval, timeout_seconds=QUEUE_SECONDS)(function)
    return replace(made, needs_sandbox=True)


async def _run(work: Work, command: str) -> ToolResult:
    try:
        ran = await work.environment.run(command, work.workspace)
    except UnavailableError as error:
        # No model can mend this, and one that is told may make up the output instead.
        raise Stop(Deferred(why="unavailable", reason=work.redact(str(error)))) from None
    output = without_keys(ran.output).strip("\n")
    if ran.exit_code:
        return ToolResult(text=f"{output}\nExit code {ran.exit_code}.".lstrip("\n"), failed=True)
    return ToolResult(text=output)


@_sandboxed
async def run_command(work: Work, command: str) -> ToolResult:
    """Run a shell command in the task's folder."""
    return await _run(work, command)


@_sandboxed
async def run_python(work: Work, code: str) -> ToolResult:
    """Run a Python script and return what it prints."""
    # A real file, so that tracebacks show its lines; outside the folder, so it is not delivered.
    script, end = '"$HOME/script.py"', f"END_{digest(code)}"
    path = 'PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"'
    return await _run(work, f"cat >{script} <<'{end}'\n{code}\n{end}\n{path} python {script}")


@_sandboxed
async def run_tests(work: Work, path: str = ".") -> ToolResult:
    """Run pytest."""
    # Any path, even ".", would override the project's `testpaths`.
    chosen = "" if path in ("", ".", "./") else f" -- {shlex.quote(path)}"
    return await _run(work, f"python -m pytest -q --tb=short{chosen}")


@partial(_sandboxed, approval=True)
async def install_packages(
    work: Work, packages: Annotated[list[_Package], Field(min_length=1, max_length=20)]
) -> ToolResult:
    """Add Python packages, by name. The user must approve, so first try what is installed."""
    await work.environment.prepare(packages)
    return ToolResult(text=f"Installed {', '.join(packages)}.")
