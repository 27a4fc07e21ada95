"""The one process of a home that owns its stack, and stops it when nobody holds it.

Projects share its nats-server. Each has workers of its own, which see no other project's goals.
"""

import asyncio
import os
import secrets
import signal
import socket
from collections.abc import Coroutine
from contextlib import closing, suppress
from pathlib import Path

from gavel.cluster.embedded import control
from gavel.cluster.embedded.home import Address, Home
from gavel.cluster.embedded.nats_server import NatsServer
from gavel.cluster.embedded.project_workers import ProjectWorkers, keep_mending
from gavel.cluster.nodes.jobs import Process
from gavel.cluster.nodes.line import Done, Failed, Line, parent_socket
from gavel.cluster.telemetry import logs
from gavel.cluster.telemetry.logs import log
from gavel.protocols.errors import GavelError
from gavel.protocols.project import token

HELLO_SECONDS = 10


class Daemon:
    def __init__(self, home: Home, cache: Path, nats: NatsServer) -> None:
        self._home = home
        self._nats = nats
        self._cache = cache
        self._projects: dict[str, ProjectWorkers] = {}
        """By folder, those that are held or pinned."""
        self._leaving: dict[str, asyncio.Task[None]] = {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._address = Address(self._listener.getsockname()[1], secrets.token_hex(24))
        self._reaper_pid = os.getppid()
        self._stopping = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, first_holder: Line, lifeline: int) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self._stop, "a signal")

        def reaper_died() -> None:
            loop.remove_reader(lifeline)
            self._stop("the reaper died")

        loop.add_reader(lifeline, reaper_died)
        self._home.publish_address(self._address)
        self._spawn(self._admit_first(first_holder))
        self._spawn(self._keep_nats())
        server = await asyncio.start_server(self._accept, sock=self._listener)
        await self._stopping.wait()
        self._home.withdraw_address()
        server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        stopping = [project.stop() for project in self._projects.values()]
        await asyncio.gather(*stopping, *self._leaving.values())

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

    async def _admit_first(self, line: Line) -> None:
        await self._admit(line, needs_token=False)
        if not self._projects:
            self._stop("the command that started it has gone")

    async def _admit(self, line: Line, *, needs_token: bool = True) -> None:
        with closing(line), suppress(ConnectionError, GavelError, TimeoutError):
            async with asyncio.timeout(HELLO_SECONDS):
                hello = await line.expect(control.Hello)
            shown, known = hello.token, self._address.token
            if not needs_token or (shown.isascii() and secrets.compare_digest(shown, known)):
                await self._answer(line, hello.project)

    async def _answer(self, line: Line, folder: str) -> None:
        try:
            await self._handle(line, folder)
        except ConnectionError:
            pass
        except GavelError as error:
            line.send(Failed.of(error))
        except Exception as error:
            log.exception("a request failed")
            reason = f"Gavel's stack failed: {error}. See {self._home.logs / 'daemon.log'}."
            line.send(Failed(reason=reason))

    async def _handle(self, line: Line, folder: str) -> None:
        def announce(text: str) -> None:
            line.send(control.Notice(text=text))

        request, project = await line.receive(), self._projects.get(folder)
        if project and not isinstance(request, control.Hold) and (task := asyncio.current_task()):
            project.requests.add(task)
            task.add_done_callback(project.requests.discard)
        match request:
            case control.Hold():
                await self._hold(line, folder)
            case control.Look():
                line.send(self._state(folder))
            case control.StartWorkers() if project:
                async with project.started(request, announce):
                    if request.reloads_api:
                        await project.api.follow(project.workforce.request)
                    line.send(self._state(folder))
                    await line.receive()
            case control.ReloadChanged() if project:
                failure = await project.reload_changed()
                line.send(Failed(reason=failure) if failure else Done())
                # Only now, since it may be the API that has asked.
                await project.api.follow(project.workforce.request)
            case control.OpenApi(workers=workers) if project:
                line.send(await project.api.open(workers, announce))
            case control.Stop():
                self._stop("asked to")
                line.send(self._farewell())

    async def _hold(self, line: Line, folder: str) -> None:
        if leaving := self._leaving.get(folder):
            await asyncio.wait([leaving])
        if self._stopping.is_set():
            return
        project = self._projects.get(folder) or self._open(folder)
        project.holders += 1
        line.send(self._state(folder))
        ends = [asyncio.create_task(end) for end in (_left(line), project.broken())]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for end in ends:
                end.cancel()
            project.holders -= 1
            if not project.holders and not project.workforce.pinned:
                await self._close(folder, project)
            line.send(self._farewell())

    def _open(self, folder: str) -> ProjectWorkers:
        access = self._nats.access.model_copy(update={"market": token(folder)})
        project = self._projects[folder] = ProjectWorkers(self._home, self._cache, access)

        async def close_if_broken() -> None:
            await project.broken()
            await self._close(folder, project)

        self._spawn(close_if_broken())
        return project

    async def _close(self, folder: str, project: ProjectWorkers) -> None:
        """Stop a project's workers, and with the last project's the whole stack."""
        if self._projects.get(folder) is not project or self._stopping.is_set():
            return
        if len(self._projects) == 1:
            self._stop("no project is left")
            return
        stopping = self._leaving[folder] = asyncio.create_task(self._projects.pop(folder).stop())
        stopping.add_done_callback(lambda _: self._leaving.pop(folder))
        await asyncio.wait([stopping])

    def _farewell(self) -> control.Farewell:
        last_pid = self._reaper_pid if os.getppid() == self._reaper_pid else os.getpid()
        return control.Farewell(last_pid=last_pid if self._stopping.is_set() else None)

    def _state(self, folder: str) -> control.State:
        own, projects = self._projects.get(folder), self._projects.items()
        processes = [Process("daemon", "daemon", os.getpid()), *(own.processes() if own else ())]
        if pid := self._nats.pid:
            processes.append(Process("nats", "nats-server", pid))
        return control.State(
            access=own.access if own else self._nats.access,
            running=own.running() if own else None,
            pinned={name: p.workforce.pinned for name, p in projects if p.workforce.request},
            processes=tuple(processes),
            port=self._address.port,
            token=self._address.token,
        )

    async def _keep_nats(self) -> None:
        async def mend() -> None:
            if self._nats.pid is None:
                log.warning("restarting nats-server")
                await asyncio.to_thread(self._nats.start)

        await keep_mending(mend)
        self._stop("nats-server could not be restarted")


async def _left(holder: Line) -> None:
    with suppress(ConnectionError, GavelError):
        await holder.expect(control.Leave)


async def _recover(home: Home, nats: NatsServer) -> str | None:
    """Returns what the user must be told."""
    from gavel.cluster.goals.recovery import recover
    from gavel.cluster.nats.connection import connect

    async with connect(nats.access, "daemon", patience_seconds=HELLO_SECONDS) as link:
        mended = await recover(link, has_shrunk=nats.has_shrunk)
    if not (mended or nats.has_shrunk):
        return None
    goals = f" These are listed from what is left: {', '.join(mended)}." if mended else ""
    return (
        f"Warning: the store in {home.path} has lost its last records. The latest goals, commands, "
        f"steps or files may be missing.{goals} Check `gavel status`, or restore a backup."
    )


def main(home: Home, cache: Path, nats_binary: Path, lifeline: int) -> None:
    logs.log_to(home.logs, "daemon")
    log.info("starting", pid=os.getpid())
    home.clear_scratch()
    nats = NatsServer(nats_binary, home.path / "nats")

    async def serve() -> None:
        line = await Line.over(parent_socket())
        try:
            nats.start()
            if not nats.is_as_stopped and (warning := await _recover(home, nats)):
                line.send(control.Notice(text=warning))
        except GavelError as error:
            line.send(Failed.of(error))
            return
        await Daemon(home, cache, nats).run(line, lifeline)

    try:
        # Not asyncio.run, which would wait for a thread that is still loading the local model.
        asyncio.new_event_loop().run_until_complete(serve())
    finally:
        nats.stop()
