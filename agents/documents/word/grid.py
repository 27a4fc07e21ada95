"""A Word table as a grid, with each merged cell's text in every position that it covers."""

from collections.abc import Callable, Iterable
from itertools import takewhile

from gavel.agents.documents.cutting import Line
from gavel.agents.documents.office.parts import (
    Element,
    Package,
    attribute,
    find,
    integer,
    is_on,
    nearest,
    setting,
)
from gavel.agents.documents.office.shape_text import cell_text
from gavel.agents.documents.tables import table_lines
from gavel.agents.documents.word.styles import Context

_MAX_COLUMNS = 63
_CONTINUED = ("", "continue")
# The regions that a table's style may set apart, each with its switch by name and by bit.
_SWITCHES = {"firstCol": ("firstColumn", 0x80), "lastCol": ("lastColumn", 0x100)}
_SWITCHES |= {"firstRow": ("firstRow", 0x20), "lastRow": ("lastRow", 0x40)}


def table(
    element: Element,
    read: Callable[[Element, Context], Iterable[Line]],
    package: Package,
    around: Context,
) -> list[Line]:
    rows = [row for row in nearest(element, "w:tr") if find(row, "w:trPr/w:del") is None]
    style, regions = setting(element, "w:tblPr/w:tblStyle") or "", _regions(element)
    contents: list[list[tuple[Element, list[Line]]]] = []
    for y, row in enumerate(rows):
        found = list(nearest(row, "w:tc"))
        contents.append([])
        for x, cell in enumerate(found):
            edges = {"firstCol": x == 0, "lastCol": x == len(found) - 1}
            edges |= {"firstRow": y == 0, "lastRow": y == len(rows) - 1}
            context = Context(None, style, tuple(each for each in regions if edges[each]))
            is_deleted = find(cell, "w:tcPr/w:cellDel") is not None
            contents[-1].append((cell, [] if is_deleted else list(read(cell, context))))
    if all(len(cells) <= 1 for cells in contents):  # only a frame around paragraphs
        return [line for cells in contents for _, lines in cells for line in lines]
    grid: list[list[str]] = []
    for row, cells in zip(rows, contents, strict=True):
        grid.append(_row(row, cells, grid[-1] if grid else [], package))
    header = takewhile(lambda row: is_on(setting(row, "w:trPr/w:tblHeader")), rows)
    # Some programs mark every row, which says nothing.
    lines = table_lines(grid, header_rows=len(list(header)) % len(rows))
    # Brackets keep the rows of a table in a cell apart from one another, and from the outer row.
    return lines if around.table is None else [Line(f"[{line.text}]") for line in lines]


def _row(
    row: Element, cells: Iterable[tuple[Element, list[Line]]], above: list[str], package: Package
) -> list[str]:
    skipped = min(max(integer(setting(row, "w:trPr/w:gridBefore")), 0), _MAX_COLUMNS)
    texts = [package.repeated("", skipped)] * skipped
    for cell, lines in cells:
        text = cell_text(
            [line.text.lstrip("# ") if line.is_heading else line.text for line in lines]
        )
        if setting(cell, "w:tcPr/w:vMerge") in _CONTINUED:
            text = "".join(above[len(texts) : len(texts) + 1])
        elif setting(cell, "w:tcPr/w:hMerge") in _CONTINUED:
            text = "".join(texts[-1:])
        width = min(max(integer(setting(cell, "w:tcPr/w:gridSpan")), 1), _MAX_COLUMNS)
        texts += [package.repeated(text, width)] * width
    return texts


def _regions(element: Element) -> list[str]:
    look = find(element, "w:tblPr/w:tblLook")
    bits = int(attribute(look, "w:val") or "0", 16)
    return [
        region
        for region, (name, bit) in _SWITCHES.items()
        if look is None or is_on(attribute(look, f"w:{name}") or str(bits & bit))
    ]
