"""The last lines that the running tasks' models have written, for the live view."""

from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from gavel.cli.output import harmless
from gavel.views.events import Event

_KEPT_CHARS = 2000
_KEPT_TASKS = 500
_QUIET_SECONDS = 1.0


class _Tail(NamedTuple):
    last: Event
    text: str


class Tails:
    """One call for each task: the newest, or once that has fallen quiet, any that goes on."""

    def __init__(self) -> None:
        self._tails: dict[str | None, _Tail] = {}

    def __contains__(self, task: str) -> bool:
        return task in self._tails

    def add(self, words: Event) -> None:
        text = "..." if words.offset else ""
        if words.offset and (tail := self._tails.get(words.task)):
            last = tail.last
            if last.call != words.call and words.at < last.at + _QUIET_SECONDS:
                return
            if (last.call, last.offset) == (words.call, words.offset - len(last.text)):
                text = tail.text
        self.forget(words.task)
        self._tails[words.task] = _Tail(words, (text + words.text)[-_KEPT_CHARS:])
        if len(self._tails) > _KEPT_TASKS:
            self.forget(next(iter(self._tails)))

    def forget(self, task: str | None) -> None:
        self._tails.pop(task, None)

    def lines(self, task: str, console: Console, width: int, count: int) -> list[Text]:
        written = [line for line in harmless(self._tails[task].text).splitlines() if line.strip()]
        return list(Text("\n".join(written[-count:])).wrap(console, width))[-count:]
