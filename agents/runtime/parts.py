"""What a model is shown only a part of. It is told so, and the user is if it never reads on."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import accumulate

from gavel.agents.models.window import excerpt
from gavel.protocols.product import Source

_LEAST_CONTEXT_CHARS, _MOST_CONTEXT_CHARS = 30, 200
_MAX_HEADING_CHARS = 80
_MIN_SHARE_BYTES = 80
_BETWEEN = "\n\n"


class Weight(IntEnum):
    """What follows if the model never reads the rest."""

    AID = 0
    """Nothing: the work may well be right without it."""
    INPUT = 1
    """The user is told."""
    VITAL = 2
    """The attempt fails."""


def share(texts: Sequence[str], total_bytes: int) -> list[str]:
    """Shorten the longest texts, and only those, until all fit."""
    fitted = list(texts)
    order = sorted(range(len(texts)), key=lambda index: len(texts[index].encode()))
    for place, index in enumerate(order):
        own = max(total_bytes // (len(order) - place), _MIN_SHARE_BYTES)
        fitted[index] = excerpt(texts[index], own)
        total_bytes -= len(fitted[index].encode())
    return fitted


@dataclass
class Part:
    what: str
    sections: Sequence[str]
    shown_chars: int
    weight: Weight
    is_listed: bool = True
    """Whether the prompt names it. A tool's result says so itself."""
    searched: bool = False
    pages: dict[int, int] = field(default_factory=dict)
    """The characters read on, by offset."""

    @property
    def whole(self) -> str:
        return _BETWEEN.join(self.sections)

    @property
    def is_read(self) -> bool:
        paged = reach = 0
        for start, length in sorted(self.pages.items()):
            paged += max(start + length - max(start, reach), 0)
            reach = max(reach, start + length)
        return self.searched or self.shown_chars + paged >= len(self.whole)

    def __str__(self) -> str:
        return f"{self.what}: about {self.shown_chars:,} of {len(self.whole):,} characters"

    def page(self, offset: int, max_bytes: int) -> str:
        whole = self.whole
        data = whole[offset : offset + max_bytes].encode(errors="replace")
        text = data[:max_bytes].decode(errors="ignore")
        return f"Characters {offset} to {offset + len(text)} of {len(whole)}:\n{text}"

    def find(self, wanted: str, offset: int, max_bytes: int) -> str:
        """The matches from `offset` on that fit, and then the count of all."""
        whole = self.whole
        matches = [m.start() for m in re.finditer(re.escape(wanted), whole, re.IGNORECASE)]
        starts = [0, *accumulate(len(section) + len(_BETWEEN) for section in self.sections)]
        # Many matches are shown with less around each, so that more of them fit.
        each = max_bytes // (3 * len(matches) or 1)
        context = min(max(each, _LEAST_CONTEXT_CHARS), _MOST_CONTEXT_CHARS)
        lines = []
        for at in matches:
            if at < offset:
                continue
            if max_bytes <= 0:
                lines.append(f"More matches follow from offset {at}.")
                break
            index = bisect_right(starts, at) - 1
            offset = min(at + len(wanted) + context, starts[index + 1])
            heading = self.sections[index][:_MAX_HEADING_CHARS].partition("\n")[0]
            under = f" under {heading!r}" if len(self.sections) > 1 else ""
            text = whole[max(at - context, starts[index]) : offset]
            lines.append(f"At {at}{under}: {text.rstrip()}")
            max_bytes -= len(lines[-1].encode(errors="replace"))
        holders = len({bisect_right(starts, at) for at in matches})
        among = f", in {holders} of its {len(self.sections)} sections" * (len(self.sections) > 1)
        return "\n".join((*lines, f"In the whole text it occurs {len(matches)} times{among}."))


class Parts:
    def __init__(self) -> None:
        self.cut: dict[str, Part] = {}
        """By the name that `read_more` takes."""
        self._passages: dict[str, set[Source]] = {}
        self._seen: set[Source] = set()

    def show(self, name: str, what: str, texts: Sequence[str], room: int, weight: Weight) -> str:
        """The texts one after another, whole if they fit in `room` bytes."""
        whole = shown = _BETWEEN.join(texts)
        if len(whole.encode(errors="replace")) > room:
            fitted = share(texts, room - len(_BETWEEN) * len(texts))
            shown = excerpt(_BETWEEN.join(fitted), max(room, _MIN_SHARE_BYTES))
        if shown == whole:
            self.cut.pop(name, None)
        else:
            self.add(name, Part(what, texts, len(shown), weight))
        return shown

    def add(self, name: str, part: Part) -> None:
        """A text that grows, such as the notes, keeps what was read of it."""
        if old := self.cut.get(name):
            part.searched, part.pages = old.searched, old.pages
            part.weight = max(part.weight, old.weight)
        self.cut[name] = part

    def note_reading(self, name: str, offset: int, find: str, result: str) -> None:
        if part := self.cut.get(name):
            part.searched |= bool(find)
            if not find:
                part.pages[max(offset, 0)] = len(result.partition("\n")[2])

    def draw_on(self, sources: Iterable[Source]) -> None:
        """Passages that the answer might be in."""
        for source in sources:
            self._passages.setdefault(source.origin, set()).add(source)

    def see(self, sources: Iterable[Source]) -> None:
        self._seen.update(source for source in sources if not source.recalled)

    @property
    def passages(self) -> str:
        """How many of them the model has been shown, unless that is all."""
        # By origin, since a passage that was shown may have had a secret taken out.
        seen = sum(source.origin in self._passages for source in self._seen)
        total = sum(map(len, self._passages.values()))
        return f"{seen:,} of {total:,} passages" if seen < total else ""

    def for_model(self) -> str:
        lines = [
            f'- {part}. Use read_more(result="{name}").'
            for name, part in self.cut.items()
            if part.is_listed
        ]
        title = "You are shown only part of these. Read the rest before you count, or rule out:"
        return "\n".join((title, *lines)) if lines else ""

    def unread(self, weight: Weight) -> list[str]:
        found = [str(p) for p in self.cut.values() if p.weight is weight and not p.is_read]
        if weight is Weight.INPUT and self._passages and self.passages:
            found.append(f"the sources: {self.passages}")
        return found
