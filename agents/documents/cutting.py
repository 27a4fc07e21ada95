"""Long text into passages, cut where a reader would pause."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from gavel.agents.documents.marks import STRUCK

PASSAGE_CHARS = 1000
_SHORTEST_CHARS = 300
_LONGEST_CHARS = 1300
_HEADING_CHARS = 100
_STRUCK_CHARS = 50_000

# The best first. A line with no full stop may be a heading, so it is a poor place to end.
_PAUSES = tuple(
    re.compile(pattern)
    for pattern in (
        r"""[.!?。]["'”’)\]]?[ \t]*\n\n+""",
        r"""[.!?。]["'”’)\]]?[ \t]*\n""",
        r"\n\n(?=\S)",
        r"\n\n+",
        r"\n(?![a-z])|\n(?=[^\n]{0,200} \| )",
        r"[.!?] (?=[^a-z\d])|。",
        r"\n",
        r" \| ",
        r"\s",
    )
)


class Passage(NamedTuple):
    place: str
    text: str


class Line(NamedTuple):
    text: str
    is_heading: bool = False


class Piece(NamedTuple):
    first: int
    last: int
    """The lines that it spans, counted from 1."""
    heading: str
    """The heading under which it begins."""
    text: str


def span(unit: str, first: int, last: int) -> str:
    return f"{unit} {first}" if first == last else f"{unit}s {first}-{last}"


def plain(text: str) -> list[Line]:
    return [Line(line) for line in text.split("\n")]


def cut(lines: Sequence[Line]) -> Iterator[Piece]:
    """Every piece of a section begins with the section's heading."""
    text = "\n".join(line.text for line in lines).rstrip()
    starts = [0, *accumulate(len(line.text) + 1 for line in lines)]
    headings = [n for n, line in enumerate(lines) if line.is_heading]
    sections = [starts[n] for n in _section_starts(lines)]
    start, reopened = 0, ""
    while start < len(text):
        end = _end(text, start, sections)
        body = text[start:end].rstrip()
        if body:
            blank = body.rfind("\n", 0, len(body) - len(body.lstrip())) + 1
            first = bisect_right(starts, start + blank)
            last = bisect_right(starts, start + len(body) - 1)
            above = bisect_right(headings, first - 1)
            heading = lines[headings[above - 1]].text[:_HEADING_CHARS] if above else ""
            repeated = f"{heading}\n" if heading and not lines[first - 1].is_heading else ""
            body = reopened + body[blank:]
            # Struck words that a cut divides stay marked on both sides of it.
            is_open = body.rpartition("\n")[2].count(STRUCK) % 2
            reopened = STRUCK if is_open and STRUCK in _rest_of_line(text, end) else ""
            yield Piece(first, last, heading.strip("# "), repeated + body + reopened)
        start = end


def by_lines(lines: Sequence[Line]) -> Iterator[Passage]:
    for piece in cut(lines):
        yield Passage(span("line", piece.first, piece.last), piece.text)


def by_sections(lines: Sequence[Line]) -> Iterator[Passage]:
    """For formats that have neither pages nor lines: each `Line` is a paragraph or a table row."""
    for piece in cut(lines):
        section = f'from section "{piece.heading}", ' if piece.heading else ""
        yield Passage(section + span("paragraph", piece.first, piece.last), piece.text)


def _rest_of_line(text: str, end: int) -> str:
    return text[end - 1 : end + _STRUCK_CHARS].partition("\n")[0]


def _section_starts(lines: Sequence[Line]) -> Iterator[int]:
    after_heading = False
    for number, line in enumerate(lines):
        if line.is_heading and not after_heading:
            yield number
        if line.text.strip():
            after_heading = line.is_heading


def _end(text: str, start: int, sections: Sequence[int]) -> int:
    low, high = start + _SHORTEST_CHARS, start + PASSAGE_CHARS + 100
    if len(text) - start <= _LONGEST_CHARS:
        return len(text)
    within = bisect_right(sections, high)
    if within and sections[within - 1] > low:
        return sections[within - 1]
    for pause in _PAUSES:
        ends = [match.end() for match in pause.finditer(text, low, high)]
        if ends:
            return ends[-1]
    return high
