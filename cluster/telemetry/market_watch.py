"""Counts, logs and traces what the leading coordinator has stored. It changes no decision.

Only new records are seen, so a coordinator that takes over counts nothing twice.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from gavel.cluster.telemetry import metrics
from gavel.cluster.telemetry.logs import log
from gavel.cluster.telemetry.metrics import Sheet
from gavel.cluster.telemetry.saving import Alone
from gavel.coordinator.core import Coordinator, Turn
from gavel.coordinator.state import GoalState
from gavel.protocols import events as ev
from gavel.protocols.award import Sealed, Tally
from gavel.protocols.ports import Clock

NO_MODEL = "none"
OUTCOMES = {True: "success", False: "failure", None: "unverified"}


class OpenAward(NamedTuple):
    id: str
    task: str
    skill: str
    agent: str
    specialist: str
    model: str
    since: float


class Spans(Protocol):
    def award(self, goal: str, award: OpenAward, tally: Tally, at: float) -> None: ...

    def goal(self, state: GoalState, at: float) -> None: ...


@dataclass(slots=True)
class _Watched:
    state: GoalState
    waiting_since: float
    """No wait counts from before this: the take-over, or the user's last word."""
    progress_at: float
    queued_at: dict[str, float] = field(default_factory=dict)
    awards: dict[str, OpenAward] = field(default_factory=dict)
    waits: dict[tuple[str, int], tuple[float, str | None]] = field(default_factory=dict)
    """By task and attempt: since when it waits for a model, and for which if that is known."""


class MarketWatch:
    def __init__(self, sheet: Sheet, clock: Clock, spans: Spans | None = None) -> None:
        self.statuses: dict[str, ev.GoalStatus] | None = None
        """Of the goals at rest, once someone has asked."""
        self._sheet = sheet
        self._clock = clock
        self._spans = spans
        self._alone = Alone(sheet)
        self._core: Coordinator | None = None
        self._goals: dict[str, _Watched] = {}

    def on_turn(self, core: Coordinator, turn: Turn) -> None:
        if core is not self._core:
            self._core, self._goals = core, {}
        if turn.records:
            began = next(iter(turn.records.values())).at
            self._sheet.observe(metrics.TURN, value=max(self._clock() - began, 0.0))
        self._alone.note_prices(core.roster)
        calls = {(c.auction, c.skill) for _, c in turn.calls if c.kind == "call_for_bids"}
        for _, skill in calls:
            self._sheet.add(metrics.AUCTIONS, skill)
        rested = {state.id: state for state in turn.rested}
        for id, record in turn.records.items():
            watched = self._goals.get(id) or self._watch(
                rested.get(id) or core.goals[id].state, record.at
            )
            for event in record.events:
                self._see(watched, event, record.at)
        for id, state in rested.items():
            self._goals.pop(id, None)
            if self.statuses is not None and state.opened and not state.deleted:
                self.statuses[id] = state.status

    def stalled(self, now: float) -> int:
        goals = self._goals.values()
        is_working = any(goal.state.holdings for goal in goals)
        judged = (goal for goal in goals if not (is_working and goal.state.waits_for))
        return sum(now - goal.progress_at > metrics.STALLED_SECONDS for goal in judged)

    def _watch(self, state: GoalState, at: float) -> _Watched:
        watched = self._goals[state.id] = _Watched(state, at, at)
        for id, holding in state.holdings.items():
            watched.awards[id] = _open_award(state, holding.awarded, holding.since)
        return watched

    def _see(self, goal: _Watched, event: ev.Event, at: float) -> None:
        if event.kind == "started":
            goal.queued_at[event.task] = at
        elif event.kind == "awarded":
            self._awarded(goal, event, at)
        elif event.kind == "closed":
            self._closed(goal, event, at)
        elif event.kind == "judged":
            self._judged(goal.state, event)
        elif event.kind == "finished":
            goal.queued_at.pop(event.task, None)
            self._alone.finished(goal.state.tasks[event.task])
        elif event.kind == "waiting":
            model = goal.state.tasks[event.task].attempts[event.attempt].model
            goal.waits.setdefault((event.task, event.attempt), (at, model))
        elif event.kind == "topped_up":
            goal.progress_at = at
        elif event.kind in ("resumed", "answered"):
            goal.waiting_since = goal.progress_at = at
        elif event.kind == "repaired":
            self._sheet.add(metrics.ROLLBACKS)
            self._sheet.add(metrics.REPAIRS, event.incident.repaired_by)
        elif event.kind == "opened":
            self._sheet.add(metrics.GOALS_STARTED)
            log.info("goal started", goal=goal.state.id)
        elif event.kind == "stopped":
            self._stopped(goal, event.status, at)

    def _stopped(self, goal: _Watched, status: ev.GoalStatus, at: float) -> None:
        self._sheet.add(metrics.GOALS_STOPPED, status)
        log.info("goal stopped", goal=goal.state.id, status=status)
        for attempt in list(goal.waits):
            self._end_wait(goal, attempt, NO_MODEL, at)
        if status == "paused":
            return
        for use, seconds in goal.state.time_use.seconds.items():
            self._sheet.add(metrics.GOAL_TIME, use, amount=seconds)
        if self._spans:
            self._spans.goal(goal.state, at)

    def _end_wait(self, goal: _Watched, attempt: tuple[str, int], then: str, at: float) -> None:
        if attempt in goal.waits:
            since, model = goal.waits.pop(attempt)
            self._sheet.add(metrics.PROVIDER_WAIT, model or then, amount=max(at - since, 0.0))

    def _awarded(self, goal: _Watched, event: ev.Awarded, at: float) -> None:
        award = goal.awards[event.award] = _open_award(goal.state, event, at)
        goal.progress_at = at
        self._end_wait(goal, (event.task, event.attempt), award.model, at)
        for bid in event.bids:
            self._sheet.add(metrics.BIDS, bid.specialist, bid.model or NO_MODEL, award.skill)
        self._sheet.add(metrics.WINS, award.specialist, award.model, award.skill)
        queued_at = max(goal.queued_at.get(event.task, 0.0), goal.waiting_since)
        self._sheet.observe(metrics.TIME_TO_AWARD, award.skill, value=max(at - queued_at, 0.0))
        attempt = goal.state.tasks[event.task].attempts[event.attempt]
        rejected, is_first = attempt.revises, attempt.awards[:1] in ([], [event.award])
        winner = (event.specialist, event.model)
        if rejected and is_first and (rejected.specialist, rejected.model) != winner:
            self._sheet.add(metrics.ESCALATIONS, award.skill)

    def _closed(self, goal: _Watched, event: ev.Closed, at: float) -> None:
        state, tally = goal.state, event.tally
        goal.progress_at = at
        award = goal.awards.pop(event.award, None) or _closed_award(state, event.award, at)
        if award is None:
            return
        goal.queued_at[award.task] = at
        bidder = (award.specialist, award.model, award.skill)
        self._sheet.add(metrics.SPEND, *bidder, amount=tally.spent.usd)
        self._alone.spent(award.model, tally.spent)
        self._sheet.add(metrics.TOKENS, *bidder, amount=tally.spent.tokens)
        if isinstance(tally.outcome, Sealed) and state.status == "running" and not state.stopping:
            self._sheet.add(metrics.HANDOVERS, award.specialist)
            log.warning("task handed over", goal=state.id, task=award.task, agent=award.agent)
        if self._spans:
            self._spans.award(state.id, award, tally, at)

    def _judged(self, state: GoalState, event: ev.Judged) -> None:
        task = state.tasks[event.task]
        attempt = task.attempts[event.attempt]
        if attempt.specialist is None:
            return
        bidder = (attempt.specialist, attempt.model or NO_MODEL)
        self._sheet.add(metrics.ATTEMPTS, *bidder, task.skill, OUTCOMES[event.success])
        if event.verdict == "rejected" and event.by in ("checks", "critic"):
            self._sheet.add(metrics.CHECK_FAILURES, *bidder, event.by)
        if attempt.delivered and task.role == "work":
            for claim in attempt.delivered.product.claims:
                self._sheet.add(metrics.CLAIMS, *bidder, claim.verdict)


def _open_award(state: GoalState, event: ev.Awarded, at: float) -> OpenAward:
    skill, model = state.tasks[event.task].skill, event.model or NO_MODEL
    return OpenAward(event.award, event.task, skill, event.agent, event.specialist, model, at)


def _closed_award(state: GoalState, id: str, at: float) -> OpenAward | None:
    """One of an earlier coordinator's that closed before we first saw its goal."""
    for task in state.tasks.values():
        for attempt in task.attempts:
            if id in attempt.awards and attempt.specialist:
                model = attempt.model or NO_MODEL
                return OpenAward(id, task.id, task.skill, "", attempt.specialist, model, at)
    return None
