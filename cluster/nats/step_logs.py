"""Reading and sealing step logs, and waiting out a full journal."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from gavel.protocols import steps, subjects
from gavel.protocols.award import Sealed
from gavel.protocols.board import Delta
from gavel.protocols.errors import FencedError, StorageFullError
from gavel.protocols.ports import Bus, Journal, Stored

_FULL_RETRY_SECONDS = 1.0
_SEAL = (steps.Ended(outcome=Sealed()),)


async def read_deltas(journal: Journal, goal: str, writer: str) -> list[Delta]:
    return steps.deltas(steps.entries(await journal.read(subjects.steps(goal, writer))))


async def is_sealed(journal: Journal, goal: str, award: str) -> bool:
    last = await journal.last(subjects.steps(goal, award))
    return last is not None and last.body == steps.ENTRIES.encode(_SEAL)


async def inspect(journal: Journal, goal: str, award: str, *, seal: bool) -> list[steps.Entry]:
    """An award's log. With `seal` it comes back closed, by its holder or by us."""
    subject = subjects.steps(goal, award)
    while True:
        records = await journal.read(subject)
        log = steps.entries(records)
        if not seal or steps.tally(log):
            return log
        with suppress(FencedError):
            after = records[-1].seq if records else 0
            await journal.append(subject, steps.ENTRIES.encode(_SEAL), after=after)
            return [*log, *_SEAL]


class PatientJournal:
    """A journal whose writers keep their record and wait while it is full, telling the user."""

    def __init__(self, journal: Journal, bus: Bus) -> None:
        self._journal = journal
        self._bus = bus

    async def append(self, subject: str, body: bytes, *, after: int | None) -> int:
        while True:
            try:
                return await self._journal.append(subject, body, after=after)
            except StorageFullError as error:
                self._bus.publish(subjects.TROUBLE, str(error).encode())
                await asyncio.sleep(_FULL_RETRY_SECONDS)

    async def sync(self) -> None:
        await self._journal.sync()

    async def read(self, subject: str, *, after: int = 0) -> list[Stored]:
        return await self._journal.read(subject, after=after)

    async def last(self, subject: str) -> Stored | None:
        return await self._journal.last(subject)

    def follow(self, subject: str, *, after: int = 0) -> AsyncIterator[Stored]:
        return self._journal.follow(subject, after=after)

    async def purge(self, subject: str, *, through: int | None = None) -> None:
        await self._journal.purge(subject, through=through)
