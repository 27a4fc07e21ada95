"""The environments that a node has built. Each is built once, whoever asks and however many.

An entry is a folder, which counts only once its record is in it, and a lock beside it. Whoever
uses it shares the lock, and whoever builds or removes it has the lock alone.
"""

import asyncio
import fcntl
import json
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO

from gavel.agents.sandbox.limiter import remove_tree
from gavel.protocols.errors import UnavailableError

_FORMAT = 1
_RECORD = "bytes"
_POLL_SECONDS = 0.1
_FAILURE_SECONDS = 600


class BuildError(UnavailableError):
    """With the end of the build's output."""


def key_of(kind: str, *parts: object) -> str:
    return f"{kind}-{sha256(ascii((_FORMAT, parts)).encode()).hexdigest()[:24]}"


class Cache(ExitStack):
    """As one attempt uses it. Nothing that it was given is removed before it is closed."""

    def __init__(self, cache: Path, most_mb: int, goal: str, task: str) -> None:
        super().__init__()
        self._root = cache.resolve() / "environments"
        self._most_bytes, self._goal, self._task = most_mb << 20, goal, task

    def has(self, key: str) -> bool:
        return os.access(self._root / key / _RECORD, os.F_OK)

    async def get(
        self, key: str, build: Callable[[Path], Awaitable[None]], waiting: Callable[[], None]
    ) -> Path:
        """The folder that `build` has filled. It is given a path at which there is nothing yet."""
        entry = self._root / key
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            while True:
                if lock := _locked(entry, fcntl.LOCK_SH):
                    if self.has(key):
                        self.enter_context(lock)
                        (entry / _RECORD).touch()
                        return entry / "tree"
                    lock.close()
                if lock := _locked(entry, fcntl.LOCK_EX):
                    with lock:
                        if not self.has(key):
                            await self._build(entry, build)
                    continue
                waiting()
                await asyncio.sleep(_POLL_SECONDS)
        except OSError as error:
            raise BuildError(
                f"Cannot keep an environment in {self._root}: {error.strerror or error}. "
                "Make room, or set GAVEL_CACHE to a folder that can be written to."
            ) from None

    async def _build(self, entry: Path, build: Callable[[Path], Awaitable[None]]) -> None:
        self._repeat_failure(entry)
        await asyncio.to_thread(remove_tree, entry)
        entry.mkdir()
        try:
            await build(entry / "tree")
            size = await asyncio.to_thread(_size, entry)
        except BaseException as error:
            await asyncio.to_thread(remove_tree, entry)
            if isinstance(error, BuildError):
                self._note_failure(entry, time.time(), str(error), [])
            raise
        (entry / "draft").write_text(str(size))
        (entry / "draft").rename(entry / _RECORD)
        await asyncio.to_thread(self._make_room)

    def _failure(self, entry: Path) -> Path:
        return self._root / f"{key_of(entry.name, self._goal)}.failed"

    def _note_failure(self, entry: Path, at: float, reason: str, told: list[str]) -> None:
        self._failure(entry).write_text(json.dumps([at, reason, [*told, self._task]]))

    def _repeat_failure(self, entry: Path) -> None:
        """A goal's tasks share one failure. One that comes again has been resumed, and tries."""
        try:
            at, reason, told = json.loads(self._failure(entry).read_text())
        except (OSError, ValueError):
            return
        if self._task not in told and time.time() - at < _FAILURE_SECONDS:
            self._note_failure(entry, at, reason, told)
            raise BuildError(reason)

    def _make_room(self) -> None:
        """Removes what killed builds left, and what has gone unused the longest."""
        for failure in self._root.glob("*.failed"):
            with suppress(OSError):
                if time.time() - failure.stat().st_mtime > _FAILURE_SECONDS:
                    failure.unlink()
        entries = sorted((*_use(p.with_suffix("")), p) for p in self._root.glob("*.lock"))
        excess = sum(size for _, size, _ in entries) - self._most_bytes
        for used, size, path in entries:
            entry = path.with_suffix("")
            if (excess > 0 or not used) and (lock := _locked(entry, fcntl.LOCK_EX)):
                with lock:
                    if _use(entry)[0] == used:
                        (entry / _RECORD).unlink(missing_ok=True)
                        remove_tree(entry)
                        path.unlink()
                        excess -= size


def _locked(entry: Path, how: int) -> IO[bytes] | None:
    path = entry.with_suffix(".lock")
    lock = path.open("ab")
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(lock, how | fcntl.LOCK_NB)
        # Its last holder may have removed it.
        if os.path.samestat(os.fstat(lock.fileno()), path.stat()):
            return lock
    lock.close()
    return None


def _use(entry: Path) -> tuple[float, int]:
    """When it was last used, and its size. Zero if it is not built."""
    try:
        return (entry / _RECORD).stat().st_mtime, int((entry / _RECORD).read_text())
    except (OSError, ValueError):
        return 0, 0


def _size(top: Path) -> int:
    paths = (Path(parent, name) for parent, _, names in os.walk(top) for name in names)
    return sum(path.lstat().st_blocks * 512 for path in paths)
