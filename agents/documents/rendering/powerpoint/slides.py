"""A PowerPoint file, with real placeholders, tables and charts, so that its owner can edit it."""

import io
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from pptx.enum.text import MSO_ANCHOR, PP_ALIGN
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Pt

from gavel.agents.documents.rendering import look, tables
from gavel.agents.documents.rendering.document import SOURCE_LINK, Document
from gavel.agents.documents.rendering.office import saved
from gavel.agents.documents.rendering.outline import BULLET, Line
from gavel.agents.documents.rendering.powerpoint import deck, master
from gavel.agents.documents.rendering.powerpoint.chart import add_chart
from gavel.agents.documents.rendering.powerpoint.deck import Box, Slide
from gavel.agents.documents.rendering.powerpoint.master import rgb
from gavel.agents.documents.rendering.tree import Node, is_right_to_left, rows_of, text_of

_SIDES = {"AlignRight": PP_ALIGN.RIGHT, "AlignCenter": PP_ALIGN.CENTER}
_CAPTION_POINTS = 15
_WHITE = "FFFFFF"


def write_slides(document: Document) -> bytes:
    file, slides = master.new_presentation(), deck.slides_of(document)
    pages = [file.slides.add_slide(file.slide_layouts.get_by_name(_layout(s))) for s in slides]
    listed = {
        f"{SOURCE_LINK}{number}": page
        for slide, page in zip(slides, pages, strict=True)
        for number in slide.sources
    }
    for slide, page in zip(slides, pages, strict=True):
        _Painter(document, page, listed, slide.is_cover).paint(slide)
    file.core_properties.title, file.core_properties.author = document.title[:255], ""
    document.remarks.insert(0, f"It has {len(slides)} slide{'s' * (len(slides) > 1)}.")
    return saved(file)


def _layout(slide: Slide) -> str:
    if slide.is_cover:
        return master.COVER
    has_text = any(isinstance(item, Line) for item in slide.items)
    return master.WITH_TEXT if has_text else master.TITLE_ONLY


def _runs(inlines: list[Node], marks: frozenset[str], link: str) -> Iterator[tuple[Any, ...]]:
    """Each piece of text, with the kinds of the nodes around it and where it leads."""
    for each in inlines:
        if each["t"] in ("Emph", "Strong", "Strikeout"):
            yield from _runs(each["c"], marks | {each["t"]}, link)
        elif each["t"] == "Link":
            yield from _runs(each["c"][1], marks, each["c"][2][0])
        else:
            yield text_of(each), marks | {each["t"]}, link


class _Painter:
    def __init__(self, document: Document, page: Any, listed: dict[str, Any], dark: bool) -> None:
        self._document, self._page, self._listed, self._is_dark = document, page, listed, dark
        self._unused = list(page.placeholders)[1:]

    def paint(self, slide: Slide) -> None:
        page = self._page
        box, largest = (deck.COVER_TITLE, 42) if slide.is_cover else (deck.TITLE, 28)
        size = deck.title_points(slide.title, box, largest)
        self._write(page.shapes.title.text_frame.paragraphs[0], slide.title, size)
        self._unused += [] if slide.title else [page.shapes.title]
        if slide.is_cover and slide.items:
            self._lines([i for i in slide.items if isinstance(i, Line)], deck.COVER_TEXT, 20)
        for group, box, points, air in slide.placed:
            if lines := [item for item in group if isinstance(item, Line)]:
                self._lines(lines, box, points, air)
            width = (box.width + 18) / len(group)
            for index, item in enumerate(each for each in group if not isinstance(each, Line)):
                self._show(
                    item, box._replace(left=box.left + index * width, width=width - 18), points
                )
        entries = [self._document.source_entry(number) for number in slide.sources]
        if entries and Line(entries[0]) not in slide.items:
            self._list_sources(entries)
        for placeholder in self._unused:
            placeholder.element.getparent().remove(placeholder.element)
        if not slide.is_cover:
            number = deepcopy(master.number_of(page.slide_layout))
            number.nvSpPr.cNvPr.set("id", "999")
            page.shapes._spTree.append(number)
        if slide.notes:
            page.notes_slide.notes_text_frame.text = "\n".join(slide.notes)

    def _frame(self, box: Box) -> Any:
        frame = self._page.shapes.add_textbox(*map(Pt, box)).text_frame
        frame.margin_left = frame.margin_right = frame.margin_top = frame.margin_bottom = 0
        frame.word_wrap = True
        return frame

    def _write(
        self, paragraph: Any, inlines: list[Node], points: float, *marks: str, colour: str = ""
    ) -> None:
        paragraph.font.size = Pt(points)
        if is_right_to_left(text_of(inlines)):
            paragraph._p.get_or_add_pPr().set("rtl", "1")
            paragraph.alignment = PP_ALIGN.RIGHT
        for text, kinds, link in _runs(inlines, frozenset(marks), ""):
            if "LineBreak" in kinds:
                paragraph.add_line_break()
                continue
            run = paragraph.add_run()
            run.text, font = text.replace("\n", " "), run.font
            is_small = "Note" in kinds or link in self._listed
            font.size = Pt(round(points * 0.7) if is_small else points)
            font.bold, font.italic = "Strong" in kinds or None, "Emph" in kinds or None
            font.name = look.OFFICE_CODE_FONT if "Code" in kinds else None
            if "Strikeout" in kinds:
                font._element.set("strike", "sngStrike")
            if colour:
                font.color.rgb = rgb(colour)
            if link in self._listed:
                id = self._page.part.relate_to(self._listed[link].part, RELATIONSHIP_TYPE.SLIDE)
                font._element.add_hlinkClick(id).set("action", "ppaction://hlinksldjump")
            elif link and not link.startswith("#"):
                run.hyperlink.address = link

    def _lines(self, lines: Sequence[Line], box: Box, size: float, air: float = 0) -> None:
        if self._unused and self._unused[0] != self._page.shapes.title:
            master.move(body := self._unused.pop(0), box)
            frame = body.text_frame
        else:
            frame = self._frame(box)
        starts: dict[int, str] = {}
        for index, line in enumerate(lines):
            paragraph = frame.add_paragraph() if index else frame.paragraphs[0]
            points = deck.line_points(line, size)
            paragraph.level = min(max(line.depth - 1, 0), 8)
            paragraph.space_before = Pt(0)
            in_code = line.is_code and any(below.is_code for below in lines[index + 1 : index + 2])
            paragraph.space_after = Pt(0 if in_code else points * deck.SPACE_EMS + air)
            style = paragraph._p.get_or_add_pPr()
            style.set("marL", str(Pt(deck.INDENT * (line.depth + line.is_quoted))))
            style.set("indent", str(Pt(-deck.INDENT if line.marker else 0)))
            starts = {depth: first for depth, first in starts.items() if depth <= line.depth}
            if line.marker in ("", BULLET):
                starts.pop(line.depth, None)
                bullet = f'buChar char="{"•–"[line.depth > 1]}"' if line.marker else "buNone"
            else:
                # PowerPoint counts on for as long as paragraphs name the same start.
                first = starts.setdefault(line.depth, str(min(int(line.marker[:-1]), 9999) or 1))
                bullet = f'buAutoNum type="arabicPeriod" startAt="{first}"'
            style.append(parse_xml(f"<a:{bullet} {nsdecls('a')}/>"))
            marks = ["Strong"] * bool(line.heading) + ["Emph"] * line.is_quoted
            colour = look.ACCENT if line.heading and not self._is_dark else ""
            self._write(paragraph, line.inlines, points, *marks, colour=colour)

    def _list_sources(self, entries: list[list[Node]]) -> None:
        height = deck.foot_height(entries)
        left = deck.COVER_TEXT.left if self._is_dark else deck.BODY.left
        frame = self._frame(Box(left, deck.BODY.top + deck.BODY.height - height, 852, height))
        colour = look.RULE if self._is_dark else look.MUTED
        frame.text = "Sources"
        font = frame.paragraphs[0].runs[0].font
        font.size, font.bold = Pt(deck.SOURCE_POINTS), True
        font.color.rgb = rgb(colour)
        for entry in entries:
            self._write(frame.add_paragraph(), entry, deck.SOURCE_POINTS, colour=colour)

    def _show(self, item: Node, box: Box, size: float) -> None:
        if item["t"] == "Table":
            self._table(item, box, deck.table_points(item, size))
            return
        caption = item["c"][1] if item["t"] == "Image" else item["c"][1][0]["c"]
        count = deck.line_count(text_of(caption), box.width / _CAPTION_POINTS / 1.1)
        height = min(count * _CAPTION_POINTS * deck.LEADING + 6, 80) if caption else 0
        rest = box._replace(height=box.height - height)
        if item["t"] == "Div":
            paragraph = self._frame(box._replace(height=height)).paragraphs[0]
            self._write(paragraph, caption, _CAPTION_POINTS, "Strong", colour=look.NAVY)
            chart = self._document.charts[item["c"][0][0]]
            add_chart(self._page, chart, rest._replace(top=box.top + height))
            return
        picture = self._document.pictures[item["c"][2][0]].in_pixels(self._document.programs)
        across, down = picture.pixels
        scale = min(rest.width / across, rest.height / down, 1.5)
        place = Box(
            box.left + (box.width - across * scale) / 2, box.top, across * scale, down * scale
        )
        shape = self._page.shapes.add_picture(io.BytesIO(picture.content), *map(Pt, place))
        shape.element.nvPicPr.cNvPr.set("descr", text_of(caption))
        if caption:
            below = box._replace(top=box.top + place.height + 6, height=height - 6)
            paragraph = self._frame(below).paragraphs[0]
            self._write(paragraph, caption, _CAPTION_POINTS - 2, colour=look.MUTED)
            paragraph.alignment = PP_ALIGN.CENTER

    def _table(self, table: Node, box: Box, points: float) -> None:
        rows, sides = rows_of(table), [_SIDES.get(spec[0]["t"]) for spec in table["c"][2]]
        shape = self._page.shapes.add_table(len(rows), len(sides), *map(Pt, box)).table
        if is_right_to_left(text_of(table)):
            shape._tbl.tblPr.set("rtl", "1")
        for column, share in zip(
            shape.columns, tables.shares(table, box.width / points), strict=True
        ):
            column.width = Pt(box.width * share)
        heights = deck.row_heights(table, points)
        air = (box.height - sum(heights)) / len(heights)
        for index, (row, cells) in enumerate(zip(shape.rows, rows, strict=True)):
            row.height = Pt(heights[index] + air)
            for cell, inlines, side in zip(row.cells, cells, sides, strict=True):
                cell.margin_left = cell.margin_right = Pt(points * tables.PADDING_EMS / 2)
                cell.margin_top = cell.margin_bottom = Pt(points * 0.3)
                cell.vertical_anchor = MSO_ANCHOR.MIDDLE
                cell.fill.solid()
                fill = (look.TINT, _WHITE)[index % 2] if index else look.NAVY
                cell.fill.fore_color.rgb = rgb(fill)
                paragraph = cell.text_frame.paragraphs[0]
                self._write(paragraph, inlines, points, *["Strong"] * (not index))
                paragraph.alignment = side or paragraph.alignment
                if not inlines:  # an empty cell would keep its row as high as the default type
                    paragraph._p.get_or_add_endParaRPr().set("sz", str(int(points * 100)))
