"""What a goal with no open award says that it waits for, and when to look at it again."""

from gavel.coordinator.goal import Goal
from gavel.coordinator.market.roster import Roster
from gavel.coordinator.state import GoalState
from gavel.protocols.events import Queued, Ticked

_TICKED_SECONDS = 2.0
_SAY_AFTER_SECONDS, _SAY_AGAIN_SECONDS = 1.0, 5.0
_NO_AGENT_SECONDS = 1.0


def wanted_skills(goal: Goal) -> set[str]:
    state = goal.state
    planning = state.is_planning
    ready = {task.skill for task in state.ready.values() if task.role != "work" or not planning}
    return ready | goal.queues.keys()


def keep_time(goal: Goal, roster: Roster) -> float | None:
    """Returns the seconds until the goal needs a visit even if nothing happens, if it does."""
    state, steady = goal.state, goal.clock.steady
    if not goal.is_active:
        return None
    times = [until - steady for until in goal.delayed.values()]
    if state.holdings:
        if goal.now - state.at >= _TICKED_SECONDS:
            goal.emit(Ticked())
        times.append(state.at + _TICKED_SECONDS - goal.now)
    elif (left := _until_retried(goal, roster)) > 0:
        times.append(left)
    elif (reason := _reason(goal, roster)) != state.waits_for:
        patience = _SAY_AGAIN_SECONDS if state.waits_for else _SAY_AFTER_SECONDS
        if (left := state.at + patience - goal.now) > 0:
            times.append(left)
        elif reason:
            goal.emit(Queued(reason=reason))
    if state.is_counting:
        times.append(state.budget.seconds - state.seconds(goal.now))
    if goal.starved_since is not None:
        times.append(_NO_AGENT_SECONDS)
    return min(times, default=None)


def _until_retried(goal: Goal, roster: Roster) -> float:
    """Waiting out a model's trouble is running time. Waiting in line afterwards is not."""
    waits, steady = goal.state.waits, goal.clock.steady
    if not (waits or goal.delayed):
        return 0.0
    seats = (s for skill in {a.task.skill for a in waits} for s in roster.by_skill.get(skill, ()))
    rests = (roster.resting(offer.model)[0] for seat in seats for offer in seat.profile.offers)
    ends = [*goal.delayed.values(), *(steady + seconds for seconds in rests if seconds)]
    goal.retry_at = max(ends, default=goal.retry_at)
    return goal.retry_at + _SAY_AFTER_SECONDS - steady


def _reason(goal: Goal, roster: Roster) -> str | None:
    wanted = sorted(wanted_skills(goal))
    skill = next((skill for skill in wanted if skill in goal.queues), None)
    barred = goal.barred
    seats = [s for s in roster.by_skill.get(skill or "", ()) if s.profile.specialist not in barred]
    if not (skill and seats):
        return f"Waiting for an agent that offers {_named(wanted[0])}." if wanted else None
    if all(roster.free_slots(seat) <= 0 for seat in seats):
        name = seats[0].profile.specialist
        return (
            f"Waiting for a free slot: other goals take every agent that offers {_named(skill)} "
            f"(slots and replicas in [specialists.{name}])."
        )
    spec = goal.queues[skill][0][-1].task.spec
    for offer in (offer for seat in seats for offer in seat.profile.offers):
        if spec and spec.model not in (None, offer.model):
            continue
        seconds, why = roster.resting(offer.model)
        if seconds:
            return f"Waiting for the model {offer.model}. {why}"
        if roster.model_load[offer.model] >= offer.max_concurrency:
            return (
                f"Waiting for the model {offer.model}: other goals take all the calls that it may "
                "serve at once (its max_concurrency)."
            )
    if goal.uncommitted != goal.unspent:
        return (
            "Waiting for other goals' calls, which hold a part of the daily limit until they end."
        )
    return f"Waiting for its turn with the agents that offer {_named(skill)}."


def _named(skill: str) -> str:
    return "the goal's checks" if skill.startswith("@") else f"the skill {skill}"


def reason_of(state: GoalState) -> str | None:
    """Why a goal is not done: it has stopped, or it waits."""
    waits = next((f"Waiting to try again. {why}" for why in state.waits.values()), None)
    return state.reason or waits or state.waits_for
