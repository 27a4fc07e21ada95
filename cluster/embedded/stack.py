"""A command's side of a home's stack: NATS and, when asked for, Ray and the local model.

The stack runs in processes of its own, under a daemon that any command starts on demand. It
stays up for as long as a command holds it, or until `stop` once it is pinned.
"""

import asyncio
import os
import socket
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from gavel.cluster.embedded import control
from gavel.cluster.embedded.home import Home
from gavel.cluster.embedded.patience import patiently, waiting_for
from gavel.cluster.nodes.jobs import Process
from gavel.cluster.nodes.line import Done, Line, M, Message, start_child
from gavel.cluster.nodes.processes import is_running, until_ended
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import InputError, UnavailableError

# More than the daemon has for nats-server, so that its error is the one shown.
IDLE_SECONDS = 90
STOP_SECONDS = 30
POLL_SECONDS = 0.01


@dataclass(repr=False)
class Stack:
    _home: Home
    _project: str
    _hold: Line
    _state: control.State
    _announce: Callable[[str], None]
    api: control.ApiOpen | None = None
    """Where `open_api` has the API and the metrics listen."""

    def __post_init__(self) -> None:
        self._farewell = asyncio.create_task(self._await_farewell())

    @property
    def access(self) -> NatsAccess:
        return self._state.access

    @property
    def running(self) -> control.Running | None:
        """The project's agents, as of the daemon's last answer; so is `pinned`."""
        return self._state.running

    @property
    def pinned(self) -> dict[str, bool]:
        """For each project that has agents, whether they stay up."""
        return self._state.pinned

    async def look(self) -> None:
        async with self._call(control.Look()) as line:
            self._state = await line.expect(control.State)

    @asynccontextmanager
    async def workers(self, request: control.StartWorkers) -> AsyncIterator[None]:
        """Inside the block a coordinator and every agent are ready, with these very variables."""
        async with self._call(request) as line:
            self._state = await _answer(line, control.State, self._announce)
            yield

    async def open_api(self, request: control.StartWorkers) -> None:
        async with self._call(control.OpenApi(workers=request)) as line:
            self.api = await _answer(line, control.ApiOpen, self._announce)

    async def processes(self) -> list[Process]:
        await self.look()
        return [process for process in self._state.processes if is_running(process.pid)]

    async def is_lost_within(self, seconds: float) -> bool:
        """Whether the daemon has gone, or has given the project's workers up."""
        return bool((await asyncio.wait([self._farewell], timeout=seconds))[0])

    @asynccontextmanager
    async def _call(self, request: Message) -> AsyncIterator[Line]:
        try:
            if self._farewell.done():
                raise ConnectionError("the daemon has gone")
            line = await control.connect(self._state.port, self._state.token, self._project)
            with closing(line):
                line.send(request)
                yield line
        except ConnectionError as error:
            raise UnavailableError(
                f"Gavel's stack was stopped. Run the command again; see {self._home.logs} for why."
            ) from error

    async def _await_farewell(self) -> int | None:
        with suppress(ConnectionError):
            return (await self._hold.expect(control.Farewell)).last_pid
        return None

    async def _leave(self) -> None:
        with closing(self._hold), suppress(TimeoutError):
            self._hold.send(control.Leave())
            async with asyncio.timeout(STOP_SECONDS):
                await until_ended(await self._farewell)


@asynccontextmanager
async def attach(
    home: Path, cache: Path, announce: Callable[[str], None], project: str = ""
) -> AsyncIterator[Stack]:
    """Hold the home's stack for a project, starting it if need be. NATS is up inside the block."""
    place = Home(home)
    try:
        place.create()
        hold, state = await _hold(place, project, cache.expanduser().absolute(), announce)
    except OSError as error:
        raise InputError(
            f"Gavel cannot use {place.path} as its home: {error.strerror or error}. "
            "Choose another folder with --home."
        ) from error
    stack = Stack(place, project, hold, state, announce)
    try:
        yield stack
    finally:
        await stack._leave()


async def stop(home: Path) -> bool:
    """Stop the stack, whoever holds it, and wait until it is gone. False if none was up."""
    place = Home(home)
    was_up = False
    try:
        async with asyncio.timeout(STOP_SECONDS):
            while place.is_locked():
                was_up = True
                if address := place.address():
                    with (
                        suppress(ConnectionError),
                        closing(await control.connect(*address)) as line,
                    ):
                        line.send(control.Stop())
                        await until_ended((await line.expect(control.Farewell)).last_pid)
                        break
                await asyncio.sleep(POLL_SECONDS)
    except TimeoutError:
        raise _stuck(place, f"it has not stopped in {STOP_SECONDS} s") from None
    return was_up


async def reload_changed(home: Path, project: str) -> None:
    """Have a project's agents, if it has any, follow the config and the code on disk.

    Raises `UnavailableError` if those do not load.
    """
    if address := Home(home).address():
        with suppress(ConnectionError), closing(await control.connect(*address, project)) as line:
            line.send(control.ReloadChanged())
            await line.expect(Done)


def is_up(home: Path) -> bool:
    return Home(home).address() is not None


async def _hold(
    home: Home, project: str, cache: Path, announce: Callable[[str], None]
) -> tuple[Line, control.State]:
    """Join the daemon, or start one. A daemon that is starting or stopping is waited for."""
    nats_binary = None
    try:
        while True:
            with waiting_for(lambda: "the daemon and nats-server to start", announce):
                async with patiently(home.first_pid, IDLE_SECONDS):
                    if held := await _join(home, project, cache, nats_binary, announce):
                        return held
            from gavel.cluster.embedded.nats_binary import find_nats_server

            # Before the lock is taken, since a download has no bound that others could wait for.
            nats_binary = await asyncio.to_thread(find_nats_server, cache, announce)
    except TimeoutError as error:
        raise _stuck(home, str(error)) from None


async def _join(
    home: Home, project: str, cache: Path, nats_binary: Path | None, announce: Callable[[str], None]
) -> tuple[Line, control.State] | None:
    """None if it may have to start the daemon, and lacks the binary for that."""
    while True:
        if address := home.address():
            with suppress(ConnectionError):
                return await _greet(await control.connect(*address, project), announce)
        elif nats_binary is None:
            return None
        elif (lock := home.lock()) is not None:
            try:
                line = await Line.over(_spawn_daemon(home, cache, nats_binary, lock))
                line.send(control.Hello(token="", project=project))
                return await _greet(line, announce)
            except ConnectionError as error:
                raise UnavailableError(
                    f"Gavel's stack stopped while starting. See {home.stderr} for why."
                ) from error
        await asyncio.sleep(POLL_SECONDS)


async def _greet(line: Line, announce: Callable[[str], None]) -> tuple[Line, control.State]:
    try:
        line.send(control.Hold())
        return line, await _answer(line, control.State, announce)
    except BaseException:
        line.close()
        raise


async def _answer(line: Line, kind: type[M], announce: Callable[[str], None]) -> M:
    while isinstance(answer := await line.receive(), control.Notice):
        announce(answer.text)
    if not isinstance(answer, kind):
        raise ConnectionError("the daemon is stopping")
    return answer


def _spawn_daemon(home: Home, cache: Path, nats_binary: Path, lock: int) -> socket.socket:
    """The daemon is born with its first holder's connection, so it can never be left unheld."""
    with os.fdopen(lock):
        home.stderr.unlink(missing_ok=True)
        with home.stderr.open("ab") as stderr:
            command = (f"{__package__}.reaper", home.path, cache, nats_binary.absolute())
            reaper, ours = start_child(
                *command, stdout=stderr, stderr=stderr, cwd="/", pass_fds=(lock,)
            )
        home.note_first_pid(reaper.pid)
    # So that a long-lived caller collects no zombie.
    threading.Thread(target=reaper.wait, name="gavel-stack", daemon=True).start()
    return ours


def _stuck(home: Home, why: str) -> UnavailableError:
    return UnavailableError(
        f"The stack of {home.path} does not answer: {why}. Kill its daemon, whose "
        f"process id is in {home.logs / 'daemon.log'}; the rest of it then stops too."
    )
