"""The track record: how each bidder and each strategy has done, by skill."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from gavel.protocols.codec import Codec
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.events import Arm

# Each outcome in a skill fades all earlier ones, so a bidder that turns bad soon loses its work,
# and one that has lost its work drifts back to a newcomer's standing and is tried again.
FADE = 0.97
_PRIOR_SUCCESS = 0.9
_PRIOR_WEIGHT = 2.0


class BidderScore(NamedTuple):
    specialist: str
    model: str
    skill: str
    retry: bool
    success: bool | None
    spent: Cost
    seconds: float


class ArmScore(NamedTuple):
    skill: str
    arm: Arm
    success: bool
    tokens: int
    seconds: float


Score = BidderScore | ArmScore


class _Mutable(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Recent(_Mutable):
    """Verified outcomes, faded with age."""

    wins: float = 0.0
    count: float = 0.0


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

    def success(self, retry: bool) -> float:
        recent = self.recent(retry)
        return (recent.wins + _PRIOR_SUCCESS * _PRIOR_WEIGHT) / (recent.count + _PRIOR_WEIGHT)


class ArmRecord(_Mutable):
    picks: int = 0
    count: int = 0
    wins: int = 0
    tokens: int = 0
    seconds: float = 0.0


class TrackRecord(_Mutable):
    bidders: dict[str, dict[str, dict[str, BidderRecord]]] = Field(default_factory=dict)
    """By skill, specialist and model."""
    arms: dict[str, dict[Arm, ArmRecord]] = Field(default_factory=dict)
    counted: dict[str, int] = Field(default_factory=dict)
    """For each open goal, how many of its scores are in here."""

    def bidder(self, skill: str, specialist: str, model: str) -> BidderRecord:
        models = self.bidders.setdefault(skill, {}).setdefault(specialist, {})
        return models.get(model) or models.setdefault(model, BidderRecord())

    def arm(self, skill: str, arm: Arm) -> ArmRecord:
        arms = self.arms.setdefault(skill, {})
        return arms.get(arm) or arms.setdefault(arm, ArmRecord())

    def count(self, goal: str, scores: list[Score]) -> None:
        """Take in those of a goal's scores that are new."""
        for score in scores[self.counted.get(goal, 0) :]:
            if isinstance(score, BidderScore):
                self._count_bidder(score)
            else:
                arm = self.arm(score.skill, score.arm)
                arm.count += 1
                arm.wins += score.success
                arm.tokens += score.tokens
                arm.seconds += score.seconds
        self.counted[goal] = len(scores)

    def _count_bidder(self, score: BidderScore) -> None:
        record = self.bidder(score.skill, score.specialist, score.model)
        for models in self.bidders[score.skill].values():
            for other in models.values():
                recent = other.recent(score.retry)
                if recent.count:
                    recent.wins *= FADE
                    recent.count *= FADE
        record.attempts += 1
        record.spent = record.spent.plus(score.spent)
        record.seconds += score.seconds
        if score.success is not None:
            recent = record.recent(score.retry)
            recent.wins += score.success
            recent.count += 1
            record.passed += score.success
            record.failed += not score.success


TRACK_RECORD: Codec[TrackRecord] = Codec(TrackRecord)
