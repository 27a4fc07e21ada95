"""A goal in the coordinator's hands: its state, the events not yet stored, and its queues."""

from heapq import heappop, heappush
from itertools import count

from gavel.coordinator.clock import Clock
from gavel.coordinator.ledger import Ledger
from gavel.coordinator.state import GoalState
from gavel.coordinator.tasks import Attempt
from gavel.protocols.cost import Cost
from gavel.protocols.events import Awarded, Closed, Event, Noticed, ToppedUp


class Goal:
    def __init__(self, state: GoalState, ledger: Ledger, clock: Clock) -> None:
        self.state = state
        self.ledger = ledger
        self.clock = clock
        self.pending: list[Event] = []
        self.queues: dict[str, list[tuple[bool, int, int, Attempt]]] = {}
        """By skill; no queue is empty."""
        self.delayed: dict[Attempt, float] = {}
        """Until a time on the steady clock, which `starved_since` is on too."""
        self.blocked: dict[Attempt, str] = {}
        """Attempts that cannot run until the user does something, with what that is."""
        self.starved_since: float | None = None
        self._order = count()

    @property
    def now(self) -> float:
        return self.clock.now

    def emit(self, event: Event) -> None:
        self.state.apply(event, self.now)
        self.pending.append(event)
        if isinstance(event, Awarded | ToppedUp | Closed):
            self.ledger.count(self.state, self.now)

    def notice(self, text: str) -> None:
        if text not in self.state.notices:
            self.emit(Noticed(text=text))

    @property
    def is_active(self) -> bool:
        return self.state.status == "running" and not self.state.stopping

    @property
    def unspent(self) -> Cost:
        own = self.state.budget.cost.minus(self.state.spent)
        return self.ledger.unspent(own, self.state.submit.owner, self.now)

    @property
    def uncommitted(self) -> Cost:
        own = self.state.budget.cost.minus(self.state.spent).minus(self.state.escrow)
        return self.ledger.uncommitted(own, self.state.submit.owner, self.now)

    def push(self, attempt: Attempt) -> None:
        """Work that is begun goes first, so that a tight budget finishes tasks, not starts them."""
        task = attempt.task
        entry = (not attempt.progressed, -task.rank, next(self._order), attempt)
        heappush(self.queues.setdefault(task.skill, []), entry)

    def pop(self, skill: str) -> Attempt:
        attempt = heappop(self.queues[skill])[-1]
        if not self.queues[skill]:
            del self.queues[skill]
        return attempt

    def enqueue(self) -> bool:
        """Queue the attempts that are new or whose delay is over. Returns whether any were."""
        due = [attempt for attempt, until in self.delayed.items() if until <= self.clock.steady]
        for attempt in due:
            del self.delayed[attempt]
        due += [a for a in self.state.queued if a not in self.delayed and a not in self.blocked]
        self.state.queued.clear()
        for attempt in dict.fromkeys(due):
            self.push(attempt)
        return bool(due)

    def unblock(self) -> None:
        self.state.queued |= dict.fromkeys(self.blocked)
        self.blocked.clear()
        self.starved_since = None
