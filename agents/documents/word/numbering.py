"""The numbers and bullets that Word puts before clauses and items, and stores only as rules."""

import re
from contextlib import suppress
from functools import cache

from gavel.agents.documents.office import symbols
from gavel.agents.documents.office.numerals import spelt
from gavel.agents.documents.office.parts import Element, attribute, find, find_all, is_on, setting
from gavel.agents.documents.word.styles import Styles

_LEVELS = 9
_LABEL_CHARS = 100


class Numbering:
    def __init__(self, styles: Styles, rules: Element) -> None:
        self._styles = styles
        self._lists = _by(rules, "w:num", "w:numId")
        self._schemes = _by(rules, "w:abstractNum", "w:abstractNumId")
        self._counts: dict[str | None, dict[int, int]] = {}
        self._begun: set[tuple[str | None, int]] = set()
        self._rules = cache(self._read_rules)

    def next(self, paragraph: Element) -> str:
        """The label, if there is one. To be called once for each paragraph, in their order."""
        style = self._styles.of(paragraph)
        name, depth = (
            setting(paragraph, path) or self._styles.style_setting(style, path)
            for path in ("w:pPr/w:numPr/w:numId", "w:pPr/w:numPr/w:ilvl")
        )
        # Broken rules cost the label, and not the document.
        with suppress(ValueError, KeyError):
            levels = self._rules(name)[1]
            tied = (n for n, level in levels.items() if setting(level, "w:pStyle") == (style or ""))
            return self._label(name, int(depth or next(tied, None) or 0))
        return ""

    def _read_rules(
        self, name: str | None
    ) -> tuple[str | None, dict[str | None, Element], dict[str | None, Element]]:
        """A list's scheme, its levels, and what it changes in them."""
        scheme = setting(self._lists[name], "w:abstractNumId")
        if style := setting(self._schemes[scheme], "w:numStyleLink"):
            model = self._lists[self._styles.style_setting(style, "w:pPr/w:numPr/w:numId")]
            scheme = setting(model, "w:abstractNumId")
        levels = _by(self._schemes[scheme], "w:lvl", "w:ilvl")
        changes = _by(self._lists[name], "w:lvlOverride", "w:ilvl")
        for change in changes.values():
            levels |= _by(change, "w:lvl", "w:ilvl")
        return scheme, {str(n): levels[str(n)] for n in range(_LEVELS) if str(n) in levels}, changes

    def _label(self, name: str | None, depth: int) -> str:
        scheme, levels, changes = self._rules(name)
        level = levels[str(depth)]

        def first(n: int) -> int:
            return int(setting(levels[str(n)], "w:start") or 0)

        # Lists of one scheme count on from one another, unless one says where it starts.
        counts = {n: count for n, count in self._counts.get(scheme, {}).items() if n <= depth}
        counts[depth] = counts[depth] + 1 if depth in counts else first(depth)
        restart = setting(changes.get(str(depth)), "w:startOverride")
        if restart and (name, depth) not in self._begun:
            counts[depth] = int(restart)
        self._counts[scheme] = counts
        self._begun.add((name, depth))

        def number(match: re.Match[str]) -> str:
            n = int(match[1]) - 1
            form = setting(levels[str(n)], ".//w:numFmt") or ""
            count = counts.setdefault(n, first(n))
            is_legal = is_on(setting(level, "w:isLgl"))
            return "" if form == "none" else spelt(count, "" if is_legal else form)

        pattern = (setting(level, "w:lvlText") or "")[:_LABEL_CHARS].strip()
        if pattern and setting(level, "w:numFmt") == "bullet":
            font = attribute(find(level, "w:rPr/w:rFonts"), "w:ascii")
            return "  " * depth + symbols.bullet(pattern, font)
        return re.sub(r"%([1-9])", number, pattern)


def _by(parent: Element, name: str, key: str) -> dict[str | None, Element]:
    return {attribute(each, key): each for each in find_all(parent, name)}
