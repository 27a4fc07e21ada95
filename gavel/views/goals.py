"""Goals and their user, as the API shows them. Times are seconds since the epoch."""

from collections.abc import Sequence

from gavel.coordinator.state import GoalState
from gavel.intake.dollar_caps import Caps, goal_caps
from gavel.protocols.commands import Command
from gavel.protocols.config.limits import LimitsConfig
from gavel.protocols.events import GoalStatus, Summary
from gavel.views.result import Result, result_of
from gavel.views.shape import Shape


class Allowed(Shape):
    usd: float | None
    """Null if dollars do not cap all of the spending, because a model has no known price."""
    tokens: int | None
    """Null if dollars alone cap it."""
    minutes: float


class Goal(Result):
    """The fields of `gavel result --json`, and what was asked for."""

    goal: str
    owner: str
    parent: str | None
    submitted_at: float
    updated_at: float
    budget: Allowed
    pending: list[str]
    """Commands that are recorded, and that no coordinator has obeyed yet."""


class ListedGoal(Shape):
    id: str
    goal: str
    """Its first 300 characters."""
    owner: str
    project: str
    """On one machine, the folder of the goal's project. Empty if it has none."""
    status: GoalStatus
    reason: str | None
    submitted_at: float
    updated_at: float
    spent_usd: float | None
    tokens: int
    seconds: float


class GoalList(Shape):
    goals: list[ListedGoal]
    next: float | None
    """Pass it as `before` for older goals."""


class Spent(Shape):
    usd: float
    tokens: int


class Me(Shape):
    name: str
    admin: bool
    project: str
    """Under `gavel up`, the folder of the project that is served."""
    limits: LimitsConfig
    default_budget: Allowed
    today: Spent
    """The user's spending since 00:00 UTC, without calls that are under way."""
    models: list[str]
    max_body_mb: float


def allowed(caps: Caps) -> Allowed:
    return Allowed(usd=caps.usd, tokens=caps.tokens, minutes=caps.seconds / 60)


def goal_of(state: GoalState, waiting: Sequence[Command]) -> Goal:
    return Goal(
        **dict(result_of(state, waiting)),
        goal=state.spec.goal,
        owner=state.submit.owner,
        parent=state.submit.parent,
        submitted_at=state.submit.at,
        updated_at=state.at,
        budget=allowed(goal_caps(state)),
        pending=[command.kind for command in waiting],
    )


def listed(entry: Summary) -> ListedGoal:
    return ListedGoal(
        **entry.model_dump(exclude={"spent", "priced", "scored"}),
        spent_usd=entry.spent.usd if entry.priced else None,
        tokens=entry.spent.tokens,
    )
