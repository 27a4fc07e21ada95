"""A goal's stored records, which Gavel's own client folds just as it would on NATS.

They are in the storage format, which has a version of its own, so they are not in the schema.
"""

from fastapi import APIRouter, Response

from gavel.intake.submission import stored_inputs
from gavel.protocols.files import MANIFEST
from gavel.protocols.transcript import TRANSCRIPT, Transcript
from gavel.web.context import TheContext, TheGoal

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
