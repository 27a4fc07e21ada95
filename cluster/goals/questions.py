"""The open questions of all goals. A paused goal is in no coordinator's hands, so a mark finds it.

A goal is marked before its question is journalled, and until it rests with none.
"""

from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import NamedTuple

from gavel.cluster.goals.client import DamagedError, Loaded, catch_up, with_inbox
from gavel.cluster.goals.slices import side_by_side
from gavel.coordinator.state import GoalState
from gavel.coordinator.trail import News
from gavel.protocols import subjects
from gavel.protocols.award import Question
from gavel.protocols.codec import Codec
from gavel.protocols.commands import COMMAND, Answer
from gavel.protocols.errors import NewerFormatError
from gavel.protocols.events import SUMMARY
from gavel.protocols.ports import Clock, Journal, Stored, readable
from gavel.protocols.project import Project

_MARK: Codec[None] = Codec(None)
_ROUNDS_TO_RECOUNT = 10


class Asker(NamedTuple):
    """What a question's reader is told of its goal."""

    id: str
    owner: str
    metadata: dict[str, str]
    project: str


class OpenQuestion(NamedTuple):
    goal: Asker
    id: str
    task: str | None
    question: Question


async def mark_asking(journal: Journal, goal: str) -> None:
    await journal.append(subjects.asking(goal), _MARK.encode(None), after=None)


def unanswered(goal: Loaded) -> list[OpenQuestion]:
    """Without those that a command has settled which no coordinator has obeyed yet."""
    state, waiting = goal
    answered = {command.question for command in waiting if isinstance(command, Answer)}
    asker = Asker(state.id, state.submit.owner, state.spec.metadata, state.project.folder)
    return [
        OpenQuestion(asker, id, attempt.task.id if attempt else None, question)
        for id, (question, attempt) in state.questions.items()
        if id not in answered and not goal.is_cancelled
    ]


async def mark_the_old(journal: Journal) -> None:
    if not await journal.last(subjects.MARKED):
        filed = (readable(SUMMARY, s) for s in await journal.read(subjects.summary(subjects.ANY)))
        async for goal in _loaded(journal, [s.id for s in filed if s and s.status == "paused"]):
            if goal.state.questions:
                await mark_asking(journal, goal.state.id)
        await journal.append(subjects.MARKED, _MARK.encode(None), after=None)


async def _marked(journal: Journal) -> list[str]:
    await mark_the_old(journal)
    marks = await journal.read(subjects.asking(subjects.ANY))
    return [subjects.last_token(mark.subject) for mark in marks]


async def _loaded(journal: Journal, ids: list[str]) -> AsyncGenerator[Loaded]:
    async def load(id: str) -> Loaded | None:
        inbox = await journal.read(subjects.inbox(id))
        with suppress(DamagedError, NewerFormatError):
            await catch_up(journal, state := GoalState(id))
            return with_inbox(state, inbox)
        return None

    async for goal in side_by_side(ids, load):
        if goal and not goal.state.deleted:
            yield goal


def oldest_first(found: list[OpenQuestion]) -> list[OpenQuestion]:
    return sorted(found, key=lambda each: each.question.asked_at)


async def open_questions(journal: Journal) -> list[OpenQuestion]:
    """Of every project, for one who asks once."""
    goals = _loaded(journal, await _marked(journal))
    return oldest_first([each async for goal in goals for each in unanswered(goal)])


class Questions:
    """What a leading coordinator keeps of them."""

    def __init__(self, journal: Journal, project: Project, clock: Clock) -> None:
        self._journal, self._project, self._clock = journal, project, clock
        self._open: dict[str, dict[str, Question]] = {}
        self._rounds = 0

    @property
    def count(self) -> int:
        return sum(map(len, self._open.values()))

    async def recall(self) -> None:
        async for goal in _loaded(self._journal, await _marked(self._journal)):
            if self._project.covers(goal.project.folder):
                found = {each.id: each.question for each in unanswered(goal)}
                self._open.setdefault(goal.state.id, found)

    async def note(self, goal: str, news: News) -> None:
        if news.questions and any(entry.action == "asked" for entry in news.entries):
            await mark_asking(self._journal, goal)
        self._open[goal] = news.questions
        if not news.questions:
            del self._open[goal]

    async def spent_mark(self, state: GoalState) -> Stored | None:
        """The mark that a resting goal no longer needs."""
        has_asked = any(entry.action == "asked" for entry in state.trail.entries)
        if state.questions or not has_asked:
            return None
        return await self._journal.last(subjects.asking(state.id))

    async def expire(self) -> None:
        """By a command like any other answer, so that of the two the first counts."""
        self._rounds += 1
        if self._open and not self._rounds % _ROUNDS_TO_RECOUNT:
            # A paused goal is deleted without its coordinator.
            known, marks = set(self._open), await self._journal.read(subjects.asking(subjects.ANY))
            for goal in known - {subjects.last_token(mark.subject) for mark in marks}:
                self._open.pop(goal, None)
        for goal, questions in list(self._open.items()):
            for id in [id for id, asked in questions.items() if asked.has_expired(self._clock())]:
                no = Answer.by_expiry(id)
                await self._journal.append(subjects.inbox(goal), COMMAND.encode(no), after=None)
                del questions[id]
