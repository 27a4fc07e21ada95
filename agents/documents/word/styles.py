"""How a run or a paragraph looks, once its styles and theirs are taken into account."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from gavel.agents.documents.office import symbols
from gavel.agents.documents.office.parts import (
    Element,
    attribute,
    find,
    find_all,
    integer,
    is_on,
    setting,
    tag,
    value_of,
)

_MAX_STYLE_DEPTH = 20
_BODY_LEVEL = 9
_TOGGLES = ("w:strike", "w:vanish")
_SETTINGS = (*_TOGGLES, "w:dstrike", "w:vertAlign", "w:position")
_FONTS = ("ascii", "hAnsi", "cs", "eastAsia")
_RISES = {"superscript": 1, "subscript": -1}
# Less than this only lines text up with its neighbours.
_LEAST_SHIFT_POINTS = 1.5


class Context(NamedTuple):
    """The styles around a run."""

    paragraph: str | None = None
    table: str | None = None
    regions: tuple[str, ...] = ()
    """The parts of the table that its cell lies in, such as firstRow. The last has the say."""


class Look(NamedTuple):
    is_hidden: bool = False
    is_struck: bool = False
    rise: int = 0
    """As a superscript or a subscript."""
    shift: int = 0
    """Moved up or down at its full size."""
    font: str = ""
    symbol_font: str = ""


class Styles:
    def __init__(self, root: Element) -> None:
        styles = find_all(root, "w:style")
        self._styles = {attribute(style, "w:styleId"): style for style in styles}
        self._usual = {
            attribute(style, "w:type"): attribute(style, "w:styleId")
            for style in styles
            if is_on(attribute(style, "w:default") or None)
        }
        self._defaults = _settings(find(root, "w:docDefaults/w:rPrDefault/w:rPr"))
        self._inherited = cache(self._inherit)
        self._of_style = cache(self._read_style)
        self.style_setting = cache(self._style_setting)

    def of(self, paragraph: Element) -> str | None:
        return setting(paragraph, "w:pPr/w:pStyle") or self._usual.get("paragraph")

    def look(self, properties: Element, context: Context) -> Look:
        values = self._inherited(setting(properties, "w:rStyle"), context) | _settings(properties)
        fonts = [values.get(script, "") for script in _FONTS]
        return Look(
            is_on(values.get("w:vanish")),
            is_on(values.get("w:strike")) or is_on(values.get("w:dstrike")),
            _RISES.get(values.get("w:vertAlign", ""), 0),
            _shift(values.get("w:position", "")),
            fonts[0],
            next(filter(symbols.is_symbolic, fonts), ""),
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

    def _read_style(self, name: str | None, regions: Sequence[str]) -> dict[str, str]:
        values: dict[str, str] = {}
        for path in ("w:rPr", *(f"w:tblStylePr[@w:type='{region}']/w:rPr" for region in regions)):
            for style in reversed(self._chain(name)):
                values |= _settings(find(style, path))
        return values

    def _inherit(self, character: str | None, context: Context) -> dict[str, str]:
        values: dict[str, str] = {}
        for layer in (
            self._of_style(context.table, context.regions),
            self._of_style(context.paragraph, ()),
            self._of_style(character, ()),
        ):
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


def _shift(position: str) -> int:
    """Given in half points, or in points if it says so."""
    measure = re.fullmatch(r"(-?\d+(?:\.\d+)?)(pt)?", position)
    points = float(measure[1]) / (1 if measure[2] else 2) if measure else 0
    return (points >= _LEAST_SHIFT_POINTS) - (points <= -_LEAST_SHIFT_POINTS)
