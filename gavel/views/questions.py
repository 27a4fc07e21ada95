"""Questions as those who may answer them see them, which is without the goal's text or work."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from gavel.cluster.goals.answers import MAX_REASON_CHARS
from gavel.cluster.goals.client import Loaded
from gavel.cluster.goals.questions import OpenQuestion, unanswered
from gavel.coordinator.team import Team
from gavel.protocols.award import Question as Asked
from gavel.protocols.codec import Written
from gavel.protocols.conversation import MAX_MESSAGE_CHARS
from gavel.protocols.errors import InputError
from gavel.protocols.goal import Name, not_blank
from gavel.views.goals import Allowed, Goal
from gavel.views.result import Documents, Question, question_of
from gavel.views.shape import Shape

_MAX_LISTED = 20
_Words = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=MAX_MESSAGE_CHARS),
    AfterValidator(not_blank),
]


class ListedQuestion(Question):
    goal: str
    """Its id."""
    owner: str
    metadata: dict[str, str]


class Questions(Shape):
    questions: list[ListedQuestion]


class Reply(Written, defer_build=False):
    question: Name | None = None
    reason: Annotated[str, StringConstraints(max_length=MAX_REASON_CHARS)] = ""
    """For the audit trail. The model is told why it was denied."""


class Words(Written, defer_build=False):
    question: Name | None = None
    answer: _Words


class Message(Written, defer_build=False):
    message: _Words


def takes(question: Question, *, approved: bool, text: str) -> bool:
    """Whether this kind of answer fits it. A no fits any."""
    return not approved or (question.kind == "ask") == bool(text)


def answerable(
    found: Iterable[OpenQuestion], team: Team, user: str, now: float
) -> list[ListedQuestion]:
    return [
        ListedQuestion(
            **dict(question_of(each)) | {"approvers": team.approvers(each.question)},
            goal=each.goal.id,
            owner=each.goal.owner,
            metadata=each.goal.metadata,
        )
        for each in found
        if not team.refusal(user, each.goal.owner, each.question)
        and not each.question.has_expired(now)
    ]


def meant(
    goal: Goal, own: list[ListedQuestion], named: str | None, *, approved: bool, text: str
) -> str:
    """The question that an answer is for: by default the oldest of the user's `own` that fits."""
    fitting = (question for question in own if takes(question, approved=approved, text=text))
    ids = [question.id for question in (*fitting, *own, *goal.questions)]
    if not ids:
        raise InputError(f"Goal {goal.id} has no question that waits for an answer.")
    if named is not None and named not in ids:
        listed = ", ".join(list(dict.fromkeys(ids))[:_MAX_LISTED])
        raise InputError(f"Goal {goal.id} has no open question {named!r}. It has: {listed}.")
    return named or ids[0]


def is_approver(goal: Loaded, team: Team, user: str) -> bool:
    """Of any question that the goal has had."""
    state = goal.state
    asked = [pending.question for pending in state.questions.values()]
    asked += [
        Asked(key="", why="approval", text="", specialist=entry.specialist or "")
        for entry in state.trail.entries
        if entry.action == "asked" and entry.why != "ask"
    ]
    return any(not team.refusal(user, state.submit.owner, question) for question in asked)


def for_approver(goal: Loaded, team: Team, user: str, now: float) -> Goal:
    """All is empty but what the user's own questions show too, and the status."""
    state = goal.state
    return Goal(
        id=state.id,
        status=state.status,
        owner=state.submit.owner,
        metadata=state.spec.metadata,
        questions=answerable(unanswered(goal), team, user, now),
        pending=[command.kind for command in goal.waiting],
        **dict.fromkeys(("goal", "answer", "project"), ""),
        **dict.fromkeys(("reason", "parent", "spent_usd")),
        **dict.fromkeys(("tokens", "cached_tokens", "seconds", "submitted_at", "updated_at"), 0),
        **dict.fromkeys(("files", "sources", "claims", "tasks", "effects", "warnings"), ()),
        priority=0,
        beside={},
        estimated=False,
        documents=Documents(used=[], unused=[], unreadable={}, skipped={}),
        budget=Allowed(usd=None, tokens=None, minutes=0, unpriced=()),
    )
