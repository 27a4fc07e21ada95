"""`gavel mcp`."""

import asyncio
import shlex
from contextlib import suppress

from gavel.cli.invocation import Invocation
from gavel.cluster.telemetry import logs
from gavel.intake.mistakes import expanded
from gavel.mcp.host import Command
from gavel.mcp.stdio import serve
from gavel.protocols.errors import InputError


async def command(call: Invocation) -> int:
    folders = [expanded(given).absolute() for given in call.args.folders]
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise InputError(f"{missing[0]} is not a folder. Name those that the client may read.")
    if call.output.can_ask:
        call.output.note(
            "This speaks MCP on stdin and stdout, for a client to start. Ctrl-C stops."
        )
    logs.log_to_stderr()
    with suppress(asyncio.CancelledError):
        await serve(call.settings, folders, _users_command(call), call.output.stdout)
    return 0


def _users_command(call: Invocation) -> Command:
    """The user's terminal has neither this process's folder nor its variables."""
    settings = call.settings
    given: dict[str, object] = {"url": settings.url}
    if not settings.url:
        has_own_home = call.args.home or settings.environ.get("GAVEL_HOME")
        given = {"home": has_own_home and settings.home, "config": settings.config_file}
    options = "".join(f" --{name} {shlex.quote(str(v))}" for name, v in given.items() if v)
    is_named = settings.url or settings.config_file
    there = "" if is_named else f"cd {shlex.quote(str(settings.folder))} && "
    return lambda words: f"{there}gavel {words}{options}"
