"""Which cells of a table are numbers. A form that could mean two things stays text."""

import re
from decimal import Decimal
from typing import NamedTuple

# A spreadsheet keeps 15 digits, and a plain run of 12 is more often an id than an amount.
_MAX_DIGITS, _MAX_PLAIN_DIGITS = 15, 11
_UNIT = r"[A-Z]{0,2}[$€£¥₹₩₪₺₽฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_NUMBER = re.compile(
    rf"(?P<sign>[-−+]?)(?P<before>(?:{_UNIT}) ?)?(?P<late_sign>[-−]?)"
    r"(?P<whole>0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.(?P<fraction>[0-9]+))?"
    rf"(?P<after> ?(?:%|{_UNIT}))?"
)
_CITATIONS = re.compile(r"(?: ?\[\d+\])+$")
_LOOKS_NUMERIC = re.compile(
    rf"[-−+~≈<>(]? ?(?:(?:{_UNIT}) ?)?[-−]?\d[\d.,' ]*(?: ?[^\s\d]{{1,4}})?\)?"
)
_BLANKS = ("", "-", "–", "—", "n/a")


class Number(NamedTuple):
    value: Decimal
    """A percentage as its fraction."""
    decimals: int
    is_grouped: bool
    before: str
    after: str
    has_plus: bool

    @property
    def is_percent(self) -> bool:
        return self.after.endswith("%")

    @property
    def format(self) -> str:
        """The spreadsheet format that shows it as it was written."""
        digits = ("#,##0" if self.is_grouped else "0") + f".{'0' * self.decimals}".rstrip(".")
        after = self.after if self.is_percent else self.after and f'"{self.after}"'
        shown = (self.before and f'"{self.before}"') + digits + after
        return f"+{shown};-{shown}" if self.has_plus else shown

    def shown(self, value: Decimal) -> str:
        """Another value in the same unit, with no more decimals than it needs."""
        size = abs(value * 100 if self.is_percent else value).normalize()
        return f"{'-' * (value < 0)}{self.before}{size:,f}{self.after}"


def uncited(cell: str) -> tuple[str, str]:
    """The cell without the citations that end it, and those."""
    marks = _CITATIONS.search(cell[-200:])
    return (cell.removesuffix(marks[0]), marks[0].strip()) if marks else (cell, "")


def number_in(cell: str) -> Number | None:
    match = _NUMBER.fullmatch(cell.strip().replace("\xa0", " "))
    if not match or (match["late_sign"] and (match["sign"] or not match["before"])):
        return None
    whole, fraction = match["whole"].replace(",", ""), match["fraction"] or ""
    before, after, sign = match["before"] or "", match["after"] or "", match["sign"]
    is_bare = sign + whole == match[0]
    # With a plus in front, a long run of digits is a telephone number.
    most = (6 if sign == "+" else _MAX_PLAIN_DIGITS) if is_bare else _MAX_DIGITS
    if len(whole + fraction) > most or (before and after):
        return None
    value = Decimal(f"{whole}.{fraction}") / (100 if after.endswith("%") else 1)
    is_negative = bool(match["late_sign"]) or sign in ("-", "−")
    grouped = "," in match["whole"]
    return Number(
        -value if is_negative else value, len(fraction), grouped, before, after, sign == "+"
    )


def numbers_in(column: list[str]) -> list[Number | None]:
    """Beside 12,5 or 1.250,00, a cell such as 1.250 or 1,250 is not what it seems."""
    cells = [uncited(cell)[0] for cell in column]
    comma = re.compile(r"\D{0,4}[\d. ]*\d,(?:\d{1,2}|\d{4,})\D{0,4}|\D{0,4}\d+(?:\.\d{3}){2,}\D*")
    is_doubtful = any(comma.fullmatch(cell[:40]) for cell in cells)
    return [None if is_doubtful and re.search(r"\d[.,]\d", c) else number_in(c) for c in cells]


def is_numeric(column: list[str]) -> bool:
    """Whether it reads best aligned to the right."""
    cells = [cell for each in column if (cell := uncited(each)[0].strip()).lower() not in _BLANKS]
    return bool(cells) and all(len(c) < 40 and _LOOKS_NUMERIC.fullmatch(c) for c in cells)
