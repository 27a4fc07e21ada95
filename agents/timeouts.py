"""A timeout that neither a suspended machine nor a held interpreter uses up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


@asynccontextmanager
async def awake_timeout(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    """Like `asyncio.timeout`, but however long this process stands still counts as one second."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def count(left: float) -> None:
        nonlocal timer
        if left > 0:
            timer = loop.call_later(min(left, 1), count, left - 1)
        else:
            limit.reschedule(0)

    async with asyncio.timeout(None) as limit:
        timer = loop.call_later(min(seconds, 1), count, seconds - 1)
        try:
            yield limit
        finally:
            timer.cancel()
