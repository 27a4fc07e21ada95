"""What came of a batch's rows, as a reader of its events keeps it: in a file that has no name."""

import os
import weakref
from array import array
from contextlib import ExitStack
from functools import cached_property
from tempfile import TemporaryFile

import msgpack

from gavel.coordinator.rows import RowEnd
from gavel.protocols.errors import UnavailableError


class SpooledEnds:
    def __init__(self) -> None:
        self._places = array("q")
        """Two numbers for each row: where its end begins in the file, and its length."""
        self._size_bytes = 0

    @cached_property
    def _file(self) -> int:
        held = ExitStack()
        weakref.finalize(self, held.close)
        return held.enter_context(TemporaryFile(buffering=0)).fileno()

    def add(self, number: int, end: RowEnd) -> None:
        body, written = msgpack.packb(end), 0
        try:
            while written < len(body):
                written += os.pwrite(self._file, body[written:], self._size_bytes + written)
        except OSError as error:
            raise UnavailableError(
                f"A batch's results do not fit in the temporary folder ({error.strerror}). "
                "Nothing is lost. Set TMPDIR to a folder with room."
            ) from None
        self._places.extend([0] * (2 * number - len(self._places)))
        self._places[2 * number - 2], self._places[2 * number - 1] = self._size_bytes, len(body)
        self._size_bytes += len(body)

    def get(self, number: int) -> RowEnd | None:
        start, length = self._places[2 * number - 2 : 2 * number] or (0, 0)
        body = length and os.pread(self._file, length, start)
        return RowEnd(*msgpack.unpackb(body, use_list=False)) if body else None
