"""Passes on the words of one model call as they arrive, redacted and a few times a second."""

import asyncio
from collections.abc import Callable
from typing import Self

from gavel.agents.redaction import Redactor, StreamRedactor

_BATCH_SECONDS = 0.2


class LiveText:
    """Leaving the block without `finish` keeps back what may have been the start of a secret."""

    def __init__(self, redact: Redactor, say: Callable[[str], None]) -> None:
        self._redact = StreamRedactor(redact)
        self._say = say
        self._chunks: list[str] = []
        self._has_streamed = False
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()

    def add(self, chunk: str) -> None:
        self._has_streamed |= bool(chunk)
        self._chunks.append(chunk)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._flush)

    def finish(self, content: str) -> None:
        """`content` is the whole reply, which is news only if none of it was handed over."""
        if not self._has_streamed:
            self._chunks = [content]
        self._flush(is_last=True)

    def _flush(self, *, is_last: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        arrived, self._chunks, self._timer = "".join(self._chunks), [], None
        if (arrived or is_last) and (text := self._redact(arrived, is_last=is_last)):
            self._say(text)
