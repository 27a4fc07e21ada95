"""An input file's content, a piece at a time, and the same however often it is read."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gavel.intake.inputs import check_limits
from gavel.protocols.errors import InputError
from gavel.protocols.files import Blob

_PIECE_BYTES = 2**20
# Reading such a file again takes less time than handing the job to a thread.
_SMALL_BYTES = 2**16


class ChangedError(InputError):
    """An input is no longer as it was, or can no longer be read."""


class Content(NamedTuple):
    path: Path
    blob: Blob
    """The file as it was first read. What is appended later, as to a log, is left out."""
    held: bytes | None = None
    """The content itself, where no file has it: a link's target, or a repository's history."""

    def pieces(self) -> Iterator[bytes]:
        """Raises before the last piece, so nobody is ever given all of a mixed copy."""
        if (held := self.held) is not None:
            yield from (held[at : at + _PIECE_BYTES] for at in range(0, len(held), _PIECE_BYTES))
            return
        digest, size = sha256(), self.blob.size
        for start in range(0, size, _PIECE_BYTES):
            wanted = min(_PIECE_BYTES, size - start)
            # Anew each time, so a reader that is abandoned holds no file open.
            with _opened(self.path) as file:
                file.seek(start)
                digest.update(piece := file.read(wanted))
            is_last = start + wanted == size
            if len(piece) < wanted or (is_last and digest.hexdigest() != self.blob.sha256):
                raise ChangedError(
                    f"The input {self.path} changed while it was being read. Try again when "
                    "nothing writes to it, or give a copy."
                )
            yield piece

    async def stream(self) -> AsyncIterator[bytes]:
        pieces = self.pieces()
        for _ in range(0, self.blob.size, _PIECE_BYTES):
            is_small = self.blob.size <= _SMALL_BYTES
            yield next(pieces) if is_small else await asyncio.to_thread(next, pieces, b"")


async def contents_of(files: Mapping[str, Path]) -> dict[str, Content]:
    return await asyncio.to_thread(lambda: {name: content_of(path) for name, path in files.items()})


def held(path: Path, content: bytes) -> Content:
    return Content(path, Blob(sha256(content).hexdigest(), len(content)), content)


def content_of(path: Path) -> Content:
    digest, size = sha256(), 0
    with _opened(path) as file:
        status = os.fstat(file.fileno())
        while piece := file.read(_PIECE_BYTES):
            digest.update(piece)
            size += len(piece)
            check_limits(path, max(size, status.st_size), 1, size)
    return Content(path, Blob(digest.hexdigest(), size, status.st_mode & 0o777))


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise ChangedError(f"Cannot read the input {path}: {error.strerror}.") from None
