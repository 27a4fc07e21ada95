"""Long-term memory as `gavel memory` and the API show it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from pydantic import Field

from gavel.agents.memory import store
from gavel.protocols.codec import Written
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.errors import InputError
from gavel.protocols.goal import Name
from gavel.protocols.ports import Journal
from gavel.protocols.project import default_space
from gavel.views.shape import Shape

if TYPE_CHECKING:
    from gavel.agents.memory.embedding import Progress
    from gavel.agents.memory.recall import Memory

T = TypeVar("T")


class Remembered(Shape):
    id: str
    space: str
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


class Forget(Written, defer_build=False):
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


class Spaces(NamedTuple):
    """Those that a request about memory reaches."""

    space: str
    before_projects: str | None = None
    """The owner's default space from then. It is listed with the project's, and never recalled."""

    @property
    def names(self) -> list[str]:
        return [name for name in self if name]


def reach(named: str | None, owner: str, project: str) -> Spaces:
    if named or not project:
        return Spaces(named or owner)
    return Spaces(default_space(owner, project), owner)


async def newest(journal: Journal, spaces: Spaces, limit: int) -> Findings:
    found = [(name, r) for name in spaces.names for r in await store.records(journal, name)]
    return _findings(spaces, found, limit, None)


async def search(
    index: "Memory", spaces: Spaces, query: str, limit: int, meter: Meter, progress: "Progress"
) -> Findings:
    records, warning = await index.search(spaces.space, query, limit, meter, progress)
    found = [(spaces.space, record) for record in records]
    if earlier := spaces.before_projects:
        # They may be another project's, so this one's endpoints must not see them.
        older = await index.on_this_machine().search(earlier, query, limit, meter, progress)
        found += [(earlier, record) for record in older.records]
    return _findings(spaces, found[:limit], limit, warning)


def _findings(
    spaces: Spaces, found: list[tuple[str, store.Record]], limit: int, warning: str | None
) -> Findings:
    shown = [_remembered(*each) for each in found[:limit]]
    return Findings(space=spaces.space, total=len(found), findings=shown, warning=warning)


async def forget(journal: Journal, index: "Memory", spaces: Spaces, which: Forget) -> Forgotten:
    if which.ids:
        known = {r.id for name in spaces.names for r in await store.records(journal, name)}
        if unknown := [id for id in which.ids if id not in known]:
            raise InputError(
                f"The memory space {spaces.space!r} has no finding {unknown[0]!r}, so nothing was "
                "forgotten. `gavel memory` lists the ids."
            )
    count, warning = 0, None
    for name in spaces.names:
        count += await store.forget(
            journal, name, ids=set(which.ids), goal=which.goal, everything=which.everything
        )
        warning = await index.prune(store.space_token(name)) or warning
    return Forgotten(forgotten=count, warning=warning)


def _remembered(space: str, record: store.Record) -> Remembered:
    finding, source = record.finding, record.finding.source
    return Remembered(
        id=record.id,
        space=space,
        claim=finding.claim,
        quote=finding.quote,
        source=source.origin,
        place=source.place,
        passage=source.text,
        read_on=source.recalled,
        goals=list(record.goals),
        recalls=record.recalls,
    )
