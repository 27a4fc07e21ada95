"""The routes that only the page and Gavel's own client read, which are not in the schema."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from gavel.intake.submission import stored_inputs
from gavel.protocols import steps, subjects
from gavel.protocols.files import MANIFEST
from gavel.protocols.transcript import TRANSCRIPT, Transcript
from gavel.views.board import Board, board_of
from gavel.views.shape import Shape
from gavel.views.trace import Task, Trace
from gavel.web.context import TheContext, TheGoal, TheUser
from gavel.web.errors import RefusedError

router = APIRouter(prefix="/goals/{id}", include_in_schema=False)

# The page reads these again at every event, so it is not sent the long parts that it does not draw.
_NOT_IN_TASK = {"attempts": {"__all__": {"awards": {"__all__": {"end"}}}}}
_DETAIL = {"answer": True, "verdict": True, "awards": {"__all__": {"bids", "why", "end"}}}
_NOT_IN_GRAPH: dict[str, Any] = {
    "tasks": {"__all__": {"answer": True, "attempts": {"__all__": _DETAIL}}}
}


class Graph(Shape):
    tasks: list[Task]
    now: float
    """The server's time, for awards that are still open."""


async def _trace(id: str, context: TheContext, user: TheUser) -> Trace:
    return await context.read(user, id, Trace)


TheTrace = Annotated[Trace, Depends(_trace)]


@router.get("/tasks", response_model_exclude=_NOT_IN_GRAPH)
async def graph(trace: TheTrace, context: TheContext) -> Graph:
    return Graph(tasks=trace.tasks(), now=context.goals.clock())


@router.get("/tasks/{name:path}", response_model_exclude=_NOT_IN_TASK)
async def task(id: str, name: str, trace: TheTrace, context: TheContext) -> Task:
    if name not in trace.state.tasks:
        raise RefusedError(404, f"Goal {id} has no task {name!r}. See its /tasks.")
    for attempt in trace.state.tasks[name].attempts:
        for recorded in trace.awards.get(attempt, ()):
            log = await context.link.journal.read(subjects.steps(id, recorded.awarded.award))
            trace.logs[recorded.awarded.award] = steps.entries(log)
    found = trace.task(name)
    for award in (award for tried in found.attempts for award in tried.awards):
        award.steps = [step.shortened() for step in award.steps]
    return found


@router.get("/board")
async def board(id: str, trace: TheTrace, context: TheContext) -> Board:
    return board_of(trace, await context.goals.step_logs(id))


@router.get("/journal")
async def transcript(goal: TheGoal, context: TheContext, steps: bool = False) -> Response:
    """In the storage format, which Gavel's own client folds just as it would on NATS."""
    inbox, records = await context.goals.read(goal.state.id)
    logs = await context.goals.step_logs(goal.state.id) if steps else {}
    whole = Transcript(inbox=inbox, records=records, steps=logs)
    return Response(TRANSCRIPT.encode(whole), media_type="application/msgpack")


@router.get("/journal/inputs")
async def inputs(goal: TheGoal, context: TheContext) -> Response:
    listing = await stored_inputs(context.goals, goal.state)
    return Response(MANIFEST.encode(listing), media_type="application/msgpack")
