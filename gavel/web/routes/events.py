"""A goal's events as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent

from gavel.protocols.errors import GavelError
from gavel.views.goals import goal_of
from gavel.views.live_text import Backlog
from gavel.views.progress import Activity, Progress
from gavel.views.watching import News, Watcher
from gavel.web.context import TheContext, TheGoal, TheUser

router = APIRouter(prefix="/goals/{id}", tags=["goals"])

_WAITING_EVENTS = 256
_FIELDS_CHARS = 300
_NAMES: dict[type, str] = {Activity: "activity", Progress: "progress"}
_TOKEN_CHECK_SECONDS = 10.0


async def _admitted(goal: TheGoal, context: TheContext, user: TheUser) -> AsyncIterator[str]:
    """A dependency, because a stream that has begun can no longer be refused."""
    with context.watching(user):
        yield goal.state.id


@router.get("/events", response_class=EventSourceResponse)
async def events(
    goal: Annotated[str, Depends(_admitted)],
    context: TheContext,
    user: TheUser,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
    text: Annotated[bool, Query(description="Also send the models' words as they arrive.")] = False,
    progress: Annotated[bool, Query(description="Also send how the tasks stand.")] = False,
    result: Annotated[bool, Query(description="Send the whole goal in `end`.")] = False,
) -> AsyncIterator[ServerSentEvent]:
    """`event`s from the start or after Last-Event-ID, among what is live, and then `end`."""
    backlog: Backlog[ServerSentEvent | None] = Backlog()
    room = asyncio.Semaphore(_WAITING_EVENTS)

    def show(news: News) -> None:
        name = _NAMES.get(type(news), "text")
        parts = news.tasks if isinstance(news, Progress) else [news]
        chars = sum(len(part.text) + _FIELDS_CHARS for part in parts)
        backlog.offer(ServerSentEvent(event=name, data=news), chars)

    async def feed() -> None:
        watcher = Watcher(goal, show, text=text, progress=progress)
        state, told = watcher.state, watcher.events(context.goals, context.link.bus, last_event_id)
        # After an outage the stream closes with no `end`, which tells the client to come back.
        with suppress(GavelError):
            async with aclosing(told):
                async for number, event in told:
                    backlog.put(ServerSentEvent(event="event", data=event, id=str(number)))
                    await room.acquire()
            await context.goals.filed(state)
            end = goal_of(state) if result else {"status": state.status, "reason": state.reason}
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
