"""What follows when something outside the bidder stands in an attempt's way.

The attempt keeps its steps and holds neither money nor a slot. It queues again after a delay, and
may then go to another model.
"""

from gavel.coordinator.goal import Goal
from gavel.coordinator.market.roster import Roster
from gavel.coordinator.tasks import Attempt
from gavel.protocols.award import Deferred
from gavel.protocols.cost import Cost
from gavel.protocols.events import Waiting

_QUICK_TRIES = 7
_FIRST_DELAY_SECONDS = 0.25
_LONGEST_QUICK_SECONDS, _LONGEST_EARLY_SECONDS = 4.0, 15.0
# An endpoint that keeps naming too short a time is backed off from like one that names none.
_TRIES_AS_TOLD = 30


def wait(goal: Goal, attempt: Attempt, deferred: Deferred, spent: Cost, roster: Roster) -> None:
    if deferred.why == "unavailable":
        goal.blocked[attempt] = deferred.reason
    if not deferred.is_outage:
        return
    model, waited = attempt.model or "", goal.state.seconds(goal.now) - attempt.waiting_since
    left = roster.model_patience_seconds - waited
    doubling = _FIRST_DELAY_SECONDS * 2.0 ** min(attempt.outages - 1, 20)
    # An address that has never answered is more likely wrong than down.
    is_known = model in goal.state.answered or model in roster.answered
    if deferred.why == "unusable" or (deferred.why == "unreachable" and not is_known):
        attempt.doubts[model] += 1
        if attempt.doubts[model] >= _QUICK_TRIES:
            attempt.ruled_out[model] = deferred.reason
            return
        delay = min(doubling, _LONGEST_QUICK_SECONDS)
    elif left <= 0:
        goal.blocked[attempt] = f"{deferred.reason} {out_of_patience(roster)}"
        return
    elif deferred.wait_seconds and attempt.outages <= _TRIES_AS_TOLD:
        delay = 0.0  # The model itself rests, for everybody.
    else:
        delay = min(doubling, max(_LONGEST_EARLY_SECONDS, waited / 10))
        if attempt.outages > 1 and (tries := _affordable(spent, goal.unspent)):
            # A call whose outcome is unknown stays charged, so a few must span a long outage.
            delay = max(delay, left / 3 ** min(tries, 20))
    goal.delayed[attempt] = goal.clock.steady + delay
    tell(goal, attempt, deferred.reason, max(delay, deferred.wait_seconds))


def _affordable(cost: Cost, unspent: Cost) -> int:
    """0 also if it is free."""
    return min((left // each for each, left in zip(cost, unspent, strict=True) if each), default=0)


def tell(goal: Goal, attempt: Attempt, reason: str, seconds: float) -> None:
    task = attempt.task.id
    goal.emit(Waiting(task=task, attempt=attempt.index, reason=reason, seconds=seconds))


def out_of_patience(roster: Roster) -> str:
    return (
        f"Gavel waits {roster.model_patience_seconds / 60:g} minutes for a model "
        "(patience_minutes in [market]). Resume when it is back."
    )
