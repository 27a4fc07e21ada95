"""A goal's events as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query
from fastapi.sse import KEEPALIVE_COMMENT
from starlette.responses import StreamingResponse

from gavel.cluster.goals.client import is_at_rest
from gavel.protocols.errors import GavelError
from gavel.views.goals import goal_of
from gavel.views.trace import Trace
from gavel.views.watching import live_kinds
from gavel.web.context import TheContext, TheShared, TheUser
from gavel.web.frames import Reader, encoded
from gavel.web.shared_goals import SharedGoal

router = APIRouter(prefix="/goals/{id}", tags=["goals"])

_CHUNK_BYTES = 64 * 1024
_KEEP_ALIVE_SECONDS = 15.0
_LOOK_SECONDS = 1.0
# For each other reader of the goal, so that together they leave the server time for the rest.
_REST_SECONDS = 0.001


class _EventStream(StreamingResponse):
    media_type = "text/event-stream"


async def _reader(
    shared: TheShared,
    context: TheContext,
    user: TheUser,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
    text: Annotated[bool, Query(description="Also send the models' words as they arrive.")] = False,
    progress: Annotated[bool, Query(description="Also send how the tasks stand.")] = False,
) -> AsyncIterator[Reader]:
    """A dependency, because a stream that has begun can no longer be refused."""
    live = live_kinds(text=text, progress=progress)
    with context.watching(user):
        async with shared.followed(*live):
            yield Reader(shared.frames, {"event", *live}, last_event_id)


@router.get("/events", response_class=_EventStream)
async def events(
    reader: Annotated[Reader, Depends(_reader)],
    shared: TheShared,
    context: TheContext,
    user: TheUser,
    result: Annotated[bool, Query(description="Send the whole goal in `end`.")] = False,
) -> _EventStream:
    """`event`s from the start or after Last-Event-ID, among what is live, and then `end`."""

    async def sent() -> AsyncIterator[bytes]:
        quiet_until = time.monotonic() + _KEEP_ALIVE_SECONDS
        # After an outage the stream closes with no `end`, which tells the client to come back.
        with suppress(GavelError):
            async for chunk in _chunks(shared, reader, result=result):
                is_due = chunk or time.monotonic() > quiet_until
                if is_due and not (chunk and shared.goal.state.status == "running"):
                    # Another server may have deleted it while this reader dawdled.
                    await shared.refresh()
                is_shown = not shared.error and context.shows(user, shared.goal.state)
                if context.closing.is_set() or not is_shown:
                    return
                if is_due:
                    yield chunk or KEEPALIVE_COMMENT
                    quiet_until = time.monotonic() + _KEEP_ALIVE_SECONDS
                await asyncio.sleep(_REST_SECONDS * (shared.followers - 1))

    return _EventStream(sent(), headers={"x-accel-buffering": "no"})


async def _chunks(shared: SharedGoal, reader: Reader, *, result: bool) -> AsyncIterator[bytes]:
    """With an empty one now and then while there is no news."""
    wanted, end = shared.last_command, b""
    while True:
        if chunk := reader.take(_CHUNK_BYTES):
            end = b""
            yield chunk
        elif not is_at_rest(shared.goal.state, wanted):
            end = b""
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS):
                    await shared.frames.stirred.wait()
            yield b""
        elif not end:
            await shared.filed()
            shared.watcher.show_progress()
            end = await shared.once(f"end {result}", partial(_end, result=result))
        else:
            break
    for start in range(0, len(end), _CHUNK_BYTES):
        yield end[start : start + _CHUNK_BYTES]


def _end(trace: Trace, *, result: bool) -> bytes:
    state = trace.state
    brief = {"status": state.status, "reason": state.reason}
    return encoded("end", goal_of(state) if result else brief)
