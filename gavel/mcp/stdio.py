"""Serves one client on stdin and stdout."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TextIO

from mcp.server.stdio import stdio_server

from gavel.intake.settings import Settings
from gavel.mcp.held_home import HeldHome
from gavel.mcp.host import Command, Host, open_server
from gavel.mcp.server import server_for

_PARTING_SECONDS = 1.0


async def serve(
    settings: Settings, shared: Sequence[Path], command: Command, stdout: TextIO
) -> None:
    """Until the client hangs up."""
    home = HeldHome(settings)
    opening = partial(open_server, settings, None) if settings.url else home.open
    server = server_for(Host(settings, opening, command, shared))

    async def talk() -> None:
        async with AsyncExitStack() as held:
            # The SDK takes this stream for itself, and sends what others write to it to stderr.
            with redirect_stdout(stdout):
                reading, writing = await held.enter_async_context(stdio_server())
            await server.run(reading, writing, server.create_initialization_options())

    talking = asyncio.create_task(talk())
    try:
        await asyncio.shield(talking)
    finally:
        # After a signal it never ends, as the SDK's thread goes on reading stdin.
        talking.cancel()
        await asyncio.wait([talking], timeout=_PARTING_SECONDS)
        await home.close()
