"""Typed messages between two of Gavel's processes on one machine, over a socket."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any, Self, TypeVar

from gavel.protocols.codec import Wire
from gavel.protocols.errors import GavelError, InputError, UnavailableError

MAX_MESSAGE_BYTES = 16 * 2**20
_LENGTH_BYTES = 4


class Message(Wire):
    """Each kind travels under the name of its class."""


class Done(Message):
    pass


class Failed(Message):
    """The receiver raises it."""

    reason: str
    is_mistake: bool = False

    @classmethod
    def of(cls, error: GavelError) -> Self:
        return cls(reason=str(error), is_mistake=isinstance(error, InputError))


M = TypeVar("M", bound=Message)


def start_child(
    module: str, *arguments: object, python: str = sys.executable, **options: Any
) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Run a module, with `Popen`'s options. It finds the socket's other end by `parent_socket`."""
    ours, theirs = socket.socketpair()
    # -P keeps the current folder off the import path.
    command = [python, "-P", "-m", module, *map(str, arguments)]
    with theirs:
        # In a session of its own, which tells its descendants apart whichever of them has died.
        child = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True, **options)
    return child, ours


def parent_socket() -> socket.socket:
    """Call it once. It leaves an empty standard input, so that no child inherits the socket."""
    connection = socket.socket(fileno=os.dup(0))
    with Path(os.devnull).open("rb") as empty:
        os.dup2(empty.fileno(), 0)
    return connection


class Line:
    """One connection. Reading from a closed one raises ConnectionError."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, connected: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=connected))

    def send(self, message: Message) -> None:
        # The standard library's JSON, since it alone carries a variable that is not valid UTF-8.
        fields = message.model_dump(exclude_unset=True)
        body = json.dumps([type(message).__name__, fields]).encode()
        if not self._writer.is_closing():
            self._writer.write(len(body).to_bytes(_LENGTH_BYTES) + body)

    async def receive(self) -> Message:
        kinds = {kind.__name__: kind for kind in Message.__subclasses__()}
        try:
            size_bytes = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            if size_bytes > MAX_MESSAGE_BYTES:
                raise ValueError(f"a message may have {MAX_MESSAGE_BYTES} bytes")
            kind, fields = json.loads(await self._reader.readexactly(size_bytes))
            message = kinds[kind].model_validate(fields)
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
