"""Taking turns at slow work, among tasks and processes, so that it is done once."""

import asyncio
import fcntl
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

_LOCKS = 64
_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.02


@asynccontextmanager
async def turn(folder: Path, work: str) -> AsyncIterator[None]:
    """The work must be safe to repeat: if the lock is stuck or cannot be had, it goes ahead."""
    with ExitStack() as held:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            (folder / "locks").mkdir(exist_ok=True)
            path = folder / "locks" / str(zlib.crc32(work.encode()) % _LOCKS)
            lock = held.enter_context(path.open("a"))
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while time.monotonic() < deadline:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(_POLL_SECONDS)
        yield
