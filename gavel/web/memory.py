"""The routes that search and forget a user's long-term memory."""

from collections.abc import Awaitable, Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Query, Request
from pydantic import Field

from gavel._shape import Shape
from gavel.agents.memory import store
from gavel.agents.resources import Resources
from gavel.protocols.cost import Cost
from gavel.protocols.errors import InputError
from gavel.protocols.goal import Name
from gavel.web.desk import TheDesk, TheUser
from gavel.web.errors import RefusedError
from gavel.web.shapes import Body
from gavel.web.users import stored_space

T = TypeVar("T")

router = APIRouter(prefix="/memory", tags=["memory"])


class Remembered(Shape):
    id: str
    claim: str
    quote: str
    source: str
    place: str
    passage: str
    read_on: str
    goals: list[str]
    recalls: int


class Findings(Shape):
    findings: list[Remembered]
    warning: str | None


class Forget(Body):
    ids: tuple[Name, ...] = Field(default=(), max_length=10_000)
    goal: Name | None = None
    everything: bool = False


class Forgotten(Shape):
    forgotten: int
    warning: str | None


class _Unpaid:
    """The server's searches use no paid embeddings, since no budget would cover them."""

    async def pay(self, what: str, worst: Cost, call: Callable[[], Awaitable[tuple[T, Cost]]]) -> T:
        return (await call())[0]


async def _space(
    user: TheUser,
    space: Name | None = None,
    owner: Annotated[Name | None, Query(description="For an admin: whose memory.")] = None,
) -> str:
    owner = owner or user.name
    if not user.may_see(owner):
        raise RefusedError(403, "Only an admin reaches another user's memory. Leave out `owner`.")
    return stored_space(owner, space) or owner


TheSpace = Annotated[str, Depends(_space)]


@router.get("")
async def search(
    request: Request,
    desk: TheDesk,
    space: TheSpace,
    q: Annotated[str, Query(max_length=2000)] = "",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 20,
) -> Findings:
    """The findings that are relevant to `q`, or with none the newest."""
    resources: Resources = request.app.state.resources
    if q.strip():
        records, warning = await (await resources.memory()).search(space, q, limit, _Unpaid())
    else:
        records, warning = (await store.records(desk.link.journal, space))[:limit], None
    return Findings(findings=[remembered(record) for record in records], warning=warning)


def remembered(record: store.Record) -> Remembered:
    finding, source = record.finding, record.finding.source
    return Remembered(
        id=record.id,
        claim=finding.claim,
        quote=finding.quote,
        source=source.origin,
        place=source.place,
        passage=source.text,
        read_on=source.recalled,
        goals=list(record.goals),
        recalls=record.recalls,
    )


@router.post("/forget")
async def forget(request: Request, desk: TheDesk, space: TheSpace, body: Forget) -> Forgotten:
    """Forget findings by id, those that a goal verified, or the whole space."""
    if not (body.ids or body.goal or body.everything):
        raise InputError("Say what to forget: `ids`, `goal` or `everything`.")
    count = await store.forget(
        desk.link.journal, space, ids=body.ids, goal=body.goal, everything=body.everything
    )
    resources: Resources = request.app.state.resources
    return Forgotten(forgotten=count, warning=await (await resources.memory()).prune(space))
