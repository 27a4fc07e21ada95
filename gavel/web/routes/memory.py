"""The routes that search and forget a user's long-term memory."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from gavel.protocols.errors import InputError
from gavel.protocols.goal import Name
from gavel.views import findings
from gavel.views.findings import Findings, Forget, Forgotten, Meter, Spaces, forget, newest, reach
from gavel.web.context import TheContext, TheUser
from gavel.web.errors import RefusedError
from gavel.web.users import stored_space

router = APIRouter(prefix="/memory", tags=["memory"])


async def _space(
    context: TheContext,
    user: TheUser,
    space: Name | None = None,
    owner: Annotated[Name | None, Query(description="For an admin: whose memory.")] = None,
) -> Spaces:
    owner = owner or user.name
    if not user.may_see(owner):
        raise RefusedError(403, "Only an admin reaches another user's memory. Leave out `owner`.")
    return reach(stored_space(owner, space), owner, context.project.folder)


TheSpace = Annotated[Spaces, Depends(_space)]


@router.get("")
async def search(
    context: TheContext,
    space: TheSpace,
    q: Annotated[str, Query(max_length=2000)] = "",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 20,
) -> Findings:
    """The findings that are relevant to `q`, or with none the newest."""
    if not q.strip():
        return await newest(context.link.journal, space, limit)
    index = await context.resources.memory()
    return await findings.search(index, space, q, limit, Meter(), lambda *_: None)


@router.post("/forget")
async def forget_findings(context: TheContext, space: TheSpace, body: Forget) -> Forgotten:
    """Forget findings by id, those that a goal verified, or the whole space."""
    if not (body.ids or body.goal or body.everything):
        raise InputError("Say what to forget: `ids`, `goal` or `everything`.")
    forgotten = await forget(context.link.journal, await context.resources.memory(), space, body)
    await context.sweep()
    return forgotten
