"""How a run or a paragraph looks, once its styles and theirs are taken into account."""

import re
from functools import cache
from typing import NamedTuple

from gavel.agents.documents.office import symbols
from gavel.agents.documents.office.parts import (
    Element,
    attribute,
    find,
    find_all,
    flag,
    integer,
    is_on,
    setting,
    tag,
    value_of,
)

_MAX_STYLE_DEPTH = 20
_BODY_LEVEL = 9
_TOGGLES = ("w:strike", "w:vanish")
_SETTINGS = (*_TOGGLES, "w:dstrike", "w:vertAlign", "w:position", "w:color", "w:highlight")
_FONTS = ("ascii", "hAnsi", "cs", "eastAsia")
_RISES = {"superscript": 1, "subscript": -1}
# Less than this only lines text up with its neighbours.
_LEAST_SHIFT_POINTS = 1.5


class Context(NamedTuple):
    """The styles around a run."""

    paragraph: str | None = None
    table: str | None = None
    paper: str = ""
    """The colour behind the text, if that is known."""

    def shaded(self, shading: Element) -> "Context":
        return self._replace(paper=_fill(shading, self.paper))


class Look(NamedTuple):
    is_hidden: bool = False
    is_struck: bool = False
    rise: int = 0
    """As a superscript or a subscript."""
    shift: int = 0
    """Moved up or down at its full size."""
    font: str = ""
    symbol_font: str = ""
    is_unseen: bool = False
    """It has the colour of what lies behind it."""


class Styles:
    def __init__(self, root: Element) -> None:
        styles = find_all(root, "w:style")
        self._styles = {attribute(style, "w:styleId"): style for style in styles}
        self._usual = {
            attribute(style, "w:type"): attribute(style, "w:styleId")
            for style in styles
            if flag(style, "w:default")
        }
        self._defaults = _settings(find(root, "w:docDefaults/w:rPrDefault/w:rPr"))
        self._inherited = cache(self._inherit)
        self._of_style = cache(self._read_style)
        self.style_setting = cache(self._style_setting)
        self._is_shaded = cache(self._has_shading)

    def of(self, paragraph: Element) -> str | None:
        return setting(paragraph, "w:pPr/w:pStyle") or self._usual.get("paragraph")

    def in_paragraph(self, paragraph: Element, around: Context) -> Context:
        style = self.of(paragraph)
        context = Context(style, around.table, "" if self._is_shaded(style) else around.paper)
        return context.shaded(find(paragraph, "w:pPr/w:shd"))

    def in_table(self, table: Element, around: Context) -> Context:
        style = setting(table, "w:tblPr/w:tblStyle") or ""
        context = Context(None, style, "" if self._is_shaded(style) else around.paper)
        return context.shaded(find(table, "w:tblPr/w:shd"))

    def look(self, properties: Element, context: Context) -> Look:
        names = (context.table, context.paragraph, setting(properties, "w:rStyle"))
        values = self._inherited(names) | _settings(properties)
        paper = (
            "" if self._is_shaded(names[-1]) else _fill(find(properties, "w:shd"), context.paper)
        )
        is_highlighted = values.get("w:highlight", "none") != "none"
        fonts = [values.get(script, "") for script in _FONTS]
        return Look(
            is_on(values.get("w:vanish")),
            is_on(values.get("w:strike")) or is_on(values.get("w:dstrike")),
            _RISES.get(values.get("w:vertAlign", ""), 0),
            _shift(values.get("w:position", "")),
            fonts[0],
            next(filter(symbols.is_symbolic, fonts), ""),
            bool(paper) and not is_highlighted and values.get("w:color", "").upper() == paper,
        )

    def heading_level(self, paragraph: Element) -> int:
        """From 1, or 0 if it is no heading."""
        style = self.of(paragraph)
        level = setting(paragraph, "w:pPr/w:outlineLvl")
        level = level or self.style_setting(style, "w:pPr/w:outlineLvl")
        if level:
            return integer(level) + 1 if 0 <= integer(level) < _BODY_LEVEL else 0
        # A style's id is in the writer's language, but its name is always English.
        name = (self.style_setting(style, "w:name") or style or "").lower()
        named = re.fullmatch(r"title|heading ?([1-9])", name)
        return int(named[1] or 1) if named else 0

    def _style_setting(self, name: str | None, path: str) -> str | None:
        values = (setting(style, path) for style in self._chain(name))
        return next((value for value in values if value is not None), None)

    def _chain(self, name: str | None) -> list[Element]:
        chain: list[Element] = []
        while name in self._styles and len(chain) < _MAX_STYLE_DEPTH:
            chain.append(self._styles[name])
            name = setting(chain[-1], "w:basedOn")
        return chain

    def _has_shading(self, name: str | None) -> bool:
        return any(
            _fill(each, "none") != "none"
            for style in self._chain(name)
            for each in find_all(style, ".//w:shd")
        )

    def _read_style(self, name: str | None) -> dict[str, str]:
        values: dict[str, str] = {}
        for style in reversed(self._chain(name)):
            values |= _settings(find(style, "w:rPr"))
        return values

    def _inherit(self, names: tuple[str | None, ...]) -> dict[str, str]:
        values: dict[str, str] = {}
        for layer in map(self._of_style, names):
            # Set by styles of two kinds, these cancel out (ECMA-376, 17.7.3).
            undone = [key for key in _TOGGLES if is_on(values.get(key)) and is_on(layer.get(key))]
            values |= layer | dict.fromkeys(undone, "0")
        return self._defaults | values


def _settings(properties: Element) -> dict[str, str]:
    values = {}
    for child in () if properties is None else properties:
        if (name := tag(child)) in _SETTINGS:
            values[name] = value_of(child)
        elif name == "w:rFonts":
            for script in _FONTS:
                if font := attribute(child, f"w:{script}Theme") or attribute(child, f"w:{script}"):
                    values[script] = font
    return values


def _fill(shading: Element, behind: str) -> str:
    if attribute(shading, "w:val") not in ("", "nil", "clear"):
        return ""  # a pattern
    fill = attribute(shading, "w:fill").upper()
    return behind if fill in ("", "AUTO") else fill


def _shift(position: str) -> int:
    """Given in half points, or in points if it says so."""
    measure = re.fullmatch(r"(-?\d+(?:\.\d+)?)(pt)?", position)
    points = float(measure[1]) / (1 if measure[2] else 2) if measure else 0
    return (points >= _LEAST_SHIFT_POINTS) - (points <= -_LEAST_SHIFT_POINTS)
