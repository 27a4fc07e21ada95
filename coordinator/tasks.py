"""Tasks, attempts and awards as the coordinator keeps them, and the moves that they may make."""

from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count
from typing import Literal, NamedTuple

from gavel.protocols.award import Deferred, Delivered, Role
from gavel.protocols.board import Dot
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.events import Arm, Awarded, Judged, TaskStatus
from gavel.protocols.goal import TaskSpec

Phase = Literal[
    "queued", "running", "asking", "delegating", "closed", "accepted", "rejected", "dropped"
]

TASK_MOVES: dict[TaskStatus, tuple[TaskStatus, ...]] = {
    "waiting": ("running", "done", "skipped"),  # done: taken over from the goal that was forked
    "running": ("running", "waiting", "done", "failed"),  # waiting: it split itself
}
ATTEMPT_MOVES: dict[Phase, tuple[Phase, ...]] = {
    "queued": ("running", "rejected"),  # rejected: it cannot be completed anywhere
    # queued: handed over, short of money or deferred
    "running": ("queued", "asking", "delegating", "closed"),
    "asking": ("queued",),
    "delegating": ("queued",),
    "closed": ("accepted", "rejected", "dropped"),
}


@dataclass(eq=False, slots=True)
class Attempt:
    task: "Task"
    index: int
    number: int
    """Which of the task's permitted attempts this is, from 1. A swarm's candidates share it."""
    candidate: int
    revises: "Attempt | None"
    earlier: tuple[str, ...] = ()
    """The task's `effects` when it began."""
    phase: Phase = "queued"
    awards: list[str] = field(default_factory=list)
    specialist: str | None = None
    model: str | None = None
    spent: Cost = FREE
    seconds: float = 0.0
    cached_tokens: int = 0
    fresh_tokens: int = 0
    output_tokens: int = 0
    delivered: Delivered | None = None
    judged: Judged | None = None
    progressed: bool = False
    said_before: int = 0
    """How much the user had said when it began."""
    asker: str | None = None
    """The specialist that last asked the user something, or delegated."""
    jobs: dict[str, "Task"] = field(default_factory=dict)
    """By the name of the step that delegated each."""
    losses: int = 0
    """Hand-overs since its last new step."""
    outages: int = 0
    """Calls since then that a model has refused or failed, from `waiting_since` on."""
    stalled_after: int = 0
    """How many awards the goal had made at the last of them."""
    lone_faults: int = 0
    """Those of the `outages` that followed another, though a later award had an answer between."""
    waiting_since: float = 0.0
    """In the goal's running time."""
    obstacle: Deferred | None = None
    """The last thing that stood in its way, likewise."""
    doubts: Counter[str] = field(default_factory=Counter)
    """By model, those of the `outages` that waiting may well not cure."""
    ruled_out: dict[str, str] = field(default_factory=dict)
    """The models that it has stopped waiting for, with the reason."""
    outgrew_cap: bool = False
    """It fell short even with a lowered output cap, so it waits for a larger budget."""
    short: dict[str, Cost] = field(default_factory=dict)
    """By model, the worst case of the call that it last could not afford."""

    def move(self, phase: Phase) -> None:
        assert phase in ATTEMPT_MOVES.get(self.phase, ()), (self.task.id, self.phase, phase)
        self.phase = phase

    def forget_outages(self) -> None:
        self.outages, self.lone_faults, self.obstacle = 0, 0, None
        self.doubts.clear()
        self.ruled_out.clear()

    def key_for(self, job: "Task") -> str:
        """Equal jobs are counted, but one that failed is tried again under its key."""
        own = self.task.caller.key if self.task.caller else self.task.id
        names = (ascii((own, job.skill, job.do, number)).encode() for number in count())
        keys = (sha256(name).hexdigest()[:16] for name in names)
        return next(key for key in keys if key not in self._live_keys)

    @property
    def _live_keys(self) -> set[str]:
        return {j.caller.key for j in self.jobs.values() if j.caller and j.status != "failed"}

    def effects_for_job(self) -> list[str]:
        """The awards whose `once` calls a new job might repeat.

        Those of a job that this attempt has delegated too are other work, unless that job failed.
        """
        met = self._live_keys
        found = dict.fromkeys(self.earlier)
        for job in (job for attempt in self.task.attempts for job in attempt.jobs.values()):
            assert job.caller
            for award in job.effects[job.caller.inherited :]:
                if job.caller.key in met:
                    found.pop(award, None)
                else:
                    found[award] = None
        return list(found)


class Caller(NamedTuple):
    """Where a job comes from."""

    attempt: Attempt
    base: Dot
    key: str
    inherited: int
    """How many of the job's `effects` it began with."""


@dataclass(eq=False, slots=True)
class Task:
    id: str
    role: Role
    skill: str
    do: str
    spec: TaskSpec | None = None
    needs: list["Task"] = field(default_factory=list)
    dependents: list["Task"] = field(default_factory=list)
    unmet: int = 0
    rank: int = 0
    """The length of the longest path from here to the deliverable."""
    depth: int = 0
    """How many splits and delegations it comes from."""
    row: int = 0
    """In a batch, the number of the row that it is, reviews or works for."""
    caller: Caller | None = None
    divided: bool = False
    subject: Attempt | None = None
    status: TaskStatus = "waiting"
    arm: Arm = "solo"
    review: bool = False
    attempts: list[Attempt] = field(default_factory=list)
    attempts_used: int = 0
    kept: Attempt | None = None
    reason: str = ""
    objections: tuple[str, ...] = ()
    answers: dict[str, bool] = field(default_factory=dict)
    denials: dict[str, str] = field(default_factory=dict)
    effects: list[str] = field(default_factory=list)
    """The awards in which a `once` tool was called for it, its jobs, or a task that it replaces."""
    spent: Cost = FREE
    """Its reviews included, as in `seconds`."""
    seconds: float = 0.0

    def move(self, status: TaskStatus) -> None:
        assert status in TASK_MOVES.get(self.status, ()), (self.id, self.status, status)
        self.status = status

    @property
    def is_row(self) -> bool:
        return bool(self.row) and self.role == "work" and not self.caller

    @property
    def with_callers(self) -> list["Task"]:
        return [self, *(self.caller.attempt.task.with_callers if self.caller else ())]

    @property
    def gave_up(self) -> bool:
        ends = (a.delivered for a in self.attempts if a.number == self.attempts_used)
        return self.status == "failed" and any(end and end.gave_up for end in ends)

    @property
    def is_usable(self) -> bool:
        """Whether a new task may need it. It may take up work that only the critic rejected."""
        return self.status == "done" or bool(self.objections)

    @property
    def delivered(self) -> Delivered | None:
        return self.kept.delivered if self.kept else None


@dataclass(eq=False, slots=True)
class Holding:
    """An award whose step log is open."""

    awarded: Awarded
    attempt: Attempt
    allowance: Cost
    since: float
    said_before: int
    """How much the user had said when its brief was written."""


def rank(tasks: list[Task]) -> None:
    waiting = {task: len(task.dependents) for task in tasks}
    ranked = [task for task in tasks if not task.dependents]
    for task in ranked:
        task.rank = 1 + max((dependent.rank for dependent in task.dependents), default=0)
        for need in task.needs:
            waiting[need] -= 1
            if not waiting[need]:
                ranked.append(need)
