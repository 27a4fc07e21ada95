"""The routes that show how a goal was worked on. Those outside the schema are the page's own."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query

from gavel.protocols import steps, subjects
from gavel.views.board import Board, board_of
from gavel.views.shape import Shape
from gavel.views.trace import GoalTrace, Task, Trace, with_steps
from gavel.web.context import TheContext, TheUser
from gavel.web.errors import RefusedError

router = APIRouter(prefix="/goals/{id}", tags=["goals"])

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


@router.get("/trace")
async def trace(
    trace: TheTrace,
    context: TheContext,
    task: Annotated[str | None, Query(description="Only this task, with its reviews.")] = None,
    prompts: Annotated[bool, Query(description="Whether steps have their whole prompts.")] = True,
) -> GoalTrace:
    """What `gavel trace --json` prints: every bid, step and verdict, with their times."""
    return await with_steps(context.goals, trace, task, prompts=prompts)


@router.get("/tasks", include_in_schema=False, response_model_exclude=_NOT_IN_GRAPH)
async def graph(trace: TheTrace, context: TheContext) -> Graph:
    return Graph(tasks=trace.tasks(), now=context.goals.clock())


@router.get("/tasks/{name:path}", include_in_schema=False, response_model_exclude=_NOT_IN_TASK)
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


@router.get("/board", include_in_schema=False)
async def board(id: str, trace: TheTrace, context: TheContext) -> Board:
    return board_of(trace, await context.goals.step_logs(id))
