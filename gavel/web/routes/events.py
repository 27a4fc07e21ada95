"""A goal's events as server-sent events: in words, and as records for Gavel's own client."""

import asyncio
from base64 import b64encode
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent

from gavel.coordinator.state import GoalState
from gavel.protocols import subjects
from gavel.protocols.errors import BadMessageError, GavelError
from gavel.protocols.events import RECORD, Event, Record
from gavel.protocols.messages import ACTIVITY
from gavel.views.events import Narrator
from gavel.views.live_text import Backlog, TextNarrator
from gavel.web.context import Context, TheContext, TheGoal, TheUser
from gavel.web.users import User

router = APIRouter(prefix="/goals/{id}", tags=["goals"])

_WAITING_EVENTS = 256
_TOKEN_CHECK_SECONDS = 10.0


class _Watch(NamedTuple):
    context: Context
    user: User
    state: GoalState
    after: int
    text: bool


async def _watch(
    goal: TheGoal,
    context: TheContext,
    user: TheUser,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
    text: Annotated[bool, Query(description="Also send the models' words as they arrive.")] = False,
) -> AsyncIterator[_Watch]:
    """A dependency, because a stream that has begun can no longer be refused."""
    with context.watching(user):
        yield _Watch(context, user, GoalState(goal.state.id), last_event_id, text)


@router.get("/events", response_class=EventSourceResponse)
async def events(watch: Annotated[_Watch, Depends(_watch)]) -> AsyncIterator[ServerSentEvent]:
    """`event`s from the start or after Last-Event-ID, live `activity` and `text`, then `end`."""

    def shown(body: bytes) -> object:
        activity = ACTIVITY.decode(body)
        holding = watch.state.holdings.get(activity.award)
        return holding and activity.model_dump(exclude={"spent"}) | {
            "task": holding.awarded.task,
            "spent_usd": activity.spent.usd if holding.awarded.priced else None,
            "tokens": activity.spent.tokens,
        }

    async for frame in _stream(watch, Narrator(watch.state), shown):
        yield frame


@router.get("/journal/events", response_class=EventSourceResponse, include_in_schema=False)
async def records(watch: Annotated[_Watch, Depends(_watch)]) -> AsyncIterator[ServerSentEvent]:
    def told(event: Event) -> str:
        return b64encode(RECORD.encode(Record(at=watch.state.at, events=(event,)))).decode()

    async for frame in _stream(watch, told, lambda body: b64encode(body).decode()):
        yield frame


async def _stream(
    watch: _Watch, told: Callable[[Event], object], shown: Callable[[bytes], object]
) -> AsyncIterator[ServerSentEvent]:
    """`told` gives the data for an event and `shown` for an agent's activity, or else None."""
    context, user, state, after, wants_text = watch
    backlog: Backlog[ServerSentEvent | None] = Backlog()
    room = asyncio.Semaphore(_WAITING_EVENTS)

    def hear(body: bytes) -> None:
        with suppress(BadMessageError):
            if data := shown(body):
                backlog.offer(ServerSentEvent(event="activity", data=data), len(body))

    text = TextNarrator(
        state, lambda e: backlog.offer(ServerSentEvent(event="text", data=e), len(e.text))
    )

    async def feed() -> None:
        bus, number = context.link.bus, 0
        async with AsyncExitStack() as stack:
            if wants_text:
                stack.push_async_callback(
                    await bus.subscribe(subjects.text(state.id), text.receive)
                )
            stack.push_async_callback(await bus.subscribe(subjects.live(state.id), hear))
            events = await stack.enter_async_context(aclosing(context.goals.follow(state)))
            # After an outage the stream closes with no `end`, which tells the client to come back.
            with suppress(GavelError):
                async for event in events:
                    number += 1
                    if (data := told(event)) and number > after:
                        backlog.put(ServerSentEvent(event="event", data=data, id=str(number)))
                        await room.acquire()
                    text.after(event)
                await context.goals.filed(state)
                end = {"status": state.status, "reason": state.reason}
                backlog.put(ServerSentEvent(event="end", data=end))

    async def close() -> None:
        """At the goal's end or the server's, or once the user's token is withdrawn."""
        while context.tokens.admits(user) and not any(task.done() for task in ends):
            await asyncio.wait(ends, timeout=_TOKEN_CHECK_SECONDS, return_when="FIRST_COMPLETED")
        backlog.put(None)

    ends = [asyncio.create_task(feed()), asyncio.create_task(context.closing.wait())]
    closing = asyncio.create_task(close())
    try:
        while (frame := await backlog.get()) and context.tokens.admits(user):
            if frame.id:
                room.release()
            yield frame
        await asyncio.gather(*(task for task in ends if task.done()))
    finally:
        for task in (*ends, closing):
            task.cancel()
