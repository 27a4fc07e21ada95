"""Asking the user, and giving up. A question ends the award, and a successor gets the answer."""

from collections.abc import Sequence
from typing import NoReturn

from gavel.agents.runtime.recorder import Stop, digest
from gavel.agents.runtime.work import Work
from gavel.agents.tools.tool import tool
from gavel.protocols.award import Asking, Failed, Question
from gavel.protocols.conversation import MAX_CHOICE_CHARS, MAX_CHOICES, MAX_QUESTION_CHARS, Said
from gavel.protocols.errors import InputError, StepError
from gavel.protocols.steps import ToolEnded, ToolResult

_GO_ON = "Take the likeliest reading, and state that assumption in your answer."


@tool(effect="read")
async def ask_user(work: Work, question: str, choices: list[str] | None = None) -> str:
    """Ask the user, and wait. Only for what the goal, the files and the user's words leave open,
    and where a wrong guess would waste the work. They see nothing of your work, so the question
    must stand alone. Give choices if few answers are likely."""
    asked = question_of(work, question, choices)
    if said := answer_to(work, asked):
        if said.is_declined:
            return f"The user would not answer. {said.text}".rstrip() + f"\n{_GO_ON}"
        return f"The user answered: {said.text}"
    # A swarm's other candidate may have asked the same in other words.
    if any(s.number > work.heard and s.task in (None, work.brief.task) for s in work.said):
        return "Not asked, since the user has said more. Read that, and ask again if you must."
    raise Stop(Asking(question=asked))


@tool(effect="read")
async def give_up(reason: str) -> str:
    """End your task as failed, if it cannot be done. Tell the user why, and what would help.
    Never answer as if work were done that is not."""
    if not reason.strip():
        raise ValueError("say why, for the user")
    return "Given up."


def question_of(
    work: Work, question: str, choices: Sequence[str] | None = None, name: str = ""
) -> Question:
    """A later attempt that asks the same has the same key, and so gets the same answer."""
    if not isinstance(question, str) or not 0 < len(question.strip()) <= MAX_QUESTION_CHARS:
        raise InputError(f"A question is a text of 1 to {MAX_QUESTION_CHARS:,} characters.")
    choices = choices or ()
    is_list = isinstance(choices, list | tuple) and len(choices) <= MAX_CHOICES
    if not (is_list and all(isinstance(c, str) and len(c) <= MAX_CHOICE_CHARS for c in choices)):
        raise InputError(
            f"choices is a list of at most {MAX_CHOICES} texts of {MAX_CHOICE_CHARS} characters."
        )
    brief, redact = work.brief, work.redact.written
    listed = tuple(dict.fromkeys(redact(choice.strip()) for choice in choices if choice.strip()))
    return Question(
        key=digest(brief.key or brief.task, question, listed, name),
        why="ask",
        text=redact(question.strip()),
        choices=listed,
        specialist=work.agent.specialist.name,
    )


def answer_to(work: Work, question: Question) -> Said | None:
    return next((said for said in work.said if said.key == question.key), None)


async def ask_by_code(work: Work, text: str, choices: Sequence[str], default: str | None) -> str:
    step = work.step("user", text, choices)
    question = question_of(work, text, choices, step)

    async def take() -> ToolResult:
        if recorded := work.recorder.replayed_call(step):
            return recorded
        if (said := answer_to(work, question)) is None and work.brief.ask:
            raise Stop(Asking(question=question))
        has_answer = said is not None and not said.is_declined
        result = ToolResult(text=said.text if said else "", failed=not has_answer)
        _, arguments = work.call_of(ask_user.name, {"question": text, "choices": choices})
        ended = ToolEnded(step=step, tool=ask_user.name, arguments=arguments, result=result)
        return await work.recorder.stand_in(ended)

    result = await work.scheduler.step(step, take)
    if not result.failed:
        return result.text
    if default is not None:
        work.warnings.append(f"Nobody answered {question.text!r}, so {default!r} was assumed.")
        return default
    why = "The user would not answer" if work.brief.ask else "The goal has no `ask: true` to ask"
    raise StepError(f"{why}: {question.text} {result.text}".rstrip(), result.text, denied=True)


async def end_unfinished(work: Work, reason: str) -> NoReturn:
    work.gave_up = f"The {work.agent.specialist.name} gave up: {reason.strip()}"
    await work.scheduler.end(Failed(reason=work.gave_up))
