"""Workbooks of Excel 5 to 2003, which xlrd reads."""

import io
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import xlrd
from xlrd.formula import FMLA_TYPE_CELL, decompile_formula

from gavel.agents.documents.cutting import Passage
from gavel.agents.documents.excel.formats import BUILT_IN
from gavel.agents.documents.excel.sheet import Area, Book, Font, Run, Sheet, Style, Value
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.office.symbols import is_symbolic
from gavel.agents.documents.text import UnreadableError

# The numbers of records, and of the kinds of drawn object, in [MS-XLS].
_BOF, _EOF, _FORMULA, _OBJECT, _RULE = 0x809, 0x0A, 0x06, 0x5D, 0x1B1
_ONE_CELL = (_FORMULA, 0xD6, 0xFD, 0x201, 0x203, 0x204, 0x205, 0x27E)
_SEVERAL_CELLS = (0xBD, 0xBE)
_UNREAD_OBJECTS = {
    5: "charts",
    8: "pictures",
    **dict.fromkeys((2, 3, 6, 30), "shapes or text boxes"),
    **dict.fromkeys((11, 12), "check boxes"),
}
_EMPTY_RESULT = b"\x03\0\0\0\0\0\xff\xff"
_HYPERLINK = b"\x67\x01"
"""The function's number. A formula ends with its outermost call."""
_CENTRED_ACROSS = 6
_NO_FILL, _SOLID, _WHITE = 0, 1, 1
_RISES = {1: 1, 2: -1}


def read_other_workbook(content: bytes, warn: Warn) -> Iterator[Passage]:
    try:
        file: Any = xlrd.open_workbook(
            file_contents=content,
            logfile=io.StringIO(),
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
        )
    except xlrd.biffh.XLRDError as error:
        if "encrypted" in str(error):
            raise UnreadableError("it is encrypted; save a copy with no password") from None
        raise
    with file:
        book = Book(warn, counts_from_1904=bool(file.datemode))
        fonts = [_font(file, each) for each in file.font_list]
        styles = [_style(file, each, fonts) for each in file.xf_list]
        if len(file._all_sheets_map) > file.nsheets:
            warn("its sheets of charts or macros were not read")
        for number, name in enumerate(file.sheet_names()):
            sheet = Sheet(book, name, is_hidden=bool(file._sheet_visibility[number]))
            formulas = _survey(file, number, sheet)
            source = file.sheet_by_index(number)
            _read_cells(source, sheet, styles, fonts)
            _show_formulas(file, formulas, sheet)
            _read_rest(source, sheet)
            file.unload_sheet(number)
            yield from sheet.passages()


def _font(file: Any, font: Any) -> Font:
    rise, name = _RISES.get(font.escapement, 0), font.name if is_symbolic(font.name) else ""
    return Font(bool(font.struck_out), rise, name, _colour(file, font.colour_index))


def _colour(file: Any, index: int) -> str:
    return str(file.colour_map.get(index) or "")


def _style(file: Any, xf: Any, fonts: Sequence[Font]) -> Style:
    known = file.format_map.get(xf.format_key)
    code = (known and known.format_str) or BUILT_IN.get(xf.format_key, "General")
    font = fonts[xf.font_index] if xf.font_index < len(fonts) else Font()
    index = {_NO_FILL: _WHITE, _SOLID: xf.background.pattern_colour_index}.get(
        xf.background.fill_pattern, -1
    )
    is_centred = xf.alignment.hor_align == _CENTRED_ACROSS
    return Style(code, font, is_centred_across=is_centred, fill=_colour(file, index))


def _survey(file: Any, number: int, sheet: Sheet) -> list[bytes]:
    """What xlrd does not tell: the size beforehand, drawings and rules. Gives the formulas."""
    widths, formulas = Counter[int](), []
    for kind, data in _records(file.mem, file._sh_abs_posn[number], sheet.book):
        if kind in _ONE_CELL or kind in _SEVERAL_CELLS:
            row, column = struct.unpack(
                "<HH", data[:2] + (data[2:4] if kind in _ONE_CELL else data[-2:])
            )
            widths[row] = max(widths[row], column + 1)
        sheet.is_repainted |= kind == _RULE
        if kind == _FORMULA:
            formulas.append(data)
        elif kind == _OBJECT and data[4] in _UNREAD_OBJECTS:
            sheet.warn_of_unread(_UNREAD_OBJECTS[data[4]])
        elif kind == _RULE and _strikes(data):
            sheet.book.warn(
                f"sheet {sheet.name} strikes cells through by a rule, "
                "and they are read as if they stood"
            )
    sheet.check_size(widths.total())
    sheet.book.steps.spend(widths.total() + max(widths, default=0))
    return formulas


def _records(stream: bytes, at: int, book: Book) -> Iterator[tuple[int, bytes]]:
    """Those of one sheet, without those of the charts within it."""
    depth = 0
    while True:
        kind, size = struct.unpack_from("<HH", stream, at)
        book.steps.spend(1)
        depth += (kind == _BOF) - (kind == _EOF)
        if depth < 1:
            return
        if depth == 1:
            yield kind, stream[at + 4 : at + 4 + size]
        at += 4 + size


def _strikes(rule: bytes) -> bool:
    """The font follows the rule's head and its number format. Each is there if its flag is set."""
    (flags,) = struct.unpack_from("<I", rule, 6)
    if not flags & 1 << 26:
        return False
    font = 12
    if flags & 1 << 25:
        font += struct.unpack_from("<H", rule, 12)[0] if rule[10] & 1 else 2
    return bool(rule[font + 68] & 0x80 and not rule[font + 88] & 0x80)


def _show_formulas(file: Any, formulas: Sequence[bytes], sheet: Sheet) -> None:
    # A program that cannot calculate saves an empty text as the result of every formula.
    has_results = any(data[6:14] != _EMPTY_RESULT for data in formulas)
    for data in formulas:
        if has_results and not data.endswith(_HYPERLINK):
            continue
        row, column, size = struct.unpack_from("<HH16xH", data)
        try:
            text = decompile_formula(file, data[22:], size, FMLA_TYPE_CELL, row, column)
        except (xlrd.formula.FormulaError, AssertionError, LookupError):
            text = None
        formula = f"={text or '(a formula)'}"
        is_link = sheet.link_by_formula(row + 1, column + 1, formula, has_result=has_results)
        if not is_link and not has_results:
            sheet.write(row + 1, column + 1, formula)
            sheet.warn_of_formulas()


def _read_cells(source: Any, sheet: Sheet, styles: Sequence[Style], fonts: Sequence[Font]) -> None:
    for row in range(source.nrows):
        for column, kind in enumerate(source.row_types(row)):
            if kind == xlrd.XL_CELL_EMPTY:
                continue
            value = source.cell_value(row, column)
            if kind == xlrd.XL_CELL_BOOLEAN:
                value = bool(value)
            elif kind == xlrd.XL_CELL_ERROR:
                value = xlrd.error_text_from_code.get(value, "#N/A")
            elif changes := source.rich_text_runlist_map.get((row, column)):
                value = _runs(value, changes, fonts)
            sheet.put(row + 1, column + 1, value, styles[source.cell_xf_index(row, column)])


def _read_rest(source: Any, sheet: Sheet) -> None:
    sheet.hidden_rows.update(n + 1 for n, row in source.rowinfo_map.items() if row.hidden)
    sheet.hidden_columns.update(n + 1 for n, each in source.colinfo_map.items() if each.hidden)
    for top, bottom, left, right in source.merged_cells:
        sheet.merged.append(Area(left + 1, top + 1, right, bottom))
    for link in source.hyperlink_list:
        if link.type == "url":
            area = Area(link.fcolx + 1, link.frowx + 1, link.lcolx + 1, link.lrowx + 1)
            sheet.link(area, link.url_or_path + (f"#{link.textmark}" if link.textmark else ""))
    for (row, column), note in source.cell_note_map.items():
        sheet.note(row + 1, column + 1, note.text)


def _runs(text: str, changes: Sequence[tuple[int, int]], fonts: Sequence[Font]) -> Value:
    """A change is the place at which a font begins, counted in UTF-16 code units."""
    units = text.encode("utf-16-le", "surrogatepass")
    starts = [0, *(2 * start for start, _ in changes)]
    looks = [None, *(fonts[n] if n < len(fonts) else None for _, n in changes)]
    return tuple(
        Run(units[start:end].decode("utf-16-le", "ignore"), font)
        for start, end, font in zip(starts, [*starts[1:], None], looks, strict=True)
    )
