"""A Python process that answers requests, so that no plugin is imported by the one that asks."""

import asyncio
import os
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from itertools import count
from typing import Any, NamedTuple

from gavel.agents.timeouts import awake_timeout
from gavel.cluster.nodes.line import Failed, Line, M, Message, parent_socket, start_child
from gavel.cluster.nodes.processes import die_with, until_ended
from gavel.protocols.errors import GavelError

_STOP_SECONDS = 5


class Child(NamedTuple):
    process: subprocess.Popen[bytes]
    line: Line

    async def ask(self, request: Message, kind: type[M], seconds: int) -> M:
        """Raises its `GavelError`, `TimeoutError`, or `ConnectionError` with its exit status."""
        self.line.send(request)
        async with awake_timeout(seconds):
            try:
                return await self.line.expect(kind)
            except ConnectionError:
                await until_ended(self.process.pid)
                raise ConnectionError(f"status {self.process.wait()}") from None


@asynccontextmanager
async def ask_child(
    module: str, request: Message, kind: type[M], seconds: int, **options: Any
) -> AsyncIterator[tuple[M, Child]]:
    """Gives the first answer and the child, which lasts as long as the block."""
    # What a plugin prints belongs in the log.
    process, connection = start_child(module, stdout=2, **options)
    try:
        with closing(await Line.over(connection)) as line:
            child = Child(process, line)
            yield await child.ask(request, kind, seconds), child
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                await until_ended(process.pid)
    finally:
        process.kill()
        process.wait()


async def answer_parent(
    kind: type[M], answer: Callable[[M, AsyncExitStack], Awaitable[Message]]
) -> None:
    """The child's whole life. What `answer` puts on the stack stays until the parent leaves."""
    die_with(os.getppid())
    line = await Line.over(parent_socket())
    async with AsyncExitStack() as held:
        with suppress(ConnectionError):
            for number in count():
                request = await line.expect(kind)
                try:
                    line.send(await answer(request, held))
                except GavelError as error:
                    if number == 0:
                        # First, since a child that fails to start is killed at once.
                        await held.aclose()
                    line.send(Failed.of(error))
    # Without waiting for any thread that a plugin has started.
    os._exit(0)
