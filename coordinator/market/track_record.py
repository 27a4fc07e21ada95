"""The track record: how each bidder and each strategy has done, by skill."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from pydantic import BaseModel, ConfigDict, Field

from gavel.protocols.codec import Codec
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.events import Arm

# Each outcome in a skill fades all earlier ones, so a bidder that turns bad soon loses its work,
# and one that has lost its work drifts back to a newcomer's standing and is tried again.
FADE = 0.97
_FORGOTTEN = 1e-6
# Trying a strategy again costs more than trying a bidder, so these are remembered for longer.
_ARM_FADE = 0.99


class BidderScore(NamedTuple):
    specialist: str
    model: str
    skill: str
    retry: bool
    success: bool | None
    spent: Cost
    seconds: float
    undisturbed: bool = True
    """It took one award, so no outage or hand-over is in its cost and time."""
    fits: bool = False
    """Its answer had the shape that was asked for. By itself, that is no success."""


class ArmScore(NamedTuple):
    skill: str
    arm: Arm
    success: bool
    tokens: int
    seconds: float


Score = BidderScore | ArmScore


class Scored(Protocol):
    def __len__(self) -> int: ...

    def since(self, start: int) -> Iterable[Score]: ...


class _Mutable(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Recent(_Mutable):
    """Sums that fade with age."""

    wins: float = 0.0
    count: float = 0.0
    """Of verified outcomes."""
    fits: float = 0.0
    """Answers of which only the shape was checked, and held."""
    failures_in_a_row: float = 0.0
    tokens: float = 0.0
    seconds: float = 0.0
    measured: float = 0.0
    """How many attempts are in `tokens` and `seconds`."""

    def rate(self, prior: float, weight: float) -> float:
        """The share of wins, with `weight` imagined outcomes at the `prior` rate."""
        # Or a bidder whose shape alone is checked would be known only by its slips.
        weight += self.fits
        return (self.wins + prior * weight) / (self.count + weight)

    def fade_outcomes(self, factor: float) -> None:
        if self.count or self.fits:
            self.fits *= factor
            self.wins *= factor
            self.count *= factor
            self.failures_in_a_row *= factor

    def fade_measures(self) -> None:
        # Sums that faded on and on would underflow, and their ratios with them.
        if self.measured > _FORGOTTEN:
            self.tokens *= FADE
            self.seconds *= FADE
            self.measured *= FADE


class BidderRecord(_Mutable):
    first: Recent = Field(default_factory=Recent)
    retry: Recent = Field(default_factory=Recent)
    """Kept apart, because retries are the hard tasks."""
    attempts: int = 0
    passed: int = 0
    failed: int = 0
    spent: Cost = FREE
    seconds: float = 0.0

    def recent(self, retry: bool) -> Recent:
        return self.retry if retry else self.first


class ArmRecord(_Mutable):
    picks: int = 0
    count: int = 0
    wins: int = 0
    tokens: int = 0
    seconds: float = 0.0
    recent: Recent = Field(default_factory=Recent)


class DaySpending(_Mutable):
    """What the awards that closed on one UTC day have cost. `Ledger` keeps it."""

    day: int = 0
    total: Cost = FREE
    by_owner: dict[str, Cost] = Field(default_factory=dict)
    counted: dict[str, Cost] = Field(default_factory=dict)
    """For each open goal that has spent, how much of all that it ever has is accounted for."""

    def turn_to(self, day: int) -> None:
        if day > self.day:
            self.day, self.total, self.by_owner, self.counted = day, FREE, {}, {}

    def add(self, owner: str, cost: Cost) -> None:
        self.by_owner[owner] = self.by_owner.get(owner, FREE).plus(cost)
        self.total = self.total.plus(cost)


class TrackRecord(_Mutable):
    bidders: dict[str, dict[str, dict[str, BidderRecord]]] = Field(default_factory=dict)
    """By skill, specialist and model."""
    arms: dict[str, dict[Arm, ArmRecord]] = Field(default_factory=dict)
    counted: dict[str, int] = Field(default_factory=dict)
    """For each open goal that has scores, how many of them are in here."""
    spending: DaySpending = Field(default_factory=DaySpending)

    def bidder(self, skill: str, specialist: str, model: str) -> BidderRecord:
        models = self.bidders.setdefault(skill, {}).setdefault(specialist, {})
        return models.get(model) or models.setdefault(model, BidderRecord())

    def arm(self, skill: str, arm: Arm) -> ArmRecord:
        arms = self.arms.setdefault(skill, {})
        return arms.get(arm) or arms.setdefault(arm, ArmRecord())

    def totals(self) -> "TrackRecord":
        """Without what it keeps for each open goal."""
        spending = self.spending.model_copy(update={"counted": {}})
        return self.model_copy(update={"counted": {}, "spending": spending})

    def count(self, goal: str, scores: Scored, filed: int = 0) -> None:
        """Take in those of a goal's scores that are new. `filed` were counted when it rested."""
        for score in scores.since(max(self.counted.get(goal, 0), filed)):
            if isinstance(score, BidderScore):
                self._count_bidder(score)
            else:
                self._count_arm(score)
        if scores:
            self.counted[goal] = len(scores)

    def _count_arm(self, score: ArmScore) -> None:
        arm = self.arm(score.skill, score.arm)
        arm.count += 1
        arm.wins += score.success
        arm.tokens += score.tokens
        arm.seconds += score.seconds
        for other in self.arms[score.skill].values():
            other.recent.fade_outcomes(_ARM_FADE)
        arm.recent.wins += score.success
        arm.recent.count += 1

    def _count_bidder(self, score: BidderScore) -> None:
        record = self.bidder(score.skill, score.specialist, score.model)
        record.attempts += 1
        record.spent = record.spent.plus(score.spent)
        record.seconds += score.seconds
        own = record.recent(score.retry)
        everyone = [
            other.recent(score.retry)
            for models in self.bidders[score.skill].values()
            for other in models.values()
        ]
        if score.success is not None or score.fits:
            run = own.failures_in_a_row + 1 if score.success is False else 0.0
            for recent in everyone:
                recent.fade_outcomes(FADE)
            own.failures_in_a_row = run
            own.fits += score.success is None
        if score.success is not None:
            record.passed += score.success
            record.failed += not score.success
            own.wins += score.success
            own.count += 1
        if score.undisturbed and score.spent.tokens:
            for recent in everyone:
                recent.fade_measures()
            own.tokens += score.spent.tokens
            own.seconds += score.seconds
            own.measured += 1


TRACK_RECORD: Codec[TrackRecord] = Codec(TrackRecord)
