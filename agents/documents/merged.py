"""The tables of pages, Word files and slides, whose cells hold paragraphs and may be merged."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gavel.agents.documents.budget import Budget
from gavel.agents.documents.cutting import Line

_MAX_COLUMN_SPAN = 1000
_LEAST_CHARS = 5  # even an empty cell takes time and memory


class Cell(NamedTuple):
    lines: Sequence[Line]
    across: int = 1
    down: int = 1
    continues: Literal["left", "above"] | None = None
    """Office files keep a stand-in where a merged cell goes on."""


def grid_of(rows: Sequence[Sequence[Cell]], chars: Budget) -> list[list[str]]:
    """With a merged cell's text in every position that it covers."""
    slots: list[dict[int, str]] = [{} for _ in rows]
    width = 0  # a span may overshoot the last column in which any cell begins
    for number, cells in enumerate(rows):
        column = 0
        for cell in cells:
            while column in slots[number]:
                column += 1
            width = max(width, column + 1)
            if cell.continues == "left" and column:
                text = slots[number][column - 1]
            elif cell.continues == "above" and number:
                text = slots[number - 1].get(column, "")
            else:
                text = cell_text(cell.lines)
            columns = range(column, column + min(max(cell.across, 1), _MAX_COLUMN_SPAN))
            covered = slots[number : number + cell.down]
            chars.spend(len(columns) * len(covered) * max(len(text), _LEAST_CHARS))
            for slot in covered:
                slot.update(dict.fromkeys(columns, text))
    chars.spend(width * len(rows) * _LEAST_CHARS)
    return [[slot.get(n, "") for n in range(width)] for slot in slots]


def cell_text(lines: Sequence[Line]) -> str:
    """With only a space between them, 12 above 500 would read as twelve and a half thousand."""
    texts = (line.text.lstrip("# ") if line.is_heading else line.text for line in lines)
    return re.sub(r"(?<=\d)[ \t]*\n\s*(?=\d)", "; ", "\n".join(texts)).replace("\n", " ")
