"""The one process of a home that owns its stack, and stops it when nobody holds it."""

import asyncio
import os
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import closing, suppress
from pathlib import Path

from gavel.cluster import logs
from gavel.cluster.embedded import control
from gavel.cluster.embedded.control import Line
from gavel.cluster.embedded.front import Front
from gavel.cluster.embedded.home import Address, Home
from gavel.cluster.embedded.launcher import Launcher
from gavel.cluster.embedded.nats_server import NatsServer
from gavel.cluster.embedded.workforce import Workforce
from gavel.cluster.jobs import Process
from gavel.protocols.errors import GavelError

WATCH_SECONDS = 0.5
HELLO_SECONDS = 10
MAX_FAILED_RESTARTS = 5

log = logs.get_logger()


class Keeper:
    def __init__(self, home: Home, cache: Path, nats: NatsServer) -> None:
        self._home = home
        self._nats = nats
        self._workforce = Workforce(home, cache, nats.access)
        self._front = Front(home, cache, nats.access)
        self._launcher = Launcher(home)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._address = Address(self._listener.getsockname()[1], secrets.token_hex(24))
        self._guard_pid = os.getppid()
        self._holders = 0
        self._stopping = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, first_holder: Line, lifeline: int) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self._stop, "a signal")

        def guard_died() -> None:
            loop.remove_reader(lifeline)
            self._stop("the guard died")

        loop.add_reader(lifeline, guard_died)
        self._home.publish_address(self._address)
        self._spawn(self._answer(first_holder))
        self._spawn(self._keep(self._mend_nats))
        self._spawn(self._keep(self._workforce.mend))
        self._spawn(self._keep(self._front.mend))
        server = await asyncio.start_server(self._accept, sock=self._listener)
        await self._stopping.wait()
        self._home.withdraw_address()
        server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(self._front.stop(), self._workforce.stop())

    def _stop(self, cause: str) -> None:
        if not self._stopping.is_set():
            log.info("stopping", cause=cause)
        self._stopping.set()

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._spawn(self._admit(Line(reader, writer)))

    async def _admit(self, line: Line) -> None:
        with closing(line), suppress(ConnectionError, GavelError, TimeoutError):
            hello = await asyncio.wait_for(line.expect(control.Hello), HELLO_SECONDS)
            if hello.token.isascii() and secrets.compare_digest(hello.token, self._address.token):
                await self._answer(line)

    async def _answer(self, line: Line) -> None:
        with closing(line):
            try:
                await self._handle(line)
            except ConnectionError:
                pass
            except GavelError as error:
                line.send(control.Failed(reason=str(error)))
            except Exception as error:
                log.exception("a request failed")
                reason = f"Gavel's stack failed: {error}. See {self._home.logs / 'keeper.log'}."
                line.send(control.Failed(reason=reason))

    async def _handle(self, line: Line) -> None:
        match await line.receive():
            case control.Hold() if not self._stopping.is_set():
                await self._hold(line)
            case control.StartWorkers() as request:
                await self._workforce.start(request, lambda t: line.send(control.Notice(text=t)))
                await self._front.reload(request)
                line.send(self._state())
            case control.OpenFront(workers=request):
                self._launcher.start()
                await self._front.open(request)
                line.send(control.FrontOpen(**self._front.outcome.model_dump(exclude={"failure"})))
            case control.ListProcesses():
                line.send(control.Processes(processes=tuple(self._processes())))
            case control.Stop():
                self._stop("asked to")
                line.send(self._farewell())

    async def _hold(self, line: Line) -> None:
        self._holders += 1
        try:
            line.send(self._state())
            await line.expect(control.Leave)
        finally:
            self._holders -= 1
            if not self._holders and not self._workforce.pinned:
                self._stop("the last holder left")
            line.send(self._farewell())

    def _farewell(self) -> control.Farewell:
        return control.Farewell(last_pid=self._last_pid() if self._stopping.is_set() else None)

    def _last_pid(self) -> int:
        return self._guard_pid if os.getppid() == self._guard_pid else os.getpid()

    def _state(self) -> control.State:
        return control.State(
            access=self._nats.access,
            has_workers=self._workforce.running,
            pinned=self._workforce.pinned,
            port=self._address.port,
            token=self._address.token,
        )

    def _processes(self) -> list[Process]:
        nats = [Process("nats", "nats-server", pid)] if (pid := self._nats.pid) else []
        others = [*nats, *self._front.processes(), *self._workforce.processes()]
        return [Process("keeper", "keeper", os.getpid()), *others]

    async def _mend_nats(self) -> None:
        if self._nats.pid is None:
            log.warning("restarting nats-server")
            await asyncio.to_thread(self._nats.start)

    async def _keep(self, mend: Callable[[], Awaitable[None]]) -> None:
        """What cannot be mended stops the stack, so that no command waits on it for ever."""
        failures = 0
        while failures < MAX_FAILED_RESTARTS:
            await asyncio.sleep(WATCH_SECONDS * 2**failures)
            try:
                await mend()
                failures = 0
            except Exception:
                log.exception("a restart failed")
                failures += 1
        self._stop(f"{MAX_FAILED_RESTARTS} restarts in a row failed")


def main(home: Home, cache: Path, nats_binary: Path, first_holder: int, lifeline: int) -> None:
    logs.log_to(home.logs, "keeper")
    log.info("starting", pid=os.getpid())
    home.clear_scratch()
    nats = NatsServer(nats_binary, home.path / "nats")

    async def serve() -> None:
        line = await Line.over(socket.socket(fileno=first_holder))
        try:
            nats.start()
        except GavelError as error:
            line.send(control.Failed(reason=str(error)))
            return
        await Keeper(home, cache, nats).run(line, lifeline)

    try:
        # Not asyncio.run, which would wait for a thread that is still loading the local model.
        asyncio.new_event_loop().run_until_complete(serve())
    finally:
        nats.stop()
