"""Figures with their units, so that code can rank what a small model would misjudge."""

import re
from typing import NamedTuple

from gavel.agents.checks.figures import Figure, figures

_SIGNS = {"€": "eur", "$": "usd", "£": "gbp", "euro": "eur", "dollar": "usd"}
_MONEY = ("eur", "usd", "gbp", "chf", "jpy", "cad", "aud", "inr", "sek", "nok", "dkk", "pln")
_BEFORE = re.compile(rf"(?:[€$£]|\b(?:{'|'.join(_MONEY)})) ?\Z|(?<![\w,.])[-−]\Z", re.IGNORECASE)
_AFTER = re.compile(
    r"(?:(?:k|m|bn)\b(?=\W|\Z)| (?:thousand|million|billion)\b)?"
    r"(?:[ -]?(?P<unit>[%€$£]|(?:(?:working|business) )?[^\W\d]+))?"
)
_RATE = re.compile(r"(?: (?:per|a) | ?/ ?)([^\W\d]+)| (monthly|yearly|annually|each)\b")
_NOT_UNITS = re.compile(r"(?:and|or|to|in|on|of|for|with|per|a|at|by|is|was|from|the|each)")
_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 365 / 12, "year": 365}


class Quantity(NamedTuple):
    text: str
    """As the source writes it."""
    value: float
    unit: str
    """Two quantities can be compared only if this is the same."""
    figure: Figure


def is_money(unit: str) -> bool:
    return unit.partition("/")[0] in _MONEY


def is_measure(quantity: Quantity) -> bool:
    """Whether its unit is surely one, and not just the word after a number."""
    return is_money(quantity.unit) or quantity.unit.partition("/")[0] in ("day", "%")


def quantities(text: str) -> list[Quantity]:
    return [_quantity(text, figure) for figure in figures(text)]


def _quantity(text: str, figure: Figure) -> Quantity:
    before = _BEFORE.search(text[: figure.start])
    after = _AFTER.match(text, figure.end)
    assert after
    sign = before[0].strip() if before else ""
    negative = sign in ("-", "−")
    word, end = after["unit"] or "", after.end()
    if word and ((sign and not negative) or _NOT_UNITS.fullmatch(word)):
        word, end = "", len(text[: after.start("unit")].rstrip(" -"))
    unit = (word if negative else sign or word).lower().removesuffix("s")
    unit, value = _SIGNS.get(unit, unit), figure.value
    if unit in _DAYS:
        unit, value = "day", value * _DAYS[unit]
    if rate := _RATE.match(text, end):
        unit, end = f"{unit}/{rate[1] or rate[2]}", rate.end()
    start = before.start() if before else figure.start
    return Quantity(text[start:end], round(-value if negative else value, 9), unit, figure)
