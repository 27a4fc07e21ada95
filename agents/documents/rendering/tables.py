"""How a table's columns are aligned, and how they share the width that there is."""

import re
from typing import NamedTuple

from gavel.agents.documents.rendering.numbers import is_numeric
from gavel.agents.documents.rendering.tree import Node, ems, node, rows_of, text_of

PADDING_EMS = 1.4
_BOLD = 1.1
# A longer word is an address or the like, and is broken.
_MAX_WORD_EMS = 16.0
_MAX_LINE_EMS = 40.0
_SHORT_CELL_EMS = 9.0


class Column(NamedTuple):
    """In ems, with its padding."""

    least: float
    """What it needs for no word to be broken."""
    most: float
    """What it needs for no line to be wrapped."""


def texts_of(table: Node) -> list[list[str]]:
    return [[text_of(cell) for cell in row] for row in rows_of(table)]


def align(table: Node) -> None:
    """Figures go to the right, unless the text says otherwise or they name the rows."""
    columns = zip(*texts_of(table)[1:], strict=True)
    for index, (spec, cells) in enumerate(zip(table["c"][2], columns, strict=False)):
        if spec[0]["t"] == "AlignDefault" and index and is_numeric(list(cells)):
            spec[0] = node("AlignRight")


def columns_of(table: Node) -> list[Column]:
    columns = []
    for head, *cells in zip(*texts_of(table), strict=True):
        longest = max((ems(line) for cell in cells for line in cell.split("\n")), default=0)
        # Chinese, Japanese and Thai break without a space.
        pieces = re.findall(r"[^\s\u0e00-\u0e7f\u2e80-\ud7ff]+", " ".join((head, *cells)))
        word = max(map(ems, pieces), default=0)
        least = min(max(word, min(longest, _SHORT_CELL_EMS), 2), _MAX_WORD_EMS)
        most = max(min(max(longest, ems(head)), _MAX_LINE_EMS), least)
        columns.append(Column(least * _BOLD + PADDING_EMS, most * _BOLD + PADDING_EMS))
    return columns


def least_ems(table: Node) -> float:
    return sum(column.least for column in columns_of(table))


def shares(table: Node, room_ems: float) -> list[float]:
    """Each column gets what it needs, and the rest goes to those whose text would wrap."""
    columns = columns_of(table)
    least, most = (sum(sizes) for sizes in zip(*columns, strict=True))
    part = min(max(room_ems - least, 0) / (most - least), 1) if most > least else 0
    widths = [column.least + part * (column.most - column.least) for column in columns]
    return [width / sum(widths) for width in widths]
