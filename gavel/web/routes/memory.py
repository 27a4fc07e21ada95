"""The routes that search and forget a user's long-term memory."""

from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Depends, Query, Request

from gavel.agents.runtime.resources import Resources
from gavel.protocols.errors import InputError
from gavel.protocols.goal import Name
from gavel.views import findings
from gavel.views.findings import Findings, Forget, Forgotten, Meter, Spaces, forget, newest, reach
from gavel.web.context import TheContext, TheUser
from gavel.web.errors import RefusedError
from gavel.web.users import stored_space

if TYPE_CHECKING:
    from gavel.agents.memory.recall import Memory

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
    request: Request,
    context: TheContext,
    space: TheSpace,
    q: Annotated[str, Query(max_length=2000)] = "",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 20,
) -> Findings:
    """The findings that are relevant to `q`, or with none the newest."""
    if not q.strip():
        return await newest(context.link.journal, space, limit)
    return await findings.search(await _index(request), space, q, limit, Meter(), lambda *_: None)


async def _index(request: Request) -> "Memory":
    resources: Resources = request.app.state.resources
    return await resources.memory()


@router.post("/forget")
async def forget_findings(
    request: Request, context: TheContext, space: TheSpace, body: Forget
) -> Forgotten:
    """Forget findings by id, those that a goal verified, or the whole space."""
    if not (body.ids or body.goal or body.everything):
        raise InputError("Say what to forget: `ids`, `goal` or `everything`.")
    forgotten = await forget(context.link.journal, await _index(request), space, body)
    await context.sweep()
    return forgotten
