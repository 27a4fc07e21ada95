"""Which goals a turn visits: those that have changed, and those whose time has come."""

from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count

from gavel.coordinator.clock import Clock
from gavel.coordinator.goal import Goal

# So that a command never waits long behind thousands of goals whose time came together.
_MAX_WOKEN_A_TURN = 100


class Agenda:
    def __init__(self, clock: Clock, goals: dict[str, Goal]) -> None:
        self._clock, self._goals = clock, goals
        self.changed: dict[str, Goal] = {}
        """A goal enters itself here."""
        self._alarms: list[tuple[float, int, str]] = []
        self._set_for: dict[str, float] = {}
        self._order = count()
        self.is_behind = False
        """Whether the last turn left goals that were due."""

    def wake(self, ids: Iterable[str], seconds: float = 0.0) -> None:
        """Visit these goals in so long, or earlier. Each visit sets a goal's next."""
        at = self._clock.steady + seconds
        for id in ids:
            if id not in self._set_for or at < self._set_for[id]:
                self._set_for[id] = at
                heappush(self._alarms, (at, next(self._order), id))

    def begin(self) -> list[Goal]:
        for _ in range(_MAX_WOKEN_A_TURN):
            self.is_behind = bool(self._alarms) and self._alarms[0][0] <= self._clock.steady
            if not self.is_behind:
                break
            at, _, id = heappop(self._alarms)
            if self._set_for.get(id) == at:
                del self._set_for[id]
                if goal := self._goals.get(id):
                    self.changed[id] = goal
        return self.live()

    def live(self) -> list[Goal]:
        return [g for g in self.changed.values() if g.state.opened and not g.state.deleted]

    def end(self) -> list[Goal]:
        changed = list(self.changed.values())
        self.changed.clear()
        return changed
