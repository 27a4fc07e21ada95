"""A timeout that a suspended machine does not use up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


@asynccontextmanager
async def awake_timeout(seconds: int) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but however long this process stands still counts as one second."""

    async def count() -> None:
        for _ in range(seconds):
            await asyncio.sleep(1)
        limit.reschedule(0)

    async with asyncio.timeout(None) as limit:
        counting = asyncio.create_task(count())
        try:
            yield
        finally:
            counting.cancel()
