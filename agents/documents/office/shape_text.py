"""Text and tables in DrawingML: those of slides, and of charts and SmartArt anywhere."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from gavel.agents.documents.cutting import Line
from gavel.agents.documents.merged import Cell, grid_of
from gavel.agents.documents.office import symbols
from gavel.agents.documents.office.equations import equation
from gavel.agents.documents.office.numerals import spelt
from gavel.agents.documents.office.parts import (
    Element,
    Part,
    attribute,
    find,
    find_all,
    flag,
    integer,
    nearest,
    tag,
)
from gavel.agents.documents.office.spans import Span, marked
from gavel.agents.documents.tables import table_lines

_LEVELS = 9
_FORMS = {"alphaLc": "lowerLetter", "alphaUc": "upperLetter"}
_FORMS |= {"romanLc": "lowerRoman", "romanUc": "upperRoman"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def paragraphs(part: Part, body: Element, inherited: Sequence[Element] = ()) -> Iterator[str]:
    """`inherited` are the list styles of the shape's layout and master, the nearest first."""
    counts: dict[int, tuple[str, int, int]] = {}
    styles = [find(body, "a:lstStyle"), *inherited]
    for paragraph in find_all(body, "a:p"):
        own = find(paragraph, "a:pPr")
        level = min(max(integer(attribute(own, "lvl")), 0), _LEVELS - 1)
        by_level = [find(style, f"a:lvl{level + 1}pPr") for style in styles]
        defaults = [find(each, "a:defRPr") for each in by_level]
        text = marked(_spans(part, paragraph, defaults)).rstrip().lstrip("\n")
        if text:
            label = _label([each for each in (own, *by_level) if each is not None], level, counts)
            yield f"{'  ' * level}{label} {text.lstrip()}" if label else text


def table(part: Part, element: Element) -> list[Line]:
    rows = [
        [_cell(part, cell) for cell in find_all(row, "a:tc")] for row in find_all(element, "a:tr")
    ]
    grid = grid_of(rows, part.package.chars)
    # The header row's style is on by default, so it may well lie on a title or on values.
    first = grid[0] if grid else []
    has_names = any(first[1:]) and not any(re.match(r"\W*\d", cell) for cell in first)
    is_marked = flag(find(element, "a:tblPr"), "firstRow")
    return table_lines(grid, header_rows=int(is_marked and has_names))


def _cell(part: Part, cell: Element) -> Cell:
    lines = [Line(text) for text in paragraphs(part, find(cell, "a:txBody"))]
    if flag(cell, "hMerge"):
        return Cell(lines, continues="left")
    return Cell(lines, continues="above" if flag(cell, "vMerge") else None)


def _spans(part: Part, paragraph: Element, defaults: Sequence[Element]) -> Iterator[Span]:
    for child in nearest(paragraph, "a:r", "a:fld", "a:br", "m:oMathPara", "m:oMath"):
        if tag(child) == "a:br":
            yield Span("\n")
        elif tag(child).startswith("m:"):
            yield Span(equation(child, partial(_math_run, part)))
        else:
            yield _span(part, child, defaults)


def _math_run(part: Part, run: Element) -> str:
    return marked([_span(part, run, ())])


def _span(part: Part, run: Element, defaults: Sequence[Element]) -> Span:
    looks = [each for each in (find(run, "a:rPr"), *defaults) if each is not None]

    def look(name: str) -> str:
        return next(filter(None, (attribute(each, name) for each in looks)), "")

    def font(kind: str) -> str:
        return next(filter(None, (attribute(find(each, kind), "typeface") for each in looks)), "")

    text = symbols.shown(
        run.findtext("{*}t") or "", font("a:latin"), font("a:sym"), part.package.warn
    )
    baseline = look("baseline")
    rise = 0 if not baseline.strip("-0.%") else -1 if baseline.startswith("-") else 1
    address = part.address(attribute(find(run, "a:rPr/a:hlinkClick"), "r:id"))
    return Span(text, look("strike") in ("sngStrike", "dblStrike"), rise, address)


def _label(looks: Sequence[Element], level: int, counts: dict[int, tuple[str, int, int]]) -> str:
    """A count goes on past deeper items, and ends at any other paragraph of its own level."""
    kinds = ("a:buNone", "a:buChar", "a:buBlip", "a:buAutoNum")
    bullet = next((child for look in looks for child in look if tag(child) in kinds), None)
    previous = counts.get(level)
    for ended in range(level, _LEVELS):
        counts.pop(ended, None)
    if bullet is None or tag(bullet) == "a:buNone":
        return ""
    if tag(bullet) != "a:buAutoNum":
        fonts = (attribute(find(look, "a:buFont"), "typeface") for look in looks)
        return symbols.bullet(attribute(bullet, "char"), next(filter(None, fonts), ""))
    scheme, start = attribute(bullet, "type"), integer(bullet.get("startAt"), 1)
    number = previous[2] + 1 if previous and previous[:2] == (scheme, start) else start
    counts[level] = scheme, start, number
    pattern = next((each for end, each in _PUNCTUATION.items() if scheme.endswith(end)), "{}.")
    return pattern.format(spelt(number, _FORMS.get(scheme[:7], "")))
