"""Which rows of a table are its header, and what they call each column."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, pairwise, zip_longest
from typing import NamedTuple

from gavel.agents.documents.marks import STRUCK

_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 20
_MAX_HEADER_ROWS = 5
_COMPARED_ROWS = 20
_COMPARED_CHARS = 100
_REMARKS = re.compile(r" ?\[(?:note: .*|hidden(?: row)?\])| <\w+:[^\s<>]+>")
_FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?[-−]?\.?\d[\d.,'/: -]*(?:[eE][-+]?\d+)?[%$€£¥]?\)?")
_NO_VALUE = re.compile(r"[-–—?.]*|#[A-Z/0]{3,}[!?]?|[nN]/[aA]")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}|(?:19|20)\d\d[-/](?:19|20)\d\d")
_DIGITS = re.compile(r"[-−]?\d[\d.,]*")


class Row(NamedTuple):
    number: int
    cells: Sequence[str]
    is_banner: bool = False
    """Its text runs across the table, and belongs to no column."""


class Header(NamedTuple):
    start: int
    """The rows before it are titles."""
    levels: Sequence[Sequence[str]]
    """Its rows, with a group's name over each of the group's columns. Empty if there is none."""

    @property
    def end(self) -> int:
        return self.start + len(self.levels)


def bare(cell: str) -> str:
    """Without the note or the address that follows what the cell shows."""
    return _REMARKS.sub("", cell)


def is_word(cell: str) -> bool:
    return _kind(cell) == "word"


def find_header(rows: Sequence[Row], marked: int = 0) -> Header:
    """`marked` is the number of rows that the file itself calls its header."""
    rows = list(rows[:_SAMPLE_ROWS])
    start = next((n for n, row in enumerate(rows[:marked]) if not row.is_banner), None)
    if start is not None and marked < len(rows) and marked - start <= _MAX_HEADER_ROWS:
        end = marked
        while rows[end - 1].is_banner:
            end -= 1
    elif (start := _widest_names(rows)) is not None:
        end = start + 1
        while start and end - start < _MAX_HEADER_ROWS and _is_over(rows, start - 1):
            start -= 1
            spread = _spread(rows[start].cells, rows[start + 1].cells)
            rows[start] = rows[start]._replace(cells=spread)
    else:
        return Header(0, ())
    while end - start < _MAX_HEADER_ROWS and (_is_over(rows, end - 1) or _is_units(rows, end)):
        end += 1
    levels = [rows[end - 1].cells]
    for row in reversed(rows[start : end - 1]):
        if not row.is_banner:
            levels.insert(0, _spread(row.cells, levels[0]))
        else:
            levels.insert(0, [row.cells[-1]] * len(levels[0]))
    return Header(start, levels)


def is_form(rows: Sequence[Row]) -> bool:
    """It has names down the side, and beside them words mixed with figures or dates."""
    if any(len(row.cells) > 2 for row in rows):
        return False
    pairs = [row.cells for row in rows[:_SAMPLE_ROWS] if len(row.cells) == 2][1:]
    words = [is_word(value) for name, value in pairs if is_word(name) and _kind(value) != "none"]
    return len(words) > 2 and len(words) / 5 < sum(words) < len(words) * 4 / 5


def stands_out(rows: Sequence[Row], at: int) -> bool:
    """It has a name where the rows beneath it have figures, dates or codes."""
    return not _is_data(rows, at) and any(_contrasts(rows, at))


def could_be_values(rows: Sequence[Row], at: int) -> bool:
    """Names begin alike, all with a capital or none, and do not come again in their columns."""
    columns = zip(rows[at].cells, _columns(rows, at), strict=True)
    return _mixes_cases(rows[at]) or any(cell in beneath for cell, beneath in columns)


def _widest_names(rows: Sequence[Row]) -> int | None:
    """The first row that spans the table, or one before it that leaves columns unnamed."""
    filled = [sum(map(bool, row.cells)) for row in rows]
    counts = Counter(count for count in filled if count > 1)
    if not counts:
        return None
    usual = max(counts, key=lambda count: (counts[count], count))
    for full, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        has_corner = filled[full] == usual - 1 and not row.cells[0]
        spans_table = len(row.cells) >= usual and filled[full] > max(1, usual * 0.6)
        if filled[full] >= usual or has_corner or spans_table:
            break
    else:
        return None
    # "Sales | | May" spans the table too, but has fuller names beneath it.
    if full + 1 < len(rows) and filled[full + 1] > filled[full] and stands_out(rows, full + 1):
        return full + 1
    short = _short_names(rows, filled, full, usual)
    if _is_data(rows, full):
        return short
    if short is None or rows[full].number - rows[short].number > full - short:
        return full
    if _is_over(rows, full - 1) or sum(_contrasts(rows, full)) > 1:
        return full
    # "Author | Bo" above a header looks much like a header above a row of words. But the names in
    # a header begin alike, all with a capital or none.
    mixed = [_mixes_cases(row) for row in rows[full : full + _MAX_HEADER_ROWS]]
    if filled[short] == 1:
        is_title = stands_out(rows, full) or not (len(mixed) > 1 and all(mixed))
    elif mixed[0]:
        is_title = stands_out(rows, full) and _mixes_cases(rows[short])
    else:
        is_title = stands_out(rows, full) or (len(mixed) > 1 and all(mixed[1:]))
    return full if is_title else short


def _short_names(rows: Sequence[Row], filled: Sequence[int], full: int, usual: int) -> int | None:
    """The row above the first full one that is likeliest to name some of its columns."""
    short = [
        at
        for at, row in enumerate(rows[:full])
        if filled[at] >= max(2, usual / 3) or (at == full - 1 and _is_lone_name(rows, at))
        if not (row.is_banner or _is_data(rows, at) or _is_dated(rows, at))
    ]
    # Of equals, the first that no empty row parts from the table.
    return max(short, key=lambda at: (filled[at], rows[at].number - at), default=None)


def _is_lone_name(rows: Sequence[Row], at: int) -> bool:
    return " ".join(rows[at].cells).isalpha() and not _is_data(rows, at + 1)


def _mixes_cases(row: Row) -> bool:
    words = [cell for cell in row.cells if cell[:1].isalpha() and not cell.isupper()]
    return len({word[0].isupper() for word in words}) > 1


def _is_dated(rows: Sequence[Row], at: int) -> bool:
    """As "Printed | 2026-03-01" is, above a table that has no figures in that column."""
    pairs = zip(rows[at].cells, _contrasts(rows, at), strict=True)
    return any(_kind(cell) not in ("word", "none") and not differs for cell, differs in pairs)


def _is_data(rows: Sequence[Row], at: int) -> bool:
    cells = rows[at].cells
    filled = [cell for cell in cells if cell]
    if any(_kind(cell) == "figure" for cell in filled):
        return True
    if filled[0].endswith(":") and not all(cell.endswith(":") for cell in filled):
        return True  # a form: "Name: | Bo"
    recurring = 0
    for cell, beneath in zip(cells, _columns(rows, at), strict=True):
        if cell and beneath and not is_word(cell) and {*map(_kind, beneath)} == {_kind(cell)}:
            return True
        recurring += cell in beneath[1:]
    return recurring > len(filled) / 2


def _is_over(rows: Sequence[Row], at: int) -> bool:
    """Its cells name groups of the columns that the next row names."""
    if at + 1 >= len(rows) - 1 or rows[at].is_banner or rows[at + 1].is_banner:
        return False
    written, lower = rows[at].cells, rows[at + 1].cells
    upper = _spread(written, lower)
    is_merged = _has_repeats(written)
    columns = list(zip_longest(upper, lower, _contrasts(rows, at + 1)))
    runs = [list(run) for _, run in groupby(columns, lambda column: column[0])]
    groups, rest = [], []
    for run in runs:
        if run[0][0] and len({name for _, name, _ in run if name}) > 1:
            groups.append(run)
        else:
            rest += run
    if not groups or any(_kind(cell) == "figure" for cell in written):
        return False
    names = [{name for _, name, _ in group} for group in groups]
    repeats = len(groups) > 1 and len(set.union(*names)) < sum(map(len, names))
    if not repeats and rows[at + 1].number > rows[at].number + 1:
        return False
    # Beside the groups, a name takes both rows or one of them. A second text there is a value.
    is_aligned = all(not above or not name or above == name for above, name, _ in rest)
    has_tall_name = any(above and (not name or above == name) for above, name, _ in rest)
    if _is_data(rows, at + 1):
        return is_aligned and has_tall_name and (is_merged or repeats)  # sizes, or week numbers
    differs = any(all(contrast for _, _, contrast in group) for group in groups)
    if is_aligned:
        return is_merged or repeats or has_tall_name or (differs and len(groups) > 1)
    return differs and (is_merged or repeats)


def _is_units(rows: Sequence[Row], at: int) -> bool:
    """It leaves the first column alone, and has words only over columns of figures."""
    if at >= len(rows) - 1 or rows[at].cells[0] not in ("", rows[at - 1].cells[0]):
        return False
    columns = zip_longest(rows[at].cells, rows[at - 1].cells, _contrasts(rows, at))
    differ = [
        contrast
        for cell, above, contrast in columns
        if cell != above and _kind(cell or "") != "none"
    ]
    return len(differ) > 1 and all(differ) and not _is_data(rows, at)


def _spread(upper: Sequence[str], lower: Sequence[str]) -> Sequence[str]:
    """CSV and "centre across selection" give a group's name in its first column only."""
    if _has_repeats(upper):
        return upper
    spread = [*upper, *[""] * (len(lower) - len(upper))]
    for column in range(1, len(lower)):
        if not spread[column] and lower[column] and lower[column - 1]:
            spread[column] = spread[column - 1]
    # Where the groups have the same columns, a further one at the end, a total, is in none.
    last = len(upper) - 1
    earlier = {name for above, name in zip(spread[:last], lower, strict=False) if above}
    if last < len(lower) - 1 and lower[last] in earlier:
        while len(spread) > last + 2 and lower[len(spread) - 1] not in earlier:
            spread.pop()
    return spread


def _has_repeats(cells: Sequence[str]) -> bool:
    return any(left and left == right for left, right in pairwise(cells))


def _contrasts(rows: Sequence[Row], at: int) -> list[bool]:
    """For each cell, whether it is unlike the figures, dates or codes that fill its column."""
    contrasts = []
    for cell, beneath in zip(rows[at].cells, _columns(rows, at), strict=True):
        kinds = Counter(map(_kind, beneath))
        most = max(kinds["word"], kinds[_kind(cell)])
        contrasts.append(bool(beneath) and _kind(cell) != "none" and most <= len(beneath) / 2)
    return contrasts


def _columns(rows: Sequence[Row], at: int) -> list[list[str]]:
    """What stands beneath each of a row's cells, but for the same row on a later page."""
    cells = rows[at].cells
    beneath = [
        row.cells
        for row in rows[at + 1 : at + 1 + _COMPARED_ROWS]
        if row.cells != cells and not row.is_banner
    ]
    return [
        [row[n] for row in beneath if n < len(row) and _kind(row[n]) != "none"]
        for n in range(len(cells))
    ]


@lru_cache(4096)
def _kind(cell: str) -> str:
    """A word, a year, a date, a figure, none, or the pattern of a code or a quantity: "9 kg"."""
    text = bare(cell[:_COMPARED_CHARS]).replace(STRUCK, "")
    if _YEAR.fullmatch(text):
        return "year" if len(text) == 4 else "date"
    if _FIGURE.fullmatch(text) or text.startswith("="):
        return "figure"
    if _NO_VALUE.fullmatch(text):
        return "none"
    pattern, count = _DIGITS.subn("9", text)
    return pattern if count else "word"
