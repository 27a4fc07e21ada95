"""Holds the endpoint's ledger against the journal, and counts the broken promises."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from pydantic import BaseModel, computed_field

from gavel.chaos.ledger import (
    FINAL_TASK,
    ROUTINE_TASK,
    SEND,
    STEPS,
    STORE,
    TASKS,
    Grant,
    Ledger,
    PaidRequest,
    Strike,
    file_of,
    receipt_in,
)
from gavel.coordinator.deliverable import deliverable
from gavel.coordinator.state import GoalState
from gavel.protocols import steps
from gavel.protocols.award import Deferred, Sealed
from gavel.protocols.events import Adopted, Answered, Awarded, Closed, Record, Repaired, Stopped

_Step = tuple[str, int]
"""A task, and a place in `STEPS`."""


class Journalled(NamedTuple):
    """What Gavel kept of one goal."""

    records: Sequence[Record]
    logs: Mapping[str, Sequence[steps.Entry]]
    """By award."""


class Report(BaseModel):
    faults_wanted: int
    faults_injected: int
    faults_by_kind: dict[str, int]
    boards_damaged: int
    boards_repaired: int
    """Fewer, if a damaged replica's process died or its goal ended first."""
    goals: int
    calls: int
    goals_lost: int = 0
    recorded_calls_repeated: int = 0
    effects_repeated: int = 0
    overspend_tokens: int = 0
    overspend_usd: float = 0
    streams_broken: int
    broken_streams_taken: int = 0
    """For an answer."""
    in_flight_calls_repeated: int = 0
    unknown_outcomes_approved: int
    unknown_outcomes_denied: int
    budgets_raised: int
    hand_overs: int
    median_hand_over_seconds: float
    longest_hand_over_seconds: float
    median_take_over_seconds: float
    longest_take_over_seconds: float
    broken: list[str] = []
    """Each broken promise, with its goal."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.broken


def audit(ledger: Ledger, journal: Mapping[str, Journalled], faults_wanted: int) -> Report:
    events = [e for goal in journal.values() for record in goal.records for e in record.events]
    answers = Counter(event.approved for event in events if isinstance(event, Answered))
    waits = [wait for goal in journal.values() for wait in _hand_overs(goal, ledger.strikes)]
    gaps = list(_take_overs(journal, ledger.strikes))
    report = Report(
        faults_wanted=faults_wanted,
        faults_injected=len(ledger.strikes),
        faults_by_kind=dict(sorted(Counter(strike.kind for strike in ledger.strikes).items())),
        boards_damaged=ledger.boards_damaged,
        boards_repaired=sum(isinstance(event, Repaired) for event in events),
        goals=len(ledger.grants),
        calls=len(ledger.calls),
        streams_broken=sum(call.broke_off for call in ledger.calls),
        unknown_outcomes_approved=answers[True],
        unknown_outcomes_denied=answers[False],
        budgets_raised=sum(len(grants) - 1 for grants in ledger.grants.values()),
        hand_overs=len(waits),
        median_hand_over_seconds=round(median(waits or [0]), 1),
        longest_hand_over_seconds=round(max(waits, default=0), 1),
        median_take_over_seconds=round(median(gaps or [0]), 1),
        longest_take_over_seconds=round(max(gaps, default=0), 1),
    )
    if report.faults_injected < faults_wanted:
        report.broken.append(f"Work stalled after {report.faults_injected} faults.")
    calls: dict[str, dict[int, PaidRequest]] = defaultdict(dict)
    for receipt, call in enumerate(ledger.calls):
        calls[call.goal][receipt] = call
    for id, grants in ledger.grants.items():
        _audit_goal(report, id, journal[id], calls[id], grants)
    return report


def _audit_goal(
    report: Report,
    id: str,
    goal: Journalled,
    calls: Mapping[int, PaidRequest],
    grants: Sequence[Grant],
) -> None:
    if loss := _loss(id, goal, calls):
        report.goals_lost += 1
        report.broken.append(f"Goal {id} was lost: {loss}")
    recorded, cut_short = _read_logs(goal, calls)
    answered = Counter((call.task, call.step) for call in calls.values() if not call.broke_off)
    for step, made in answered.items():
        excused = min(cut_short[step], made - max(recorded[step], 1))
        report.in_flight_calls_repeated += excused
        if repeats := made - 1 - excused:
            report.recorded_calls_repeated += repeats
            report.broken.append(f"Goal {id} repeated step {step[1]} of task {step[0]}.")
    for task in TASKS:
        if repeats := sum(max(count - 1, 0) for count in _effects(calls, task)):
            report.effects_repeated += repeats
            report.broken.append(f"Goal {id} repeated an effect of task {task}.")
    replied = (_replied_to(entry, calls) for log in goal.logs.values() for entry in log)
    if taken := sum(call.broke_off for call in replied if call):
        report.broken_streams_taken += taken
        report.broken.append(f"Goal {id} took a stream that broke off for an answer.")
    if (over := _overspend(calls, grants)) and grants[0].unit == "tokens":
        report.overspend_tokens += over
        report.broken.append(f"Goal {id} went {over} tokens over its budget.")
    elif over:
        report.overspend_usd += over / 1e9
        report.broken.append(f"Goal {id} went ${over / 1e9:.6f} over its budget.")


def _loss(id: str, goal: Journalled, calls: Mapping[int, PaidRequest]) -> str | None:
    """A goal counts as kept only with its own answer, all its files and all its effects."""
    state = GoalState(id)
    try:
        for record in goal.records:
            for event in record.events:
                state.apply(event, record.at)
    except KeyError:
        return "a record of its journal is missing, or is there twice."
    if state.status != "done":
        return f"it is {state.status}. {state.reason or ''}".strip()
    product = deliverable(state)
    call = calls.get(receipt_in(product.answer))
    if call is None or (call.task, call.step) != (FINAL_TASK, len(STEPS) - 1):
        return f"its answer is {product.answer!r}."
    for task in TASKS:
        if file_of(task) not in product.files or not all(_effects(calls, task)):
            return f"task {task}'s file or one of its effects is missing."
    return None


def _effects(calls: Mapping[int, PaidRequest], task: str) -> tuple[int, int]:
    """The records stored, which is one for each key, and the letters sent."""
    own = [call for call in calls.values() if call.task == task]
    return len({c.key for c in own if c.step == STORE}), sum(c.step == SEND for c in own)


def _read_logs(
    goal: Journalled, calls: Mapping[int, PaidRequest]
) -> tuple[Counter[_Step], Counter[_Step]]:
    """How often each step was recorded, and how often an award ended with it still to record.

    Only the latter excuses a second call. The order of arrival proves nothing, since a frozen
    agent's call in flight may arrive after its successor's.
    """
    recorded: Counter[_Step] = Counter()
    cut_short: Counter[_Step] = Counter()
    reached: set[_Step] = set()
    for award in (e for record in goal.records for e in record.events if isinstance(e, Awarded)):
        log, task = goal.logs.get(award.award, ()), award.task
        for entry in log:
            if (step := _step_of(entry, calls)) is not None:
                reached.add((task, step))
                recorded[task, step] += not (
                    isinstance(entry, steps.ToolEnded) and entry.result.failed
                )
        tally = steps.tally(list(log))
        if tally is None or (tally.started and isinstance(tally.outcome, Sealed | Deferred)):
            left = [(task, step) for step in range(len(STEPS)) if (task, step) not in reached]
            cut_short.update(left if task == ROUTINE_TASK else left[:1])
    return recorded, cut_short


def _step_of(entry: steps.Entry, calls: Mapping[int, PaidRequest]) -> int | None:
    if isinstance(entry, steps.ToolEnded):
        return STEPS.index(entry.tool) if entry.tool in STEPS else None
    call = _replied_to(entry, calls)
    return call.step if call else None


def _replied_to(entry: steps.Entry, calls: Mapping[int, PaidRequest]) -> PaidRequest | None:
    if isinstance(entry, steps.Replied):
        return calls.get(receipt_in(entry.reply.message.content))
    return None


def _overspend(calls: Mapping[int, PaidRequest], grants: Sequence[Grant]) -> int:
    """The most by which the endpoint's bill ever passed the budget of that moment, in its unit."""
    spent = most = 0
    for receipt, call in calls.items():
        spent += call.tokens if grants[0].unit == "tokens" else call.nano_usd
        budget = max(grant.total for grant in grants if grant.first_call <= receipt)
        most = max(most, spent - budget)
    return most


def _take_overs(journal: Mapping[str, Journalled], strikes: Sequence[Strike]) -> Iterator[float]:
    """Seconds from each strike on the leading coordinator until a goal is next adopted."""
    records = [record for goal in journal.values() for record in goal.records]
    adopted = [r.at for r in records if any(isinstance(event, Adopted) for event in r.events)]
    for strike in strikes:
        later = [at for at in adopted if at > strike.at]
        if later and strike.kind.startswith("coordinator"):
            yield min(later) - strike.at


def _hand_overs(goal: Journalled, strikes: Sequence[Strike]) -> Iterator[float]:
    """Seconds from the strike on an award's agent until its task is awarded again."""
    awarded: dict[str, Awarded] = {}
    orphaned: dict[str, float] = {}
    for record in goal.records:
        for event in record.events:
            if isinstance(event, Awarded):
                awarded[event.award] = event
                if event.task in orphaned:
                    yield record.at - orphaned.pop(event.task)
            elif isinstance(event, Closed) and isinstance(event.tally.outcome, Sealed):
                if (award := awarded.get(event.award)) is None:
                    continue
                if struck := [
                    s.at for s in strikes if s.victim == award.agent and s.at < record.at
                ]:
                    orphaned[award.task] = struck[-1]
            elif isinstance(event, Stopped):
                # From here on it waits for its user.
                orphaned.clear()
