"""A goal's server-sent events, encoded once. A reader holds only its place among them."""

import asyncio
from bisect import bisect_right
from collections.abc import Collection, Iterator
from typing import NamedTuple

from fastapi.sse import format_sse_event
from pydantic_core import to_json

from gavel.views.live_text import MAX_WAITING_CHARS
from gavel.views.progress import Activity, Progress
from gavel.views.watching import News

_NAMES: dict[type, str] = {Activity: "activity", Progress: "progress"}
# What a live frame takes beside its bytes.
_FRAME_BYTES = 200


class _Frame(NamedTuple):
    number: int
    """For a live one, how many lasting frames came before it."""
    name: str
    data: bytes


def encoded(name: str, news: object, id: str | None = None) -> bytes:
    return format_sse_event(data_str=to_json(news).decode(), event=name, id=id)


class Frames:
    def __init__(self) -> None:
        self.lasting: list[_Frame] = []
        self.live: dict[int, _Frame] = {}
        """The latest, numbered up to `live_end`. A reader that is far behind loses the others."""
        self.live_end = self._live_bytes = 0
        self.progress = b""
        self.stirred = asyncio.Event()
        """Set, and replaced, at the next change."""

    def stir(self) -> None:
        self.stirred.set()
        self.stirred = asyncio.Event()

    def keep(self, number: int, news: News) -> None:
        name = _NAMES.get(type(news), "event")
        data = encoded(name, news, str(number) if name == "event" else None)
        self.lasting.append(_Frame(number, name, data))
        if name == "progress":
            self.progress = b""

    def add(self, news: News) -> None:
        name = _NAMES.get(type(news), "text")
        data = encoded(name, news)
        if name == "progress":
            self.progress = data
        else:
            self.live[self.live_end] = _Frame(len(self.lasting), name, data)
            self.live_end += 1
            self._live_bytes += len(data) + _FRAME_BYTES
        while self._live_bytes > MAX_WAITING_CHARS:
            oldest = self.live.pop(self.live_end - len(self.live))
            self._live_bytes -= len(oldest.data) + _FRAME_BYTES
        self.stir()

    def forget_live(self) -> None:
        self.live, self._live_bytes, self.progress = {}, 0, b""


class Reader:
    """Of the frames with these `names`: the events past the number `after`, and what is live."""

    def __init__(self, frames: Frames, names: Collection[str], after: int) -> None:
        self._frames, self._names, self._after = frames, names, after
        self._place = bisect_right(frames.lasting, after, key=lambda frame: frame.number)
        self._live_place = frames.live_end
        self._progress = b""

    def take(self, size: int) -> bytes:
        """Whole frames, until they pass that size. Empty if it has had them all."""
        taken = []
        for data in self._unread():
            taken.append(data)
            if (size := size - len(data)) <= 0:
                break
        return b"".join(taken)

    def _unread(self) -> Iterator[bytes]:
        frames, lasting = self._frames, self._frames.lasting
        self._live_place = max(self._live_place, frames.live_end - len(frames.live))
        while True:
            live = frames.live.get(self._live_place)
            for place in range(self._place, live.number if live else len(lasting)):
                number, name, data = lasting[place]
                self._place = place + 1
                if name in self._names and number > self._after:
                    yield data
            if live is None:
                break
            self._live_place += 1
            if live.name in self._names:
                yield live.data
        if "progress" in self._names and self._progress is not frames.progress:
            self._progress = frames.progress
            yield frames.progress
