"""The board of one award in a batch. Rows share nothing, so no replica grows with their number."""

import asyncio
from collections.abc import Sequence

from gavel.blackboard.kernel import Kernel, intact
from gavel.cluster.nats.step_logs import read_deltas
from gavel.protocols.board import Delta, Dot, Write
from gavel.protocols.errors import UnavailableError
from gavel.protocols.ports import Journal


class RowBoard:
    """A `SharedBoard` that takes what a row's earlier awards wrote from their step logs."""

    def __init__(self, journal: Journal, goal: str) -> None:
        self._journal, self._goal, self._kernel = journal, goal, Kernel()

    def read(self, key: str) -> list[bytes]:
        values = (entry.value for entry in self._kernel.live(key))
        return list(dict.fromkeys(value for value in values if value is not None))

    def draft(self, first: Dot, writes: Sequence[Write]) -> Delta:
        return self._kernel.draft(first, writes)

    def publish(self, delta: Delta) -> None:
        self._kernel.merge(filter(intact, delta.entries))

    async def wait_for(self, dots: Sequence[Dot]) -> None:
        writers = dict.fromkeys(dot.writer for dot in dots)
        for log in await asyncio.gather(
            *(read_deltas(self._journal, self._goal, w) for w in writers)
        ):
            for delta in log:
                self.publish(delta)
        if not all(dot in self._kernel.entries for dot in dots):
            raise UnavailableError("A row's earlier work cannot be read. Restore a backup.")
