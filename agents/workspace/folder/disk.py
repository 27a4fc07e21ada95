"""Reading and writing in a folder that a command has had its way with. No link is followed."""

import asyncio
import os
import stat
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeVar

from gavel.agents.sandbox.limiter import remove_tree
from gavel.agents.workspace.listing import folders_of
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.files import Blob, is_safe_path

P = ParamSpec("P")
T = TypeVar("T")

PIECE_BYTES = 2**20
"""A larger file is never in memory whole."""
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_BATCH_FILES, _BATCH_BYTES = 256, 4 * PIECE_BYTES
_TRANSFERS_AT_ONCE = 32

Stamp = tuple[int, int, int, int, int]


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mode, status.st_mtime_ns, status.st_ctime_ns


async def in_thread(function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Even if it is cancelled, nothing goes on in the folder once this has returned."""
    job = asyncio.ensure_future(asyncio.to_thread(function, *arguments, **keywords))
    try:
        return await asyncio.shield(job)
    except OSError as error:
        where = str(error.filename or "a task's folder")[:300]
        raise UnavailableError(f"Cannot write {where}: {error.strerror}.") from None
    finally:
        while not job.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([job])


def batches(files: Mapping[str, Blob]) -> Iterator[list[str]]:
    """Few enough to be in memory together."""
    batch, size = [], 0
    for path, blob in files.items():
        batch.append(path)
        size += blob.size
        if len(batch) == _BATCH_FILES or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


async def for_each(paths: Iterable[str], transfer: Callable[[str], Awaitable[T]]) -> dict[str, T]:
    waiting, done = list(paths)[::-1], {}

    async def work() -> None:
        while waiting:
            path = waiting.pop()
            done[path] = await transfer(path)

    workers = [asyncio.create_task(work()) for _ in waiting[:_TRANSFERS_AT_ONCE]]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    return done


@contextmanager
def reading(path: str | Path) -> Iterator[BufferedReader]:
    """Raises `OSError` unless it is a regular file. The caller vouches for its folders."""
    with open(path, "rb", opener=lambda name, _: os.open(name, READ)) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(0, "It is not a regular file", str(path))
        yield file


def entries(folder: str) -> list[os.DirEntry[str]]:
    """Even if a command has taken away the right to list it or to change it."""
    if (mode := os.lstat(folder).st_mode) & 0o700 != 0o700 and stat.S_ISDIR(mode):
        Path(folder).chmod(stat.S_IMODE(mode) | 0o700)
    with os.scandir(folder) as found:
        return list(found)


def discard(path: str | Path) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            remove_tree(path)
        else:
            os.unlink(path)


def rename(old: str | Path, new: str | Path) -> None:
    try:
        os.rename(old, new)
    except PermissionError:
        # A folder can move to another only if it may be written to.
        if stat.S_ISDIR(os.lstat(old).st_mode):
            entries(str(old))
        os.rename(old, new)


class Writer:
    """For one run of changes, during which nothing else writes in the folder."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._real = {""}
        """The folders that are known to be no links."""

    def make_way(self, path: str) -> str:
        """Make its folders, and remove whatever is in its place or theirs."""
        if not is_safe_path(path):
            raise InputError(f"{path!r} is not a path inside the task's folder.")
        if path.rpartition("/")[0] not in self._real:
            for folder in reversed(folders_of(path)):
                if not self._is_real(folder):
                    discard(f"{self._top}/{folder}")
                    os.mkdir(f"{self._top}/{folder}")
                    self._real.add(folder)
        if os.access(target := f"{self._top}/{path}", os.F_OK, follow_symlinks=False):
            discard(target)
            # Where case does not count, it may have been a folder known by another spelling.
            self._real = {""}
        return target

    def write(self, path: str, content: bytes, mode: int) -> None:
        descriptor, rest = self._create(path, mode), memoryview(content)
        try:
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        finally:
            os.close(descriptor)

    def open(self, path: str, mode: int) -> BinaryIO:
        return open(self._create(path, mode), "wb")

    def _create(self, path: str, mode: int) -> int:
        descriptor = os.open(self.make_way(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        os.fchmod(descriptor, mode)
        return descriptor

    def delete(self, paths: Iterable[str]) -> None:
        """With the folders that this leaves empty."""
        emptied = set()
        for path in filter(is_safe_path, paths):
            if all(map(self._is_real, reversed(folders := folders_of(path)))):
                emptied.update(folders)
                if not self._is_real(path):
                    discard(f"{self._top}/{path}")
        for folder in sorted(emptied, reverse=True):
            with suppress(OSError):
                os.rmdir(f"{self._top}/{folder}")
        self._real = {""}

    def _is_real(self, folder: str) -> bool:
        if folder not in self._real:
            with suppress(FileNotFoundError):
                if stat.S_ISDIR(os.lstat(f"{self._top}/{folder}").st_mode):
                    self._real.add(folder)
        return folder in self._real
