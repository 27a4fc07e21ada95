"""The words that put a task to a model."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from gavel.agents.models.window import excerpt
from gavel.agents.work import Work

T = TypeVar("T")

_MAX_LISTED_FILES = 40
_GIVEN_ANEW = (
    "The user has changed or added these files since the earlier version. Work from them as they "
    "are now, and not from what the earlier version says of them:"
)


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


def batches(items: Iterable[T], weight: Callable[[T], float]) -> list[list[T]]:
    """Runs of items that weigh at most 1 together. A heavier item goes alone."""
    runs: list[list[T]] = []
    load = 0.0
    for item in items:
        load += weight(item)
        if not runs or load > 1:
            runs.append([])
            load = weight(item)
        runs[-1].append(item)
    return runs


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
    files, given = list(work.workspace.files), [p for n in work.needs.values() for p in n.given]
    return paragraphs(
        f"Files: {_listed(work, files)}" if files else "",
        f"{_GIVEN_ANEW} {_listed(work, given)}" if given else "",
    )


def _listed(work: Work, paths: list[str]) -> str:
    more = len(paths) - _MAX_LISTED_FILES
    listed = excerpt(", ".join(paths[:_MAX_LISTED_FILES]), max(work.room // 10, 100))
    return listed + (f" and {more} more" if more > 0 else "")


def task_prompt(work: Work, context: str = "") -> str:
    return framed(work, file_list(work), needed_answers(work), context)


def framed(work: Work, *material: str) -> str:
    """The task around this material alone, without the needs' answers."""
    return paragraphs(
        f"Goal: {work.brief.goal}",
        *material,
        f"Your task: {work.brief.do}",
        requirements(work),
        earlier_attempt(work),
    )


def room_left(work: Work, prompt: str) -> int:
    """The bytes that can be added to a prompt, with some kept for siblings' notes and framing."""
    used = len(prompt.encode()) + len(work.agent.specialist.instructions.encode())
    return max(work.room * 5 // 6 - used, work.room // 8)


def word_limit(work: Work) -> int | None:
    return min((check.max_words for check in work.brief.checks if check.max_words), default=None)
