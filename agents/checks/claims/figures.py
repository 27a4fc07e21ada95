"""Numbers in text, however they are written."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_GAP = "[ '’\u00a0\u202f\u2009]"
NUMBER = re.compile(rf"\d{{1,3}}(?:{_GAP}\d{{3}})+(?:[.,]\d+)?(?!\d)|\d+(?:[.,]\d+)*")
_SCALE = re.compile(
    r"(?:k|K|m|M|bn|B)\b|[ -]?(?i:thousand|million|billion|trillion|mio|mn|bn)\b|[万亿億]"
)
_SCALES = {"k": 1e3, "th": 1e3, "m": 1e6, "b": 1e9, "tr": 1e12, "0": 1e3}
_SCALES |= {"万": 1e4, "亿": 1e8, "億": 1e8}
_POWER = re.compile(r"[eE]([-+]?\d\d?)\b")
_MONEY = re.compile(r"[€$£]|[A-Z]{3}|eur")
_PERCENT = re.compile(r" ?(?:%|per ?cent)")
_ROUGHLY = re.compile(r"[~≈] ?(?:[-−€$£]|[A-Z]{3} ){0,2}\Z")
_HEADING_SCALE = re.compile(
    r"(?<![\d.] )\b(th(?=ousand)|m(?=illion)|b(?=illion))|[€$£] ?(k|m|b(?=n))n?\b|(?<![\d,.])(000)",
    re.IGNORECASE,
)
# A letter of a script that has no spaces, or the x of "3x4", makes no name of a number.
_IN_A_NAME = re.compile(r"(?<!\b[A-Z]{2})(?!(?<=\d)x)[A-Za-zÀ-ž]\Z|_\Z|[A-Za-z]{4}\Z")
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
_NAME = re.compile(
    rf"\b(?=[adefhjmnostz][a-z]{{2}})({'|'.join(_NAMED)})\b(?:[ -]({_WORDS.replace(' ', '|')})\b)?",
    re.I,
)
_PERIOD = re.compile(r"[ -]?(year|month|week|day|hour|minute)", re.IGNORECASE)
_CONVERSIONS = {
    "year": {"month": 12.0},
    "month": {"year": 1 / 12},
    "week": {"day": 7.0},
    "day": {"week": 1 / 7, "hour": 24.0},
    "hour": {"minute": 60.0, "day": 1 / 24},
    "minute": {"hour": 1 / 60},
}
_CURRENCIES = {"€": "EUR", "euro": "EUR", "$": "USD", "dollar": "USD", "£": "GBP"}
_CODES = "EUR|USD|GBP|JPY|CHF"
# Between two numbers, a currency may belong to either.
_UNIT_BEFORE = re.compile(rf"(?<!\d)(?<!\d )([€$£]|\b(?:{_CODES})) ?\Z")
_UNIT_AFTER = re.compile(
    rf" ?([€$£]|(?:{_CODES}|euro|dollar)(?=s?\b))(?! ?\d)|[ -]?({'|'.join(_CONVERSIONS)})s?\b"
)
_CARDINAL = re.compile(
    rf"(?<![\w-])(?<!hundred )(?<!and )({_WORDS.replace(' ', '|')}|{_TENS.replace(' ', '|')})"
    rf"(?:[ -]({_WORDS.replace(' ', '|')}))?\b",
    re.IGNORECASE,
)
_ROUNDING = 0.02


class Reading(NamedTuple):
    value: float
    slack: float
    """How far an exact value may be from it and still round to it."""
    unit: str = ""
    """A currency, a period or "%", where the text leaves no doubt."""
    scale: float = 0
    """The factor that this reading leaves out, since a table's heading may state it."""

    def contradicts(self, other: "Reading") -> bool:
        pairs = ((self.unit, other.unit), (self.scale, other.scale))
        return any(own and theirs and own != theirs for own, theirs in pairs)


class Figure(NamedTuple):
    text: str
    start: int
    end: int
    readings: tuple[Reading, ...]
    """The likeliest first: "1.200" is 1.2 or 1200."""
    is_rough: bool = False
    """Whether ~ or ≈ stands before it."""

    @property
    def value(self) -> float:
        return self.readings[0].value

    @property
    def unit(self) -> str:
        return self.readings[0].unit

    @property
    def scale(self) -> float:
        return max(reading.scale for reading in self.readings)

    @property
    def is_money(self) -> bool:
        return self.unit.isupper()

    @property
    def is_year(self) -> bool:
        return self.text.isdecimal() and not self.unit and 1500 <= self.value <= 2100

    @property
    def rounded(self) -> "Figure":
        """As if its last zeros came from rounding: by up to 2%, or by any amount after a ~."""
        digits = re.sub(r"\D", "", self.text)
        step = 10.0 ** (len(digits) - len(digits.rstrip("0"))) if self.value % 1 == 0 else 1
        share = 1 if self.is_rough else _ROUNDING * (not self.is_year)
        wider = (
            r._replace(slack=max(r.slack, min(r.slack * step, r.value * share)))
            for r in self.readings
        )
        return self._replace(readings=tuple(wider))

    @property
    def unrounded(self) -> "Figure":
        """Some figure or other rounds to almost any number of one or two digits."""
        if len(re.sub(r"\D", "", self.text).lstrip("0")) > 2 or self.scale or self.is_rough:
            return self
        return self._replace(readings=tuple(r._replace(slack=0) for r in self.readings))

    @property
    def measured(self) -> str:
        """With its unit and scale, either of which may be all that is wrong with it."""
        unit, scale = self.unit, self.scale
        details = [f"times {scale:,.0f}"] * bool(scale) + [f"unit: {unit}"] * bool(unit)
        return f"{self.text} ({', '.join(details)})" if details else self.text


def spelling(text: str, point: str) -> str:
    """A number as Python writes it, if `point` can be its decimal sign, and else nothing."""
    digits, group = re.sub(_GAP, "", text), ",."[point == ","]
    whole, _, fraction = digits.partition(point)
    grouped = re.fullmatch(rf"\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}", whole)
    fits = grouped and (fraction.isdecimal() or whole == digits) and len(digits) < 40
    return f"{whole.replace(group, '')}.{fraction}" if fits else ""


def _spellings(text: str) -> list[str]:
    if text.isdecimal() and len(text) < 40:
        return [f"{text}."]
    return list(filter(None, (spelling(text, "."), spelling(text, ","))))


def heading_scales(text: str) -> set[float]:
    """The factors that a text names apart from any number, as in "in thousands" or "€m"."""
    named = (match[match.lastindex or 0].lower() for match in _HEADING_SCALE.finditer(text))
    return {_SCALES.get(name) or _SCALES[name[0]] for name in named}


def _scale(text: str, end: int) -> float:
    """The factor that is named after a number, or 0."""
    word = found[0].strip(" -").lower() if (found := _SCALE.match(text, end)) else ""
    return (_SCALES.get(word[:2]) or _SCALES[word[0]]) if word else 0


def _unit(text: str, start: int, end: int) -> str:
    if _PERCENT.match(text, end):
        return "%"
    scale = _SCALE.match(text, end)
    before = _UNIT_BEFORE.search(text, max(start - 4, 0), start)
    after = _UNIT_AFTER.match(text, scale.end() if scale else end)
    named = [found[found.lastindex or 0] for found in (before, after) if found]
    units = {_CURRENCIES.get(name, name) for name in named}
    return units.pop() if len(units) == 1 else ""


def _readings(match: re.Match[str]) -> Iterator[Reading]:
    text = match.string
    scale, unit = _scale(text, match.end()), _unit(text, *match.span())
    factors = [scale, 1.0] if scale else [1.0]
    if _PERCENT.match(text, match.end()):
        factors.append(0.01)
    spellings = _spellings(match[0])
    near = text[max(match.start() - 4, 0) : match.end() + 4]
    if "." in match[0] and not scale and _MONEY.search(near):
        spellings.reverse()  # No price has three decimals.
    for spelt in spellings:
        slack = 0.5 * 10.0 ** -len(spelt.partition(".")[2])
        for factor in factors:
            yield Reading(float(spelt) * factor, slack * factor, unit, scale * (factor == 1))


def figures(text: str) -> list[Figure]:
    """The numbers that a text states. Those in names, like Q3 or 1.2.3, are left out."""
    found = []
    for match in NUMBER.finditer(text):
        named = _IN_A_NAME.search(text[max(match.start() - 4, 0) : match.start()])
        if not named and (readings := tuple(_readings(match))):
            is_rough = bool(_ROUGHLY.search(text, max(match.start() - 8, 0), match.start()))
            found.append(Figure(match[0], match.start(), match.end(), readings, is_rough))
    return found


def worded_figures(text: str) -> Iterator[Figure]:
    """Small numbers in words that have a unit. "One day" is too often no figure."""
    for match in _CARDINAL.finditer(text):
        value = sum(_NAMED.get(word.lower(), 0) for word in match.groups(""))
        if value > 1 and (unit := _unit(text, *match.span())):
            readings = (Reading(value * (_scale(text, match.end()) or 1), 0, unit),)
            yield Figure(match[0], match.start(), match.end(), readings)


def _values(text: str, cells: bool, worded: bool) -> Iterator[float | Reading]:
    found: list[tuple[Reading, int]] = []
    for match in NUMBER.finditer(text):
        readings = list(_readings(match))
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", match[0]):
            # Else 6,240 would pass for 6.2. Three decimals after a comma are too rare for that.
            readings = readings[: len(readings) // 2]
        found += [(reading, match.end()) for reading in readings]
        # Neighbours can look like one number: the cells "12,450", or "in 2021 300 left".
        parts = re.split("[ ,]" if cells else " ", match[0])
        if power := _POWER.match(text, match.end()):
            yield from (float(spelt) * 10.0 ** int(power[1]) for spelt in _spellings(parts[-1]))
        parts = parts * (len(parts) > 1) + re.split(r"\D", match[0]) * (not readings)
        yield from (float(spelt) for part in parts for spelt in _spellings(part))
    for match in _NAME.finditer(text) if worded else ():
        if match[1] == "may":
            continue
        value = _NAMED.get(match[1].lower(), 0)
        # "March" is no amount, and "half a year" none of years.
        unit = _unit(text, *match.span()) if _CARDINAL.fullmatch(match[0]) else ""
        scale = _scale(text, match.end())
        for number in (value, value + _NAMED.get((match[2] or "").lower(), 0)):
            found.append((Reading(number, 0, unit, scale), match.end()))
            if scale:
                yield Reading(number * scale, 0, unit)
    scales = heading_scales(text) if found else ()
    for reading, end in found:
        yield reading
        if not reading.scale and reading.unit != "%":
            yield from (Reading(reading.value * scale, 0, reading.unit) for scale in scales)
        if period := _PERIOD.match(text, end):
            for unit, factor in _CONVERSIONS.get(period[1].lower(), {}).items():
                yield Reading(reading.value * factor, 0, unit)


class Values:
    """Numbers to look figures up in."""

    def __init__(self, values: Iterable[float | Reading]) -> None:
        self._sorted = sorted(
            {v._replace(slack=0) if isinstance(v, Reading) else Reading(v, 0) for v in values}
        )
        self.units = {reading.unit for reading in self._sorted}

    @classmethod
    def of(cls, text: str, *, cells: bool = False, worded: bool = True) -> "Values":
        """Every way to read the text's numbers. With `cells`, a comma may separate two."""
        return cls(_values(text, cells, worded))

    def __contains__(self, figure: Figure) -> bool:
        return any(self.matches(figure))

    def matches(self, figure: Figure) -> Iterator[Reading]:
        for reading in figure.readings:
            slack = reading.slack * 1.000001 or 1e-9
            index = bisect_left(self._sorted, (reading.value - slack,))
            while index < len(self._sorted) and self._sorted[index].value <= reading.value + slack:
                if not reading.contradicts(self._sorted[index]):
                    yield self._sorted[index]
                index += 1
