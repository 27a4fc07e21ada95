"""Pandoc's syntax tree, as the JSON that it reads and writes: `{"t": kind, "c": content}`."""

import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

Node = dict[str, Any]

NO_ATTRIBUTES: list[Any] = ["", [], []]


def node(kind: str, *content: Any) -> Node:
    if not content:
        return {"t": kind}
    return {"t": kind, "c": content[0] if len(content) == 1 else list(content)}


def words(text: str) -> list[Node]:
    return [node("Str", text)]


def rewritten(tree: Any, rewrite: Callable[[list[Node]], list[Node]]) -> Any:
    """A copy with each list of nodes rewritten, from the leaves up."""
    if isinstance(tree, dict):
        return {key: rewritten(value, rewrite) for key, value in tree.items()}
    if not isinstance(tree, list):
        return tree
    items = [rewritten(item, rewrite) for item in tree]
    return rewrite(items) if items and all(isinstance(i, dict) for i in items) else items


def replaced(tree: Any, replace: Callable[[Node], list[Node] | None]) -> Any:
    """A copy with each node replaced, or kept where `replace` gives None."""

    def each(nodes: list[Node]) -> list[Node]:
        pairs = zip(nodes, map(replace, nodes), strict=True)
        return [new for old, others in pairs for new in ([old] if others is None else others)]

    return rewritten(tree, each)


def found(tree: Any, kind: str) -> Iterator[Node]:
    """The outermost nodes of a kind."""
    if isinstance(tree, dict) and tree["t"] == kind:
        yield tree
    elif isinstance(tree, dict):
        yield from found(tree.get("c"), kind)
    elif isinstance(tree, list):
        for item in tree:
            yield from found(item, kind)


def text_of(tree: Any) -> str:
    """Without markup. Each block ends its line, and a footnote stands in brackets."""
    if isinstance(tree, list):
        return "".join(map(text_of, tree))
    match tree:
        case {"t": "Str", "c": text} | {"t": "Code", "c": [_, text]}:
            return str(text)
        case {"t": "CodeBlock", "c": [_, text]}:
            return f"{text}\n"
        case {"t": "LineBreak"}:
            return "\n"
        case {"t": "Note", "c": blocks}:
            return f" ({text_of(blocks).strip()})"
        case {"t": "Para" | "Plain" | "Header", "c": content}:
            return f"{text_of(content)}\n"
        case {"c": content}:
            return text_of(content)
    return ""


def rows_of(table: Node) -> list[list[list[Node]]]:
    """The inlines of each cell. The first row is the header."""
    _, _, _, (_, head), bodies, _ = table["c"]
    rows = [*head, *(row for body in bodies for row in body[3])]
    return [[[i for block in cell[4] for i in block["c"]] for cell in cells] for _, cells in rows]


def is_right_to_left(text: str) -> bool:
    """By most of its letters, since a line of Arabic may well begin with a Latin name."""
    if text.isascii():
        return False
    kinds = [unicodedata.bidirectional(char) for char in text]
    return 2 * (kinds.count("R") + kinds.count("AL")) > kinds.count("L")


def ems(text: str) -> float:
    """About how wide it is in a sans-serif font, and rather too wide than too narrow."""
    return sum(map(_ems, text))


def _ems(char: str) -> float:
    if char in " .,:;'!|ijlftrI()[]/-":
        return 0.31
    if char.isascii():
        return 0.88 if char in "mwMW%@" else 0.7 if char.isupper() else 0.56
    if unicodedata.category(char) in ("Mn", "Cf"):
        return 0.0
    return 1.05 if unicodedata.east_asian_width(char) in "WF" else 0.62
