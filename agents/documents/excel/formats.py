"""A cell's value under its number format (ECMA-376 part 1, 18.8.31).

A model calculates with what it reads. So a format gives a value its scale, sign, unit and leading
zeros, but does not round it or group its digits, and dates are ISO. The ports of SSF do round.
"""

import operator
import re
from collections.abc import Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import from_excel

BUILT_IN = {
    **BUILTIN_FORMATS,
    44: BUILTIN_FORMATS[42],  # openpyxl's own lacks its semicolons
    # Those of Chinese, Japanese, Korean and Thai editions.
    **dict.fromkeys((*range(27, 37), *range(50, 59), *range(71, 79), 81), "yyyy-mm-dd"),
    **dict.fromkeys((67, 68), "0%"),
}

_MAX_FORMAT_CHARS = 255
_DAYS_OF_A_DURATION = 366
_TOKEN = re.compile(
    r"""
      "(?P<quoted>[^"]*)"? | \\(?P<escaped>.) | \[\$(?P<currency>[^\]-]*)[^\]]*\]
    | (?P<gap>[_*].) | \[(?P<condition>(?:<[=>]?|>=?|=)\ *-?\d*\.?\d+)\] | (?P<elapsed>\[[hms]+\])
    | (?P<colour>\[[^\]]*\]) | (?P<general>general|g/\w\w) | (?P<exponent>e[-+][0\#]+)
    | (?P<seconds>s\.0+) | (?P<digit>[0\#?]) | (?P<denominator>(?<=[0\#?])/[\d\#?]+)
    | (?P<plain>.)
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}


class _Token(NamedTuple):
    kind: str
    text: str


class _Section(NamedTuple):
    """One of a format's parts between semicolons."""

    kind: str
    """number, date, time, duration, text, or words if it has no place for the value."""
    condition: tuple[str, float] | None = None
    before: str = ""
    after: str = ""
    scale: int = 0
    """The power of ten by which the value is multiplied."""
    zeros: int = 0
    mask: Sequence[str] = ()
    """What stands before each digit from the right, in a telephone or account number."""
    has_milliseconds: bool = False


def shown_number(value: float, code: str, epoch: datetime) -> str:
    """Empty if the format hides it."""
    if code == "General":
        return _digits(value)
    sections = [section for section in _sections(code)[:3] if section.kind != "text"]
    if (section := _chosen(sections, value)) is None:
        return _digits(value)
    if value == 0 and not section.zeros and section.before.rstrip().endswith(("-", "–", "—")):
        section = sections[0]  # accountants write a dash for zero
    if section.kind == "words":
        return section.before.strip()
    if section.kind != "number":
        return _moment(value, section, epoch)
    before, after = section.before, section.after
    sign = "-" if value < 0 else ""
    if sign and section is not sections[0]:
        if _says_minus(section):
            before, after = _without_minus(section)
        elif _says_minus(sections[0]):
            sign = ""  # the format turns every sign round
    before = before.lstrip()
    start = sign + before if before in tuple("$€£¥") else before + sign
    return f"{start}{_figure(abs(value), section)}{after}".rstrip()


def shown_text(text: str, code: str) -> str:
    if code == "General":
        return text
    sections = _sections(code)
    if sections[-1].kind == "text":
        return f"{sections[-1].before}{text}{sections[-1].after}"
    return sections[3].before if len(sections) > 3 and sections[3].kind == "words" else text


def _chosen(sections: Sequence[_Section], value: float) -> _Section | None:
    usual = [(">" if len(sections) > 2 else ">=", 0), ("<", 0)]
    for place, section in enumerate(sections):
        if not section.condition and place == len(sections) - 1:
            return section
        comparison, bound = section.condition or usual[place]
        if _COMPARISONS[comparison](value, bound):
            return section
    return None


def _says_minus(section: _Section) -> bool:
    return _without_minus(section) != (section.before, section.after)


def _without_minus(section: _Section) -> tuple[str, str]:
    before, after = section.before, section.after
    if "(" in before and ")" in after:
        return before.replace("(", "", 1), "".join(after.rsplit(")", 1))
    return re.sub(r"[-−](?!\w)", "", before), re.sub(r"^ ?[-−](?!\w)", "", after)


def _digits(value: float) -> str:
    # Excel keeps 15 digits; beyond them lies only the noise of binary fractions.
    return str(value) if isinstance(value, int) else f"{value:z.15g}"


def _figure(value: float, section: _Section) -> str:
    digits = _digits(value)
    if section.scale or ("e" in digits and (section.mask or section.zeros > 1)):
        digits = f"{Decimal(digits).scaleb(section.scale).normalize():f}"
    whole, point, fraction = digits.partition(".")
    whole = whole.zfill(section.zeros)
    if section.mask:
        gaps = [*section.mask[: len(whole) - 1], *[""] * len(whole)]
        whole = "".join(reversed([gap + n for gap, n in zip(gaps, reversed(whole), strict=False)]))
    # A quoted point moves the decimal point, as in 1.2万.
    return whole + ("" if "." in section.mask else point) + fraction


def _moment(days: float, section: _Section, epoch: datetime) -> str:
    ticks_a_second = 1000 if section.has_milliseconds else 1
    try:
        ticks = round(days * 86400 * ticks_a_second)
        if section.kind == "duration" or (section.kind == "time" and days < _DAYS_OF_A_DURATION):
            seconds, rest = divmod(abs(ticks), ticks_a_second)
            clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
            return ("-" if ticks < 0 else "") + clock + (f".{rest:03}" if rest else "")
        moment = from_excel(ticks / ticks_a_second / 86400, epoch)
    except (OverflowError, ValueError):
        return _digits(days)
    if isinstance(moment, datetime) and moment.time() == time():
        return moment.date().isoformat()
    return str(moment).removesuffix("000")


@lru_cache(1024)
def _sections(code: str) -> list[_Section]:
    parts: list[list[_Token]] = [[]]
    for match in _TOKEN.finditer(code[:_MAX_FORMAT_CHARS] or "General"):
        if match[0] == ";":
            parts.append([])
        elif kind := match.lastgroup:
            parts[-1].append(_Token(kind, match[kind]))
    return [_section(tokens) for tokens in parts]


def _section(tokens: Sequence[_Token]) -> _Section:
    condition = None
    for kind, text in tokens:
        if kind == "condition":
            bound = text.lstrip("<=>")
            condition = (text.removesuffix(bound), float(bound))
    kinds = [token.kind for token in tokens]
    letters = {text.lower() for kind, text in tokens if kind == "plain"}
    places = [n for n, kind in enumerate(kinds) if kind in ("digit", "general")]
    if "elapsed" in kinds:
        return _Section("duration", condition, has_milliseconds="seconds" in kinds)
    # Beside a place for a digit, programs write units without quotes: 0.0 mm.
    if "seconds" in kinds or (not places and letters & set("ymdhs")):
        is_time = not letters & set("yd") and ("seconds" in kinds or letters & set("hs"))
        return _Section(
            "time" if is_time else "date", condition, has_milliseconds="seconds" in kinds
        )
    if places:
        return _number(tokens, places[0], places[-1] + 1)._replace(condition=condition)
    if "@" in letters:
        at = tokens.index(_Token("plain", "@"))
        return _Section("text", condition, _words(tokens[:at]), _words(tokens[at + 1 :]))
    return _Section("words", condition, _words(tokens))


def _number(tokens: Sequence[_Token], start: int, end: int) -> _Section:
    comma, point = _Token("plain", ","), _Token("plain", ".")
    if start and tokens[start - 1] == point:
        start -= 1
    scale = 2 * tokens.count(_Token("plain", "%"))
    while end < len(tokens) and tokens[end] in (comma, point):
        end += 1
    places = tokens[start:end]
    whole = places[: places.index(point)] if point in places else places
    # A comma that no digit follows divides by a thousand.
    for part in (whole, places[len(whole) :]):
        for token in reversed(part):
            if token != comma:
                break
            scale -= 3
    section = _Section("number", None, _words(tokens[:start]), _words(tokens[end:]), scale)
    if any(kind in ("denominator", "exponent") for kind, _ in tokens):
        return section
    mask: list[str] = []
    for is_digit, run in groupby(reversed(whole), lambda token: token.kind == "digit"):
        if is_digit:
            mask += [""] * len(list(run))
        elif mask:
            mask[-1] = _words([token for token in run if token != comma][::-1])
    # A space or an apostrophe before every third digit only groups them, as the comma does.
    is_grouping = whole[:1] != [_Token("digit", "0")] and all(
        not gap or (n % 3 == 2 and gap in " \xa0'’") for n, gap in enumerate(mask)
    )
    zeros = sum(token == _Token("digit", "0") for token in whole)
    return section._replace(zeros=zeros, mask=mask if any(mask) and not is_grouping else ())


def _words(tokens: Sequence[_Token]) -> str:
    shown = ("quoted", "escaped", "currency", "plain")
    words = "".join(" " if kind == "gap" else text * (kind in shown) for kind, text in tokens)
    return re.sub(r"\s+", " ", words)
