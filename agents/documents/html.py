"""Saved HTML. All visible text is kept: a file's main content is for its owner to judge."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from gavel.agents.documents.cutting import Line, Passage, by_sections
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.tables import table_lines
from gavel.agents.documents.text import UnreadableError, decode

_HIDDEN = {"script", "style", "template", "svg", "iframe", "select"}
_HEADINGS = {"title", "h1", "h2", "h3", "h4", "h5", "h6"}
_INLINE = {"a", "abbr", "b", "bdi", "big", "cite", "code", "data", "dfn", "em", "font", "i", "ins"}
_INLINE |= {"kbd", "label", "mark", "nobr", "q", "samp", "small", "span", "strong", "sub", "time"}
_INLINE |= {"tt", "u", "var", "wbr", "img"}
# Without a mark, 10<sup>3</sup> would read as 103, and a struck-out price as the price.
_MARKED = {"sup": ("^", ""), "del": ("~~", "~~"), "s": ("~~", "~~"), "strike": ("~~", "~~")}
_MAX_SPAN = 100


def read_html(content: bytes, warn: Warn) -> Iterator[Passage]:
    text = decode(content)
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    root = etree.fromstring(re.sub(r"(?i)</(body|html)\s*>", "", text).encode() or b" ", parser)
    if any(error.level_name == "FATAL" for error in parser.error_log):
        raise UnreadableError("its HTML is too deeply nested or too damaged to read in full")
    return by_sections([] if root is None else _lines(root))


def _lines(element: Any) -> list[Line]:
    lines: list[Line] = []
    run: list[str] = []
    for part in (*_parts(element), Line("")):
        if isinstance(part, str):
            run.append(part)
        else:
            lines += [Line(" ".join("".join(run).split())), part]
            run = []
    return [line for line in lines if line.text.strip("# ")]


def _text(element: Any) -> str:
    return " ".join(line.text for line in _lines(element))


def _parts(element: Any) -> Iterator[str | Line]:
    """Running text, and the finished lines that interrupt it."""
    yield element.text or ""
    for child in element:
        if child.tag in _HIDDEN or child.get("hidden") is not None:
            pass
        elif child.tag in _HEADINGS:
            yield Line(f"# {_text(child)}", is_heading=True)
        elif child.tag == "pre":
            yield Line("".join(child.itertext()).strip("\n"))
        elif child.tag == "table" and child.find(".//table") is None and child.xpath(".//tr"):
            yield from _table(child)
        else:
            edge = "" if child.tag in _INLINE else Line("")
            opening, closing = _MARKED.get(child.tag, (edge, edge))
            yield opening
            yield from _parts(child)
            yield closing
        yield child.tail or ""


def _table(table: Any) -> list[Line]:
    rows: list[dict[int, str]] = [{} for _ in table.iter("tr")]
    for number, row in enumerate(table.iter("tr")):
        column = 0
        cells = row.xpath("td|th")
        for cell in cells:
            while column in rows[number]:
                column += 1
            text = _text(cell)
            width = _span(cell, "colspan") if len(cells) > 1 else 1
            for spanned in rows[number : number + _span(cell, "rowspan")]:
                spanned.update(dict.fromkeys(range(column, column + width), text))
    grid = [[row.get(n, "") for n in range(max(row, default=-1) + 1)] for row in rows]
    captions = [Line(_text(caption)) for caption in table.iter("caption")]
    return captions + table_lines(grid, header_rows=len(table.xpath(".//tr[th and not(td)]")))


def _span(cell: Any, name: str) -> int:
    value = cell.get(name, "").strip()
    return min(max(int(value), 1), _MAX_SPAN) if value.isdecimal() else 1
