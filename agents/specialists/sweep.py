"""Works through more material than one call can take, and loses none of it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gavel.agents.prompt import batches, framed, room_left
from gavel.agents.specialists.reading import size_bytes
from gavel.agents.work import Work
from gavel.protocols.product import Source, cited

T = TypeVar("T")

# A model overlooks more in a longer batch.
MAX_BATCH_BYTES = 60_000
_OUTPUT_TOKENS_PER_DOCUMENT = 40
_NOTHING = "NONE"
_TAKE_NOTES = (
    "These are only some of the passages. List what they say that may bear on the task, one cited "
    f"finding a line. Draw no conclusion. If nothing does, reply {_NOTHING}."
)


def in_batches(work: Work, sources: Sequence[Source], room: int) -> list[list[Source]]:
    """Each fits the window, and has few enough documents for the reply to cover them all."""
    most = max(work.model.max_output_tokens // _OUTPUT_TOKENS_PER_DOCUMENT, 4)
    firsts = {source.origin: source for source in reversed(sources)}
    room = min(room, MAX_BATCH_BYTES)
    return batches(
        sources, lambda s: max(size_bytes(s) / room, (firsts[s.origin] is s) / (most + 0.5))
    )


async def in_parts(
    work: Work,
    parts: Sequence[Sequence[T]],
    prompt: Callable[[Sequence[T]], str],
    doing: str,
    system: str | None = None,
) -> list[str]:
    """A reply for each part. One whose reply is cut off is asked again in halves."""
    replies: list[str] = []
    left = list(parts)
    while left:
        part = left.pop(0)
        progress = f"{doing}, part {len(replies) + 1} of {len(replies) + 1 + len(left)}"
        reply = await work.ask(prompt(part), system=system, doing=progress)
        text = reply.message.content.strip()
        if not reply.cut_off:
            replies.append(text)
        elif len(part) > 1:
            left[:0] = [part[: len(part) // 2], part[len(part) // 2 :]]
        else:
            replies.append(text.rpartition("\n")[0] or text)
            work.warnings.append(
                "A reply was cut off at max_output_tokens; the text is incomplete."
            )
    return replies


async def take_notes(work: Work, sources: Sequence[Source]) -> list[str]:
    """Cited findings from every one of the passages."""
    parts = in_batches(work, sources, room_left(work, framed(work, _TAKE_NOTES)))
    replies = await in_parts(
        work, parts, lambda part: framed(work, work.show(part), _TAKE_NOTES), "reading"
    )
    lines = [line for reply in replies for line in reply.splitlines()]
    return list(dict.fromkeys(line for line in lines if line.strip(" .*") not in ("", _NOTHING)))


def left_out(lines: Sequence[str], text: str) -> list[str]:
    """The cited lines of whose sources the text cites none."""
    kept = set(cited(text))
    return [line for line in lines if (numbers := cited(line)) and not kept.intersection(numbers)]
