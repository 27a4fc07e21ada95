"""A goal's live text among its other events, for a reader who may be slow."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from gavel.coordinator.state import GoalState
from gavel.protocols import events as ev
from gavel.protocols.errors import BadMessageError, NewerFormatError
from gavel.protocols.messages import WORDS, Words
from gavel.views.events import Event

T = TypeVar("T")

MAX_WAITING_CHARS = 4_000_000
# What a waiting item takes beside its text.
_ITEM_CHARS = 500


class TextNarrator:
    """Tells an award's words only while its state shows the award as open.

    The bus is quicker than the journal, so words that overtake their award wait for it.
    """

    def __init__(self, state: GoalState, tell: Callable[[Event], None]) -> None:
        self._state = state
        self._tell = tell
        self._early: dict[str, list[Words]] = {}
        self._early_chars = 0

    def receive(self, body: bytes) -> None:
        with suppress(BadMessageError, NewerFormatError):
            words = WORDS.decode(body)
            if words.award in self._state.holdings and words.award not in self._early:
                self._pass_on(words)
                return
            self._early.setdefault(words.award, []).append(words)
            self._early_chars += len(words.text) + _ITEM_CHARS
            while self._early_chars > MAX_WAITING_CHARS:
                self._take(next(iter(self._early)))

    def after(self, event: ev.Event) -> None:
        """Call it with each event, once that has been applied to the state and told."""
        if isinstance(event, ev.Awarded):
            for words in self._take(event.award):
                self._pass_on(words)

    def _take(self, award: str) -> list[Words]:
        early = self._early.pop(award, [])
        self._early_chars -= sum(len(words.text) + _ITEM_CHARS for words in early)
        return early

    def _pass_on(self, words: Words) -> None:
        task, call = self._state.holdings[words.award].awarded.task, f"{words.award}.{words.call}"
        self._tell(Event(time.time(), "text", task, words.text, call, words.offset))


class Backlog(Generic[T]):
    """What a reader has yet to take, in order."""

    def __init__(self) -> None:
        self._items: asyncio.Queue[tuple[T, int]] = asyncio.Queue()
        self._chars = 0

    def put(self, item: T) -> None:
        self._items.put_nowait((item, 0))

    def offer(self, item: T, chars: int) -> None:
        """For what is only a passing sight: a reader who is far behind loses it."""
        chars += _ITEM_CHARS
        if self._chars + chars <= MAX_WAITING_CHARS:
            self._chars += chars
            self._items.put_nowait((item, chars))

    async def get(self) -> T:
        item, chars = await self._items.get()
        self._chars -= chars
        return item
