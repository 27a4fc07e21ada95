"""Follows a goal on NATS and tells it in public shapes, for a local client and the API alike."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress

from gavel.cluster.goals.client import Goals
from gavel.coordinator.state import GoalState
from gavel.protocols import events as ev
from gavel.protocols import messages as msg
from gavel.protocols import subjects
from gavel.protocols.errors import BadMessageError, NewerFormatError
from gavel.protocols.ports import Bus
from gavel.views.events import Event, Narrator
from gavel.views.live_text import TextNarrator
from gavel.views.progress import Activity, Progress, progress_of

News = Event | Activity | Progress

_PROGRESS_SECONDS = 0.12
# A goal that takes turns with others may stop and start its clock thousands of times.
_MAX_STAGES = 20


class Watcher:
    """`keep` gets what follows from the journal, with its number, and `show` what is only live."""

    def __init__(
        self,
        state: GoalState,
        show: Callable[[News], None],
        keep: Callable[[int, News], None],
        *,
        progress: bool = True,
    ) -> None:
        self._state, self._show, self._keep = state, show, keep
        self._narrate, self._text = Narrator(state), TextNarrator(state, show)
        self._number, self._stage = 0, (-1, False)
        self._stages_left = _MAX_STAGES if progress else 0
        self._activities: dict[str, msg.Activity] = {}
        self._changed = asyncio.Event()

    def see(self, event: ev.Event) -> None:
        """Give it each event just after the event has been applied to the state."""
        state = self._state
        self._number += 1
        self._changed.set()
        # A reader needs the plan and the clock before the events that follow from them.
        stage = (state.plans_made, state.is_counting)
        if state.opened and self._stages_left and stage != self._stage:
            self._stage, self._stages_left = stage, self._stages_left - 1
            self._keep(self._number, progress_of(state, self._activities))
        if told := self._narrate(event):
            self._keep(self._number, told)
        self._text.after(event)
        if isinstance(event, ev.Awarded):
            self._show_activity(event.award)
        elif isinstance(event, ev.Closed):
            self._activities.pop(event.award, None)
        elif isinstance(event, ev.Taken):
            # Some arrive after their award has closed.
            self._activities = {a: s for a, s in self._activities.items() if a in state.holdings}

    @asynccontextmanager
    async def showing(self, kind: str, bus: Bus) -> AsyncIterator[None]:
        """Meanwhile it shows one kind of live news: `activity`, `text` or `progress`."""
        async with AsyncExitStack() as stack:
            if kind == "progress":
                self._changed.set()
                stack.callback(asyncio.create_task(self._keep_showing()).cancel)
            elif kind == "text":
                stop = await bus.subscribe(subjects.text(self._state.id), self._text.receive)
                stack.push_async_callback(stop)
            else:
                stop = await bus.subscribe(subjects.live(self._state.id), self._receive)
                stack.push_async_callback(stop)
            yield

    async def follow(self, goals: Goals, bus: Bus, kinds: Collection[str]) -> None:
        """From the goal's start until it ends or pauses."""
        async with AsyncExitStack() as stack:
            for kind in kinds:
                await stack.enter_async_context(self.showing(kind, bus))
            async for event in await stack.enter_async_context(aclosing(goals.follow(self._state))):
                self.see(event)
            if "progress" in kinds:
                self.show_progress()

    def _receive(self, body: bytes) -> None:
        with suppress(BadMessageError, NewerFormatError):
            activity = msg.ACTIVITY.decode(body)
            self._activities[activity.award] = activity
            self._show_activity(activity.award)

    def _show_activity(self, award: str) -> None:
        """The bus is quicker than the journal, so an activity may have to wait for its award."""
        if (said := self._activities.get(award)) and (held := self._state.holdings.get(award)):
            usd = said.spent.usd if held.awarded.priced else None
            cost = {"spent_usd": usd, "tokens": said.spent.tokens}
            self._show(Activity(**dict(said), **cost, task=held.awarded.task))
            self._changed.set()

    def show_progress(self) -> None:
        """If anything has changed."""
        if self._changed.is_set() and self._state.opened:
            self._show(progress_of(self._state, self._activities))
        self._changed.clear()

    async def _keep_showing(self) -> None:
        while await self._changed.wait():
            began = time.monotonic()
            self.show_progress()
            # A wide plan takes longer to sum up, and the events must not wait for that.
            await asyncio.sleep(max(_PROGRESS_SECONDS, 10 * (time.monotonic() - began)))


def live_kinds(*, text: bool, progress: bool) -> list[str]:
    return ["activity"] + ["text"] * text + ["progress"] * progress
