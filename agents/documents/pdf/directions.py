"""From the order in which a line with Arabic or Hebrew is seen to that in which it is read.

This undoes the Unicode bidirectional algorithm, as far as that can be done.
"""

import re
import unicodedata
from collections.abc import Sequence

from gavel.agents.documents.layout.phrases import is_right_to_left

_CLASSES = {"L": "L", "R": "R", "AL": "A", "EN": "9", "AN": "9", "ES": "-", "ET": "%", "CS": ","}
_LEFT_TO_RIGHT = re.compile(r"(?:9+-?)?L(?:[^RA]*[L9])?|%?9+(?:[,-]9+)*%?")
_RIGHT_TO_LEFT = re.compile(r"[RA](?:[^L]*[RA])?")
_PAIRS = {bracket: pair for pair in ("()", "[]", "{}", "«»") for bracket in pair}
_LIGATURES = ("لا", "لأ", "لإ", "لآ", "الله")


def ligature(letters: str) -> str:
    """pdfium reverses the letters of one glyph, unless it had them as a presentation form."""
    return letters if letters in _LIGATURES else letters[::-1]


def reading_order(glyphs: Sequence[str], *, is_page_reversed: bool) -> list[int]:
    """Given glyphs from the left, their indices as they are read."""
    classes = "".join(_CLASSES.get(unicodedata.bidirectional(each[0]), " ") for each in glyphs)
    strong = re.sub("[^LRA]", "", classes) or "L"
    if is_right_to_left("".join(glyphs)) or (is_page_reversed and {strong[0], strong[-1]} != {"L"}):
        order = _from_the_right(classes, glyphs, 0, len(glyphs))
    else:
        order = list(range(len(glyphs)))
        for run in _RIGHT_TO_LEFT.finditer(classes):
            order[run.start() : run.end()] = _from_the_right(classes, glyphs, *run.span())
    return order


def _from_the_right(classes: str, glyphs: Sequence[str], start: int, end: int) -> list[int]:
    order = list(range(start, end))
    for run in _LEFT_TO_RIGHT.finditer(classes, start, end):
        first, last = run.span()
        spans = [(first, last)]
        if "L" in run[0]:
            is_open = sum(glyph in _PAIRS for glyph in glyphs[first:last]) % 2
            spans = [(first, last + bool(is_open and last < end and glyphs[last] in _PAIRS))]
        elif re.match("[^LRA]*A", classes[last:]):
            # After Arabic letters a hyphen or a unit is no part of a number.
            spans = [(first + m.start(), first + m.end()) for m in re.finditer("[9,]+", run[0])]
        for low, high in spans:
            order[low - start : high - start] = range(high - 1, low - 1, -1)
    return order[::-1]


def with_brackets_paired(text: str) -> str:
    """Programs disagree on which bracket a mirrored glyph is, so its neighbours decide."""
    signs, depth = list(text), 0
    for n, sign in enumerate(text):
        if sign in _PAIRS:
            follows_word = n > 0 and text[n - 1] != " "
            leads_word = text[n + 1 : n + 2].isalnum()
            closes = follows_word if follows_word != leads_word else depth > 0
            signs[n] = _PAIRS[sign][closes]
            depth = max(depth + (-1 if closes else 1), 0)
    return "".join(signs)
