"""The rows of a CSV, Excel or JSON file, for `for_each`. No row is lost or guessed at."""

import csv
import io
import json
import re
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from pathlib import Path
from statistics import median_low
from typing import NamedTuple, TextIO

from pydantic_core import from_json, to_json

from gavel.agents.documents.delimited import delimiter_of
from gavel.agents.documents.large_tables import JSON_LINES
from gavel.agents.documents.large_tables.table import HEADER_ROWS
from gavel.agents.documents.large_tables.text import encoding_of_all
from gavel.agents.documents.text import UnreadableError, with_newlines

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_JSON = (".json", *JSON_LINES)
SUFFIXES = (".csv", ".tsv", *_JSON, *WORKBOOKS)

_SAMPLE_CHARS = 2**18
_NO_DELIMITER = "\x1f"
# A number, an address, a sentence or five words. Few people name a column so.
_LIKE_A_VALUE = re.compile(r"[-+]?[\d.,]+|\S+(@|://)\S+|.* .*[.!]|(\S+ ){4}.*")
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Found(NamedTuple):
    value: str
    """As JSON."""
    problem: str = ""


class _Cells(NamedTuple):
    cells: Sequence[str]
    problem: str = ""


def read_table(name: str, path: Path, sheet: str, remarks: list[str]) -> Iterator[Found]:
    """What the user should hear is added to `remarks`. Raises `UnreadableError`."""
    with path.open("rb") as file:
        if (start := file.read(len(_ZIP))) in (_ZIP, _OLD_OFFICE):
            yield from _records(_sheet(path, sheet, is_old=start == _OLD_OFFICE), remarks)
            return
        if name.lower().endswith(WORKBOOKS):
            raise UnreadableError("it is not an Excel workbook. Save it again, or as CSV")
        encoding = encoding_of_all(file)
        remarks += encoding.warnings
        file.seek(0)
        with io.TextIOWrapper(file, encoding.name, "replace", newline="") as text:
            is_json = name.lower().endswith(_JSON)
            yield from _json(text, name) if is_json else _records(_delimited(text), remarks)


def _json(text: TextIO, name: str) -> Iterator[Found]:
    """One list, or a value a line. People save either under the other's name."""
    if text.read(_SAMPLE_CHARS).lstrip().startswith("["):
        text.seek(0)
        with suppress(ValueError):
            items = from_json(text.read(), allow_inf_nan=False)
            return (Found(to_json(item).decode()) for item in items)
    text.seek(0)
    if name.lower().endswith(".json") and any(found.problem for found in _json_lines(text)):
        raise UnreadableError("it is neither one valid JSON list, nor a JSON value on each line")
    text.seek(0)
    return _json_lines(text)


def _json_lines(text: TextIO) -> Iterator[Found]:
    for number, line in enumerate(text, 1):
        if line := line.strip().lstrip("\ufeff"):
            try:
                from_json(line, allow_inf_nan=False)
            except ValueError as error:
                why = re.sub(r" at line \d+ ", " at ", str(error))
                yield Found(json.dumps(line), f"Line {number} is not JSON: {why}.")
            else:
                yield Found(line)


def _delimited(text: TextIO) -> Iterator[_Cells]:
    sample = with_newlines(text.read(_SAMPLE_CHARS))
    delimiter = delimiter_of(sample if sample.endswith("\n") else f"{sample}\n") or _NO_DELIMITER
    text.seek(0)
    source = enumerate(text, 1)
    if re.match(r'(?i)"?sep=.', sample):
        next(source)
    again, used = deque[tuple[int, str]](), list[tuple[int, str]]()

    def lines() -> Iterator[str]:
        while numbered := again.popleft() if again else next(source, None):
            used.append(numbered)
            yield numbered[1]

    # At its default, a long cell would count as a quote that never closes.
    csv.field_size_limit(sys.maxsize)
    while True:
        try:
            for cells in csv.reader(
                lines(), delimiter=delimiter, strict=True, skipinitialspace=True
            ):
                used.clear()
                yield _Cells([with_newlines(cell) for cell in cells])
            return
        except csv.Error:
            # Only its own line is given up, or it would swallow the rows after it.
            (number, line), *rest = used
            used.clear()
            again.extendleft(reversed(rest))
            why = (
                f"In line {number}, a cell begins with a quotation mark and does not end with one."
            )
            yield _Cells([line.rstrip("\r\n")], why)


def _sheet(path: Path, wanted: str, *, is_old: bool) -> Iterator[_Cells]:
    from gavel.agents.documents.large_tables import workbooks

    read = workbooks.xls_tables if is_old else workbooks.xlsx_tables
    try:
        names = [table.name.removeprefix("sheet ") for table in read(path)]
        if names and (wanted not in names if wanted else len(names) > 1):
            raise UnreadableError(
                f"it has the sheets {', '.join(names)}. Name one after the file, like #{names[0]}"
            )
        for table in read(path):
            if table.name == f"sheet {wanted or names[0]}":
                yield from (_Cells(list(map(str, row))) for row in table.every_row())
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:
        # Given a damaged file, parsers raise nearly anything.
        raise UnreadableError(
            f"it is damaged or has a password ({type(error).__name__}). Save it again, or as CSV"
        ) from None


def _width(cells: Sequence[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _records(rows: Iterable[_Cells], remarks: list[str]) -> Iterator[Found]:
    """Under the first row that spans most of the table's width. Those above it are titles."""
    filled = (row for row in rows if _width(row.cells))
    if not (top := list(islice(filled, HEADER_ROWS))):
        return
    usual = median_low(_width(row.cells) for row in top)
    wide = [at for at, row in enumerate(top) if 2 * _width(row.cells) > usual]
    # A row that only labels groups of columns is wide too, but mostly empty.
    above = next((at for at in wide if 2 * _filled(top[at].cells) >= usual), wide[0])
    if top[above].problem:
        raise UnreadableError(f"its header cannot be read. {top[above].problem.rstrip('.')}")
    if above:
        remarks.append(
            f"what stands above the header is left out, from {top[0].cells[0][:50]!r} on"
        )
    names = _distinct(top[above].cells, max(usual, _width(top[above].cells)))
    if odd := next(filter(_LIKE_A_VALUE.fullmatch, names), None):
        remarks.append(
            f"the row with {odd[:50]!r} was taken for the header. If it is data, put a header on it"
        )
    for cells, problem in chain(top[above + 1 :], filled):
        if (width := _width(cells)) > len(names):
            problem = (
                f"It has {width} cells, and the header {len(names)}. Put a cell that holds the "
                "separator in quotes, or name every column."
            )
            cells = [*cells[: len(names) - 1], ", ".join(cells[len(names) - 1 : width])]
        record = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        yield Found(json.dumps(record, ensure_ascii=False), problem)


def _distinct(header: Sequence[str], usual: int) -> list[str]:
    taken = Counter[str]()
    for at, cell in enumerate(header[:usual], 1):
        name = cell.strip() or f"column {at}"
        others = (f"{name} {number}" for number in count(2))
        taken[next(each for each in chain([name], others) if each not in taken)] += 1
    return list(taken)
