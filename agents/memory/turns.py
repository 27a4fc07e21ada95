"""Taking turns at slow work, among tasks and processes, so that it is done once."""

import zlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from filelock import AsyncFileLock

_LOCKS = 64
_PATIENCE_SECONDS = 120


@asynccontextmanager
async def turn(folder: Path, work: str) -> AsyncIterator[None]:
    """The work must be safe to repeat: if the lock is stuck or cannot be had, it goes ahead."""
    path = folder / "locks" / str(zlib.crc32(work.encode()) % _LOCKS)
    # Only the kernel's kind of lock is sure to end with its process.
    lock = AsyncFileLock(path, _PATIENCE_SECONDS, fallback_to_soft=False, run_in_executor=False)
    async with AsyncExitStack() as held:
        with suppress(OSError):  # which a timeout is too
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            await held.enter_async_context(lock)
        yield
