"""Excel workbooks, with values as the sheet shows them, but never rounded."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, time
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from gavel.agents.documents.cutting import Passage
from gavel.agents.documents.headers import Row
from gavel.agents.documents.tables import table_passages
from gavel.agents.documents.text import UnreadableError

MAX_CELLS = 2_000_000
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_CURRENCY = re.compile(r'\[\$([^\]-]+)|"\s*([A-Z]{3})\s*"|(?<!\[)([$€£¥])')


def read_excel(content: bytes, warn: Callable[[str], None]) -> Iterator[Passage]:
    with closing(
        openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    ) as book:
        for sheet in book.worksheets:
            hidden = "" if sheet.sheet_state == "visible" else " (hidden)"
            yield from table_passages(_rows(sheet, warn), f"sheet {sheet.title}{hidden}, ")


def _rows(sheet: Any, warn: Callable[[str], None]) -> list[Row]:
    with sheet._get_source() as source:
        xml = source.read()
    too_large = UnreadableError(f"sheet {sheet.title} has over {MAX_CELLS:,} cells, the limit")
    # Parsing up to the limit would take many seconds.
    if xml.count(b"<c ") > MAX_CELLS:
        raise too_large
    # Many programs write a wrong size, at which openpyxl would stop.
    sheet.reset_dimensions()
    rows: dict[int, list[str]] = {}
    count = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        count += len(cells) or 1
        if count > MAX_CELLS:
            raise too_large
        if any(cell.value is not None for cell in cells):
            rows[number] = [_shown(cell.value, cell.number_format or "") for cell in cells]
    # The streaming reader, the only one with bounded memory, reports neither of these.
    if _UNCALCULATED.search(xml):
        warn(f"sheet {sheet.title} has formulas with no saved result; open it in Excel and save it")
    for merged in _MERGED.findall(xml):
        _fill_down(rows, merged.decode())
    return [Row(number, cells) for number, cells in rows.items()]


def _fill_down(rows: dict[int, list[str]], merged: str) -> None:
    """A cell that is merged over several rows belongs to each."""
    column, top, _, bottom = (bound or 1 for bound in range_boundaries(merged))
    value = "".join(rows.get(top, [])[column - 1 : column])
    for number in range(top + 1, min(bottom, top + len(rows)) + 1):
        if cells := rows.get(number):
            cells += [""] * (column - len(cells))
            cells[column - 1] = value


def _shown(value: object, style: str) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if "%" in re.sub(r'"[^"]*"|\\.', "", style):
        return f"{value * 100:.15g}%"
    # Excel keeps 15 digits; beyond them lies only the noise of binary fractions.
    number = str(value) if isinstance(value, int) else f"{value:.15g}"
    if re.fullmatch("0{2,}", style):
        return number.zfill(len(style))
    currency = _CURRENCY.search(style)
    return f"{number} {''.join(currency.groups(''))}" if currency else number
