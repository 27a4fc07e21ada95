"""One command in progress: its arguments, its way to the goals, and its signals."""

import asyncio
import os
import signal
import sys
import time
import traceback
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from gavel.cli.commands import LOCAL_ONLY, reads_config
from gavel.cli.output import FAILED, INTERRUPTED, Output, one_line
from gavel.intake.settings import Settings
from gavel.intake.trust import UntrustedError, trust
from gavel.protocols.errors import GavelError, InputError

if TYPE_CHECKING:
    from gavel.client.service import Service
    from gavel.client.session import Session

_MAX_BUG_LOG_BYTES = 2**20


@dataclass
class Invocation:
    args: Namespace
    output: Output
    settings: Settings
    goal: str | None = None
    """The goal in hand, for the message after an interruption."""
    parting: str = "interrupted."
    way_on: str = ""
    """How to go on with the goal in hand, said after whatever ends the command early."""

    def say_why_it_ends(self, cause: str) -> None:
        self.output.error("\n".join(filter(None, (cause, self.way_on))), id=self.goal)

    @asynccontextmanager
    async def session(self, about: str | None = None) -> AsyncIterator["Service"]:
        """`about` names a goal that must exist, which an unused home is not started to find."""
        from gavel.client.opening import open_service
        from gavel.cluster.goals.client import unknown_goal

        if about is not None and not self.settings.is_used:
            raise unknown_goal(about)
        if not self.settings.url:
            _import_without("nats", "aiohttp")
        async with open_service(self.settings, self.output.note) as session:
            yield session

    def home_session(self) -> AbstractAsyncContextManager["Session"]:
        """For the commands that are about this machine's stack."""
        _import_without("nats", "aiohttp")
        from gavel.client.session import open_session

        return open_session(self.settings, self.output.note)


def execute(target: str, args: Namespace, output: Output) -> int:
    model = getattr(args, "model", None)
    settings = Settings(args.config, args.home, model, args.url, needs_trust=True)
    if args.command in LOCAL_ONLY and settings.ignore_url():
        output.note(f"`gavel {args.command}` acts on this machine, and does not use GAVEL_URL.")
    call = Invocation(args, output, settings)
    if reads_config(args) and not settings.url:
        _require_trust(settings, output)
    try:
        # What a plugin prints is no part of the answer.
        with redirect_stdout(output.stderr):
            return _run(target, call)
    except asyncio.CancelledError:
        call.say_why_it_ends(call.parting)
        return INTERRUPTED
    except InputError:
        raise
    except Exception as error:
        is_bug = not isinstance(error, GavelError)
        call.say_why_it_ends(_bug(error, call.settings.home) if is_bug else str(error))
        return FAILED


def _require_trust(settings: Settings, output: Output) -> None:
    """A terminal asks what `gavel trust` would settle."""
    try:
        _ = settings.written
    except UntrustedError as error:
        if not output.can_ask:
            raise
        output.note(f"{error.facts}\nTrust this folder from now on? [y/N] ", end="")
        if os.read(0, 4096).strip().lower() not in (b"y", b"yes"):
            raise InputError("Nothing was done. To allow that config later: gavel trust") from None
        trust(settings.home, settings.folder)
    except InputError:
        # Each command reports any other mistake in its own way.
        return


def _run(target: str, call: Invocation) -> int:
    _import_without("structlog", "rich")
    module, function = target.split(".")
    command = getattr(import_module(f"gavel.cli.{module}"), function)
    loop = asyncio.new_event_loop()
    task: asyncio.Task[int] = loop.create_task(command(call))
    first_at = 0.0

    def interrupt() -> None:
        nonlocal first_at
        if not first_at:
            first_at = time.monotonic()
            task.cancel()
        # A wrapper such as `timeout` or `uv run` delivers one Ctrl-C twice.
        elif time.monotonic() > first_at + 0.5:
            call.say_why_it_ends(call.parting)
            os._exit(INTERRUPTED)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            loop.add_signal_handler(number, interrupt)
    return loop.run_until_complete(task)


def _import_without(module: str, optional: str) -> None:
    """Spare a library an optional import that is slow and of no use to a command."""
    if optional not in sys.modules:
        sys.modules[optional] = None  # type: ignore[assignment]
        try:
            import_module(module)
        finally:
            del sys.modules[optional]


def _bug(error: Exception, home: Path) -> str:
    from gavel.cluster.telemetry import logs

    said = one_line(logs.redact(f"this is a bug in Gavel: {type(error).__name__}: {error}"))
    path = home / "logs" / "command.log"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        is_long = path.exists() and path.stat().st_size > _MAX_BUG_LOG_BYTES
        with path.open("w" if is_long else "a", encoding="utf-8", errors="replace") as log:
            log.write(f"{time.ctime()}\n{logs.redact(''.join(traceback.format_exception(error)))}")
    except OSError:
        return said
    return f"{said}. The details are in {path}"
