"""Divides a document into slides, and finds each thing a place and a size at which it fits.

Pandoc's own slides are not measured, and start a new one at each picture. Lengths are in points.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

from gavel.agents.documents.rendering import look, tables
from gavel.agents.documents.rendering.document import Document
from gavel.agents.documents.rendering.outline import Item, Line, outline
from gavel.agents.documents.rendering.tree import Node, ems, node, text_of, words
from gavel.protocols.errors import InputError


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


WIDTH, HEIGHT = 960, 540
TITLE = Box(54, 26, 852, 72)
BODY = Box(54, 130, 852, 368)
COVER_TITLE, COVER_TEXT = Box(80, 120, 800, 170), Box(80, 326, 800, 160)
INDENT, SOURCE_POINTS = 30, 11
LEADING, SPACE_EMS = 1.2, 0.7
_GAP, _MAX_AIR = 18, 20
_SIZES = (24, 22, 20, 18, 16, 14)
_CONTINUED_SIZE = 16
_LEAST_VISUAL = 210
_MAX_SLIDES = 200
_RULE = node("HorizontalRule")
_NOTES = re.compile(r"(?:speaker )?notes: *", re.IGNORECASE)

Group = list[Line] | list[Node]
"""Lines that share a text box, one table, or pictures and charts side by side."""


class Placed(NamedTuple):
    group: Group
    box: Box
    points: float
    air: float = 0
    """Added to each paragraph or row, so that a little text does not huddle at the top."""


@dataclass
class Slide:
    title: list[Node]
    items: list[Item] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_cover: bool = False
    placed: list[Placed] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    """The numbers of the sources that it lists."""


def slides_of(document: Document) -> list[Slide]:
    written = list(_divided(list(outline(document.blocks))))
    slides: list[Slide] = []
    for slide in written:
        parts = [slide] if slide.is_cover else list(_fitted(slide))
        if len(parts) > 1:
            document.remarks.append(
                f"Slide {len(slides) + 1} ({text_of(slide.title)[:60]}) is too full, and "
                f"became {len(parts)} slides. Shorten it if their number matters."
            )
        slides += parts
        if len(slides) > _MAX_SLIDES:
            raise InputError(f"It is over the limit of {_MAX_SLIDES} slides.")
    if document.cited and not _list_at_foot(slides[-1], document):
        lines: list[Item] = [Line(document.source_entry(number)) for number in document.cited]
        numbers = iter(document.cited)
        for part in _fitted(Slide(words("Sources"), lines), _SIZES[-1:]):
            slides.append(replace(part, sources=[next(numbers) for _ in part.items]))
    return slides


def _divided(items: list[Item]) -> Iterator[Slide]:
    levels = [item.heading for item in items if isinstance(item, Line) and item.heading]
    ones, top = levels.count(1), max(min(levels[1:], default=2), 2)
    if items.count(_RULE) + 1 >= ones >= max(levels.count(2), 3):
        top = 1  # each slide has its # and its ---, so a ## is a line on one
    slides: list[Slide] = []
    is_open = in_notes = False
    for index, item in enumerate(items):
        is_subtitle = index == 1 and any(s.is_cover for s in slides) and _ends_slide(items[2:3])
        if item == _RULE:
            is_open = in_notes = False
        elif isinstance(item, Line) and (
            0 < item.heading <= (1 if is_subtitle else top)
            if is_open
            else item.heading or _is_bold(item)
        ):
            slides.append(Slide(item.inlines, is_cover=item.heading == 1))
            is_open, in_notes = True, False
        else:
            slides += [] if is_open else [Slide([])]
            is_open = True
            shown: Item | None = item
            if isinstance(item, Line):
                shown, note = (None, _said(item)) if in_notes else _without_notes(item)
                slides[-1].notes += [note] if note else []
                in_notes = in_notes or note is not None
            slides[-1].items += [shown] if shown else []
    for index, slide in enumerate(slides):
        lines = [item for item in slide.items if isinstance(item, Line) and not item.depth]
        is_brief = text_height(lines, COVER_TEXT.width, 20) <= COVER_TEXT.height
        may_have_text = index == 0 or ones < levels.count(2)
        is_bare = len(lines) == len(slide.items) and is_brief and (may_have_text or not lines)
        yield replace(slide, is_cover=slide.is_cover and is_bare)


def _ends_slide(items: list[Item]) -> bool:
    return any(item.heading == 1 if isinstance(item, Line) else item == _RULE for item in items)


def _is_bold(line: Line) -> bool:
    return not line.depth and [each["t"] for each in line.inlines] == ["Strong"]


def _said(line: Line) -> str:
    return f"{line.marker} {text_of(line.inlines)}".strip()


def _without_notes(line: Line) -> tuple[Line | None, str | None]:
    """The notes may begin in mid-paragraph, when no empty line comes before them."""
    for index in range(len(line.inlines)):
        starts_line = line.inlines[index - 1]["t"] == "LineBreak" if index else not line.marker
        if starts_line and not line.is_code:
            rest = text_of(line.inlines[index:])
            if start := _NOTES.match(rest):
                before = line._replace(inlines=line.inlines[: index - 1]) if index else None
                return before, rest[start.end() :]
    return line, None


def _fitted(slide: Slide, sizes: Sequence[float] = _SIZES) -> Iterator[Slide]:
    """Smaller type is tried first, and then more slides."""
    if placed := _largest(slide.items, BODY, sizes):
        yield replace(slide, placed=placed)
        return
    size, rest = min(_CONTINUED_SIZE, sizes[0]), [p for i in slide.items for p in _pieces(i)]
    while rest:
        count = 0
        while count < len(rest) and _placed(_rejoined(rest[: count + 1]), BODY, size):
            count += 1
        last = rest[count - 1]
        count -= 1 < count < len(rest) and isinstance(last, Line) and last.heading > 0
        items, rest = _rejoined(rest[: count or 1]), rest[count or 1 :]
        if not (placed := _largest(items, BODY, (size, 14, 12))):
            raise InputError(
                f"The slide {text_of(slide.title)[:60]!r} has a paragraph or a table that fits "
                "on no slide. Shorten it, or use fewer columns."
            )
        yield replace(slide, items=items, placed=placed)
        slide = replace(slide, notes=[])
    if not slide.items:
        yield slide


def _pieces(item: Item) -> list[Item]:
    """A table as one table for each row."""
    if isinstance(item, Line):
        return [item]
    return [_with_rows(item, [row]) for row in _rows(item)] or [item]


def _rows(item: Node) -> list[Node]:
    """Those under a table's header."""
    return [row for body in item["c"][4] for row in body[3]] if item["t"] == "Table" else []


def _with_rows(table: Node, rows: list[Node]) -> Node:
    *start, (body,), foot = table["c"]
    return {"t": "Table", "c": [*start, [[*body[:3], rows]], foot]}


def _rejoined(pieces: list[Item]) -> list[Item]:
    items: list[Item] = []
    for piece in pieces:
        last = items[-1] if items else None
        if isinstance(last, dict) and isinstance(piece, dict):
            both = last["t"] == piece["t"] == "Table"
            if both and last["c"][3] is piece["c"][3]:
                items[-1] = _with_rows(last, _rows(last) + _rows(piece))
                continue
        items.append(piece)
    return items


def _list_at_foot(slide: Slide, document: Document) -> bool:
    """A short list goes under the last slide's text, since people count their slides."""
    if len(document.cited) > look.MAX_SOURCES_AT_FOOT:
        return False
    height = foot_height([document.source_entry(number) for number in document.cited])
    if slide.is_cover:
        used = text_height([i for i in slide.items if isinstance(i, Line)], COVER_TEXT.width, 20)
        fits = used + height <= COVER_TEXT.height
    elif fits := bool(placed := _largest(slide.items, BODY._replace(height=BODY.height - height))):
        slide.placed = placed
    slide.sources = list(document.cited) if fits else []
    return fits


def foot_height(entries: list[list[Node]]) -> float:
    lines = sum(line_count(text_of(entry), BODY.width / SOURCE_POINTS) for entry in entries)
    return (lines + 1) * SOURCE_POINTS * LEADING


def _largest(items: list[Item], room: Box, sizes: Sequence[float] = _SIZES) -> list[Placed]:
    return next(filter(None, (_placed(items, room, size) for size in sizes)), [])


def _placed(items: list[Item], room: Box, size: float) -> list[Placed]:
    """Empty if they do not fit."""
    lines = [item for item in items if isinstance(item, Line)]
    others = [item for item in items if not isinstance(item, Line)]
    size = min(size, 20) if others else size
    is_long = any(line.depth for line in lines) or text_height(lines, room.width, size) > 4 * size
    if is_long and len(others) == 1 and _is_visual(others[0]):
        text = room._replace(width=room.width * 0.36)
        start = text.width + 1.5 * _GAP
        beside = room._replace(left=room.left + start, width=room.width - start)
        spare = room.height - text_height(lines, text.width, size)
        air = min(spare / len(lines) / 2, _MAX_AIR)
        return [Placed(lines, text, size, air), Placed(others, beside, size)] if spare >= 0 else []
    groups = list(_groups(items))
    heights = [_height(group, room.width, size) for group in groups]
    spare = room.height - sum(heights) - _GAP * (len(groups) - 1)
    visuals = sum(_is_visual(group[0]) for group in groups)
    counts = [len(g) if isinstance(g[0], Line) else len(_rows(g[0])) + 1 for g in groups]
    air = 0 if visuals else min(0.7 * spare / max(sum(counts), 1), _MAX_AIR)
    placed, top = [], room.top
    for group, height, count in zip(groups, heights, counts, strict=True):
        height += spare / visuals if _is_visual(group[0]) else air * count
        placed.append(Placed(group, room._replace(top=top, height=height), size, air))
        top += height + _GAP
    return placed if spare >= 0 else []


def _is_visual(item: Item) -> bool:
    return not isinstance(item, Line) and item["t"] != "Table"


def _groups(items: list[Item]) -> Iterator[Group]:
    for _, alike in groupby(items, lambda item: (isinstance(item, Line), _is_visual(item))):
        run = list(alike)
        nodes = [item for item in run if not isinstance(item, Line)]
        most = 2 if _is_visual(run[0]) else 1
        yield from (nodes[start : start + most] for start in range(0, len(nodes), most))
        if not nodes:
            yield [item for item in run if isinstance(item, Line)]


def _height(group: Group, width: float, size: float) -> float:
    first = group[0]
    if isinstance(first, Line):
        return text_height([line for line in group if isinstance(line, Line)], width, size)
    if first["t"] != "Table":
        return _LEAST_VISUAL
    points = table_points(first, size)
    return sum(row_heights(first, points)) if points >= 8 else HEIGHT


def table_points(table: Node, size: float) -> float:
    return min(max(size - 3, 11), int(BODY.width / tables.least_ems(table)))


def row_heights(table: Node, points: float) -> list[float]:
    room = BODY.width / points
    widths = [(share * room - tables.PADDING_EMS) / 1.08 for share in tables.shares(table, room)]
    counts = (max(map(line_count, row, widths)) for row in tables.texts_of(table))
    return [(count * LEADING + 0.9) * points for count in counts]


def line_points(line: Line, size: float) -> float:
    return size * 0.75 if line.is_code else size - 2 * (line.depth > 1)


def text_height(lines: Sequence[Line], width: float, size: float) -> float:
    height = 0.0
    for line in lines:
        points, text = line_points(line, size), text_of(line.inlines)
        room = (width - INDENT * (line.depth + line.is_quoted)) / points / 1.04
        count = line_count(re.sub("[ -~]", "o", text) if line.is_code else text, room / 1.04)
        height += points * (count * LEADING + SPACE_EMS * (not line.is_code))
    return height


def line_count(text: str, room_ems: float) -> int:
    count, room_ems = 0, max(room_ems, 1)
    for line in text.split("\n"):
        count, used = count + 1, 0.0
        for width in map(ems, re.findall(r"\s*\S+", line)):
            if used and used + width > room_ems:
                count, used = count + 1, 0.0
            more, used = divmod(used + width, room_ems)
            count += int(more)
    return count


def title_points(title: list[Node], box: Box, largest: int) -> int:
    for points in range(largest, 11, -2):
        if line_count(text_of(title), box.width / points / 1.1) * points * LEADING <= box.height:
            return points
    raise InputError(f"The title {text_of(title)[:60]!r} is too long for a slide. Shorten it.")
