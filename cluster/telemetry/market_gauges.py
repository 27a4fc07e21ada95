"""The market as it stands, read off the leading coordinator when a scrape asks."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from gavel.cluster.nodes.coordinator_node import CoordinatorNode
from gavel.cluster.telemetry import metrics
from gavel.cluster.telemetry.market_watch import NO_MODEL, OUTCOMES, MarketWatch
from gavel.cluster.telemetry.metrics import Metric, Sample, Sheet
from gavel.coordinator.core import Coordinator
from gavel.coordinator.ledger import NO_LIMIT
from gavel.coordinator.time_use import Use
from gavel.protocols import subjects
from gavel.protocols.award import CHECK_SKILL
from gavel.protocols.cost import FREE, Cost, day_of
from gavel.protocols.events import SUMMARY, GoalStatus
from gavel.protocols.messages import Profile
from gavel.protocols.ports import Stored, readable
from gavel.protocols.product import Verdict
from gavel.protocols.project import Project

# The watch sees goals come to rest, so only deletions wait for this.
_RECOUNT_SECONDS = 300.0
_STATUSES: tuple[GoalStatus, ...] = get_args(GoalStatus)


class MarketGauges:
    def __init__(self, node: CoordinatorNode, watch: MarketWatch, sheet: Sheet) -> None:
        self._node = node
        self._watch = watch
        self._sheet = sheet
        self._wanted = asyncio.Event()
        for status in set(_STATUSES) - {"running"}:
            sheet.declare(metrics.GOALS_STOPPED, status)
        for by in ("quorum", "journal"):
            sheet.declare(metrics.REPAIRS, by)
        for use in get_args(Use):
            sheet.declare(metrics.GOAL_TIME, use)

    async def count_goals(self) -> None:
        """Runs until cancelled, and reads nothing unless this node leads and is scraped."""
        while True:
            await self._wanted.wait()
            earlier = dict(self._watch.statuses or {})
            known = self._watch.statuses = dict(earlier)
            filed = await self._node.journal.read(subjects.summary(subjects.ANY))
            stored = await asyncio.to_thread(_statuses, filed, self._node.deployment.project)
            # Goals may have come to rest during the reading.
            self._watch.statuses = stored | dict(known.items() - earlier.items())
            await asyncio.sleep(_RECOUNT_SECONDS)
            self._wanted.clear()

    def read(self) -> list[Sample]:
        term = self._node.term
        if term is None:
            return [_sample(metrics.COORDINATORS, 1, "standby")]
        self._wanted.set()
        core = term.core
        profiles = {seat.profile.specialist: seat.profile for seat in core.roster.seats.values()}
        for profile in profiles.values():
            _declare(self._sheet, profile)
        statuses = (self._watch.statuses or {}) | dict.fromkeys(core.goals, "running")
        goals = Counter(statuses.values())
        return [
            _sample(metrics.COORDINATORS, 1, "leader"),
            _sample(metrics.STALLED_GOALS, self._watch.stalled(self._node.clock())),
            *(_sample(metrics.GOALS, goals[status], status) for status in _STATUSES),
            _sample(metrics.OPEN_QUESTIONS, term.questions.count),
            *_spending(core, self._node.clock()),
            *_skills(core),
            *_load(core),
        ]


def _statuses(filed: list[Stored], project: Project) -> dict[str, GoalStatus]:
    summaries = (readable(SUMMARY, stored) for stored in filed)
    return {goal.id: goal.status for goal in summaries if goal and project.covers(goal.project)}


def _sample(metric: Metric, value: float, *labels: str) -> Sample:
    return Sample(metric.name, labels, value)


def _declare(sheet: Sheet, profile: Profile) -> None:
    name = profile.specialist
    sheet.declare(metrics.HANDOVERS, name)
    for skill in profile.skills:
        for metric in (metrics.AUCTIONS, metrics.TIME_TO_AWARD, metrics.ESCALATIONS):
            sheet.declare(metric, skill)
    for model in (offer.model or NO_MODEL for offer in profile.offers):
        sheet.declare(metrics.PROVIDER_WAIT, model)
        for verdict in get_args(Verdict):
            sheet.declare(metrics.CLAIMS, name, model, verdict)
        for by in ("checks", "critic"):
            sheet.declare(metrics.CHECK_FAILURES, name, model, by)
        for skill in profile.skills:
            for metric in (metrics.BIDS, metrics.WINS, metrics.SPEND, metrics.TOKENS):
                sheet.declare(metric, name, model, skill)
            for outcome in OUTCOMES.values():
                sheet.declare(metrics.ATTEMPTS, name, model, skill, outcome)


def _spending(core: Coordinator, now: float) -> Iterator[Sample]:
    """From the ledger that enforces the limits, so it outlives any restart."""
    ledger, day = core.ledger, core.record.spending
    is_today = day.day >= day_of(now)
    yield _sample(metrics.CAP_USED, _used(day.total if is_today else FREE, ledger.cap))
    for user in {*ledger.team.users, *day.by_owner}:
        spent, cap = day.by_owner.get(user, FREE) if is_today else FREE, ledger.cap_of(user)
        yield _sample(metrics.USER_SPEND, spent.usd, user)
        if cap.nano_usd < NO_LIMIT:
            yield _sample(metrics.USER_CAP, cap.usd, user)
        if min(cap) < NO_LIMIT:
            yield _sample(metrics.USER_CAP_USED, _used(spent, cap), user)


def _used(spent: Cost, cap: Cost) -> float:
    pairs = (pair for pair in zip(spent, cap, strict=True) if pair[1] < NO_LIMIT)
    return max((part / whole if whole else 1.0 for part, whole in pairs), default=0.0)


def _skills(core: Coordinator) -> Iterator[Sample]:
    waiting: Counter[str] = Counter()
    for goal in core.goals.values():
        if goal.is_active:
            waiting.update({skill: len(queue) for skill, queue in goal.queues.items()})
            waiting.update(task.skill for task in goal.state.ready.values())
            waiting.update(attempt.task.skill for attempt in (*goal.delayed, *goal.blocked))
    for skill in (core.roster.by_skill.keys() - {CHECK_SKILL}) | waiting.keys():
        profiles = (seat.profile for seat in core.roster.by_skill.get(skill, ()))
        bidders = {(p.specialist, offer.model) for p in profiles for offer in p.offers}
        yield _sample(metrics.WAITING_TASKS, waiting[skill], skill)
        yield _sample(metrics.BIDDERS, len(bidders), skill)


def _load(core: Coordinator) -> Iterator[Sample]:
    agents, slots, busy = Counter[str](), Counter[str](), Counter[str]()
    for seat in core.roster.seats.values():
        name = seat.profile.specialist
        agents[name] += 1
        slots[name] += seat.profile.slots
        busy[name] += core.roster.agent_load[seat.agent]
    for name in (absent := core.roster.absent) + [name for name in agents if name not in absent]:
        yield _sample(metrics.ABSENT, name in absent, name)
    for name in agents:
        yield _sample(metrics.AGENTS, agents[name], name)
        yield _sample(metrics.SLOTS, slots[name], name)
        yield _sample(metrics.BUSY_SLOTS, busy[name], name)
        yield _sample(metrics.UTILISATION, busy[name] / slots[name], name)
