"""Long work on the event loop, in slices between which other requests are served."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_SLICE_SECONDS = 0.001
_AT_ONCE = 32


async def in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    until = time.monotonic() + _SLICE_SECONDS
    for item in items:
        if time.monotonic() > until:
            await asyncio.sleep(0)
            until = time.monotonic() + _SLICE_SECONDS
        yield item


async def side_by_side(items: Sequence[T], call: Callable[[T], Awaitable[R]]) -> AsyncIterator[R]:
    """The results in order, of a few calls at a time and only as far as the caller goes."""
    for start in range(0, len(items), _AT_ONCE):
        for result in await asyncio.gather(*map(call, items[start : start + _AT_ONCE])):
            yield result
