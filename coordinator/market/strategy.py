"""How a task is worked: alone, reviewed or by a swarm, and how a swarm is settled."""

import re
from collections.abc import Sequence
from math import log, sqrt

from gavel.coordinator.market.track_record import ArmRecord, TrackRecord
from gavel.protocols.events import Arm

SWARM_SIZE = 3
# Imagined outcomes, so that a dear arm is tried neither for being new nor after one unlucky task.
_PRIOR_REWARD: dict[Arm, float] = {"solo": 0.9, "reviewed": 0.6, "swarm": 0.55}
_PRIOR_WEIGHT = 4.0
_EXPLORATION = 0.1
_COST_WEIGHT = 0.05
_TIME_WEIGHT = 0.02
_MAX_EXCESS = 4.0


def pick_arm(record: TrackRecord, skill: str, arms: Sequence[Arm]) -> Arm:
    """UCB1 over the share of tasks that came out right, less the arm's cost beyond the least."""
    records = {arm: record.arm(skill, arm) for arm in arms}
    tried = [arm for arm in records.values() if arm.count]
    outcomes = sum(arm.recent.count for arm in tried)

    def bound(arm: Arm) -> float:
        own = records[arm]
        reward = own.recent.rate(_PRIOR_REWARD[arm], _PRIOR_WEIGHT) - _penalty(own, tried)
        # Open picks count too, or every task of a wide plan would explore the same arm.
        tries = own.recent.count + max(own.picks - own.count, 0)
        return reward + _EXPLORATION * sqrt(2 * log(outcomes + 1) / (tries + 1))

    picked = max(arms, key=bound)
    records[picked].picks += 1
    return picked


def _penalty(arm: ArmRecord, tried: Sequence[ArmRecord]) -> float:
    if not arm.count:
        return 0.0
    cost = _excess(arm.tokens / arm.count, min(other.tokens / other.count for other in tried))
    time = _excess(arm.seconds / arm.count, min(other.seconds / other.count for other in tried))
    return _COST_WEIGHT * cost + _TIME_WEIGHT * time


def _excess(value: float, least: float) -> float:
    return min(value / least - 1, _MAX_EXCESS) if least else 0.0


def vote(answers: Sequence[str]) -> int:
    """The index of the answer that agrees most with the others; equal answers count double."""
    words = [re.findall(r"\w+", answer.casefold()) for answer in answers]

    def agreement(one: list[str], other: list[str]) -> float:
        return (one == other) + len({*one} & {*other}) / max(len({*one, *other}), 1)

    return max(range(len(words)), key=lambda i: sum(agreement(words[i], other) for other in words))
