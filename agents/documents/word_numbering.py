"""The numbers that Word puts before clauses and list items, which it stores only as rules."""

import re
from contextlib import suppress
from typing import Any

from docx.oxml.ns import qn

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_MAX_LETTERED = 4000
_MAX_STYLE_DEPTH = 20


def setting(element: Any, *path: str) -> str | None:
    found = None if element is None else element.find("/".join(map(qn, path)))
    return None if found is None else str(found.get(qn("w:val"), ""))


def _by(parent: Any, tag: str, key: str) -> dict[str | None, Any]:
    return {} if parent is None else {each.get(qn(key)): each for each in parent.findall(qn(tag))}


def _spelt(number: int, form: str) -> str:
    text = f"{number:02}" if form == "decimalZero" else str(number)
    if form.endswith("Letter") and 0 < number < _MAX_LETTERED:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif form.endswith("Roman") and 0 < number < _MAX_LETTERED:
        text = ""
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text


class Numbering:
    def __init__(self, styles: Any, rules: Any) -> None:
        self._styles = _by(styles, "w:style", "w:styleId")
        self._lists = _by(rules, "w:num", "w:numId")
        self._schemes = _by(rules, "w:abstractNum", "w:abstractNumId")
        self._counts: dict[str | None, dict[int, int]] = {}
        self._begun: set[tuple[str | None, int]] = set()

    def next(self, paragraph: Any) -> str:
        """The label, if there is one. To be called once for each paragraph, in their order."""
        name = self._inherited(paragraph, "w:numId")
        # Broken rules cost the label, and not the document.
        with suppress(ValueError, KeyError):
            return self._label(name, int(self._inherited(paragraph, "w:ilvl") or 0))
        return ""

    def _inherited(self, paragraph: Any, name: str) -> str | None:
        holder, style = paragraph, setting(paragraph, "w:pPr", "w:pStyle")
        for _ in range(_MAX_STYLE_DEPTH):
            value = setting(holder, "w:pPr", "w:numPr", name)
            if value is not None or style not in self._styles:
                return value
            holder = self._styles[style]
            style = setting(holder, "w:basedOn")
        return None

    def _label(self, name: str | None, depth: int) -> str:
        scheme = setting(self._lists[name], "w:abstractNumId")
        levels = _by(self._schemes[scheme], "w:lvl", "w:ilvl")
        changes = _by(self._lists[name], "w:lvlOverride", "w:ilvl")
        for change in changes.values():
            levels |= _by(change, "w:lvl", "w:ilvl")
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
            form = setting(levels[str(n)], "w:numFmt") or ""
            is_legal = setting(level, "w:isLgl") in ("", "1", "true")
            return _spelt(counts.setdefault(n, first(n)), "" if is_legal else form)

        if setting(level, "w:numFmt") in ("bullet", "none"):
            return ""
        return re.sub(r"%([1-9])", number, (setting(level, "w:lvlText") or "")[:100])
