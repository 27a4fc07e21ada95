"""Works through more material than one call can take, and loses none of it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gavel.agents.runtime.prompt import batches, framed, needed_answers, room_left
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import CutOffError, TooLongError, Work
from gavel.agents.specialists.reading import size_bytes
from gavel.protocols.product import Source, cited

T = TypeVar("T")

# A model overlooks more in a longer batch.
MAX_BATCH_BYTES = 60_000
_OUTPUT_TOKENS_PER_DOCUMENT = 40
_NOTHING = "NONE"
_TAKE_NOTES = (
    "These are only some of the passages: {} of {}, and the rest are read in other calls. List "
    "what they say that may bear on the task, one cited "
    f"finding a line. Draw no conclusion. If nothing does, reply {_NOTHING}."
)


def in_batches(work: Work, sources: Sequence[Source], room: int) -> list[list[Source]]:
    """Each fits the window, and has few enough documents for the reply to cover them all."""
    most = max(work.output_tokens // _OUTPUT_TOKENS_PER_DOCUMENT, 4)
    firsts = {source.origin: source for source in reversed(sources)}
    room = min(room, MAX_BATCH_BYTES)
    return batches(
        sources, lambda s: max(size_bytes(s) / room, (firsts[s.origin] is s) / (most + 0.5))
    )


async def in_parts(
    steps: Steps,
    parts: Sequence[Sequence[T]],
    prompt: Callable[[Sequence[T]], str],
    doing: str,
    system: str | None = None,
) -> list[str]:
    """A reply for each part. One that is too long, or whose reply is, is asked in halves."""
    replies: list[str] = []
    left = list(parts)
    while left:
        part = left.pop(0)
        progress = f"{doing}, part {len(replies) + 1} of {len(replies) + 1 + len(left)}"
        halves = [part[: len(part) // 2], part[len(part) // 2 :]] if len(part) > 1 else []
        try:
            replies.append(await steps.ask(prompt(part), instructions=system, doing=progress))
        except (TooLongError, CutOffError) as error:
            if halves:
                left[:0] = halves
            elif isinstance(error, TooLongError):
                replies.append(await steps.converse(prompt(part), instructions=system, tools=()))
            else:
                replies.append(error.text.strip().rpartition("\n")[0] or error.text.strip())
                steps.work.warnings.append(
                    "A reply was cut off at max_output_tokens; the text is incomplete."
                )
    return replies


async def take_notes(steps: Steps, sources: Sequence[Source]) -> list[str]:
    """Cited findings from every one of the passages."""
    work = steps.work
    earlier = needed_answers(work, min(work.room // 4, MAX_BATCH_BYTES))

    def prompt(part: Sequence[Source]) -> str:
        return framed(work, earlier, work.show(part), _TAKE_NOTES.format(len(part), len(sources)))

    parts = in_batches(work, sources, room_left(work, prompt(())))
    replies = await in_parts(steps, parts, prompt, "reading")
    lines = [line for reply in replies for line in reply.splitlines()]
    return list(dict.fromkeys(line for line in lines if line.strip(" .*") not in ("", _NOTHING)))


def warn_of_sections(work: Work, count: int) -> None:
    if count > 1:
        work.warnings.append(
            f"Task {work.brief.task} was written in {count} sections, each from only its part of "
            "the material. A count or a comparison in one does not cover the others."
        )


def left_out(lines: Sequence[str], text: str) -> list[str]:
    """The cited lines of whose sources the text cites none."""
    kept = set(cited(text))
    return [line for line in lines if (numbers := cited(line)) and not kept.intersection(numbers)]
