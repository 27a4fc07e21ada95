"""Tables as text in which every cell stands beside its column's name."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile, zip_longest
from typing import NamedTuple

from gavel.agents.documents.cutting import PASSAGE_CHARS, Line, Passage, by_lines, cut, plain, span

_DELIMITERS = "\t;,|"
_LEAST_FIT = 0.5
_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 20
_REPEATED_CHARS = 400
_NAME_CHARS = 100
_FIGURE = re.compile(r"[-+(]?[$€£]? ?\d[\d.,'/: -]*[%$€£)]?")
_YEAR = re.compile(r"(19|20)\d\d([-/]\d\d){0,2}")


class Row(NamedTuple):
    number: int
    cells: Sequence[str]


def labelled(names: Sequence[str], cells: Sequence[str]) -> str:
    if not names:
        return " | ".join(cells)  # an empty cell keeps the others in their places
    pairs = zip_longest(names, cells, fillvalue="")
    return " | ".join(f"{n[:_NAME_CHARS]}: {c}" if n else c for n, c in pairs if c)


def table_lines(table: Sequence[Sequence[str]], *, header_rows: int = 0) -> list[Line]:
    """A table inside a document, a line for each row."""
    rows = _tidy([Row(number, cells) for number, cells in enumerate(table)])
    # Two columns are as often a form, with its names down the side, as a table with a header.
    is_form = not header_rows and all(len(row.cells) <= 2 for row in rows)
    top = 0 if is_form else _top_rows(rows)
    names = rows[top - 1].cells if top else ()
    return [Line(labelled(names if n >= top else (), row.cells)) for n, row in enumerate(rows)]


def table_passages(sheet: Sequence[Row], where: str = "") -> Iterator[Passage]:
    """Each passage repeats its table's title and header."""
    for rows in _tables(_tidy(sheet)):
        top = _top_rows(rows)
        names = rows[top - 1].cells if top else ()
        head = "\n".join(labelled((), row.cells) for row in rows[:top])
        body = [
            (r.number, labelled(names if n >= top else (), r.cells)) for n, r in enumerate(rows)
        ]
        if len(head) <= _REPEATED_CHARS and top < len(rows):
            body = body[top:]
        else:
            head = ""
        for group in _groups(body, PASSAGE_CHARS - len(head)):
            place = where + span("row", group[0][0], group[-1][0])
            for piece in cut([Line(text) for _, text in group]):
                yield Passage(place, f"{head}\n{piece.text}".lstrip("\n"))
            if not top:
                # It may be a header after all, one of sizes or week numbers.
                head = f"(row {rows[0].number}: {body[0][1][:_REPEATED_CHARS]})"


def read_csv(text: str) -> Iterator[Passage]:
    """Values stay as they are written: nothing guesses what 1.234 or 01/02/2024 means."""
    hint = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)
    body = text[hint.end() :] if hint else text
    delimiter = hint[1] if hint else max(_DELIMITERS, key=lambda each: _fit(body, each))
    if _fit(body, delimiter) <= _LEAST_FIT:
        return by_lines(plain(text))  # one column, whatever commas its values hold
    try:
        rows = [Row(n, cells) for n, cells in enumerate(_records(body, delimiter), 1)]
    except csv.Error:
        # After a quote that never closes no cell can be trusted to its column.
        return by_lines(plain(text))
    return table_passages(rows)


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)


def _fit(text: str, delimiter: str) -> float:
    """The share of rows that this delimiter splits into one and the same number of cells."""
    try:
        widths = [len(row) for row in islice(_records(text, delimiter), _SAMPLE_ROWS) if row]
    except csv.Error:
        widths = [line.count(delimiter) + 1 for line in text.split("\n", _SAMPLE_ROWS)[:-1] if line]
    titles = len(list(takewhile(lambda width: width == 1, widths)))
    split = Counter(width for width in widths if width > 1)
    if not split:
        return 0
    # Rows that leave out their empty last cells still count, for half. Title rows weigh half.
    return (max(split.values()) + split.total()) / 2 / (len(widths) - titles / 2)


def _tidy(table: Sequence[Row]) -> list[Row]:
    rows = []
    for number, raw in table:
        cells = [" ".join(cell.split()) for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells))
    return rows


def _tables(rows: Sequence[Row]) -> list[list[Row]]:
    """After an empty row, a row of names above a row with figures begins another table."""
    blocks: list[list[Row]] = []
    for row in rows:
        if not blocks or row.number > blocks[-1][-1].number + 1:
            blocks.append([])
        blocks[-1].append(row)
    tables = blocks[:1]
    for block in blocks[1:]:
        top = _top_rows(block)
        has_own_header = 0 < top < len(block) and _has_figures(block[top])
        if has_own_header and any(len(row.cells) > 1 for row in tables[-1]):
            tables.append(block)
        else:
            tables[-1] += block
    return tables


def _has_figures(row: Row) -> bool:
    return any(_FIGURE.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in row.cells)


def _top_rows(rows: Sequence[Row]) -> int:
    """How many rows are title and header, the header last; 0 if there is no header."""
    filled = [sum(map(bool, row.cells)) for row in rows[:_SAMPLE_ROWS]]
    counts = Counter(count for count in filled if count > 1)
    if not counts:
        return 0
    usual = max(counts, key=lambda count: (counts[count], count))
    for number, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        has_corner = filled[number] == usual - 1 and not row.cells[0]
        spans_table = len(row.cells) >= usual and filled[number] > max(1, usual * 0.6)
        if filled[number] >= usual or has_corner or spans_table:
            return 0 if _has_figures(row) else number + 1
    return 0


def _groups(rows: Sequence[tuple[int, str]], chars: int) -> Iterator[list[tuple[int, str]]]:
    group: list[tuple[int, str]] = []
    size = 0
    for row in rows:
        if group and size + len(row[1]) > chars:
            yield group
            group, size = [], 0
        group.append(row)
        size += len(row[1]) + 1
    if group:
        yield group
