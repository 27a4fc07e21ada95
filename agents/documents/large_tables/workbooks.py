"""A workbook's sheets, with values as they are saved and dates as ISO."""

import io
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import xlrd
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from gavel.agents.documents.budget import Budget
from gavel.agents.documents.excel import xlsx
from gavel.agents.documents.large_tables.table import HEADER_ROWS, Row, Survey, Table, header_at
from gavel.agents.documents.office.parts import Package, attribute

_MAX_XML_BYTES = 4 * 2**30
_MAX_PART_BYTES = 50 * 2**20
"""Of a part that is not streamed, such as the styles."""
_BLOCK_BYTES = 2**20

_Numbered = Callable[[], Iterator[tuple[int, Row]]]


def xlsx_tables(file: Path) -> Iterator[Table]:
    with zipfile.ZipFile(file) as archive:
        Budget(_MAX_XML_BYTES, "bytes of XML").spend(sum(m.file_size for m in archive.infolist()))
        for member in archive.infolist():
            name = member.filename.lower()
            if name.endswith((".rels", "styles.xml", "workbook.xml")):
                Budget(_MAX_PART_BYTES, f"bytes in {name}").spend(member.file_size)
        main = Package(archive, lambda warning: None).main("xl/workbook.xml")
        values = xlsx.SavedValues(main)
        for entry in main.root.iterfind("{*}sheets/{*}sheet"):
            if part := main.related(attribute(entry, "r:id")):
                count = partial(_filled_rows, archive, part.name)
                yield from _sheet(entry.get("name", ""), partial(values.rows, part), count)


def _filled_rows(archive: zipfile.ZipFile, member: str) -> int:
    """By their tags, which is twenty times as fast as parsing. A sheet's own count may be false."""
    count, rest = 0, b""
    with archive.open(member) as xml:
        while block := xml.read(_BLOCK_BYTES):
            *rows, rest = (rest[-_BLOCK_BYTES:] + block).split(b"row>")
            count += sum(b"v>" in row or b"is>" in row for row in rows)
    return count


def xls_tables(file: Path) -> Iterator[Table]:
    book: Any = xlrd.open_workbook(
        str(file), logfile=io.StringIO(), on_demand=True, ragged_rows=True
    )
    epoch = MAC_EPOCH if book.datemode else WINDOWS_EPOCH

    def value(cell: Any) -> object:
        return xlsx.saved_value(cell.value, cell.ctype == xlrd.XL_CELL_DATE, epoch)

    def rows(number: int) -> Iterator[tuple[int, Row]]:
        for at, cells in enumerate(book.sheet_by_index(number).get_rows(), 1):
            if any(cell.value != "" for cell in cells):
                yield at, list(map(value, cells))

    def count(number: int) -> int:
        return sum(1 for _ in rows(number))

    with book:
        for number, name in enumerate(book.sheet_names()):
            yield from _sheet(name, partial(rows, number), partial(count, number))
            book.unload_sheet(number)


def _sheet(name: str, numbered: _Numbered, count: Callable[[], int]) -> Iterator[Table]:
    if not (top := list(islice(numbered(), HEADER_ROWS))):
        return
    above = header_at([row for _, row in top])
    number, header = top[above]
    yield Table(
        f"sheet {name}",
        list(map(str, header)),
        lambda skipped: (row for _, row in islice(numbered(), above + 1 + skipped, None)),
        lambda: Survey(f"{count() - above - 1:,}", [f"the header is in row {number}"]),
        every_row=lambda: (row for _, row in numbered()),
    )
