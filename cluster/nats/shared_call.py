"""One pass of a job for all who ask for it at about the same time."""

import asyncio
from collections.abc import Awaitable, Callable


class SharedCall:
    """A caller returns after a whole pass that began after it came, so nothing is stale.

    If a pass fails or its caller is cancelled, the next in line makes another.
    """

    def __init__(self, job: Callable[[], Awaitable[object]]) -> None:
        self._job = job
        self._turn = asyncio.Lock()
        self._begun = self._ended = 0

    async def __call__(self) -> None:
        wanted = self._begun + 1
        async with self._turn:
            if self._ended < wanted:
                self._begun += 1
                await self._job()
                self._ended = self._begun
