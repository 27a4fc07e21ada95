"""The words that put a task to a model."""

from collections.abc import Iterable

from gavel.agents.models.window import excerpt
from gavel.agents.work import Work

_MAX_LISTED_FILES = 40


def bullets(title: str, items: Iterable[object]) -> str:
    lines = [f"- {item}" for item in items]
    return "\n".join((f"{title}:", *lines)) if lines else ""


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def share(texts: list[str], total_bytes: int) -> list[str]:
    """Shorten the longest texts, and only those, until all fit."""
    fitted = list(texts)
    order = sorted(range(len(texts)), key=lambda index: len(texts[index].encode()))
    for place, index in enumerate(order):
        fitted[index] = excerpt(texts[index], max(total_bytes // (len(order) - place), 80))
        total_bytes -= len(fitted[index].encode())
    return fitted


def needed_answers(work: Work) -> str:
    answers = share([work.quote(product) for product in work.needs.values()], work.room * 3 // 5)
    return paragraphs(
        *(f"Answer of {task}:\n{text}" for task, text in zip(work.needs, answers, strict=True))
    )


def earlier_attempt(work: Work) -> str:
    """What was rejected and why, and what must not be done twice."""
    previous = work.previous and excerpt(work.quote(work.previous), work.room // 6)
    done = [
        f"{entry.tool}({entry.arguments}) -> {excerpt(entry.result.text, 300)}"
        for entry in work.recorder.done_earlier.values()
    ]
    return paragraphs(
        f"An earlier attempt answered:\n{previous}" if previous else "",
        bullets("The earlier attempt was rejected. Put this right", work.brief.feedback),
        bullets("Already done, and not to be done again", done),
    )


def requirements(work: Work) -> str:
    brief = work.brief
    return paragraphs(
        bullets("Constraints", brief.constraints),
        bullets("Success criteria", brief.criteria),
        # What an answer must contain or match is withheld: it would be copied, not worked out.
        bullets("Checks", [c for c in brief.checks if c.contains is None and c.matches is None]),
    )


def file_list(work: Work) -> str:
    paths = list(work.workspace.files)
    more = len(paths) - _MAX_LISTED_FILES
    listed = ", ".join(paths[:_MAX_LISTED_FILES]) + (f" and {more} more" if more > 0 else "")
    return f"Files: {listed}" if paths else ""


def task_prompt(work: Work, context: str = "") -> str:
    return paragraphs(
        f"Goal: {work.brief.goal}",
        file_list(work),
        needed_answers(work),
        context,
        f"Your task: {work.brief.do}",
        requirements(work),
        earlier_attempt(work),
    )
