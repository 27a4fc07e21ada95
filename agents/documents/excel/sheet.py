"""A sheet as people see it, built from what the reader of either file format finds."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import product
from typing import NamedTuple

from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from gavel.agents.documents import marks
from gavel.agents.documents.budget import Budget, for_repeats
from gavel.agents.documents.cutting import Passage
from gavel.agents.documents.excel.formats import shown_number, shown_text
from gavel.agents.documents.headers import Row
from gavel.agents.documents.office import symbols
from gavel.agents.documents.office.spans import Span, marked
from gavel.agents.documents.tables import table_passages, without_doubled_columns
from gavel.agents.documents.text import UnreadableError

MAX_CELLS = 2_000_000
"""In a sheet, with the empty ones to the left of a value."""
MAX_BOOK_STEPS = 10_000_000
"""Cells in all sheets, and each visit to one by a merge, a link or a rule."""

_TEXT = r'"((?:[^"]|"")*)"'
_HYPERLINK = re.compile(rf"=HYPERLINK\( *{_TEXT} *(?:\)$|, *(?:{_TEXT} *\)$)?)", re.IGNORECASE)


class Font(NamedTuple):
    is_struck: bool = False
    rise: int = 0
    symbols: str = ""
    """Its name, if it is a font of symbols."""
    colour: str = ""


class Style(NamedTuple):
    format: str = "General"
    font: Font = Font()
    is_centred_across: bool = False
    is_check_box: bool = False
    fill: str = ""
    """Its colour, written as a font's is. Empty if that is not known."""

    @property
    def is_plain(self) -> bool:
        font = self.font
        return not (font.is_struck or font.rise or font.symbols or font.colour == self.fill)


class Run(NamedTuple):
    text: str
    font: Font | None
    """None for the cell's own."""


class Area(NamedTuple):
    """Counted from 1, with both ends included."""

    left: int
    top: int
    right: int
    bottom: int


Value = bool | float | str | tuple[Run, ...]


class Book:
    def __init__(self, warn: marks.Warn, *, counts_from_1904: bool) -> None:
        self.warn = cache(warn)  # each gap is told once
        self.epoch: datetime = MAC_EPOCH if counts_from_1904 else WINDOWS_EPOCH
        self.steps = Budget(MAX_BOOK_STEPS, "cells")
        self.chars = for_repeats()


class Sheet:
    """Values come first, and then what is added to them. Rows and columns count from 1."""

    def __init__(self, book: Book, name: str, *, is_hidden: bool) -> None:
        self.book, self.name = book, name
        self.place = f"sheet {name}{' (hidden)' if is_hidden else ''}, "
        self.is_repainted = False
        """Whether a rule, a table's style or a picture may cover the cells' own fills."""
        self.merged: list[Area] = []
        self.hidden_rows: set[int] = set()
        self.hidden_columns: set[int] = set()
        self._rows: dict[int, list[str]] = {}
        self._numbers: list[int] = []
        self._cells = 0
        self._centred: Area | None = None

    def check_size(self, cells: int) -> None:
        if cells > MAX_CELLS:
            raise UnreadableError(f"sheet {self.name} has over {MAX_CELLS:,} cells, the limit")

    def put(self, row: int, column: int, value: Value, style: Style) -> None:
        if style.is_centred_across:
            self._centre(row, column, is_empty=value == "")
        if value == "":
            return
        if isinstance(value, tuple):
            text = shown_text(self.marked(value, style), style.format)
        elif isinstance(value, bool):
            word = marks.box(value) if style.is_check_box else str(value).upper()
            text = shown_text(word, style.format)
        elif isinstance(value, str):
            text = shown_text(value, style.format)
        else:
            text = shown_number(value, style.format, self.book.epoch)
        if text:
            is_marked = isinstance(value, tuple) or style.is_plain
            self.write(row, column, text if is_marked else self.marked([Run(text, None)], style))
        elif value or style.format.startswith(";"):
            self.book.warn("values that their number format hides were left out")

    def marked(self, runs: Sequence[Run], style: Style) -> str:
        spans = []
        for text, own in runs:
            font = own or style.font
            if font.symbols:
                text = symbols.shown(text, font.symbols, font.symbols, self.book.warn)
            is_unseen = bool(style.fill) and font.colour == style.fill and not self.is_repainted
            spans.append(Span(text, font.is_struck, font.rise, is_unseen=is_unseen))
        return marked(spans)

    def text(self, row: int, column: int) -> str:
        cells = self._rows.get(row, ())
        return cells[column - 1] if 0 < column <= len(cells) else ""

    def write(self, row: int, column: int, text: str) -> None:
        cells = self._rows.setdefault(row, [])
        missing = max(column - len(cells), 0)
        self._cells += missing
        self.check_size(self._cells)
        self.book.steps.spend(missing)
        self.book.chars.spend(len(text))
        cells += [""] * missing
        cells[column - 1] = text

    def filled(self, area: Area) -> Iterator[tuple[int, int, str]]:
        for row in self._rows_of(area):
            cells = self._rows[row][area.left - 1 : area.right]
            self.book.steps.spend(len(cells) + 1)
            yield from ((row, n, text) for n, text in enumerate(cells, area.left) if text)

    def link(self, area: Area, address: str) -> None:
        for row, column, text in self.filled(area):
            self.write(row, column, marks.linked(text, address))

    def link_by_formula(self, row: int, column: int, formula: str, *, has_result: bool) -> bool:
        """False unless it is a HYPERLINK whose address and words are both known."""
        link = _HYPERLINK.match(formula)
        if not link or link[1].startswith("#") or not (has_result or link.end() == len(formula)):
            return False
        words = self.text(row, column) if has_result else (link[2] or link[1]).replace('""', '"')
        self.write(row, column, marks.linked(words, link[1]))
        return True

    def note(self, row: int, column: int, words: str) -> None:
        if words.strip():
            self.write(row, column, f"{self.text(row, column)} [note: {words.strip()}]")

    def warn_of_formulas(self) -> None:
        self.book.warn(
            f"sheet {self.name} has formulas with no saved result, which are shown in its place; "
            "open it in Excel and save it"
        )

    def warn_of_unread(self, what: str) -> None:
        self.book.warn(f"the {what} in sheet {self.name} were not read")

    def passages(self) -> Iterator[Passage]:
        self._mark_hidden_columns()
        banners = self._fill_merged()
        rows = []
        for number, cells in sorted(self._rows.items()):
            if number in self.hidden_rows:
                cells[-1] += " [hidden row]"
            rows.append(Row(number, cells, number in banners))
        return table_passages(without_doubled_columns(rows) if self.merged else rows, self.place)

    def _centre(self, row: int, column: int, *, is_empty: bool) -> None:
        """Text that is centred across a selection looks, and counts, as merged."""
        last = self._centred
        if not is_empty:
            self._centred = Area(column, row, column, row)
        elif last and (last.top, last.right) == (row, column - 1):
            self._centred = last._replace(right=column)
            self.merged[-1 if last.right > last.left else len(self.merged) :] = [self._centred]

    def _rows_of(self, area: Area) -> Sequence[int]:
        if len(self._numbers) != len(self._rows):
            self.book.steps.spend(len(self._rows))
            self._numbers = sorted(self._rows)
        numbers = self._numbers
        return numbers[bisect_left(numbers, area.top) : bisect_right(numbers, area.bottom)]

    def _mark_hidden_columns(self) -> None:
        wide = {(area.top, area.left) for area in self.merged if area.right > area.left}
        for row, cells in self._rows.items() if self.hidden_columns else ():
            for column, text in enumerate(cells, 1):
                if text and column in self.hidden_columns and (row, column) not in wide:
                    cells[column - 1] += " [hidden]"

    def _fill_merged(self) -> Collection[int]:
        """A merged cell belongs to each row and column. Gives the rows that it has to itself."""
        if not self.merged or not self._rows:
            return ()
        starts = {
            row: next(n for n, text in enumerate(cells, 1) if text)
            for row, cells in self._rows.items()
        }
        margin, width = min(starts.values()), max(map(len, self._rows.values()))
        banners, fills, covered = set(), [], 0
        for area in self.merged:
            if not (text := self.text(area.top, area.left)):
                continue
            is_alone = starts[area.top] == len(self._rows[area.top])
            if is_alone and area.right > area.left == margin:
                banners.add(area.top)
                continue
            rows, columns = self._rows_of(area), range(area.left, min(area.right, width) + 1)
            covered += len(rows) * max(len(columns), 1)
            self.check_size(covered)
            fills.append((text, rows, columns))
        self.book.steps.spend(covered)
        for text, rows, columns in fills:
            for row, column in product(rows, columns):
                self.write(row, column, text)
        return banners
