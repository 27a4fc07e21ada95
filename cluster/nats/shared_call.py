"""One pass of a job for all who ask for it at about the same time."""

import asyncio
from collections.abc import Awaitable, Callable


class SharedCall:
    """A caller returns after a whole pass that began after it came, so nothing is stale.

    They share its error too. If the one who makes it is cancelled, the next in line makes another.
    """

    def __init__(self, job: Callable[[], Awaitable[object]]) -> None:
        self._job = job
        self._turn = asyncio.Lock()
        self._begun = self._ended = 0
        self._error: Exception | None = None

    async def __call__(self) -> None:
        wanted = self._begun + 1
        async with self._turn:
            if self._ended < wanted:
                self._begun += 1
                try:
                    await self._job()
                    self._error = None
                except Exception as error:
                    self._error = error
                self._ended = self._begun
            if self._error:
                raise self._error
