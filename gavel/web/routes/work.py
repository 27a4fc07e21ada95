"""How a goal's work went: the task graph with its awards, and one task in full."""

from typing import Literal

from fastapi import APIRouter

from gavel.coordinator.deliverable import shown_status
from gavel.coordinator.state import GoalState
from gavel.coordinator.tasks import Attempt, Phase, Task
from gavel.protocols import events as ev
from gavel.protocols import steps, subjects
from gavel.protocols.award import Deferred, Failed, Role
from gavel.protocols.cost import Cost
from gavel.views.shape import Shape
from gavel.views.steps import Step, steps_of
from gavel.views.story import Spell, Story
from gavel.web.context import TheContext, TheUser
from gavel.web.errors import RefusedError

router = APIRouter(prefix="/goals", include_in_schema=False)


class Spending(Shape):
    spent_usd: float | None
    """Null if a price is unknown."""
    tokens: int


class TaskNode(Spending):
    id: str
    role: Role
    skill: str
    do: str
    needs: list[str]
    reviews: str | None
    """For a review, the task that it judges."""
    final: bool
    status: ev.TaskStatus
    reason: str | None
    specialist: str | None
    model: str | None
    attempts: int
    seconds: float


class Award(Spending):
    id: str
    task: str
    attempt: int
    """The index in the task's `history`."""
    agent: str
    specialist: str
    model: str
    started_at: float
    ended_at: float | None = None
    outcome: (
        Literal["delivered", "split", "failed", "short", "asking", "deferred", "sealed"] | None
    ) = None
    reason: str | None = None
    phase: Phase
    """Where its attempt stands now."""


class Graph(Shape):
    tasks: list[TaskNode]
    awards: list[Award]
    now: float
    """The server's time, for awards that are still open."""


class Bid(Shape):
    specialist: str
    model: str
    won: bool
    score: float
    terms: dict[str, float]
    """The weighted parts that add up to the score."""
    expected_usd: float | None
    passed_over: str | None


class FullAward(Award):
    why: str
    """Why the winner won."""
    bids: list[Bid]
    steps: list[Step]


class Verdict(Shape):
    verdict: Literal["accepted", "rejected", "dropped"]
    by: Literal["checks", "critic", "vote", "coordinator"]
    reasons: list[str]


class FullAttempt(Spending):
    number: int
    """From 1. A swarm's candidates share it."""
    phase: Phase
    specialist: str | None
    model: str | None
    seconds: float
    answer: str | None
    files: list[str]
    failures: list[str]
    """What the checks found."""
    verdict: Verdict | None
    awards: list[FullAward]


class FullTask(TaskNode):
    strategy: ev.Arm
    criteria: list[str]
    checks: list[str]
    answer: str | None
    objections: list[str]
    history: list[FullAttempt]


@router.get("/{id}/tasks")
async def graph(id: str, context: TheContext, user: TheUser) -> Graph:
    """Every task, planning and reviews too, and every award with its times."""
    story = await context.story(user, id)
    awards = [_award(attempt, spell) for attempt, own in story.spells.items() for spell in own]
    return Graph(
        tasks=[_node(story.state, task) for task in story.state.tasks.values()],
        awards=sorted(awards, key=lambda award: award.started_at),
        now=context.goals.clock(),
    )


@router.get("/{id}/tasks/{task:path}")
async def task(id: str, context: TheContext, user: TheUser, task: str) -> FullTask:
    """A task's attempts, each with its bids, steps, checks and cost."""
    story = await context.story(user, id)
    state = story.state
    found = state.tasks.get(task)
    if found is None:
        raise RefusedError(404, f"Goal {state.id} has no task {task!r}. See its /tasks.")
    for attempt in found.attempts:
        for spell in story.spells.get(attempt, ()):
            subject = subjects.steps(state.id, spell.awarded.award)
            spell.log = steps.entries(await context.link.journal.read(subject))
    return FullTask(
        **dict(_node(state, found)),
        strategy=found.arm,
        criteria=list(found.spec.criteria) if found.spec else [],
        checks=[str(check) for check in state.checks(found)],
        answer=found.delivered.product.text if found.delivered else None,
        objections=list(found.objections),
        history=[_attempt(story, attempt) for attempt in found.attempts],
    )


def _award(attempt: Attempt, spell: Spell) -> Award:
    awarded, tally = spell.awarded, spell.tally
    spent, outcome = (tally.spent, tally.outcome) if tally else (Cost(), None)
    return Award(
        **awarded.model_dump(include={"task", "attempt", "agent", "specialist", "model"}),
        id=awarded.award,
        started_at=spell.at,
        ended_at=spell.ended_at,
        outcome=outcome.kind if outcome else None,
        reason=outcome.reason if isinstance(outcome, Failed | Deferred) else None,
        phase=attempt.phase,
        spent_usd=spent.usd if awarded.priced else None,
        tokens=spent.tokens,
    )


def _node(state: GoalState, task: Task) -> TaskNode:
    awarded = [attempt for attempt in task.attempts if attempt.specialist]
    shown = task.kept or (awarded[-1] if awarded else None)
    return TaskNode(
        id=task.id,
        role=task.role,
        skill=task.skill,
        do=task.do,
        needs=[need.id for need in task.needs],
        reviews=task.subject.task.id if task.subject else None,
        final=task.id in state.finals,
        status=shown_status(state, task),
        reason=task.reason or None,
        specialist=shown.specialist if shown else None,
        model=shown.model if shown else None,
        attempts=max((attempt.number for attempt in awarded), default=0),
        seconds=task.seconds,
        spent_usd=task.spent.usd if state.priced else None,
        tokens=task.spent.tokens,
    )


def _attempt(story: Story, attempt: Attempt) -> FullAttempt:
    state, delivered, judged = story.state, attempt.delivered, attempt.judged
    return FullAttempt(
        number=attempt.number,
        phase=attempt.phase,
        specialist=attempt.specialist,
        model=attempt.model,
        seconds=attempt.seconds,
        spent_usd=attempt.spent.usd if state.priced else None,
        tokens=attempt.spent.tokens,
        answer=delivered.product.text if delivered else None,
        files=list(delivered.product.files) if delivered else [],
        failures=list(delivered.failures) if delivered else [],
        verdict=Verdict.model_validate(judged, from_attributes=True) if judged else None,
        awards=[
            FullAward(
                **dict(_award(attempt, spell)),
                why=spell.why,
                bids=_bids(spell.awarded),
                steps=steps_of(spell.log, priced=spell.awarded.priced),
            )
            for spell in story.spells.get(attempt, ())
        ],
    )


def _bids(awarded: ev.Awarded) -> list[Bid]:
    names = ("capability", "success", "idleness", "cheapness", "exploration", "quickness")
    return [
        Bid(
            specialist=bid.specialist,
            model=bid.model,
            won=(bid.specialist, bid.model) == (awarded.specialist, awarded.model),
            score=bid.score,
            terms={name: getattr(bid, name) for name in names},
            expected_usd=None if bid.expected_nano_usd is None else Cost(bid.expected_nano_usd).usd,
            passed_over=bid.passed_over or None,
        )
        for bid in sorted(awarded.bids, key=lambda bid: -bid.score)
    ]
