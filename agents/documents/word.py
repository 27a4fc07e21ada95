"""Word documents, with tracked changes as if accepted.

python-docx's own `paragraphs` leave out insertions, content controls and text boxes, so this
walks the XML that it loads.
"""

import io
from collections.abc import Iterator
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from gavel.agents.documents.cutting import Line, Passage, by_sections, cut
from gavel.agents.documents.tables import table_lines
from gavel.agents.documents.word_numbering import Numbering, setting

_MARKS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_TEXT = {qn("w:t"), qn("m:t")}
_UNSEEN = {qn("w:del"), qn("w:moveFrom"), qn("w:pPr")}
_UNSEEN.add("{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback")
_MARGINS = ("header", "footer", "footnotes", "endnotes", "comments")
_MAX_COLUMNS = 63


def read_word(content: bytes) -> Iterator[Passage]:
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
    numbering = Numbering(document.styles.element, parse_xml(parts[0].blob) if parts else None)
    for paragraph in list(_find(document.element.body, qn("w:p"))):
        is_deleted = setting(paragraph, "w:pPr", "w:rPr", "w:del") is not None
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
            yield from table_lines(_grid(block), has_header=has_header)
        elif text := _text(block).strip():
            is_heading = setting(block, "w:pPr", "w:pStyle") in headings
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
            is_raised = setting(child, "w:rPr", "w:vertAlign") == "superscript"
            parts.append(f"^{text}" if is_raised and text[0].isdigit() else text)
    return "".join(parts)


def _grid(table: Any) -> list[list[str]]:
    rows: list[list[str]] = [[]]
    for row in _find(table, qn("w:tr")):
        cells = [""] * min(int(setting(row, "w:trPr", "w:gridBefore") or 0), _MAX_COLUMNS)
        found = list(_find(row, qn("w:tc")))
        for cell in found:
            text = _text(cell)
            if setting(cell, "w:tcPr", "w:vMerge") in ("", "continue"):
                text = "".join(rows[-1][len(cells) : len(cells) + 1])
            width = int(setting(cell, "w:tcPr", "w:gridSpan") or 1) if len(found) > 1 else 1
            cells += [text] * min(width, _MAX_COLUMNS)
        rows.append(cells)
    return rows
