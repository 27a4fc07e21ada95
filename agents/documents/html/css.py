"""Which declarations of a page's style sheets hold for an element, on a desktop's screen."""

import operator
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import tinycss2
from cssselect2 import ElementWrapper, Matcher, SelectorError, compile_selector_list

from gavel.agents.documents.marks import Warn

Style = dict[str, str]
"""Values by property. The text that a rule puts around an element is under `before` and `after`."""

MAX_SHEET_CHARS = 3_000_000
MAX_MATCHING_STEPS = 3_000_000
_STEPS_PER_ELEMENT = 30
_MAX_SELECTOR_CHARS = 500
_MAX_SELECTOR_BRACKETS = 8
_SCREEN_PIXELS = 1280
FONT_PIXELS = 16.0

_SHORTHANDS = {"text-decoration": "text-decoration-line", "list-style": "list-style-type"}
_SHORTHANDS |= {"overflow": "overflow-y", "font": "font-size", "clip-path": "clip"}
_SHORTHANDS |= {"animation-name": "animation", "background-color": "background"}
SIDES = ("margin-left", "margin-right", "padding-left", "padding-right")
_PROPERTIES = {*_SHORTHANDS.values(), *SIDES, "display", "visibility", "opacity", "transition"}
_PROPERTIES |= {"height", "max-height", "position", "top", "bottom", "left", "float", "content"}
_PROPERTIES |= {"vertical-align", "font-variant-position", "white-space", "font-family", "color"}
_PROPERTIES |= {"background-image"}
_UNITS = {"": 1, "px": 1, "pt": 4 / 3, "in": 96, "cm": 37.8, "mm": 3.78, "rem": FONT_PIXELS}
_FONT_UNITS = {"em": 1, "%": 0.01, "ex": 0.5}
_LENGTH = re.compile(r"([-+]?(?:\d{1,9}(?:\.\d+)?|\.\d+))([a-z%]*)")
_WIDTH = re.compile(r"\((?:(min|max)-(?:device-)?width:|width([<>])=?)([^()]+)\)")
_TOO_MANY = "its style sheets are too large to apply, so struck or hidden text may read as plain"


class _Declaration(NamedTuple):
    name: str
    value: str
    is_important: bool


class _Rule(NamedTuple):
    selector: str
    needs: frozenset[str]
    """The classes and ids without which it cannot match."""
    is_layered: bool
    declarations: list[_Declaration]


class _OutOfStepsError(Exception):
    pass


def pixels(value: str, font_pixels: float = FONT_PIXELS) -> float | None:
    if not (length := _LENGTH.fullmatch(value)):
        return None
    scale = _UNITS.get(length[2]) or font_pixels * _FONT_UNITS.get(length[2], 1)
    return float(length[1]) * scale


class Cascade:
    """One for a file, so that a book's chapters share their parsed sheets and their bounds."""

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._chars_left = MAX_SHEET_CHARS
        self._steps_left = MAX_MATCHING_STEPS
        self._rules = cache(self._parse)
        self._compiled = cache(self._compile)
        self._inline = cache(lambda text: _declarations(tinycss2.parse_blocks_contents(text)))
        self._matcher = Matcher()

    def begin(self, root: Any, sheets: Iterable[str]) -> "Node":
        """Turns to a page."""
        names = {f"#{name}" for name in root.xpath("//@id")}
        names |= {f".{name}" for names in root.xpath("//@class") for name in names.split()}
        self._matcher = Matcher()
        try:
            for sheet in sheets:
                rules = self._rules(sheet)
                self.spend(len(rules) // 10)
                for rule in rules:
                    for selector in self._compiled(rule.selector) if rule.needs <= names else ():
                        self.spend(1)
                        self._matcher.add_selector(selector, rule)
        except _OutOfStepsError:
            self._give_up()
        node: Node = Node.from_html_root(root)
        node.cascade = self
        return node

    def style(self, node: "Node") -> Style:
        self._steps_left += _STEPS_PER_ELEMENT
        try:
            matches = self._matcher.match(node)
        except _OutOfStepsError:
            self._give_up()
            matches = []
        matches.sort(key=lambda match: not match[3].is_layered)
        found = [(pseudo, each) for _, _, pseudo, rule in matches for each in rule.declarations]
        found += [(None, each) for each in self._inline(node.etree_element.get("style", ""))]
        found.sort(key=lambda pair: pair[1].is_important)
        return {
            pseudo or each.name: each.value
            for pseudo, each in found
            if not pseudo or each.name == "content"
        }

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise _OutOfStepsError

    def _give_up(self) -> None:
        self._matcher = Matcher()
        self._warn(_TOO_MANY)

    def _parse(self, sheet: str) -> list[_Rule]:
        if len(sheet) > self._chars_left:
            self._warn(_TOO_MANY)
            return []
        self._chars_left -= len(sheet)
        rules = []
        try:
            for rule in _rules(tinycss2.parse_stylesheet(sheet, skip_comments=True), [], False):
                self.spend(10)
                rules.append(rule)
        except RecursionError:
            self._warn(_TOO_MANY)
        return rules

    def _compile(self, text: str) -> list[Any]:
        self.spend(100)
        try:
            selectors: list[Any] = compile_selector_list(text)
        except (SelectorError, NotImplementedError, SyntaxError):
            return []
        counts_siblings = "-of-type" in text
        for selector in selectors:

            def test(node: Node, matches: Any = selector.test) -> Any:
                self.spend(1 + counts_siblings * len(node.etree_siblings) // 8)
                return matches(node)

            selector.test = test
        return selectors


class Node(ElementWrapper):  # type: ignore[misc]
    """A selector can backtrack without end, so each of its steps through the tree is counted."""

    cascade: Cascade

    def __init__(self, element: Any, parent: "Node | None", *args: Any, **fields: Any) -> None:
        super().__init__(element, parent, *args, **fields)
        if parent is not None:
            self.cascade = parent.cascade

    @property
    def ancestors(self) -> Iterator["Node"]:
        return self._chain("parent")

    @property
    def previous_siblings(self) -> Iterator["Node"]:
        return self._chain("previous")

    def iter_children(self) -> Iterator["Node"]:
        for child in self.children():
            self.cascade.spend(5)
            yield child

    def children(self) -> Iterator["Node"]:
        """For the reader, whose steps are free."""
        yield from super().iter_children()

    def _chain(self, link: str) -> Iterator["Node"]:
        node = self
        while (node := getattr(node, link)) is not None:
            self.cascade.spend(1)
            yield node


def is_for_screen(media: str) -> bool:
    for query in media.lower().split(","):
        query, negations = re.subn(r"^not\b", "", query.strip().removeprefix("only"))
        terms = ("".join(term.split()) for term in re.split(r"\band\b", query))
        if all(map(_holds, terms)) != bool(negations):
            return True
    return False


def _holds(term: str) -> bool:
    if width := _WIDTH.fullmatch(term):
        compare = operator.ge if (width[1] or width[2]) in ("min", ">") else operator.le
        return bool(compare(_SCREEN_PIXELS, pixels(width[3]) or 0))
    return term in ("", "all", "screen", "(orientation:landscape)", "(prefers-color-scheme:light)")


def _rules(nodes: list[Any], selectors: list[str], is_layered: bool) -> Iterator[_Rule]:
    if declarations := _declarations(nodes):
        for selector in selectors:
            yield _Rule(selector, _needs(selector), is_layered, declarations)
    for node in nodes:
        if node.type not in ("qualified-rule", "at-rule") or node.content is None:
            continue
        inner = tinycss2.parse_blocks_contents(node.content, skip_comments=True)
        if node.type == "qualified-rule":
            yield from _rules(inner, _selectors(node.prelude, selectors), is_layered)
            continue
        kind, condition = node.lower_at_keyword, tinycss2.serialize(node.prelude).strip()
        if (
            kind == "layer"
            or (kind == "media" and is_for_screen(condition))
            or (kind == "supports" and not condition.startswith("not"))
        ):
            yield from _rules(inner, selectors, is_layered or kind == "layer")


def _selectors(prelude: list[Any], outer: list[str]) -> list[str]:
    """Each by itself, so that one which the library does not know spoils no other."""
    groups: list[list[Any]] = [[]]
    for token in prelude:
        if token == ",":
            groups.append([])
        else:
            groups[-1].append(token)
    texts = [tinycss2.serialize(group).strip() for group in groups]
    if outer:
        parent = outer[0] if len(outer) == 1 else f":is({','.join(outer[:_MAX_SELECTOR_CHARS])})"
        parent = parent[:_MAX_SELECTOR_CHARS]
        texts = [(text if "&" in text else f"& {text}").replace("&", parent) for text in texts]
    return [
        text
        for text in texts
        if len(text) < _MAX_SELECTOR_CHARS and text.count("(") <= _MAX_SELECTOR_BRACKETS
    ] or [":not(*)"]


def _needs(selector: str) -> frozenset[str]:
    plain = re.split(r"[(\[\\]", f"{selector} ")[0]
    return frozenset(re.findall(r"[.#][\w-]+(?=[ .#:>+~])", plain))


def _declarations(nodes: list[Any]) -> list[_Declaration]:
    found = []
    for node in nodes:
        if node.type != "declaration":
            continue
        name = _SHORTHANDS.get(node.lower_name, node.lower_name)
        if name in _PROPERTIES:
            tokens = [token for token in node.value if token.type != "comment"]
            value = tinycss2.serialize(tokens).strip()
            if node.lower_name == "font":
                sizes = [t for t in tokens if t.type in ("dimension", "percentage")]
                value = tinycss2.serialize(sizes[:1])
            found.append(
                _Declaration(name, value if name == "content" else value.lower(), node.important)
            )
    # Only the last of each counts, and a rule that repeats one must not cost more to apply.
    return list({(each.name, each.is_important): each for each in found}.values())
