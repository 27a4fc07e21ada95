"""A page's tables: those that hold data, and those that only lay the page out."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from gavel.agents.documents.cutting import PASSAGE_CHARS, Line
from gavel.agents.documents.tables import table_lines
from gavel.agents.documents.text import UnreadableError

MAX_CELLS = 2_000_000
MAX_REPEATED_CHARS = 20_000_000
_MAX_COLUMN_SPAN = 1000
_GROUP_ORDER = {"thead": -1, "tfoot": 1}


class Cell(NamedTuple):
    element: Any
    lines: list[Line]

    @property
    def text(self) -> str:
        return " ".join(each.text.removeprefix("# " * each.is_heading) for each in self.lines)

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


class Grids:
    """One for a file, whose tables share the bounds on what merged cells may grow to."""

    def __init__(self) -> None:
        self._cells = self._chars = 0

    def lines(self, rows: Sequence[Row]) -> list[Line]:
        rows = sorted(rows, key=lambda row: _GROUP_ORDER.get(row.group.tag, 0))
        header_rows = _header_rows(rows)
        is_layout = not header_rows and any(c.holds_a_page for row in rows for c in row.cells)
        if is_layout or all(len(row.cells) < 2 for row in rows):
            return [line for row in rows for line in row.lines]
        return table_lines(self._grid(rows), header_rows=header_rows)

    def _grid(self, rows: Sequence[Row]) -> list[list[str]]:
        grid: list[dict[int, str]] = []
        width = 0  # a span may overshoot the last column in which any cell begins
        for _, members in groupby(rows, lambda row: row.group):
            group = list(members)
            slots: list[dict[int, str]] = [{} for _ in group]
            for number, row in enumerate(group):
                column = 0
                for cell in row.cells:
                    while column in slots[number]:
                        column += 1
                    width, text = max(width, column + 1), cell.text
                    across = min(_span(cell, "colspan") or 1, _MAX_COLUMN_SPAN)
                    covered = slots[number : number + (_span(cell, "rowspan") or len(group))]
                    copies = across * len(covered) - 1
                    self._spend(copies, copies * len(text))
                    for slot in covered:
                        slot.update(dict.fromkeys(range(column, column + across), text))
            grid += slots
        self._spend(width * len(grid), 0)
        return [[slot.get(n, "") for n in range(width)] for slot in grid]

    def _spend(self, cells: int, chars: int) -> None:
        self._cells += cells
        self._chars += chars
        if self._cells > MAX_CELLS or self._chars > MAX_REPEATED_CHARS:
            raise UnreadableError(
                f"its tables spread over {MAX_CELLS:,} cells or {MAX_REPEATED_CHARS:,} "
                "characters, the limit; split it"
            )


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
