"""What an element's tag and style make of its text: hidden, struck, raised or lowered."""

import re
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import tinycss2
from tinycss2.color3 import parse_color

from gavel.agents.documents.html.css import FONT_PIXELS, SIDES, Style, pixels
from gavel.agents.documents.marks import lowered, raised, struck
from gavel.agents.documents.office.spans import Mark
from gavel.agents.documents.office.symbols import is_symbolic

_BLOCK = re.compile(
    "address|article|aside|blockquote|body|caption|center|d[dlt]|details|dialog|div|fieldset|"
    "figcaption|figure|footer|form|h[1-6r]|header|hgroup|legend|li|main|menu|nav|[ou]l|p|pre|"
    "section|summary|table|t[dhr]|tbody|tfoot|thead|title"
)
_DISPLAYS = ("block", "flex", "grid", "list-item", "flow-root", "table")
# Tailwind's and Bootstrap's, whose sheets are linked and so not at hand.
_STRUCK_CLASSES = {"line-through", "text-decoration-line-through"}
_FONT_SCALES = {"smaller": 0.8, "small": 0.8, "x-small": 0.6, "xx-small": 0.5}
_OFF_SCREEN_PIXELS = -999
_ICONS = re.compile("[\ue000-\uf8ff]")


class Look(NamedTuple):
    """What an element hands down to those inside it."""

    marks: tuple[Mark, ...] = ()
    font_pixels: float = FONT_PIXELS
    is_visible: bool = True
    keeps_spaces: bool = False
    numbering: str = ""
    in_navigation: bool = False
    symbol_font: str = ""
    ink: str = "black"
    paper: str = "white"
    """Each is a colour as it is written. Anything else stands for one that is not known."""

    @property
    def is_unseen(self) -> bool:
        return _colour(self.ink) is not None and _colour(self.ink) == _colour(self.paper)


def look_of(element: Any, style: Style, outer: Look) -> Look:
    tag, marks = element.tag, outer.marks
    size = style.get("font-size", "smaller" if tag == "small" else "inherit")
    font = pixels(size, outer.font_pixels)
    if font is None:
        base = outer.font_pixels if size == "inherit" else outer.font_pixels or FONT_PIXELS
        font = base * _FONT_SCALES.get(size, 1)
    is_struck = tag in ("s", "strike") or _STRUCK_CLASSES & set(element.get("class", "").split())
    line = style.get("text-decoration-line", "line-through" if is_struck else "")
    # A page that shows deletions by their colour alone has still deleted them.
    if struck not in marks and ("line-through" in line or tag == "del"):
        marks += (struck,)
    if not is_block(tag, style) and (shift := _shift(tag, style, font < outer.font_pixels)):
        marks += (shift,)
    elif raised not in marks and _is_note_mark(element):
        marks += (raised,)
    seen = style.get("visibility") if tag not in ("html", "body") else None
    spaces = style.get("white-space", "pre" if tag == "pre" or outer.keeps_spaces else "")
    family = style.get("font-family") or element.get("face") or outer.symbol_font
    family = family.partition(",")[0].strip("'\" ")
    ink = element.get("color") or element.get("text") or ("" if tag == "a" else outer.ink)
    return Look(
        marks,
        font,
        seen == "visible" or (outer.is_visible and seen not in ("hidden", "collapse")),
        spaces.startswith(("pre", "break-spaces")),
        style.get("list-style-type", "" if tag in ("ol", "ul") else outer.numbering),
        outer.in_navigation or tag == "nav" or element.get("role") == "navigation",
        family if is_symbolic(family) else "",
        style.get("color", ink),
        _paper(element, style, outer.paper),
    )


def _paper(element: Any, style: Style, behind: str) -> str:
    """What is positioned may lie on a picture, or be the frame for one."""
    if (
        {"background-image", "position"} & style.keys()
        or element.get("background")
        or element.tag in ("button", "mark")
    ):
        return ""
    return style.get("background") or element.get("bgcolor") or behind


@lru_cache(256)
def _colour(written: str) -> Any:
    colour = parse_color(written[:50])
    return colour if getattr(colour, "alpha", 0) == 1 else None


def _shift(tag: str, style: Style, is_smaller: bool) -> Mark | None:
    """The tags count whatever their style: common resets align them, then move them otherwise."""
    words = (tag, style.get("vertical-align"), style.get("font-variant-position"))
    if "sup" in words or "super" in words:
        return raised
    if "sub" in words:
        return lowered
    if not is_smaller:
        return None
    rise = 1 if words[1] in ("top", "text-top") else pixels(words[1] or "") or 0
    if style.get("position") == "relative":
        rise += (pixels(style.get("bottom", "")) or 0) - (pixels(style.get("top", "")) or 0)
    return raised if rise > 0 else lowered if rise < -1 else None


def _is_note_mark(element: Any) -> bool:
    """A link to a footnote that no style raises would still be glued to the word before it."""
    if "#" not in element.get("href", "") or len(element) or not (element.text or "").isdigit():
        return False
    while element.getprevious() is None and not (parent := element.getparent()).text:
        if parent.tag != "span" and "inline" not in parent.get("style", ""):
            return False
        element = parent
    before = element.getprevious()
    text = element.getparent().text if before is None else before.tail
    return bool(text and text[-1].isalnum())


def is_block(tag: str, style: Style) -> bool:
    display = style.get("display", "")
    if display.startswith("inline") or style.get("float") in ("left", "right"):
        return display != "inline" and _BLOCK.fullmatch(tag) is not None
    return display.startswith(_DISPLAYS) or _BLOCK.fullmatch(tag) is not None


def stands_apart(tag: str, style: Style, outer: Style) -> bool:
    """Whether a gap parts it from its neighbours in the line, though no space is written."""
    return (
        tag in ("button", "label", "li")
        or "-" in tag
        or style.get("display", "").startswith("inline-")
        or style.get("float") in ("left", "right")
        or outer.get("display", "").endswith(("flex", "grid"))
        or any((pixels(style.get(side, "")) or 0) >= 2 for side in SIDES)
    )


def is_hidden(element: Any, style: Style) -> bool:
    """Whether it is out of sight with all that it holds."""
    if element.tag in ("html", "body"):
        return False  # only until a script has run
    is_shut = element.tag == "dialog" and element.get("open") is None
    by_default = "none" if is_shut or element.get("hidden") is not None else ""
    if style.get("display", by_default) == "none":
        return True
    if pixels(style.get("opacity", "")) == 0 and not {"animation", "transition"} & style.keys():
        return True
    heights = (pixels(style.get(name, "")) for name in ("height", "max-height"))
    if "hidden" in style.get("overflow-y", "") and 0 in heights:
        return True
    if style.get("position") not in ("absolute", "fixed"):
        return False
    if any((pixels(style.get(side, "")) or 0) <= _OFF_SCREEN_PIXELS for side in ("left", "top")):
        return True
    is_clipped = re.match(
        r"rect\([01](px)?\b[ ,]+[01](px)?\b|inset\((50|100)%", style.get("clip", "")
    )
    return bool(is_clipped) and not _names_an_icon(element)


def _names_an_icon(element: Any) -> bool:
    """Words for screen readers are all that can be read of a tick drawn in a table's cell."""
    parent = element.getparent()
    return next(islice(parent, 3, None), None) is None and bool(
        parent.xpath("normalize-space()") == element.xpath("normalize-space()")
    )


def generated(element: Any, content: str) -> str:
    """The text of a `::before` or `::after` rule, such as a price's currency."""
    texts = []
    for token in tinycss2.parse_component_value_list(content):
        if token == "/":
            break
        if token.type == "string":
            texts.append(token.value)
        elif token.type == "function" and token.lower_name.startswith("counter"):
            return ""
        elif token.type == "function" and token.lower_name == "attr":
            texts.append(dict(element.attrib).get(tinycss2.serialize(token.arguments).strip(), ""))
    return _ICONS.sub("", "".join(texts))
