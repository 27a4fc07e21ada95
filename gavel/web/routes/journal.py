"""A goal's stored records, which Gavel's own client folds just as it would on NATS.

They are in the storage format, which has a version of its own, so they are not in the schema.
"""

from base64 import b64encode
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Response
from starlette.responses import StreamingResponse

from gavel.coordinator.state import GoalState
from gavel.intake.submission import stored_inputs
from gavel.protocols.events import RECORD, Record
from gavel.protocols.files import MANIFEST
from gavel.protocols.transcript import TRANSCRIPT, Transcript
from gavel.web.context import TheContext, TheGoal, TheUser
from gavel.web.routes.events import frame, respond

router = APIRouter(prefix="/goals/{id}/journal", include_in_schema=False)


@router.get("")
async def transcript(goal: TheGoal, context: TheContext, steps: bool = False) -> Response:
    inbox, records = await context.goals.read(goal.state.id)
    logs = await context.goals.step_logs(goal.state.id) if steps else {}
    whole = Transcript(inbox=inbox, records=records, steps=logs)
    return Response(TRANSCRIPT.encode(whole), media_type="application/msgpack")


@router.get("/inputs")
async def inputs(goal: TheGoal, context: TheContext) -> Response:
    listing = await stored_inputs(context.goals, goal.state)
    return Response(MANIFEST.encode(listing), media_type="application/msgpack")


@router.get("/events")
async def follow(
    goal: TheGoal,
    context: TheContext,
    user: TheUser,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> StreamingResponse:
    state = GoalState(goal.state.id)

    async def records() -> AsyncIterator[str]:
        number = 0
        async for event in context.goals.follow(state):
            number += 1
            if number > last_event_id:
                body = RECORD.encode(Record(at=state.at, events=(event,)))
                yield frame("record", b64encode(body).decode(), number)
        await context.goals.filed(state)

    def active(body: bytes) -> str:
        return frame("activity", b64encode(body).decode())

    return respond(context, user, state, records(), active)
