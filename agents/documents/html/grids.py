"""A page's tables: those that hold data, and those that only lay the page out."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from gavel.agents.documents import merged
from gavel.agents.documents.budget import Budget
from gavel.agents.documents.cutting import PASSAGE_CHARS, Line
from gavel.agents.documents.tables import table_lines

_GROUP_ORDER = {"thead": -1, "tfoot": 1}


class Cell(NamedTuple):
    element: Any
    lines: list[Line]

    @property
    def text(self) -> str:
        return merged.cell_text(self.lines)

    @property
    def is_header(self) -> bool:
        return bool(self.element.tag == "th" or self.element.get("role") == "columnheader")

    @property
    def holds_a_page(self) -> bool:
        return len(self.lines) > 1 and (
            any(line.is_heading for line in self.lines)
            or len(self.text) > PASSAGE_CHARS
            or self.element.find(".//table") is not None
        )


class Row(NamedTuple):
    group: Any
    cells: list[Cell]

    @property
    def lines(self) -> list[Line]:
        """As it reads in a layout."""
        filled = [cell for cell in self.cells if cell.lines]
        if len(filled) > 1 and not any(cell.holds_a_page for cell in filled):
            return [Line(" | ".join(cell.text for cell in filled))]
        return [line for cell in filled for line in cell.lines]


def grid_lines(rows: Sequence[Row], chars: Budget) -> list[Line]:
    rows = sorted(rows, key=lambda row: _GROUP_ORDER.get(row.group.tag, 0))
    header_rows = _header_rows(rows)
    is_layout = not header_rows and any(c.holds_a_page for row in rows for c in row.cells)
    if is_layout or all(len(row.cells) < 2 for row in rows):
        return [line for row in rows for line in row.lines]
    cells = []
    for _, members in groupby(rows, lambda row: row.group):
        group = list(members)
        cells += [[_spanning(c, len(group) - n) for c in row.cells] for n, row in enumerate(group)]
    return table_lines(merged.grid_of(cells, chars), header_rows=header_rows)


def _spanning(cell: Cell, rows_left: int) -> merged.Cell:
    """A span ends with its group of rows, and one of 0 reaches that far."""
    down = min(_span(cell, "rowspan") or rows_left, rows_left)
    return merged.Cell(cell.lines, _span(cell, "colspan"), down)


def _header_rows(rows: Sequence[Row]) -> int:
    has_head = bool(rows) and rows[0].group.tag == "thead"
    has_names = False
    for number, (group, cells) in enumerate(rows):
        named = cells if not cells or cells[0].lines else cells[1:]  # the corner may be a `td`
        is_subheading = has_names and len(cells) == 1
        is_header = all(cell.is_header and not cell.holds_a_page for cell in named)
        if group.tag != "thead" if has_head else is_subheading or not is_header:
            return number if has_names else 0
        has_names = has_names or len(cells) > 1
    return 0


def _span(cell: Cell, name: str) -> int:
    value = cell.element.get(name, cell.element.get(f"aria-{name}", "")).strip()[:9]
    return int(value) if value.isdecimal() else 1
