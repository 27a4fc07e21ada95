"""What the tools are given: a way to a Gavel, and what its transport lets them read."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx2

from gavel.client.service import Service
from gavel.intake.settings import Settings
from gavel.mcp.caller import Caller
from gavel.mcp.folders import INLINE, Folders
from gavel.protocols.config.limits import LimitsConfig
from gavel.protocols.errors import ForbiddenError, UnavailableError
from gavel.views.goals import Me

Announce = Callable[[str], None]
Command = Callable[[str], str]
"""From words like `approve ID` to the line with which the user reaches the same Gavel."""


class Opened(NamedTuple):
    service: Service
    limits: LimitsConfig | None = None
    """A server's. A home's are in its settings."""


class Host(NamedTuple):
    settings: Settings
    open: Callable[[Announce], AbstractAsyncContextManager[Opened]]
    command: Command
    shared: Sequence[Path] | None
    """The folders that were given. None at /mcp, where the disk is not the caller's."""

    async def folders(self, caller: Caller, path: str) -> Folders:
        """`path` is what they are needed for."""
        if self.shared is None:
            raise ForbiddenError(
                f"{path[:200]!r} looks like a path, and this server reads and writes none. {INLINE}"
            )
        roots: list[Path] = []
        with suppress(*[UnavailableError] * bool(self.shared)):
            roots = await caller.roots()
        return Folders([*self.shared, *roots], self.settings, await self.secrets())

    async def secrets(self) -> list[str]:
        """Those that the config declares. A server keeps its own to itself."""
        if self.settings.url:
            return []
        return await asyncio.to_thread(lambda: self.settings.current(None).admission.secrets)


@asynccontextmanager
async def open_server(
    settings: Settings, transport: httpx2.AsyncBaseTransport | None, _: Announce
) -> AsyncIterator[Opened]:
    """For one call, which must not wait for room or for a restart, and so has nothing to say."""
    from gavel.client.http import open_api
    from gavel.client.remote import Remote

    assert settings.url
    async with open_api(
        settings.url, settings.token, lambda _: None, transport, patient=False
    ) as api:
        me = await api.get(Me, "/me")
        yield Opened(Remote(settings, api, me), me.limits)
