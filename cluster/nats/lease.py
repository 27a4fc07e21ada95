"""Which coordinator leads. It only spares them a fight: the journal's fences keep goals safe."""

import asyncio
from contextlib import suppress

from gavel.protocols import limits, subjects
from gavel.protocols.codec import Codec
from gavel.protocols.errors import FencedError
from gavel.protocols.ports import Journal

HOLDER: Codec[str] = Codec(str)
"""The leader's name; empty once it has stepped down."""

_POLL_SECONDS = 0.5
# Shorter than an award's lease, so that the goals are taken over within ten seconds.
_EXPIRY_SECONDS = 0.8 * limits.LEASE_SECONDS


class Lease:
    def __init__(self, name: str, journal: Journal, subject: str) -> None:
        self._name = name
        self._journal = journal
        self._subject = subject
        self._seq = 0

    async def acquire(self, waiting: asyncio.Event) -> None:
        """Returns when the lease is ours. Sets `waiting` if another holds it first."""
        seen, polls = -1, 0
        while True:
            last = await self._journal.last(self._subject)
            seq = last.seq if last else 0
            # Counted in answered polls, so that an outage is not taken for the leader's silence.
            seen, polls = seq, polls + 1 if seq == seen else 0
            vacant = last is None or last.body in (HOLDER.encode(""), HOLDER.encode(self._name))
            if (vacant or polls * _POLL_SECONDS >= _EXPIRY_SECONDS) and not await self._must_wait():
                with suppress(FencedError):
                    self._seq = seq
                    return await self._write(self._name)
            waiting.set()
            await asyncio.sleep(_POLL_SECONDS)

    async def _must_wait(self) -> bool:
        """No coordinator may act on goals that are only half restored."""
        leads_goals = self._subject.startswith(subjects.LEASE)
        return leads_goals and await self._journal.last(subjects.RESTORING) is not None

    async def keep(self) -> None:
        """Raises `FencedError` once another has taken it."""
        while True:
            await asyncio.sleep(limits.HEARTBEAT_SECONDS)
            await self._write(self._name)

    async def release(self) -> None:
        with suppress(FencedError, TimeoutError):
            async with asyncio.timeout(limits.HEARTBEAT_SECONDS):
                await self._write("")

    async def _write(self, holder: str) -> None:
        body = HOLDER.encode(holder)
        self._seq = await self._journal.append(self._subject, body, after=self._seq)
