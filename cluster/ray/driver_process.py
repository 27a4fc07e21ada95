"""The parent's side of the driver: the child process that uses Ray and runs the supervisor.

Ray ends or wedges a driver whose head has gone, so nothing else shares a process with it.
"""

import asyncio
from contextlib import closing, suppress
from typing import Any

from gavel.agents.timeouts import awake_timeout
from gavel.cluster.embedded.patience import patiently
from gavel.cluster.nodes.jobs import ClusterSpec, Process
from gavel.cluster.nodes.line import Line, Message, start_child
from gavel.cluster.nodes.processes import kill_tree, until_ended
from gavel.protocols.errors import UnavailableError

_JOIN_SECONDS = 60
_STOP_SECONDS = 2


class StartRay(Message):
    """Start a private Ray in the current folder, which ends with the driver."""

    logs: str
    actors: int
    gpus: bool
    packages: bool
    """Whether any specialist asks for them. Ray starts faster if it need not be ready for that."""


class JoinRay(Message):
    """Join a Ray that others run, where the actors outlive the driver."""

    address: str
    namespace: str


class Apply(Message):
    spec: ClusterSpec
    has_run: bool
    """If so, nodes that are missing may well be on their way back."""


class Applied(Message):
    failure: str | None = None


class Report(Message):
    """Sent over and over, for as long as Ray is well."""

    processes: tuple[Process, ...] = ()
    draining: bool = False
    starting: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    """Why some specialists have no agent."""


class DriverProcess:
    """Once the driver has gone, waiting on it raises `ConnectionError` with the cause."""

    def __init__(self, ray: StartRay | JoinRay, silent_seconds: int, **options: Any) -> None:
        """Starts it at once, with `start_child`'s options. After that much silence it is lost."""
        self.report = Report()
        command = (f"{__package__}.driver", type(ray).__name__)
        self._process, connection = start_child(*command, **options)
        self._line = asyncio.create_task(Line.over(connection))
        self._heard = asyncio.Event()
        self._answers: asyncio.Queue[Applied | None] = asyncio.Queue()
        self._cause = "it stopped"
        self._listening = asyncio.create_task(self._listen(ray, silent_seconds))

    @property
    def alive(self) -> bool:
        return not self._listening.done()

    async def joined(self) -> None:
        await self._heard.wait()
        if not self.alive:
            await self.lost()

    async def lost(self) -> None:
        await asyncio.wait([self._listening])
        raise ConnectionError(self._cause)

    async def apply(self, spec: ClusterSpec, *, has_run: bool = False) -> None:
        """One at a time. Raises `UnavailableError` if the spec's actors cannot start."""
        await self.joined()
        (await self._line).send(Apply(spec=spec, has_run=has_run))
        if (answer := await self._answers.get()) is None:
            await self.lost()
        elif answer.failure is not None:
            raise UnavailableError(answer.failure)

    async def stop(self) -> None:
        if self._process.returncode is not None:
            return
        # Until it has reported, it is still starting and has nothing to wind down.
        grace_seconds = _STOP_SECONDS if self.report.processes else 0
        (await self._line).close()
        with suppress(TimeoutError):
            async with asyncio.timeout(grace_seconds):
                await until_ended(self._process.pid)
        await asyncio.to_thread(kill_tree, self._process.pid)
        self._process.wait()
        await asyncio.wait([self._listening], timeout=_STOP_SECONDS)

    async def _listen(self, ray: StartRay | JoinRay, silent_seconds: int) -> None:
        starting = patiently(lambda: self._process.pid, max(silent_seconds, _JOIN_SECONDS))
        try:
            with closing(await self._line) as line, suppress(ConnectionError):
                line.send(ray)
                while True:
                    async with awake_timeout(silent_seconds) if self._heard.is_set() else starting:
                        message = await line.receive()
                    if isinstance(message, Applied):
                        self._answers.put_nowait(message)
                    elif isinstance(message, Report):
                        self.report = message
                        self._heard.set()
        except TimeoutError as error:
            self._cause = str(error) or f"it has not answered in {silent_seconds} s"
        except UnavailableError as error:
            self._cause = str(error)
        self.report = Report()
        self._heard.set()
        self._answers.put_nowait(None)
