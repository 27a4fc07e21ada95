"""Word's tables."""

from collections.abc import Callable, Iterable
from itertools import takewhile

from gavel.agents.documents.cutting import Line
from gavel.agents.documents.merged import Cell, grid_of
from gavel.agents.documents.office.parts import (
    Element,
    Package,
    find,
    integer,
    is_on,
    nearest,
    setting,
)
from gavel.agents.documents.tables import table_lines
from gavel.agents.documents.word.styles import Context, Styles

_CONTINUED = ("", "continue")


def table(
    element: Element,
    read: Callable[[Element, Context], Iterable[Line]],
    styles: Styles,
    package: Package,
    around: Context,
) -> list[Line]:
    inside = styles.in_table(element, around)
    rows = [row for row in nearest(element, "w:tr") if find(row, "w:trPr/w:del") is None]
    cells = []
    for row in rows:
        skipped = integer(setting(row, "w:trPr/w:gridBefore"))
        cells.append([Cell([], skipped)] if skipped > 0 else [])
        for cell in nearest(row, "w:tc"):
            is_deleted = find(cell, "w:tcPr/w:cellDel") is not None
            context = inside.shaded(find(cell, "w:tcPr/w:shd"))
            cells[-1].append(_cell(cell, [] if is_deleted else list(read(cell, context))))
    if all(len(row) <= 1 for row in cells):  # only a frame around paragraphs
        return [line for row in cells for cell in row for line in cell.lines]
    header = takewhile(lambda row: is_on(setting(row, "w:trPr/w:tblHeader")), rows)
    # Some programs mark every row, which says nothing.
    lines = table_lines(grid_of(cells, package.chars), header_rows=len(list(header)) % len(rows))
    # Brackets keep the rows of a table in a cell apart from one another, and from the outer row.
    return lines if around.table is None else [Line(f"[{line.text}]") for line in lines]


def _cell(element: Element, lines: list[Line]) -> Cell:
    across = integer(setting(element, "w:tcPr/w:gridSpan"))
    if setting(element, "w:tcPr/w:vMerge") in _CONTINUED:
        return Cell(lines, across, continues="above")
    is_joined = setting(element, "w:tcPr/w:hMerge") in _CONTINUED
    return Cell(lines, across, continues="left" if is_joined else None)
