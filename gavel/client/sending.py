"""A goal's inputs as the parts of a form, which are read from disk each time that it is sent."""

import os
from collections.abc import Iterator

from gavel.intake.contents import Content


class Part:
    """As much of a file as the HTTP client uses. It seeks the end for the size, then the start."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._pieces: Iterator[bytes] = iter(())

    def tell(self) -> int:
        return 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._pieces = self._content.pieces()
        return self._content.blob.size if whence == os.SEEK_END else 0

    def read(self, size: int) -> bytes:
        return next(self._pieces, b"")
