"""A document as running text, for the formats that pandoc writes: Word, PDF and HTML."""

import json
import re
from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from string import Template
from typing import Any

from gavel.agents.documents.rendering import look, tables
from gavel.agents.documents.rendering.charts import drawn
from gavel.agents.documents.rendering.document import SOURCE_LINK, Document
from gavel.agents.documents.rendering.pictures import Picture
from gavel.agents.documents.rendering.tree import (
    NO_ATTRIBUTES,
    Node,
    found,
    is_right_to_left,
    node,
    replaced,
    text_of,
    words,
)

_TABLE_POINTS, _LEAST_POINTS = 9.5, 5.0
# Inside the margins of A4, upright and on its side.
_UPRIGHT, _SIDEWAYS = (453.0, 600.0), (700.0, 380.0)
_POINTS_A_PIXEL = 0.75

Place = Callable[[str, Picture], tuple[str, Picture]]
"""Given a picture and a name for it, the address at which pandoc finds it and what is there."""


class Pages:
    def __init__(self, document: Document) -> None:
        self._document = document
        body = [block for block in document.blocks if block["t"] != "Div"]
        widest = max(map(tables.least_ems, found(body, "Table")), default=0)
        self.is_sideways = widest * 7.5 > _UPRIGHT[0]
        """A table would otherwise need type that is too small."""
        self.width, self._height = _SIDEWAYS if self.is_sideways else _UPRIGHT
        text = text_of(document.blocks)
        self.is_right_to_left = is_right_to_left(text)
        self.han = "ja" if re.search("[\u3040-\u30ff]", text) else "zh"
        """The language whose forms of the Chinese characters are shown."""
        self.han = "ko" if re.search("[\uac00-\ud7a3]", text) else self.han

    def points(self, table: Node) -> float:
        """The size of type at which it fits the page."""
        fitting = int(2 * self.width / tables.least_ems(table)) / 2
        return max(min(fitting, _TABLE_POINTS), _LEAST_POINTS)

    def blocks(self, place: Place) -> list[Node]:
        """A block that reads from right to left is in a Div that says so."""
        document, blocks = self._document, []
        for block in document.blocks:
            shown = replaced(self._shown(block), lambda each: self._sized(each, place))
            if is_right_to_left(text_of(block)):
                shown = [node("Div", ["", [], [["dir", "rtl"]]], shown)]
            blocks += shown
        if document.cited:
            blocks.append(node("Header", 2, ["sources", [], []], words("Sources")))
        for number in document.cited:
            entry = [node("Para", document.source_entry(number))]
            blocks.append(_styled("Source", entry, f"{SOURCE_LINK[1:]}{number}"))
        return blocks

    def written(self, blocks: list[Node], *arguments: str) -> bytes:
        tree = {"pandoc-api-version": self._document.version, "meta": {}, "blocks": blocks}
        given = json.dumps(tree).encode()
        return self._document.programs.pandoc("-f", "json", "--wrap=none", *arguments, given=given)

    def _shown(self, block: Node) -> list[Node]:
        match block:
            case {"t": "Div", "c": [[name, _, _], [title, table]]}:
                self._document.pictures[name] = drawn(self._document.charts[name])
                # For those who cannot see it, and for a critic that reads the file.
                figures = "; ".join(", ".join(row) for row in tables.texts_of(table))
                image = node("Image", NO_ATTRIBUTES, words(figures), [name, ""])
                return [_styled("Chart Title", [title]), _styled("Figure", [node("Para", [image])])]
            case {"t": "Para", "c": [{"t": "Image", "c": [_, caption, _]}]}:
                below = [_styled("Caption", [node("Para", caption)])] if caption else []
                return [_styled("Captioned Figure" if caption else "Figure", [block]), *below]
        return [block]

    def _sized(self, each: Node, place: Place) -> list[Node] | None:
        match each:
            case {"t": "Image", "c": [_, caption, [name, _]]}:
                address, picture = place(name, self._document.pictures[name])
                across, down = picture.pixels
                points = min(self.width, _UPRIGHT[0])
                if across:
                    points = min(points, across * _POINTS_A_PIXEL, self._height * across / down)
                size: list[Any] = ["", [], [["width", f"{points / 72:.2f}in"]]]
                return [node("Image", size, caption, [address, ""])]
            case {"t": "Table", "c": [_, _, specs, *_]}:
                shares = tables.shares(each, self.width / self.points(each))
                for spec, share in zip(specs, shares, strict=True):
                    spec[1] = node("ColWidth", share)
        return None


def _styled(style: str, blocks: list[Node], id: str = "") -> Node:
    return node("Div", [id, [], [["custom-style", style]]], blocks)


def data_address(picture: Picture) -> str:
    kind = "svg+xml" if picture.kind == "svg" else picture.kind
    return f"data:image/{kind};base64,{b64encode(picture.content).decode()}"


def template(name: str) -> str:
    """A file beside this one, with the colours and fonts filled in."""
    return Template((files(__package__) / name).read_text()).substitute(vars(look))
