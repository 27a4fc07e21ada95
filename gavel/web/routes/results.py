"""The routes of typed results and batches."""

from typing import Annotated

from fastapi import APIRouter, Query

from gavel.cluster.goals.validation import exchange
from gavel.protocols.codec import Written
from gavel.protocols.goal import Name
from gavel.views.items import MAX_ITEMS, Items, items_of
from gavel.views.result import Unvalidated
from gavel.web.context import TheContext, TheShared

router = APIRouter(prefix="/{id}")


class Validated(Written, defer_build=False):
    problems: dict[Name, str] = {}
    """By award, what is wrong with its answer. Empty for one that is valid."""


@router.get("/items")
async def items(
    shared: TheShared,
    context: TheContext,
    after: Annotated[int, Query(ge=0, description="How many rows to pass over.")] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_ITEMS)] = MAX_ITEMS,
) -> Items:
    """A batch's rows as they stand, in the input's order."""
    return Items(items=await items_of(context.link.files, shared.goal.state, after, limit))


@router.post("/validation")
async def validation(shared: TheShared, context: TheContext, body: Validated) -> Unvalidated:
    """For a goal with `has_validator`: give verdicts, and wait a second for more answers."""
    return Unvalidated(answers=await exchange(context.link.bus, shared.id, body.problems))
