"""Long-term memory as `gavel memory` and the API show it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from pydantic import ConfigDict, Field

from gavel._shape import Shape
from gavel.agents.memory import store
from gavel.protocols.codec import Written
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.goal import Name
from gavel.protocols.ports import Journal

if TYPE_CHECKING:
    from gavel.agents.memory.recall import Memory

T = TypeVar("T")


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
    space: str
    total: int
    """In the space, or for a search, found."""
    findings: list[Remembered]
    warning: str | None = None


class Forget(Written):
    model_config = ConfigDict(defer_build=False)

    ids: tuple[Name, ...] = Field(default=(), max_length=10_000)
    goal: Name | None = None
    everything: bool = False


class Forgotten(Shape):
    forgotten: int
    warning: str | None


class Meter:
    """A search belongs to no goal, so what an embedding endpoint charges is only added up."""

    spent = FREE

    async def pay(self, what: str, worst: Cost, call: Callable[[], Awaitable[tuple[T, Cost]]]) -> T:
        value, cost = await call()
        self.spent = self.spent.plus(cost)
        return value


async def newest(journal: Journal, space: str, limit: int) -> Findings:
    return findings_of(space, await store.records(journal, space), limit)


def findings_of(
    space: str, records: list[store.Record], limit: int, warning: str | None = None
) -> Findings:
    shown = [_remembered(record) for record in records[:limit]]
    return Findings(space=space, total=len(records), findings=shown, warning=warning)


async def forget(journal: Journal, index: "Memory", space: str, which: Forget) -> Forgotten:
    count = await store.forget(
        journal, space, ids=which.ids, goal=which.goal, everything=which.everything
    )
    return Forgotten(forgotten=count, warning=await index.prune(space))


def _remembered(record: store.Record) -> Remembered:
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
