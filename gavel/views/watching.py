"""Follows a goal on NATS and tells it in public shapes, for a local client and the API alike."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing, suppress

from gavel.cluster.goals.client import Goals
from gavel.coordinator.state import GoalState
from gavel.protocols import events as ev
from gavel.protocols import messages as msg
from gavel.protocols import subjects
from gavel.protocols.errors import BadMessageError, NewerFormatError
from gavel.protocols.ports import Bus
from gavel.views.events import Event, Narrator
from gavel.views.live_text import TextNarrator
from gavel.views.progress import Activity, Progress, is_counting, progress_of

News = Event | Activity | Progress

_PROGRESS_SECONDS = 0.12


class Watcher:
    """`show` gets what is never replayed: activity, and if asked for, live text and progress."""

    def __init__(
        self, id: str, show: Callable[[News], None], *, text: bool, progress: bool
    ) -> None:
        self.state = GoalState(id)
        self._show = show
        self._text = TextNarrator(self.state, show) if text else None
        self._wants_progress = progress
        self._activities: dict[str, msg.Activity] = {}
        self._changed = asyncio.Event()

    async def events(
        self, goals: Goals, bus: Bus, after: int = 0
    ) -> AsyncGenerator[tuple[int, Event]]:
        """Those past the number `after`, each with its own, until the goal ends or pauses."""
        state, text, narrate = self.state, self._text, Narrator(self.state)
        number, stage = 0, None
        async with AsyncExitStack() as stack:
            if text:
                stack.push_async_callback(
                    await bus.subscribe(subjects.text(state.id), text.receive)
                )
            stack.push_async_callback(await bus.subscribe(subjects.live(state.id), self._receive))
            stack.callback(asyncio.create_task(self._keep_showing()).cancel)
            async for event in await stack.enter_async_context(aclosing(goals.follow(state))):
                number += 1
                self._changed.set()
                # A reader needs the plan and the clock before the events that follow from them.
                if number > after and stage != (stage := (state.plans_made, is_counting(state))):
                    self._show_progress()
                if (told := narrate(event)) and number > after:
                    yield number, told
                if text:
                    text.after(event)
                if isinstance(event, ev.Awarded):
                    self._show_activity(event.award)
                elif isinstance(event, ev.Closed):
                    self._activities.pop(event.award, None)
            self._show_progress()

    def _receive(self, body: bytes) -> None:
        with suppress(BadMessageError, NewerFormatError):
            activity = msg.ACTIVITY.decode(body)
            self._activities[activity.award] = activity
            self._show_activity(activity.award)

    def _show_activity(self, award: str) -> None:
        """The bus is quicker than the journal, so an activity may have to wait for its award."""
        if (said := self._activities.get(award)) and (held := self.state.holdings.get(award)):
            usd = said.spent.usd if held.awarded.priced else None
            cost = {"spent_usd": usd, "tokens": said.spent.tokens}
            self._show(Activity(**dict(said), **cost, task=held.awarded.task))
            self._changed.set()

    def _show_progress(self) -> None:
        self._changed.clear()
        if self._wants_progress and self.state.opened:
            self._show(progress_of(self.state, self._activities))

    async def _keep_showing(self) -> None:
        while self._wants_progress and await self._changed.wait():
            began = time.monotonic()
            self._show_progress()
            # A wide plan takes longer to sum up, and the events must not wait for that.
            await asyncio.sleep(max(_PROGRESS_SECONDS, 10 * (time.monotonic() - began)))
