"""Of the answers that race for one question, the first in the goal's inbox counts."""

from collections.abc import Sequence

from gavel.cluster.goals.client import Goals
from gavel.protocols.commands import COMMAND, Answer
from gavel.protocols.errors import InputError
from gavel.protocols.events import RECORD, Answered, Commanded


async def answer(goals: Goals, id: str, questions: Sequence[str], *, approved: bool) -> int:
    """Returns the last command's sequence. Raises `InputError` if any answer does not count."""
    sent = {q: await goals.command(id, Answer(question=q, approved=approved)) for q in questions}
    first = await _first_answers(goals, id)
    lost = [
        f"Question {question} was already {'approved' if first[question][1] else 'denied'}."
        if question in first
        else f"Question {question} is no longer open."
        for question, seq in sent.items()
        if first.get(question) != (seq, approved)
    ]
    if lost:
        others = " The other answers count." if len(lost) < len(sent) else ""
        raise InputError(f"Too late for goal {id}. {' '.join(lost)}{others}")
    return max(sent.values())


async def _first_answers(goals: Goals, id: str) -> dict[str, tuple[int, bool]]:
    """By question, the sequence of the command that counts, and whether it approves."""
    inbox, records = await goals.read(id)
    first: dict[str, tuple[int, bool]] = {}
    answered, obeyed = None, 0
    for event in (event for stored in records for event in RECORD.decode(stored.body).events):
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
