"""Where a goal's time went, from its submission to its end. Every second counts once."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gavel.coordinator.tasks import Holding
from gavel.protocols import events as ev
from gavel.protocols.award import Outcome, Tally

Use = Literal[
    "queue",
    "plan",
    "model",
    "tools",
    "check",
    "review",
    "provider",
    "person",
    "paused",
    "recovery",
]


class _Break(NamedTuple):
    """Of an award that was open while no coordinator ran its goal."""

    worked_before: float
    seconds: float


@dataclass(slots=True)
class TimeUse:
    """Awards that are open together share the time equally, and each is counted as it closes."""

    seconds: defaultdict[Use, float] = field(default_factory=lambda: defaultdict(float))
    _at: float | None = None
    _is_paused: bool = False
    _share: float = 0.0
    """What an award would have had that was open from the start."""
    _share_before: dict[str, float] = field(default_factory=dict)
    _breaks: dict[str, _Break] = field(default_factory=dict)

    def see(
        self, event: ev.Event, at: float, held: Mapping[str, Holding], *, asks: bool, waits: bool
    ) -> None:
        """The arguments say how the goal stood before the event."""
        if event.kind == "opened":
            self._at = event.submit.at
        if self._at is None:
            return
        skipped = event.skipped_seconds if event.kind == "ticked" else 0.0
        if (gap := at - self._at - skipped) <= 0:
            pass
        elif self._is_paused:
            self.seconds["person" if asks else "paused"] += gap
        elif event.kind == "adopted":
            self.seconds["recovery"] += gap
        elif held:
            self._share += gap / len(held)
        else:
            self.seconds["provider" if waits else "queue"] += gap
        self._at = at
        if event.kind == "awarded":
            self._share_before[event.award] = self._share
        elif event.kind == "closed":
            self._close(held[event.award], event.tally, at)
        elif event.kind == "resumed":
            self._is_paused = False
        elif event.kind == "stopped":
            self._is_paused = True
            self._at = at if event.status == "paused" else None

    def leave_out(self, held: Mapping[str, Holding], start: float, end: float) -> None:
        """Nobody ran the goal between these times, so its open awards did not age."""
        for award, holding in held.items():
            earlier = self._breaks[award].seconds if award in self._breaks else 0.0
            self._breaks[award] = _Break(start - holding.since, earlier + max(end - start, 0.0))
            holding.since += end - start

    def worked(self, holding: Holding, tally: Tally, at: float) -> float:
        """The seconds of an award that closes now. Ask once."""
        seconds = max(at - holding.since, 0.0)
        if (gap := self._breaks.pop(holding.awarded.award, None)) is None:
            return seconds
        # An agent may outlive its coordinator, and then its finished calls show that it worked on.
        shown = min(tally.model_seconds + tally.tool_seconds, seconds + gap.seconds)
        # The wait for the lease of an agent that did not come back is no work either.
        return max(gap.worked_before if tally.outcome.kind == "sealed" else seconds, shown, 0.0)

    def _close(self, holding: Holding, tally: Tally, at: float) -> None:
        share = self._share - self._share_before.pop(holding.awarded.award)
        if (role := holding.attempt.task.role) != "work":
            self.seconds[role] += share
        elif share:
            busy = tally.model_seconds + tally.tool_seconds
            whole = max(at - holding.since, busy, share)
            self.seconds["model"] += share * tally.model_seconds / whole
            self.seconds["tools"] += share * tally.tool_seconds / whole
            self.seconds[_rest(tally.outcome)] += share * (whole - busy) / whole


def _rest(outcome: Outcome) -> Use:
    """What an award did with the time for which its log shows no finished call."""
    if outcome.kind == "asking" and outcome.question.why == "unknown":
        return "tools"
    return "recovery" if outcome.kind == "sealed" else "check"
