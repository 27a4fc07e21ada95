"""The routes that list and answer questions, take messages, and read the audit trail."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query

from gavel.cluster.goals.answers import answer, tell
from gavel.cluster.goals.client import DamagedError, Loaded
from gavel.cluster.goals.questions import OpenQuestion, unanswered
from gavel.protocols.errors import ForbiddenError, InputError
from gavel.views.audit import PAGE_ENTRIES, Audit, audit_page
from gavel.views.goals import Goal, goal_of
from gavel.views.questions import (
    Message,
    Questions,
    Reply,
    Words,
    answerable,
    for_approver,
    is_approver,
    meant,
)
from gavel.web.context import Context, TheContext, TheUser
from gavel.web.errors import RefusedError
from gavel.web.routes.goals import take_up
from gavel.web.users import User

router = APIRouter(tags=["team"])

_RELAY_POLLS, _RELAY_POLL_SECONDS = 100, 0.02


@router.get("/questions")
async def questions(
    context: TheContext,
    user: TheUser,
    goal: Annotated[str | None, Query(description="Only those of this goal.")] = None,
) -> Questions:
    """The open questions that the user may answer, oldest first."""
    found: list[OpenQuestion] = []
    if goal is None:
        found = await context.directory.questions()
    else:
        with suppress(RefusedError):
            found = unanswered(await _asking(context, user, goal))
    here = (
        each
        for each in found
        if context.serves(each.goal.project) and each.goal.id not in context.deleting
    )
    return Questions(questions=answerable(here, context.team, user.name, context.goals.clock()))


async def _asking(context: Context, user: User, id: str) -> Loaded:
    """A goal that the user may see, or is an approver for."""
    with suppress(InputError, DamagedError):
        goal = await context.shared.load(id)
        is_here = context.serves(goal.state.project.folder) and id not in context.deleting
        if is_here and context.tokens.admits(user) and is_approver(goal, context.team, user.name):
            return goal
    return (await context.share(user, id)).goal


@router.post("/goals/{id}/approve", status_code=202)
async def approve(id: str, context: TheContext, user: TheUser, body: Reply | None = None) -> Goal:
    """Say yes to a question, by default the oldest that the user may answer.

    An approver who may not see the goal gets it with its text and work left empty.
    """
    return await _answer(context, user, id, body or Reply(), approved=True)


@router.post("/goals/{id}/deny", status_code=202)
async def deny(id: str, context: TheContext, user: TheUser, body: Reply | None = None) -> Goal:
    return await _answer(context, user, id, body or Reply(), approved=False)


@router.post("/goals/{id}/answer", status_code=202)
async def answer_in_words(id: str, context: TheContext, user: TheUser, body: Words) -> Goal:
    """Answer a question of the kind `ask`, by default the oldest."""
    reply = Reply(question=body.question)
    return await _answer(context, user, id, reply, approved=True, text=body.answer)


@router.post("/goals/{id}/tell", status_code=202)
async def send_message(id: str, context: TheContext, user: TheUser, body: Message) -> Goal:
    """Running and later tasks get it at their next step. It does not resume a paused goal."""
    await context.share(user, id)
    try:
        message = context.admission.redactor.written(body.message)
        seq = await tell(context.goals, id, message, user.name)
    except InputError as error:
        raise RefusedError(409, str(error)) from None
    # So that, as a rule, the very next step has it.
    for _ in range(_RELAY_POLLS):
        if (goal := await context.shared.load(id)).state.commanded >= seq:
            break
        await asyncio.sleep(_RELAY_POLL_SECONDS)
    return goal_of(*goal)


async def _answer(
    context: Context, user: User, id: str, reply: Reply, *, approved: bool, text: str = ""
) -> Goal:
    goals, goal = context.goals, await _asking(context, user, id)

    def shown(goal: Loaded) -> Goal:
        if context.shows(user, goal.state):
            return goal_of(*goal)
        return for_approver(goal, context.team, user.name, goals.clock())

    try:
        own = answerable(unanswered(goal), context.team, user.name, goals.clock())
        ids = [meant(shown(goal), own, reply.question, approved=approved, text=text)]
        await context.follow_changes(strictly=False)
        team, name = context.team, user.name
        redact = context.admission.redactor
        why, text = redact(reply.reason), redact.written(text)
        await answer(goals, id, ids, approved=approved, team=team, user=name, reason=why, text=text)
    except InputError as error:
        raise RefusedError(403 if isinstance(error, ForbiddenError) else 409, str(error)) from None
    await take_up(context, goal)
    return shown(await context.shared.load(id))


@router.get("/audit")
async def audit(
    context: TheContext,
    admin: TheUser,
    goal: Annotated[str | None, Query(description="It may have been deleted.")] = None,
    user: Annotated[str | None, Query(description="Who acted, or owns the goal.")] = None,
    after: Annotated[int, Query(ge=0, lt=2**63, description="The previous page's `next`.")] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = PAGE_ENTRIES,
) -> Audit:
    """For an admin: who submitted, answered and deleted what, and each effect, oldest first."""
    if not admin.admin:
        raise ForbiddenError("Only an admin reads the audit trail. Use an admin's token.")
    return await audit_page(context.link.journal, goal, user, after, limit, context.serves)
