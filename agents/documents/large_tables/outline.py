"""What a model is shown of a large table. These block, and hold only a few rows in memory."""

import csv
import io
import string
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice
from pathlib import Path

from gavel.agents.credentials import without_keys
from gavel.agents.documents.large_tables import JSON_LINES, PARQUET, SQLITE, TEXTS
from gavel.agents.documents.large_tables.databases import parquet_table, sqlite_tables
from gavel.agents.documents.large_tables.table import Row, Table
from gavel.agents.documents.large_tables.text import csv_table, json_lines_table
from gavel.agents.documents.passages import OLD_OFFICE, suffix_of
from gavel.agents.documents.text import UnreadableError

MAX_PAGE_ROWS = 1000
_SAMPLE_ROWS = 5
_MAX_TABLES = 30
_OF_A_WORD = f"{string.ascii_letters}{string.digits}_+/=.-"
_CELL_CHARS, _ROW_CHARS, _HEADER_CHARS = 80, 600, 4000
_PAGE_CELL_CHARS, _PAGE_CHARS = 10_000, 200_000


def outline(name: str, file: Path) -> str:
    """Each table's size, how code must read it, its header and a few rows."""
    return _each(name, file, _outline)


def page(name: str, file: Path, first: int, count: int) -> str:
    """Each table's header, and its rows from `first`, where 1 is the row under the header."""
    return _each(name, file, lambda table: _page(table, first, min(count, MAX_PAGE_ROWS)))


def _each(name: str, file: Path, show: Callable[[Table], str]) -> str:
    try:
        with closing(_tables(name, file)) as tables:
            shown = list(map(show, islice(tables, _MAX_TABLES)))
            if rest := [table.name for table in tables]:
                shown.append(_cut(f"It also has: {', '.join(rest)}", _HEADER_CHARS))
    except (UnreadableError, ImportError, MemoryError):
        raise
    except BaseException as error:
        # Given a damaged file parsers raise nearly anything, and Rust's panic is no Exception.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        raise UnreadableError(f"it is damaged ({type(error).__name__}); save it again") from error
    if not shown:
        raise UnreadableError("it holds no table")
    return without_keys("\n\n".join(shown))


def _tables(name: str, file: Path) -> Generator[Table, None, None]:
    """The content decides before the name does."""
    with file.open("rb") as opened:
        start = opened.read(len(SQLITE))
        if start == SQLITE:
            yield from sqlite_tables(file)
        elif start.startswith(PARQUET):
            opened.seek(-4, io.SEEK_END)
            if not PARQUET.startswith(opened.read()):
                raise UnreadableError("it is damaged, since its end is missing; save it again")
            yield parquet_table(file)
        elif start.startswith((b"PK\x03\x04", OLD_OFFICE)):
            from gavel.agents.documents.large_tables import workbooks

            is_old = start.startswith(OLD_OFFICE)
            yield from (workbooks.xls_tables if is_old else workbooks.xlsx_tables)(file)
        elif suffix_of(name) in TEXTS:
            yield (json_lines_table if suffix_of(name) in JSON_LINES else csv_table)(opened)
        else:
            raise UnreadableError("it holds no table")


def _outline(table: Table) -> str:
    def line(row: Row) -> str:
        return _cut(_line(row, table.delimiter, _CELL_CHARS), _ROW_CHARS)

    sample = list(map(line, islice(table.rows(0), _SAMPLE_ROWS)))
    size, remarks, last = table.survey()
    facts = "; ".join((f"{size} rows and {len(table.columns):,} columns", *remarks))
    return "\n".join(
        (
            _cut(f"{table.name}: " * bool(table.name) + facts, _HEADER_CHARS) + ". It begins:",
            _cut(_header(table), _HEADER_CHARS),
            *sample,
            *(("Its last row:", line(last)) if last else ()),
        )
    )


def _page(table: Table, first: int, count: int) -> str:
    lines, room = [], _PAGE_CHARS
    for row in islice(table.rows(first - 1), count):
        lines.append(_cut(_line(row, table.delimiter, _PAGE_CELL_CHARS), _PAGE_CHARS))
        if (room := room - len(lines[-1])) < 0:
            break
    of = f" of {table.name}" * bool(table.name)
    if not lines:
        return f"There is no row {first:,}{of}."
    return "\n".join((f"Rows {first:,} to {first + len(lines) - 1:,}{of}:", _header(table), *lines))


def _header(table: Table) -> str:
    if not table.delimiter:
        return f"(Keys: {', '.join(table.columns)})"
    return _line(table.columns, table.delimiter, _PAGE_CELL_CHARS)


def _line(row: Row, delimiter: str, cell_chars: int) -> str:
    if not delimiter:
        return str(row[0])
    cells = (_cut(_text(cell), cell_chars) for cell in row)
    csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _text(cell: object) -> str:
    if isinstance(cell, bytes):
        return f"({len(cell):,} bytes)"
    return "" if cell is None else str(cell)


def _cut(text: str, chars: int) -> str:
    """Never inside a word, since half of a secret would no longer be known for one."""
    if len(text) <= chars:
        return text
    kept = without_keys(text[: chars + _HEADER_CHARS])[:chars]
    return f"{kept.rstrip(_OF_A_WORD)}…"
