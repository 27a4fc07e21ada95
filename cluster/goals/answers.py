"""Of the answers that race for one question, the first in the goal's inbox counts."""

from collections.abc import Sequence

from gavel.cluster.goals.client import Goals, records_of
from gavel.coordinator.team import Team
from gavel.protocols.commands import COMMAND, Answer
from gavel.protocols.config import Config
from gavel.protocols.config.users import OPERATOR
from gavel.protocols.errors import ForbiddenError, InputError
from gavel.protocols.events import RECORD, Answered, Commanded

MAX_REASON_CHARS = 1000


async def answer(
    goals: Goals,
    id: str,
    questions: Sequence[str],
    *,
    approved: bool,
    team: Team | None = None,
    user: str = OPERATOR,
    reason: str = "",
) -> int:
    """Returns the last command's sequence. Raises `InputError` if any answer does not count.

    Without a `team`, a question is for those whom the config named when it was asked.
    """
    team, sent = team or Team.of(Config()), {}
    state, _ = await goals.load(id)
    if len(reason) > MAX_REASON_CHARS:
        raise InputError(f"A reason may have {MAX_REASON_CHARS:,} characters. Shorten it.")
    for each in (each for each in questions if each in state.questions):
        asked = state.questions[each].question
        if refusal := team.refusal(user, state.submit.owner, asked):
            raise ForbiddenError(f"You may not answer question {each} of goal {id}. {refusal}")
        if approved and asked.has_expired(goals.clock()):
            raise InputError(f"Too late for goal {id}. Question {each} has expired, as a no.")
    # An answer to a question that is yet to be asked would not have been checked.
    for each in (each for each in questions if each in state.questions):
        command = Answer(question=each, approved=approved, user=user, reason=reason)
        sent[each] = await goals.command(id, command)
    first = await _first_answers(goals, id)
    lost = [
        f"Question {question} was already {'approved' if first[question][1] else 'denied'}."
        if question in first
        else f"Question {question} is no longer open."
        for question in questions
        if first.get(question) != (sent.get(question), approved)
    ]
    if lost:
        others = " The other answers count." if len(lost) < len(questions) else ""
        raise InputError(f"Too late for goal {id}. {' '.join(lost)}{others}")
    return max(sent.values())


async def _first_answers(goals: Goals, id: str) -> dict[str, tuple[int, bool]]:
    """By question, the sequence of the command that counts, and whether it approves."""
    inbox = await goals.inbox(id)
    first: dict[str, tuple[int, bool]] = {}
    answered, obeyed = None, 0
    records = records_of(goals.journal, id)
    async for event in (e async for stored in records for e in RECORD.decode(stored.body).events):
        if isinstance(event, Answered):
            answered = event
        elif isinstance(event, Commanded):
            if answered:
                first[answered.question] = (event.seq, answered.approved)
            answered, obeyed = None, event.seq
    for stored in inbox:
        if stored.seq > obeyed and isinstance(command := COMMAND.decode(stored.body), Answer):
            first.setdefault(command.question, (stored.seq, command.approved))
    return first
