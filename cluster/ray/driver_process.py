"""`gavel serve`'s hold on an existing Ray cluster, through a driver that it starts anew at need."""

import asyncio
import json
import os
import re
import socket
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from gavel.cluster.embedded import control
from gavel.cluster.embedded.control import Line
from gavel.cluster.nodes.jobs import ClusterSpec
from gavel.cluster.telemetry.logs import get_logger, redact
from gavel.protocols.errors import InputError, UnavailableError

FIRST_CONTACT_SECONDS = 60.0
_JOIN_SECONDS = 60.0
_SILENT_SECONDS = 20.0
_RETRY_SECONDS = 2.0
_MAX_LINE_CHARS = 2000
_ADDRESS = re.compile(r"\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{1,5})")
_DRIVER_SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}

log = get_logger()


def check_address(address: str) -> None:
    parts = _ADDRESS.fullmatch(address)
    if address != "auto" and not (parts and 0 < int(parts["port"]) < 2**16):
        raise InputError(
            f"{address!r} is not a Ray address. Give the head's HOST:PORT, such as head:6379, or "
            "auto. Run gavel serve on a node of that cluster: ray:// addresses do not work."
        )


class RemoteRay:
    def __init__(self, address: str, namespace: str, spec: ClusterSpec, folder: Path) -> None:
        self._address = address
        self._namespace = namespace
        self._folder = folder
        self._spec = spec
        self._proven: ClusterSpec | None = None
        """The last spec that started."""
        self._line: Line | None = None
        self._answer: asyncio.Future[str | None] | None = None
        self._applying = asyncio.Lock()
        self._has_joined = False

    @property
    def specs(self) -> list[ClusterSpec]:
        """Those that it may yet have to start."""
        return [self._spec, *filter(None, [self._proven])]

    async def change(self, spec: ClusterSpec) -> None:
        """Raises `UnavailableError` if it cannot start. Away from Ray, it is kept for later."""
        async with self._applying:
            with suppress(ConnectionError):
                await self._apply(spec)
            self._spec = spec

    async def run(self) -> None:
        """Keep the nodes running. Raises only if the cluster or the spec has never worked."""
        began, last_cause = time.monotonic(), ""
        while True:
            try:
                await self._knock()
                await self._supervise()
            except OSError as error:
                cause = str(error) or "it does not answer"
            if not self._has_joined and time.monotonic() - began > FIRST_CONTACT_SECONDS:
                raise UnavailableError(
                    f"Cannot join Ray at {self._address}: {cause}. Check the address, the token "
                    "(RAY_AUTH_TOKEN) and Ray's version, and run gavel serve on one of its nodes."
                )
            if cause != last_cause:
                log.warning("cannot reach Ray; trying again", address=self._address, cause=cause)
            last_cause = cause
            await asyncio.sleep(_RETRY_SECONDS)

    async def _knock(self) -> None:
        """Ray itself takes minutes to find that nothing listens."""
        if parts := _ADDRESS.fullmatch(self._address):
            async with asyncio.timeout(_SILENT_SECONDS / 4):
                _, writer = await asyncio.open_connection(parts["host"], int(parts["port"]))
            writer.close()

    async def _supervise(self) -> None:
        async with self._driver() as line:
            try:
                await asyncio.wait_for(line.receive(), _JOIN_SECONDS)
            except UnavailableError as error:
                raise ConnectionError(str(error).rstrip(".")) from None
            log.info("joined Ray", address=self._address)
            self._line, self._has_joined = line, True
            tasks = [asyncio.create_task(job) for job in (self._listen(line), self._rebuild())]
            try:
                await asyncio.gather(*tasks)
            finally:
                self._line = None
                for task in tasks:
                    task.cancel()
                if self._answer and not self._answer.done():
                    self._answer.set_exception(ConnectionError())

    async def _listen(self, line: Line) -> None:
        while True:
            failure = None
            try:
                message = await asyncio.wait_for(line.receive(), _SILENT_SECONDS)
                if not isinstance(message, control.Done):
                    continue
            except UnavailableError as error:
                failure = str(error)
            if self._answer and not self._answer.done():
                self._answer.set_result(failure)

    async def _rebuild(self) -> None:
        while True:
            async with self._applying:
                try:
                    return await self._apply(self._spec)
                except UnavailableError as error:
                    if self._proven is None:
                        raise
                    log.error(
                        "the nodes did not start; trying the last good config", cause=str(error)
                    )
                    self._spec = self._proven
            await asyncio.sleep(_RETRY_SECONDS)

    async def _apply(self, spec: ClusterSpec) -> None:
        if self._line is None:
            raise ConnectionError()
        self._answer = asyncio.get_running_loop().create_future()
        self._line.send(control.Apply(spec=spec))
        if failure := await self._answer:
            raise UnavailableError(failure)
        self._proven = spec
        log.info("the nodes are in place", specialists=spec.deployment.specialists)

    @asynccontextmanager
    async def _driver(self) -> AsyncIterator[Line]:
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", f"{__package__}.driver"),
                *(self._address, self._namespace, str(theirs.fileno())),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                # Ray puts a driver's folder on every worker's import path.
                cwd=self._folder,
                env=os.environ | _DRIVER_SETTINGS,
                pass_fds=(theirs.fileno(),),
                start_new_session=True,
            )
        assert process.stdout is not None
        relaying = asyncio.create_task(_relay(process.stdout))
        line = await Line.over(ours)
        try:
            yield line
        finally:
            line.close()
            with suppress(ProcessLookupError):
                process.kill()
            await asyncio.wait([relaying], timeout=1)
            relaying.cancel()


async def _relay(output: asyncio.StreamReader) -> None:
    """Ray's own code prints plain text, which must not break a stream of JSON lines."""
    while not output.at_eof():
        # A line past the reader's limit is dropped.
        with suppress(ValueError):
            text = (await output.readline()).decode(errors="replace").strip()
            if _is_json_object(text):
                print(redact(text), file=sys.stderr, flush=True)
            elif text:
                log.warning(text[:_MAX_LINE_CHARS], logger="ray")


def _is_json_object(text: str) -> bool:
    with suppress(ValueError):
        return isinstance(json.loads(text), dict)
    return False
