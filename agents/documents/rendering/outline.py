"""A document as a flat run of lines, tables and pictures, for formats that nest nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from gavel.agents.documents.rendering.tree import NO_ATTRIBUTES, Node, node, replaced

BULLET = "•"


class Line(NamedTuple):
    inlines: list[Node]
    depth: int = 0
    """How many lists it is in."""
    marker: str = ""
    """`BULLET` or a number like "2.", if it begins an item."""
    heading: int = 0
    is_quoted: bool = False
    is_code: bool = False


Item = Line | Node
"""The node is a Table, an Image, a HorizontalRule or a chart's Div."""


def outline(blocks: list[Node], depth: int = 0) -> Iterator[Item]:
    for block in blocks:
        match block:
            case {"t": "Header", "c": [level, _, inlines]}:
                yield from _apart(Line(inlines, depth, heading=level))
            case {"t": "Para" | "Plain", "c": inlines}:
                yield from _apart(Line(inlines, depth))
            case {"t": "CodeBlock", "c": [_, code]}:
                for line in code.split("\n"):
                    yield Line([node("Code", NO_ATTRIBUTES, line)], depth, is_code=True)
            case {"t": "BlockQuote", "c": quoted}:
                for item in outline(quoted, depth):
                    yield item._replace(is_quoted=True) if isinstance(item, Line) else item
            case {"t": "BulletList", "c": items}:
                for each in items:
                    yield from _marked(each, BULLET, depth)
            case {"t": "OrderedList", "c": [[first, _, _], items]}:
                for number, each in enumerate(items, first):
                    yield from _marked(each, f"{number}.", depth)
            case _:
                yield block


def _marked(blocks: list[Node], marker: str, depth: int) -> Iterator[Item]:
    for index, item in enumerate(outline(blocks, depth + 1)):
        is_first = index == 0 and isinstance(item, Line) and not item.marker
        yield item._replace(marker=marker) if is_first and isinstance(item, Line) else item


def _apart(line: Line) -> Iterator[Item]:
    """The line, and then its pictures."""
    images: list[Node] = []

    def taken(each: Node) -> list[Node] | None:
        if each["t"] != "Image":
            return None
        images.append(each)
        return []

    if inlines := replaced(line.inlines, taken):
        yield line._replace(inlines=inlines)
    yield from images
