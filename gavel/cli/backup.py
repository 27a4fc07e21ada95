"""`gavel backup` and `gavel restore`."""

import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import IO

from gavel.cli.figures import counted, some
from gavel.cli.invocation import Invocation
from gavel.cluster.backup import restoring
from gavel.cluster.backup.archive import Backup, Manifest
from gavel.cluster.backup.taking import back_up
from gavel.cluster.embedded.stack import attach
from gavel.cluster.nats.connect import addresses
from gavel.cluster.nats.connection import Link, connect
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import InputError, UnavailableError
from gavel.serve.cluster_spec import nats_access

_PATIENCE_SECONDS = 60.0


async def backup(call: Invocation) -> int:
    name, server = call.args.file, _server(call)
    if not (server or call.settings.is_used):
        raise InputError(
            f"There is nothing to back up in {call.settings.home}. "
            "Name a home with --home, or a server's NATS with --nats."
        )
    if name == "-" and (call.output.as_json or call.output.stdout.isatty()):
        raise InputError("With - the backup goes to stdout: redirect it, and leave out --json.")
    call.parting = "interrupted; no backup was written."
    try:
        with _stdout() if name == "-" else _new_file(Path(name), force=call.args.force) as file:
            async with _store(call, server) as link:
                manifest = await back_up(link, file)
    except OSError as error:
        raise UnavailableError(f"Cannot write {name}: {error.strerror}.") from None
    said = f"Backed up {counted(len(manifest.goals), 'goal')} from {_place(call, server)}"
    if name == "-":
        call.output.note(f"{said}.")
    else:
        call.output.report(_facts(name, manifest), f"{said} to {name}.")
    return 0


async def restore(call: Invocation) -> int:
    name = call.args.file
    with _opened(name) as file:
        found = Backup(file, "The input" if name == "-" else name)
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(found.manifest.at))
        what = f"{counted(len(found.manifest.goals), 'goal')} as of {when}"
        if call.args.check:
            call.output.report(_facts(name, found.manifest), f"The backup is whole, with {what}.")
            return 0
        server = _server(call)
        async with _store(call, server) as link:
            call.way_on = "To finish the restore, run the same command again."
            paused = await restoring.restore(link, found)
    said = f"Restored {what} to {_place(call, server)}."
    if paused:
        said += (
            f"\nPaused, since they may have gone on after the backup: {some(paused)}. "
            "Check what each has done, then `gavel resume ID` or `gavel cancel ID`."
        )
    call.output.report(_facts(name, found.manifest) | {"paused": paused}, said)
    return 0


def _facts(name: str, manifest: Manifest) -> dict[str, object]:
    return {"file": name, "at": manifest.at, "goals": len(manifest.goals)}


def _server(call: Invocation) -> NatsAccess | None:
    """None for the home. An option that names one counts for more than the variable."""
    urls = call.args.nats or ("" if call.args.home else os.environ.get("GAVEL_NATS", ""))
    servers = tuple(filter(None, map(str.strip, urls.split(","))))
    return nats_access(call.settings, servers) if servers else None


def _place(call: Invocation, server: NatsAccess | None) -> str:
    return f"NATS at {addresses(server)}" if server else str(call.settings.home)


@asynccontextmanager
async def _store(call: Invocation, server: NatsAccess | None) -> AsyncIterator[Link]:
    settings = call.settings
    async with AsyncExitStack() as held:
        if server is None:
            stack = attach(settings.home, settings.cache, call.output.note, settings.project)
            server = (await held.enter_async_context(stack)).access
        async with connect(server, call.args.command, patience_seconds=_PATIENCE_SECONDS) as link:
            yield link


def _stdout() -> IO[bytes]:
    if stat.S_ISREG(os.fstat(1).st_mode):
        os.fchmod(1, 0o600)
    return os.fdopen(1, "wb", closefd=False)


@contextmanager
def _new_file(path: Path, *, force: bool) -> Iterator[IO[bytes]]:
    """Only its owner may read it, and it takes its name only once all of it is on disk."""

    def check() -> None:
        if os.path.lexists(path) and not (force and path.is_file()):
            fix = ", or replace it with --force" if path.is_file() else ""
            raise InputError(f"{path} exists. Choose another name{fix}.")

    check()
    descriptor, draft = tempfile.mkstemp(prefix=".gavel-backup-", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file)
        check()
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


@contextmanager
def _opened(name: str) -> Iterator[IO[bytes]]:
    """A pipe is copied to a temporary file, since a backup is read more than once."""
    file: IO[bytes]
    with ExitStack() as held:
        try:
            file = sys.stdin.buffer if name == "-" else held.enter_context(Path(name).open("rb"))
            if file.isatty():
                raise InputError("With - the backup comes from stdin: redirect it.")
            if not file.seekable():
                pipe, file = file, held.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from None
        yield file
