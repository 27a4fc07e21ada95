"""A goal's story, by task, attempt and award. The command, the clients and the page render this."""

import re
from copy import copy

from gavel.cluster.goals.client import Goals, Loaded, catch_up, with_inbox
from gavel.cluster.goals.row_ends import SpooledEnds
from gavel.coordinator import tasks as held
from gavel.coordinator.state import GoalState
from gavel.protocols import events as ev
from gavel.protocols.award import Role
from gavel.protocols.errors import InputError
from gavel.protocols.steps import Entry, Prompts
from gavel.protocols.subjects import ANY
from gavel.views.awards import Award, Recorded, award_of
from gavel.views.events import Event, Narrator
from gavel.views.goals import Goal, goal_of
from gavel.views.result import TaskOutcome, task_outcome
from gavel.views.shape import Shape
from gavel.views.steps import Spent, spent_of

_MAX_LISTED = 20


class Verdict(Shape):
    verdict: str
    by: str
    success: bool | None
    """For the bidder's record. Null if nothing was verified, or the fault was not its own."""
    reasons: tuple[str, ...]
    score: float


class Repair(Shape):
    """Damage to a replica of the board, and how it was mended."""

    holder: str
    cause: str
    rolled_back_to: int
    bad_checkpoints: int
    repaired_by: str
    voters: tuple[str, ...]


class Attempt(Shape):
    number: int
    """From 1. A swarm's candidates share it."""
    candidate: int
    phase: held.Phase | str
    specialist: str | None
    model: str | None
    spent: Spent
    seconds: float
    answer: str | None
    files: list[str]
    failures: tuple[str, ...]
    """What the checks found."""
    verdict: Verdict | None
    awards: list[Award]


class Task(TaskOutcome):
    role: Role | str
    skill: str
    do: str
    needs: list[str]
    reviews: str | None
    """For a review, the task that it judges."""
    final: bool
    strategy: ev.Arm | str
    criteria: tuple[str, ...]
    checks: list[str]
    spent: Spent
    attempts: list[Attempt]


class GoalTrace(Goal):
    tasks: list[Task]  # type: ignore[assignment]
    repairs: list[Repair]
    events: list[Event]
    time: dict[str, float]
    """Its seconds since submission, by what they went on. Empty if its steps have no times."""


class Trace:
    goal: Loaded

    def __init__(self, id: str) -> None:
        self.state = GoalState(id, SpooledEnds())
        self.logs: dict[str, list[Entry]] = {}
        """By award. Only the steps that are put here are shown."""
        self.awards: dict[held.Attempt, list[Recorded]] = {}
        self.events: list[Event] = []
        self.repairs: list[Repair] = []
        self._narrate = Narrator(self.state)
        self._open: dict[str, Recorded] = {}

    @classmethod
    async def read(cls, goals: Goals, id: str, task: str | None = None) -> "Trace":
        """With no `logs`. A batch keeps the tasks of its latest rows, and of this one."""
        trace, inbox = cls(id), await goals.inbox(id)
        trace.state.wanted_row = int(task) if task and re.fullmatch("[0-9]{1,9}", task) else 0
        await catch_up(goals.journal, trace.state, see=trace.see)
        trace.goal = with_inbox(trace.state, inbox)
        return trace

    @property
    def award_ids(self) -> list[str]:
        """Those whose step logs can be shown."""
        own = (recorded.awarded.award for each in self.awards.values() for recorded in each)
        return list(own) if self.state.rows else [ANY]

    def see(self, event: ev.Event) -> None:
        """Give it each event just after the event has been applied to its state."""
        if told := self._narrate(event):
            self.events.append(told)
        match event:
            case ev.Awarded():
                holding = self.state.holdings[event.award]
                recorded = Recorded(event, self.state.at, holding, holding.attempt.seconds)
                self._open[event.award] = recorded
                self.awards.setdefault(holding.attempt, []).append(recorded)
            case ev.Closed():
                recorded = self._open.pop(event.award)
                seconds = recorded.holding.attempt.seconds - recorded.seconds_before
                recorded.tally, recorded.ended_at = event.tally, recorded.at + seconds
            case ev.Stopped():
                for recorded in (self._open[award] for award in self.state.written_off):
                    recorded.ended_at = recorded.at + max(self.state.at - recorded.holding.since, 0)
            case ev.Taken():
                self.awards = {
                    a: r for a, r in self.awards.items() if a.task.id in self.state.tasks
                }
            case ev.Repaired():
                self.repairs.append(Repair(**dict(event.incident)))

    def with_logs(self, logs: dict[str, list[Entry]]) -> "Trace":
        """Leaves this one, which may be shared, as it is."""
        other = copy(self)
        other.logs = logs
        return other

    def view(self, only: str | None, *, prompts: bool) -> GoalTrace:
        if only is not None and only not in self.state.tasks:
            names = ", ".join(list(self.state.tasks)[:_MAX_LISTED])
            raise InputError(f"Goal {self.state.id} has no task {only!r}. It has: {names}.")
        tasks = self.tasks(only)
        awards = (award for task in tasks for tried in task.attempts for award in tried.awards)
        for step in () if prompts else (step for award in awards for step in award.steps):
            step.prompt = []
        is_timed = any(getattr(entry, "at", 0) for log in self.logs.values() for entry in log)
        time = self.state.time_use.seconds if is_timed else {}
        goal = dict(goal_of(*self.goal)) | {"tasks": tasks}
        return GoalTrace(**goal, repairs=self.repairs, events=self.events, time=time)

    def tasks(self, only: str | None = None) -> list[Task]:
        """All of them, planning and reviews too, or `only` one with its reviews."""
        return [
            self.task(task.id)
            for task in self.state.tasks.values()
            if only in (None, task.id, task.subject.task.id if task.subject else None)
        ]

    def task(self, id: str) -> Task:
        state, task = self.state, self.state.tasks[id]
        return Task(
            **task_outcome(state, task),
            role=task.role,
            skill=task.skill,
            do=task.do,
            needs=[need.id for need in task.needs],
            reviews=task.subject.task.id if task.subject else None,
            final=id in state.finals,
            strategy=task.arm,
            criteria=task.spec.criteria if task.spec else (),
            checks=[str(check) for check in state.checks(task)],
            spent=spent_of(task.spent, state.priced),
            attempts=[self._attempt(attempt) for attempt in task.attempts],
        )

    def _attempt(self, attempt: held.Attempt) -> Attempt:
        delivered = attempt.delivered
        awards, prompts = self.awards.get(attempt, ()), Prompts()
        return Attempt(
            number=attempt.number,
            candidate=attempt.candidate,
            phase=attempt.phase,
            specialist=attempt.specialist,
            model=attempt.model,
            spent=spent_of(attempt.spent, self.state.priced),
            seconds=attempt.seconds,
            answer=delivered.product.text if delivered else None,
            files=list(delivered.product.files) if delivered else [],
            failures=delivered.failures if delivered else (),
            verdict=Verdict(**dict(attempt.judged)) if attempt.judged else None,
            awards=[award_of(a, self.logs.get(a.awarded.award, ()), prompts) for a in awards],
        )
