"""Word documents, with tracked changes as if accepted.

python-docx's own `paragraphs` leave out insertions, content controls and text boxes, so this
walks the XML that it loads.
"""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from gavel.agents.documents.cutting import Line, Passage, by_sections, cut
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.tables import table_lines

_MARKS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_TEXT = {qn("w:t"), qn("m:t")}
_UNSEEN = {qn("w:del"), qn("w:moveFrom"), qn("w:pPr")}
_UNSEEN.add("{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback")
_MARGINS = ("header", "footer", "footnotes", "endnotes", "comments")
_MAX_COLUMNS = 63
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_MAX_LETTERED = 4000
_MAX_STYLE_DEPTH = 20


def read_word(content: bytes, warn: Warn) -> Iterator[Passage]:
    document = docx.Document(io.BytesIO(content))
    # A style's id is in the writer's language, but its name is always English.
    names = {style.style_id: (style.name or "").lower() for style in document.styles}
    headings = {key for key, name in names.items() if name.startswith(("heading", "title"))}
    _write_numbers(document)
    yield from by_sections(list(_lines(document.element.body, headings)))
    for margin in _MARGINS:
        parts = [r.target_part for r in document.part.rels.values() if r.reltype.endswith(margin)]
        lines = dict.fromkeys(
            line for part in parts for line in _lines(parse_xml(part.blob), set())
        )
        for piece in cut(list(lines)):
            yield Passage(margin, piece.text)


def _write_numbers(document: Any) -> None:
    """Make each automatic number the start of its paragraph's text."""
    parts = [r.target_part for r in document.part.rels.values() if r.reltype.endswith("numbering")]
    numbering = _Numbering(document.styles.element, parse_xml(parts[0].blob) if parts else None)
    for paragraph in list(_find(document.element.body, qn("w:p"))):
        is_deleted = _setting(paragraph, "w:pPr", "w:rPr", "w:del") is not None
        if not is_deleted and (label := numbering.next(paragraph)):
            paragraph.insert(0, paragraph.makeelement(qn("w:t")))
            paragraph[0].text = f"{label} "


def _find(parent: Any, *tags: str) -> Iterator[Any]:
    """The nearest such elements, through whatever wraps them."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNSEEN:
            yield from _find(child, *tags)


def _lines(parent: Any, headings: set[str]) -> Iterator[Line]:
    for block in _find(parent, qn("w:p"), qn("w:tbl")):
        if block.tag == qn("w:tbl"):
            has_header = block.find(f".//{qn('w:tblHeader')}") is not None
            yield from table_lines(_grid(block), header_rows=int(has_header))
        elif text := _text(block).strip():
            is_heading = _setting(block, "w:pPr", "w:pStyle") in headings
            yield Line(f"# {text}" if is_heading else text, is_heading)


def _text(element: Any) -> str:
    parts = []
    for child in element:
        if child.tag in _TEXT:
            parts.append(child.text or "")
        elif child.tag in _MARKS:
            parts.append(_MARKS[child.tag])
        elif child.tag == qn("w:p"):
            parts.append(f"\n{_text(child)}\n")
        elif child.tag not in _UNSEEN and (text := _text(child)):
            is_raised = _setting(child, "w:rPr", "w:vertAlign") == "superscript"
            parts.append(f"^{text}" if is_raised and text[0].isdigit() else text)
    return "".join(parts)


def _grid(table: Any) -> list[list[str]]:
    rows: list[list[str]] = [[]]
    for row in _find(table, qn("w:tr")):
        cells = [""] * min(int(_setting(row, "w:trPr", "w:gridBefore") or 0), _MAX_COLUMNS)
        found = list(_find(row, qn("w:tc")))
        for cell in found:
            text = _text(cell)
            if _setting(cell, "w:tcPr", "w:vMerge") in ("", "continue"):
                text = "".join(rows[-1][len(cells) : len(cells) + 1])
            width = int(_setting(cell, "w:tcPr", "w:gridSpan") or 1) if len(found) > 1 else 1
            cells += [text] * min(width, _MAX_COLUMNS)
        rows.append(cells)
    return rows


def _setting(element: Any, *path: str) -> str | None:
    found = None if element is None else element.find("/".join(map(qn, path)))
    return None if found is None else str(found.get(qn("w:val"), ""))


def _by(parent: Any, tag: str, key: str) -> dict[str | None, Any]:
    return {} if parent is None else {each.get(qn(key)): each for each in parent.findall(qn(tag))}


def _spelt(number: int, form: str) -> str:
    text = f"{number:02}" if form == "decimalZero" else str(number)
    if form.endswith("Letter") and 0 < number < _MAX_LETTERED:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif form.endswith("Roman") and 0 < number < _MAX_LETTERED:
        text = ""
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text


class _Numbering:
    """The numbers that Word puts before clauses and list items, which it stores only as rules."""

    def __init__(self, styles: Any, rules: Any) -> None:
        self._styles = _by(styles, "w:style", "w:styleId")
        self._lists = _by(rules, "w:num", "w:numId")
        self._schemes = _by(rules, "w:abstractNum", "w:abstractNumId")
        self._counts: dict[str | None, dict[int, int]] = {}
        self._begun: set[tuple[str | None, int]] = set()

    def next(self, paragraph: Any) -> str:
        """The label, if there is one. To be called once for each paragraph, in their order."""
        name = self._inherited(paragraph, "w:numId")
        # Broken rules cost the label, and not the document.
        with suppress(ValueError, KeyError):
            return self._label(name, int(self._inherited(paragraph, "w:ilvl") or 0))
        return ""

    def _inherited(self, paragraph: Any, name: str) -> str | None:
        holder, style = paragraph, _setting(paragraph, "w:pPr", "w:pStyle")
        for _ in range(_MAX_STYLE_DEPTH):
            value = _setting(holder, "w:pPr", "w:numPr", name)
            if value is not None or style not in self._styles:
                return value
            holder = self._styles[style]
            style = _setting(holder, "w:basedOn")
        return None

    def _label(self, name: str | None, depth: int) -> str:
        scheme = _setting(self._lists[name], "w:abstractNumId")
        levels = _by(self._schemes[scheme], "w:lvl", "w:ilvl")
        changes = _by(self._lists[name], "w:lvlOverride", "w:ilvl")
        for change in changes.values():
            levels |= _by(change, "w:lvl", "w:ilvl")
        level = levels[str(depth)]

        def first(n: int) -> int:
            return int(_setting(levels[str(n)], "w:start") or 0)

        # Lists of one scheme count on from one another, unless one says where it starts.
        counts = {n: count for n, count in self._counts.get(scheme, {}).items() if n <= depth}
        counts[depth] = counts[depth] + 1 if depth in counts else first(depth)
        restart = _setting(changes.get(str(depth)), "w:startOverride")
        if restart and (name, depth) not in self._begun:
            counts[depth] = int(restart)
        self._counts[scheme] = counts
        self._begun.add((name, depth))

        def number(match: re.Match[str]) -> str:
            n = int(match[1]) - 1
            form = _setting(levels[str(n)], "w:numFmt") or ""
            is_legal = _setting(level, "w:isLgl") in ("", "1", "true")
            return _spelt(counts.setdefault(n, first(n)), "" if is_legal else form)

        if _setting(level, "w:numFmt") in ("bullet", "none"):
            return ""
        return re.sub(r"%([1-9])", number, (_setting(level, "w:lvlText") or "")[:100])
