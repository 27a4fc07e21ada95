"""Learns how long a kind of request takes, so that one that hangs is soon tried again."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from statistics import fmean, stdev
from typing import TypeVar

T = TypeVar("T")

FLOOR_SECONDS = 3.0
_MIN_SEEN = 5
_MAX_SEEN = 100


class Timing:
    def __init__(self, full_seconds: float) -> None:
        self._full_seconds = full_seconds
        self._seen: deque[float] = deque(maxlen=_MAX_SEEN)

    @property
    def learnt_seconds(self) -> float:
        if len(self._seen) < _MIN_SEEN:
            return self._full_seconds
        usual = fmean(self._seen) + 3 * stdev(self._seen)
        return min(max(usual, FLOOR_SECONDS), self._full_seconds)

    def note(self, seconds: float) -> None:
        self._seen.append(seconds)

    async def run(self, request: Callable[[], Awaitable[T]], full: asyncio.Timeout) -> T:
        """`full` is the caller's own timeout, which starts again for a second try."""
        if (seconds := self.learnt_seconds) < self._full_seconds:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await self._timed(request)
            full.reschedule(asyncio.get_running_loop().time() + self._full_seconds)
        return await self._timed(request)

    async def _timed(self, request: Callable[[], Awaitable[T]]) -> T:
        now = asyncio.get_running_loop().time
        began, answer = now(), await request()
        self.note(now() - began)
        return answer
