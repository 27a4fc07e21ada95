"""What lies on a page. Its text is upright, and y grows downwards."""

import re
from collections.abc import Iterable
from typing import NamedTuple

RIGHT_TO_LEFT = re.compile("[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
LEADER = re.compile(r"(?: ?[.·…_]){5,}")
_LETTER = re.compile(r"[^\W\d_]")
_SAME_LINE_EMS = 0.35


class Phrase(NamedTuple):
    """Words on one line with no wide gap among them."""

    order: int
    """Its place in the order in which the page was drawn."""
    left: float
    right: float
    base: float
    em: float
    text: str
    font: int = 0

    @property
    def middle(self) -> float:
        return self.base - 0.3 * self.em

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2


class Rule(NamedTuple):
    """A straight line, level or upright: where it lies, and from where to where it runs."""

    at: float
    start: float
    end: float


class Rules(NamedTuple):
    level: list[Rule]
    upright: list[Rule]


class Span(NamedTuple):
    left: float
    right: float


def share_line(one: Phrase, other: Phrase) -> bool:
    smaller, larger = sorted((one.em, other.em))
    return abs(one.base - other.base) < _SAME_LINE_EMS * max(smaller, larger / 2)


def lines_of(phrases: Iterable[Phrase]) -> list[list[Phrase]]:
    """From the top down, each from the left."""
    lines: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=lambda phrase: phrase.base):
        if lines and share_line(lines[-1][0], phrase):
            lines[-1].append(phrase)
        else:
            lines.append([phrase])
    return [sorted(line, key=lambda phrase: phrase.left) for line in lines]


def text_of(phrases: Iterable[Phrase]) -> str:
    return " ".join(phrase.text for phrase in phrases)


def is_right_to_left(text: str) -> bool:
    """Arabic and Hebrew write few vowels, so their letters count for more. So do the ends."""
    if not (count := len(RIGHT_TO_LEFT.findall(text))):
        return False
    letters = _LETTER.findall(text)
    return count > 0.4 * len(letters) or all(map(RIGHT_TO_LEFT.match, (letters[0], letters[-1])))
