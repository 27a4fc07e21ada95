"""Puts on disk what a nats-server on this machine has acknowledged.

The server writes a message to its block file before it answers, but syncs only every two minutes.
"""

import asyncio
import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gavel.cluster.nats.shared_call import SharedCall
from gavel.protocols.errors import UnavailableError

_Stamp = tuple[int, int, int]


class DiskSync(SharedCall):
    def __init__(self, store_folder: str) -> None:
        super().__init__(lambda: asyncio.to_thread(self._sync_changed))
        self._folder = Path(store_folder)
        self._synced: dict[str, _Stamp] = {}

    def _sync_changed(self) -> None:
        try:
            stamps = dict(_stamps(str(self._folder)))
            for path, stamp in stamps.items():
                if self._synced.get(path) != stamp:
                    with suppress(FileNotFoundError):
                        _sync(path)
        except OSError as error:
            raise UnavailableError(
                f"Cannot write {self._folder} to disk: {error.strerror}. Check that disk."
            ) from error
        self._synced = stamps


def _stamps(path: str) -> Iterator[tuple[str, _Stamp]]:
    """Of a file, or of a folder and all in it. The server removes blocks at any time."""
    with suppress(FileNotFoundError):
        facts = os.stat(path)  # noqa: PTH116 (a Path for each block would double the cost)
        yield path, (facts.st_ino, facts.st_size, facts.st_mtime_ns)
        with suppress(NotADirectoryError), os.scandir(path) as entries:
            for entry in entries:
                yield from _stamps(entry.path)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":
            # There, fsync leaves the data in the drive's cache.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
