"""A Word file: pandoc writes it, and it then gets our styles, page and footer."""

import io
import re
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Mm, Pt

from gavel.agents.documents.rendering.document import Document
from gavel.agents.documents.rendering.office import saved
from gavel.agents.documents.rendering.pages import Pages, data_address, template
from gavel.agents.documents.rendering.pictures import Picture
from gavel.agents.documents.rendering.tree import Node, found, is_right_to_left, text_of

_EAST_ASIAN = {"zh": "zh-CN", "ja": "ja-JP", "ko": "ko-KR"}
# Scripts that Word shapes, and gives a font, only in a run that is marked as complex.
_COMPLEX = re.compile("[\u0900-\u0eff]")
_FOOTER = (
    f'<w:p {nsdecls("w")}><w:pPr><w:pStyle w:val="Footer"/></w:pPr>'
    '<w:fldSimple w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple>'
    '<w:r><w:t xml:space="preserve"> / </w:t></w:r>'
    '<w:fldSimple w:instr="NUMPAGES"><w:r><w:t>1</w:t></w:r></w:fldSimple></w:p>'
)


def write_word(document: Document) -> bytes:
    def place(_: str, picture: Picture) -> tuple[str, Picture]:
        picture = picture.in_pixels(document.programs)
        return data_address(picture), picture

    pages = Pages(document)
    blocks = pages.blocks(place)
    file = docx.Document(io.BytesIO(pages.written(blocks, "-t", "docx", "-o", "-")))
    _restyle(file.styles.element, _EAST_ASIAN[pages.han])
    _lay_out(file.sections[0], pages.is_sideways)
    for table, written in zip(file.tables, _tables(blocks), strict=False):
        _fit(table, written, pages)
    for run in file.element.iter(qn("w:r")):
        if _COMPLEX.search(run.text):
            run.get_or_add_rPr().get_or_add_cs()
    _leave_compatibility_mode(file.settings.element)
    file.core_properties.title = document.title[:255]
    return saved(file)


def _tables(blocks: list[Node]) -> list[Node]:
    """Those in the body, as a footnote's are in another part of the file."""
    notes = [id(table) for note in found(blocks, "Note") for table in found(note, "Table")]
    return [table for table in found(blocks, "Table") if id(table) not in notes]


def _restyle(styles: Any, east_asian: str) -> None:
    defaults, *ours = parse_xml(template("word.xml").replace("zh-CN", east_asian))
    styles.replace(styles.find(qn("w:docDefaults")), defaults)
    replaced = {style.get(qn("w:styleId")) for style in ours}
    for style in styles.findall(qn("w:style")):
        if style.get(qn("w:styleId")) in replaced:
            styles.remove(style)
    styles.extend(ours)


def _leave_compatibility_mode(settings: Any) -> None:
    """In that mode Word hangs a table into the margin, and warns in its title bar."""
    mode = (
        f'<w:compat {nsdecls("w")}><w:compatSetting w:name="compatibilityMode" '
        'w:uri="http://schemas.microsoft.com/office/word" w:val="15"/></w:compat>'
    )
    later = ("w:docVars", "w:rsids", "m:mathPr", "w:themeFontLang", "w:clrSchemeMapping")
    settings.insert_element_before(parse_xml(mode), *later)


def _lay_out(section: Any, is_sideways: bool) -> None:
    section.page_width, section.page_height = Mm(210), Mm(297)
    if is_sideways:
        section.orientation = WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = Mm(297), Mm(210)
    section.left_margin = section.right_margin = Mm(25)
    section.top_margin = section.bottom_margin = Mm(25)
    section.header_distance = section.footer_distance = Mm(12)
    section.gutter = Mm(0)
    empty = section.footer.paragraphs[0]._p
    empty.getparent().replace(empty, parse_xml(_FOOTER))


def _fit(table: Any, written: Node, pages: Pages) -> None:
    element, points = table._tbl, pages.points(written)
    for column, (_, share) in zip(table.columns, written["c"][2], strict=True):
        column.width = Pt(pages.width * share["c"])
    if is_right_to_left(text_of(written)):
        table.table_direction = True
    for index, row in enumerate(element.tr_lst):
        row.get_or_add_trPr().insert(0, parse_xml(f"<w:cantSplit {nsdecls('w')}/>"))
        for paragraph in row.iter(qn("w:p")):
            # Not every program takes the colour of text from a table's style.
            paragraph.style = "TableText" if index else "TableHeading"
        for run in row.iter(qn("w:r")):
            run.get_or_add_rPr().sz_val = Pt(points)
            if not index and run.style == "Hyperlink":
                run.style = None
    # Word leaves no room under a table, and joins two that touch.
    below = element.getnext()
    while below is not None and below.tag not in (qn("w:p"), qn("w:tbl")):
        below = below.getnext()
    if below is not None and below.tag == qn("w:p") and "Heading" not in (below.style or ""):
        below.get_or_add_pPr().spacing_before = Pt(12)
