"""What commands, the daemon and Ray's host say to each other over local sockets."""

import asyncio
import json
import socket
from typing import Self, TypeVar

from pydantic import Field

from gavel.agents.specialists.stamps import Stamps
from gavel.cluster.nodes.jobs import ClusterSpec, Process, Surroundings
from gavel.protocols.codec import Wire
from gavel.protocols.config import Config
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.project import Project

MAX_MESSAGE_BYTES = 16 * 2**20
_LENGTH_BYTES = 4

M = TypeVar("M", bound=Wire)


class Hello(Wire):
    token: str
    project: str = ""
    """The folder of the project that the request is about."""


class Hold(Wire):
    """Keeps the stack and the project's workers up until `Leave`, or the connection closes."""


class Look(Wire):
    """Asks for the `State`."""


class Launch(Wire):
    """How the command that started a project's agents chose its models."""

    config_file: str | None = None
    needs_trust: bool = False
    """Whether a command merely found its config, so that each reload must look for trust again."""
    model: str | None = None
    keys: dict[str, str] = Field(default={}, repr=False)


class Running(Wire):
    project: Project
    launch: Launch


class State(Wire):
    access: NatsAccess
    running: Running | None
    """The agents of the project that asks."""
    pinned: dict[str, bool]
    """For each project that has agents, whether they stay up."""
    port: int
    token: str


class Leave(Wire):
    pass


class Stop(Wire):
    pass


class Farewell(Wire):
    last_pid: int | None
    """If the stack is now stopping, the process that ends last."""


class StartWorkers(Wire):
    """The agents keep these variables at least until the connection closes."""

    config: Config
    specialists: tuple[str, ...]
    """The names of those that are switched on."""
    surroundings: Surroundings
    python: str
    project: Project = Project()
    launch: Launch = Launch()
    variables: dict[str, str] = Field(default={}, repr=False)
    """Those that can change what the agents do."""
    stamps: Stamps = {}
    """Of the config file and the code."""
    fingerprint: str
    """Of the config and the code, as far as the agents depend on them."""
    local_model: str | None = None
    """From `fetch_local_model`. Needed if the config names no model."""
    pin: bool = False
    goal: str | None = None
    """The goal that is about to be resumed."""
    reloads_api: bool = True


class ReloadChanged(Wire):
    """Have the agents follow the config and the code on disk, with the variables that they have."""


class OpenApi(Wire):
    """Serve the API, the page and the metrics."""

    workers: StartWorkers


class ApiOpen(Wire):
    url: str
    metrics_url: str


class Apply(Wire):
    spec: ClusterSpec


class ListProcesses(Wire):
    pass


class Processes(Wire):
    processes: tuple[Process, ...]
    draining: bool = False


class Notice(Wire):
    """A line for the user. The answer is still to come."""

    text: str


class Done(Wire):
    pass


class Failed(Wire):
    reason: str
    is_mistake: bool = False


_KINDS = {kind.__name__: kind for kind in Wire.__subclasses__() if kind.__module__ == __name__}


class Line:
    """One connection. Reading from a closed one raises ConnectionError."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, connected: socket.socket) -> Self:
        connected.set_inheritable(False)
        return cls(*await asyncio.open_connection(sock=connected))

    @classmethod
    async def dial(cls, port: int, token: str, project: str = "") -> Self:
        line = cls(*await asyncio.open_connection("127.0.0.1", port))
        line.send(Hello(token=token, project=project))
        return line

    def send(self, message: Wire) -> None:
        # The standard library's JSON, since it alone carries a variable that is not valid UTF-8.
        fields = message.model_dump(exclude_unset=True)
        body = json.dumps([type(message).__name__, fields]).encode()
        if not self._writer.is_closing():
            self._writer.write(len(body).to_bytes(_LENGTH_BYTES) + body)

    async def receive(self) -> Wire:
        try:
            size_bytes = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            if size_bytes > MAX_MESSAGE_BYTES:
                raise ValueError(f"a message may have {MAX_MESSAGE_BYTES} bytes")
            kind, fields = json.loads(await self._reader.readexactly(size_bytes))
            message = _KINDS[kind].model_validate(fields)
        except asyncio.IncompleteReadError as error:
            raise ConnectionError("the connection closed") from error
        except (ValueError, TypeError, KeyError) as error:
            raise UnavailableError(
                "The running stack and this command do not understand each other, as happens "
                "after an upgrade. Run `gavel down`, then try again."
            ) from error
        if isinstance(message, Failed):
            raise (InputError if message.is_mistake else UnavailableError)(message.reason)
        return message

    async def expect(self, kind: type[M]) -> M:
        message = await self.receive()
        if not isinstance(message, kind):
            raise ConnectionError(f"expected {kind.__name__}, got {type(message).__name__}")
        return message

    def close(self) -> None:
        self._writer.close()
