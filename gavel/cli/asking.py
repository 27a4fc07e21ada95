"""Putting a goal's questions to the user at a terminal."""

import asyncio
import os
import sys

from gavel.cli.ending import with_choices
from gavel.cli.output import Output
from gavel.client.service import Service
from gavel.protocols.errors import InputError
from gavel.views.goals import Goal
from gavel.views.result import Question

_MAX_LINE_BYTES = 4096
"""A terminal passes on no longer line."""


async def put_questions(output: Output, session: Service, goal: Goal) -> bool:
    """Put the oldest of those that are this user's, until none is left. Whether any was put."""
    was_put = False
    while output.can_ask and (questions := await session.questions(goal.id)):
        question = questions[0]
        text = with_choices(question)
        is_own = not question.task or question.task.startswith("@")
        output.note(text if is_own else f"{question.task}: {text}")
        reply = await (_words if question.kind == "ask" else _yes_or_no)(output, question)
        if reply is None:
            output.note("")
            break
        (approved, words), was_put = reply, True
        try:
            said = {"text" if approved else "reason": words}
            await session.answer(goal.id, [question.id], approved=approved, **said)
        except InputError as error:
            # It may have been answered elsewhere meanwhile, and the goal has gone on.
            output.note(str(error))
    return was_put


async def _words(output: Output, question: Question) -> tuple[bool, str] | None:
    while True:
        output.note("A number, or your own words: " if question.choices else "Answer: ", end="")
        if not (line := await typed_line()):
            return None
        if words := line.strip():
            return True, chosen(question, words)


def chosen(question: Question, words: str) -> str:
    """A number stands for the choice that was listed under it, unless it is a choice itself."""
    numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    return words if words in question.choices else numbered.get(words, words)


async def _yes_or_no(output: Output, question: Question) -> tuple[bool, str] | None:
    while True:
        output.note("Approve? [y/n] (after n, you may say why) ", end="")
        if not (line := await typed_line()):
            return None
        word, _, reason = line.strip().partition(" ")
        if (word := word.lower().rstrip(",.:")) in ("n", "no"):
            return False, reason.strip()
        # "Yes, but" is no consent to the call as it stands.
        if word in ("y", "yes") and not reason:
            return True, ""


async def typed_line() -> str:
    """Empty at the end of the input."""
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
        return os.read(sys.stdin.fileno(), _MAX_LINE_BYTES).decode(errors="replace")
    except OSError:
        return ""
    finally:
        loop.remove_reader(sys.stdin)
