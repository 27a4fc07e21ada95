"""Numbers in text, however they are written, and the simple sums that can lead to one."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

_GAP = "[ '’\u00a0\u202f\u2009]"
_NUMBER = re.compile(rf"\d{{1,3}}(?:{_GAP}\d{{3}})+(?:[.,]\d+)?(?!\d)|\d+(?:[.,]\d+)*")
_SCALE = re.compile(r"(?:k|K|m|M|bn|B)\b|[ -]?(?i:thousand|million|billion|trillion|mio|mn|bn)\b")
_SCALES = {"k": 1e3, "th": 1e3, "m": 1e6, "b": 1e9, "tr": 1e12}
_MONEY = re.compile(r"[€$£]|[A-Z]{3}|eur")
_PERCENT = re.compile(r" ?(?:%|per ?cent)")
_HEDGE = re.compile(
    r"(?:~|≈|\b(?:about|around|roughly|approx\w*|nearly|almost|over|under|some|than))\W*\w{0,3}\W*$",
    re.IGNORECASE,
)
_IN_A_NAME = re.compile(r"(?<!\b[A-Z]{2})[^\W\d]\Z|_\Z|[A-Za-z]{4}\Z")
_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_MONTHS = "january february march april may june july august september october november december"
_NAMED = {
    **{word: n for n, word in enumerate(_WORDS.split())},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), 2)},
    **{word: n for n, word in enumerate(_ORDINALS.split(), 1)},
    **{word[:size]: n for n, word in enumerate(_MONTHS.split(), 1) for size in (3, 9)},
    "dozen": 12,
    "hundred": 100,
    "half": 50,
    "twice": 2,
    "free": 0,
}
_NAME = re.compile(rf"\b({'|'.join(_NAMED)})\b(?:[ -]({_WORDS.replace(' ', '|')})\b)?", re.I)
_PERIOD = re.compile(r"[ -]?(year|month|week|day|hour|minute)", re.IGNORECASE)
_CONVERSIONS = {
    "year": (12,),
    "month": (1 / 12,),
    "week": (7,),
    "day": (1 / 7, 24),
    "hour": (60, 1 / 24),
    "minute": (1 / 60,),
}
_MAX_OPERANDS = 24
_MAX_OPERANDS_OF_THREE = 9
_LEAST_ROUNDED = 50


class Reading(NamedTuple):
    value: float
    slack: float
    """How far an exact value may be from it and still round to it."""


class Figure(NamedTuple):
    text: str
    start: int
    end: int
    readings: tuple[Reading, ...]
    """The likeliest first: "1.200" is 1.2 or 1200."""
    is_percent: bool

    @property
    def value(self) -> float:
        return self.readings[0].value


def _spellings(text: str) -> Iterator[str]:
    digits = re.sub(_GAP, "", text)
    for group, point in (",.", ".,"):
        whole, _, fraction = digits.partition(point)
        grouped = re.fullmatch(rf"\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}", whole)
        if grouped and (fraction.isdecimal() or whole == digits) and len(digits) < 40:
            yield f"{whole.replace(group, '')}.{fraction}"


def _readings(match: re.Match[str]) -> Iterator[Reading]:
    text, factors = match.string, [1.0]
    if scale := _SCALE.match(text, match.end()):
        word = scale[0].strip(" -").lower()
        factors.insert(0, _SCALES.get(word[:2]) or _SCALES[word[0]])
    if _PERCENT.match(text, match.end()):
        factors.append(0.01)
    hedged = _HEDGE.search(text[max(match.start() - 24, 0) : match.start()])
    spellings = list(_spellings(match[0]))
    near = text[max(match.start() - 4, 0) : match.end() + 4]
    if "." in match[0] and not scale and _MONEY.search(near):
        spellings.reverse()  # No price has three decimals.
    for spelling in spellings:
        whole, fraction = spelling.split(".")
        zeros = len(whole) - len(whole.rstrip("0")) if hedged and not fraction else 0
        slack = 0.5 * 10.0 ** (zeros - len(fraction))
        for factor in factors:
            yield Reading(float(spelling) * factor, slack * factor)


def figures(text: str) -> list[Figure]:
    """The numbers that a text states. Those in names, like Q3 or 1.2.3, are left out."""
    found = []
    for match in _NUMBER.finditer(text):
        named = _IN_A_NAME.search(text[max(match.start() - 4, 0) : match.start()])
        if not named and (readings := tuple(_readings(match))):
            is_percent = bool(_PERCENT.match(text, match.end()))
            found.append(Figure(match[0], match.start(), match.end(), readings, is_percent))
    return found


def _values(text: str, cells: bool, worded: bool) -> Iterator[float]:
    found: list[tuple[float, int]] = []
    for match in _NUMBER.finditer(text):
        readings = list(_readings(match))
        found += [(reading.value, match.end()) for reading in readings]
        # Neighbours can look like one number: the cells "12,450", or "in 2021 300 left".
        parts = (
            re.split("[ ,]" if cells else " ", match[0]) if readings else re.split(r"\D", match[0])
        )
        if len(parts) > 1:
            yield from (float(spelling) for part in parts for spelling in _spellings(part))
    for match in _NAME.finditer(text) if worded else ():
        if match[1] == "may":
            continue
        value = _NAMED.get(match[1].lower(), 0)
        found.append((value, match.end()))
        found.append((value + _NAMED.get((match[2] or "").lower(), 0), match.end()))
        if scale := _SCALE.match(text, match.end()):
            word = scale[0].strip(" -").lower()
            yield value * (_SCALES.get(word[:2]) or _SCALES[word[0]])
    for number, end in found:
        yield number
        if period := _PERIOD.match(text, end):
            yield from (number * factor for factor in _CONVERSIONS.get(period[1].lower(), ()))


class Values:
    """Numbers to look figures up in."""

    def __init__(self, values: Iterable[float]) -> None:
        self._sorted = sorted(set(values))

    @classmethod
    def of(cls, text: str, *, cells: bool = False, worded: bool = True) -> "Values":
        """Every way to read the text's numbers. With `cells`, a comma may separate two."""
        return cls(_values(text, cells, worded))

    def __contains__(self, figure: Figure) -> bool:
        for value, slack in figure.readings:
            slack *= 1.000001
            index = bisect_left(self._sorted, value - slack)
            if index < len(self._sorted) and self._sorted[index] <= value + slack:
                return True
        return False


def is_computed(figure: Figure, operands: Sequence[Figure]) -> bool:
    """Whether a reader can work it out: a sum, difference, rate, share, mean or yearly total."""
    values = [operand.value for operand in operands]
    results = list(_results(figure, operands[-_MAX_OPERANDS:]))
    if len(values) > 1:
        results += [sum(values), sum(values) / len(values)]
    if figure.value < _LEAST_ROUNDED and figure.text.isdecimal() and not figure.is_percent:
        # Some quotient or other rounds to almost any small number.
        results = [result for result in results if result % 1 == 0]
    return figure in Values(results)


def _results(figure: Figure, operands: Sequence[Figure]) -> Iterator[float]:
    for first, second in permutations(operands, 2):
        a, b = first.value, second.value
        if first.is_percent == second.is_percent == figure.is_percent:
            yield from (a + b, abs(a - b), (a + b) / 2)
        if figure.is_percent:
            yield from (100 * a / b, 100 * abs(a - b) / b) if b else ()
        elif second.is_percent:
            yield from (a * b / 100, a * (1 + b / 100), a * (1 - b / 100))
        elif b:
            yield from (a * b, a / b)
    values = [] if figure.is_percent else [operand.value for operand in operands]
    yield from (result for value in values for result in (value * 12, value / 12))
    if len(values) <= _MAX_OPERANDS_OF_THREE and figure.value >= _LEAST_ROUNDED:
        for a, b, c in combinations(values, 3):
            yield from (a + b + c, (a + b + c) / 3, a * b + c, a * c + b, b * c + a)
