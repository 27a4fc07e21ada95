"""The boards that a coordinator holds: a goal's from its first award until it rests.

Every replica ticks and gossips. So past a limit, those of the goals that have waited longest are
given up, by their agents too, and the journal gives them again when they are needed.
"""

import asyncio
from collections.abc import Coroutine, Iterable
from itertools import islice
from typing import Any

from gavel.agents.logs import log
from gavel.cluster.nats.outbox import Outbox
from gavel.cluster.nats.step_logs import read_deltas
from gavel.cluster.nodes.boards import Boards
from gavel.coordinator.state import GoalState
from gavel.protocols import messages as msg
from gavel.protocols import subjects
from gavel.protocols.ports import Journal

MAX_BOARDS = 128
# The turn waits this long. What a large board takes longer for reaches the agents by gossip.
_REFILL_SECONDS = 0.05


class AwardedBoards:
    def __init__(
        self,
        boards: Boards,
        outbox: Outbox[msg.ToAgent],
        journal: Journal,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._boards, self._outbox, self._journal, self._tasks = boards, outbox, journal, tasks
        self._held: dict[str, GoalState] = {}
        """The one that has waited longest first."""

    def follow(self, changed: Iterable[GoalState]) -> list[Coroutine[Any, Any, None]]:
        """What there is to join and leave, now that these goals have changed."""
        joins, held = [], self._held
        for state in changed:
            if state.holdings and not state.rows:
                if not held.pop(state.id, None):
                    joins.append(self._join(state))
                held[state.id] = state
        idle = (state for state in held.values() if not state.holdings)
        spare = list(islice(idle, max(len(held) - MAX_BOARDS, 0))) if joins else []
        return joins + [self.leave(state) for state in spare]

    async def _join(self, state: GoalState) -> None:
        await self._boards.join(state.id, catch_up=False)
        if state.awards_made > len(state.holdings):
            # After a pause or a full stop, no replica has the notes and sources of earlier awards.
            refill = self._tasks.create_task(self._refill(state.id))
            await asyncio.wait([refill], timeout=_REFILL_SECONDS)

    async def _refill(self, goal: str) -> None:
        try:
            deltas = await read_deltas(self._journal, goal, subjects.ANY)
        except Exception as error:
            log.warning("step logs not read", goal=goal, error=repr(error))
            return
        for delta in deltas:
            if board := self._boards.get(goal):
                board.merge(delta)

    async def leave(self, state: GoalState) -> None:
        self._held.pop(state.id, None)
        for agent in state.agents:
            self._outbox.send(subjects.agent(agent), msg.Release(goal=state.id))
        await self._boards.leave(state.id)
