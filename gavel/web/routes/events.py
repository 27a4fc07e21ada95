"""A goal's events as server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Header
from starlette.responses import StreamingResponse

from gavel.coordinator.state import GoalState
from gavel.protocols import subjects
from gavel.protocols.errors import BadMessageError, GavelError
from gavel.protocols.messages import ACTIVITY
from gavel.views.events import Narrator
from gavel.web.context import Context, TheContext, TheGoal, TheUser
from gavel.web.users import User

router = APIRouter(prefix="/goals", tags=["goals"])

KEEP_ALIVE_SECONDS = 10.0
_BACKLOG = 256


def frame(name: str, data: object, id: int | None = None) -> str:
    # JSON has no raw line break, so no text can start a field or an event of its own.
    return ("" if id is None else f"id: {id}\n") + f"event: {name}\ndata: {json.dumps(data)}\n\n"


@router.get(
    "/{id}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def events(
    goal: TheGoal,
    context: TheContext,
    user: TheUser,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> StreamingResponse:
    """`event`s from the goal's start or after Last-Event-ID, live `activity`, and then `end`."""
    state = GoalState(goal.state.id)

    async def told() -> AsyncIterator[str]:
        narrate, number = Narrator(state), 0
        async for event in context.goals.follow(state):
            number += 1
            if (said := narrate(event)) and number > last_event_id:
                yield frame("event", asdict(said), number)

    def active(body: bytes) -> str | None:
        activity = ACTIVITY.decode(body)
        holding = state.holdings.get(activity.award)
        if holding is None:
            return None
        fields = activity.model_dump(exclude={"spent"}) | {
            "task": holding.awarded.task,
            "spent_usd": activity.spent.usd if holding.awarded.priced else None,
            "tokens": activity.spent.tokens,
        }
        return frame("activity", fields)

    return respond(context, user, state, told(), active)


def respond(
    context: Context,
    user: User,
    state: GoalState,
    frames: AsyncIterator[str],
    active: Callable[[bytes], str | None],
) -> StreamingResponse:
    """`frames` follow the goal into `state`, and `active` makes a frame of an agent's activity."""
    context.check_watchers(user)
    return StreamingResponse(
        _merged(context, user, state, frames, active),
        media_type="text/event-stream",
        headers={"x-accel-buffering": "no"},
    )


async def _merged(
    context: Context,
    user: User,
    state: GoalState,
    frames: AsyncIterator[str],
    active: Callable[[bytes], str | None],
) -> AsyncIterator[str]:
    queue: asyncio.Queue[str | None] = asyncio.Queue(_BACKLOG)

    def hear(body: bytes) -> None:
        # Activity is a passing sight, so a slow reader loses it and never an event.
        with suppress(asyncio.QueueFull, BadMessageError):
            if text := active(body):
                queue.put_nowait(text)

    async def feed() -> None:
        unsubscribe = await context.link.bus.subscribe(subjects.live(state.id), hear)
        try:
            # After an outage the stream closes with no `end`, which tells the client to come back.
            with suppress(GavelError):
                async for text in frames:
                    await queue.put(text)
                await queue.put(frame("end", {"status": state.status, "reason": state.reason}))
            await queue.put(None)
        finally:
            await unsubscribe()

    async def close() -> None:
        await context.closing.wait()
        await queue.put(None)

    feeding, closing = asyncio.create_task(feed()), asyncio.create_task(close())
    try:
        with context.watching(user):
            yield ": open\n\n"
            while not (feeding.done() and queue.empty()):
                if (text := await _next_frame(queue)) is None or not context.tokens.admits(user):
                    return
                yield text
        feeding.result()
    finally:
        feeding.cancel()
        closing.cancel()


async def _next_frame(queue: asyncio.Queue[str | None]) -> str | None:
    try:
        async with asyncio.timeout(KEEP_ALIVE_SECONDS):
            return await queue.get()
    except TimeoutError:
        return ": keep-alive\n\n"
