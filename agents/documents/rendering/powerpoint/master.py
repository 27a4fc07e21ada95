"""An empty 16:9 presentation in our look, made from the one that python-pptx carries."""

import re
from typing import Any

import pptx
from pptx.dml.color import RGBColor
from pptx.enum.dml import MSO_THEME_COLOR
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls, qn
from pptx.util import Pt

from gavel.agents.documents.rendering import look
from gavel.agents.documents.rendering.powerpoint import deck
from gavel.agents.documents.rendering.powerpoint.deck import Box

COVER, WITH_TEXT, TITLE_ONLY = "Title Slide", "Title and Content", "Title Only"
_COLOURS = {"dk1": look.INK, "dk2": look.NAVY, "lt2": look.TINT, "hlink": look.ACCENT}
_COLOURS |= {"folHlink": look.ACCENT} | {f"accent{n}": c for n, c in enumerate(look.SERIES, 1)}
_NUMBER = Box(826, 504, 80, 20)


def new_presentation() -> Any:
    file: Any = pptx.Presentation()
    file.slide_width, file.slide_height = Pt(deck.WIDTH), Pt(deck.HEIGHT)
    file.element.find(qn("p:sldSz")).attrib.pop("type", None)
    file.core_properties.last_modified_by = file.core_properties.comments = ""
    for id, link in list(file.part.package._rels.items()):
        if link.reltype == RELATIONSHIP_TYPE.THUMBNAIL:
            file.part.package.drop_rel(id)
    for layout in list(file.slide_layouts):
        if layout.name not in (COVER, WITH_TEXT, TITLE_ONLY):
            file.slide_layouts.remove(layout)
    master = file.slide_master
    _set_theme(master.part.part_related_by(RELATIONSHIP_TYPE.THEME))
    title, body, date, footer, number = master.placeholders
    _set_up(title, deck.TITLE, "b")
    _set_up(body, deck.BODY, "t")
    _set_up(date, _NUMBER._replace(left=54, width=160), "ctr")
    _set_up(footer, _NUMBER._replace(left=280, width=400), "ctr")
    _set_up(number, _NUMBER, "ctr")
    _set_type(master.element.find(f".//{qn('p:titleStyle')}"), 28, "tx2", is_bold=True)
    _set_type(master.element.find(f".//{qn('p:bodyStyle')}"), 20, "tx1")
    _add_bar(master, Box(deck.TITLE.left, 104, 56, 3))
    _set_up_cover(file.slide_layouts.get_by_name(COVER))
    return file


def number_of(layout: Any) -> Any:
    """The element that shows a slide's number. python-pptx copies it to no slide."""
    kind = PP_PLACEHOLDER.SLIDE_NUMBER
    return next(p.element for p in layout.placeholders if p.placeholder_format.type == kind)


def rgb(colour: str) -> RGBColor:
    return RGBColor(*bytes.fromhex(colour))  # type: ignore[no-untyped-call]


def move(shape: Any, box: Box) -> None:
    shape.left, shape.top, shape.width, shape.height = map(Pt, box)


def _set_theme(part: Any) -> None:
    theme = part.blob.decode()
    for name, colour in _COLOURS.items():
        theme = re.sub(
            f"(?s)<a:{name}>.*?</a:{name}>",
            f'<a:{name}><a:srgbClr val="{colour}"/></a:{name}>',
            theme,
        )
    part._blob = theme.replace('"Calibri"', f'"{look.OFFICE_FONT}"').encode()


def _set_up(placeholder: Any, box: Box, anchor: str) -> None:
    move(placeholder, box)
    frame = placeholder.element.txBody.find(qn("a:bodyPr"))
    frame.attrib.update(dict.fromkeys(("lIns", "tIns", "rIns", "bIns"), "0") | {"anchor": anchor})


def _set_type(styles: Any, points: int, colour: str, *, is_bold: bool = False) -> None:
    """For the first level of a list of styles."""
    level = styles.find(qn("a:lvl1pPr"))
    if level is None:
        styles.append(level := parse_xml(f"<a:lvl1pPr {nsdecls('a')}><a:defRPr/></a:lvl1pPr>"))
    level.set("algn", "l")
    font = level.find(qn("a:defRPr"))
    font.attrib.update({"sz": f"{points}00", "b": str(int(is_bold))})
    for fill in font.findall(qn("a:solidFill")):
        font.remove(fill)
    fill = f'<a:solidFill {nsdecls("a")}><a:schemeClr val="{colour}"/></a:solidFill>'
    font.insert(0, parse_xml(fill))


def _add_bar(owner: Any, box: Box) -> None:
    left, top, width, height = map(Pt, box)
    owner.shapes._spTree.append(
        parse_xml(
            f'<p:sp {nsdecls("p", "a")}><p:nvSpPr><p:cNvPr id="99" name="Bar"/><p:cNvSpPr/>'
            f'<p:nvPr userDrawn="1"/></p:nvSpPr><p:spPr><a:xfrm><a:off x="{left}" y="{top}"/>'
            f'<a:ext cx="{width}" cy="{height}"/></a:xfrm><a:prstGeom prst="rect"/><a:solidFill>'
            '<a:schemeClr val="accent2"/></a:solidFill></p:spPr></p:sp>'
        )
    )


def _set_up_cover(layout: Any) -> None:
    layout.element.set("showMasterSp", "0")
    layout.background.fill.solid()
    layout.background.fill.fore_color.theme_color = MSO_THEME_COLOR.TEXT_2
    title, text, *_ = layout.placeholders
    _set_up(title, deck.COVER_TITLE, "b")
    _set_up(text, deck.COVER_TEXT, "t")
    _set_type(title.element.txBody.find(qn("a:lstStyle")), 42, "bg1", is_bold=True)
    _set_type(text.element.txBody.find(qn("a:lstStyle")), 20, "bg2")
    _add_bar(layout, Box(deck.COVER_TITLE.left, 304, 84, 4))
