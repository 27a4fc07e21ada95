"""A home's stack, held from the first call that needs it for as long as there is work."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from gavel.agents.imports import import_in_thread
from gavel.intake.settings import Settings
from gavel.mcp.host import Announce, Opened
from gavel.protocols.errors import GavelError

if TYPE_CHECKING:
    from gavel.client.session import Session

# An assistant stays connected for days, and Ray's memory should not stay taken that long.
_IDLE_SECONDS = 120.0


class HeldHome:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._session: Session | None = None
        self._held = AsyncExitStack()
        self._changing = asyncio.Lock()
        self._calls: list[Announce] = []
        self._used_at = 0.0
        self._watching: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def open(self, announce: Announce) -> AsyncIterator[Opened]:
        self._calls.append(announce)
        try:
            yield Opened(await self._live_session())
        finally:
            self._calls.remove(announce)
            self._used_at = time.monotonic()

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        await self._release()

    async def _live_session(self) -> "Session":
        async with self._changing:
            if self._session and await self._session.agents.stack.is_lost_within(0):
                await self._release()
            if self._session is None:
                sessions = await import_in_thread("gavel.client.session")
                opening = sessions.open_session(self._settings, self._announce)
                self._session = await self._held.enter_async_context(opening)
            self._watching = self._watching or asyncio.create_task(self._release_when_idle())
            return self._session

    def _announce(self, line: str) -> None:
        for announce in list(self._calls):
            announce(line)

    async def _release(self) -> None:
        self._session = None
        with suppress(GavelError):
            await self._held.aclose()

    async def _release_when_idle(self) -> None:
        while True:
            await asyncio.sleep(_IDLE_SECONDS / 4)
            if self._is_idle and self._session and await _has_work(self._session):
                self._used_at = time.monotonic()
            async with self._changing:
                if self._is_idle:
                    await self._release()

    @property
    def _is_idle(self) -> bool:
        return not self._calls and time.monotonic() > self._used_at + _IDLE_SECONDS


async def _has_work(session: "Session") -> bool:
    if not await session.agents.stack.is_lost_within(0):
        for id in list(session.agents.served):
            with suppress(GavelError):
                if (await session.status(id)).is_due:
                    return True
    return False
