"""A Python process that answers one request, so that no plugin is imported by the one that asks."""

import asyncio
import os
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from typing import Any

from gavel.agents.timeouts import awake_timeout
from gavel.cluster.nodes.line import Failed, Line, M, Message, parent_socket, start_child
from gavel.cluster.nodes.processes import die_with, until_ended
from gavel.protocols.errors import GavelError

_STOP_SECONDS = 5


@asynccontextmanager
async def ask_child(
    module: str, request: Message, kind: type[M], seconds: int, **options: Any
) -> AsyncIterator[tuple[M, subprocess.Popen[bytes]]]:
    """Gives the answer and the process, which lasts as long as the block.

    Raises the child's `GavelError`, `TimeoutError`, or `ConnectionError` with its exit status.
    """
    # What a plugin prints belongs in the log.
    process, connection = start_child(module, stdout=2, **options)
    try:
        with closing(await Line.over(connection)) as line:
            line.send(request)
            async with awake_timeout(seconds):
                try:
                    answer = await line.expect(kind)
                except ConnectionError:
                    await until_ended(process.pid)
                    raise ConnectionError(f"status {process.wait()}") from None
            yield answer, process
        with suppress(TimeoutError):
            await asyncio.wait_for(until_ended(process.pid), _STOP_SECONDS)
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
        try:
            line.send(await answer(await line.expect(kind), held))
        except GavelError as error:
            # First, since a child that has failed is killed at once.
            await held.aclose()
            line.send(Failed.of(error))
        with suppress(ConnectionError):
            await line.receive()
    # Without waiting for any thread that a plugin has started.
    os._exit(0)
