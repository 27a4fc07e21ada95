"""Formulas on one line, bracketed so that none reads as another number."""

import re
from collections.abc import Iterable

from gavel.agents.documents.marks import STRUCK
from gavel.agents.documents.office.spans import APART, spaced

_ATOM = re.compile(r"\d+(?:[.,]\d+)*|.[\u0300-\u036f\u20d0-\u20ff]*")
_SIMPLE_FRACTION = re.compile(r"\d+/\d+")
_LOOSE = "+-−±∓=≠≈<>≤≥→;"
"""Signs that bind less tightly than a fraction's stroke."""
_ROOTS = {"": "√", "2": "√", "3": "∛", "4": "∜"}
_ALREADY_RAISED = "′″‴'*∗°∘†"
_OVERLINES = ("¯", "‾", "―", "\u0304", "\u0305")
_COMBINING = {"^": "\u0302", "ˆ": "\u0302", "~": "\u0303", "˙": "\u0307", "→": "\u20d7"}


def row(terms: Iterable[tuple[str, bool]]) -> str:
    """Each term comes with whether it is a fraction."""
    terms = list(terms)
    texts = [text for text, _ in terms]
    solid = [n for n, text in enumerate(texts) if text.strip()]
    for place, n in enumerate(solid):
        if terms[n][1]:
            before = texts[solid[place - 1]].strip(f" {APART}") if place else ""
            after = texts[solid[place + 1]].strip(f" {APART}") if n < solid[-1] else ""
            texts[n] = _fraction_between(before, texts[n], after)
    return spaced("".join(texts)).replace(STRUCK * 2, "").strip()


def fraction(top: str, bottom: str, *, has_bar: bool) -> str:
    return f"{_grouped(top)}{'/' if has_bar else ' choose '}{_grouped(bottom)}"


def root(degree: str, body: str) -> str:
    if degree in _ROOTS:
        return f"{_ROOTS[degree]}{_grouped(body)}{APART}"
    return f"{APART}root({degree}, {body})"


def scripted(base: str, below: str, above: str) -> str:
    base = _grouped(base) if re.search("[/^√∛∜]", base) else base
    above = f"^{_grouped(above)}" if above.strip(_ALREADY_RAISED) else above
    return f"{base}{f'_{_grouped(below)}' if below else ''}{above}{APART}"


def accented(base: str, sign: str) -> str:
    if sign in _OVERLINES:
        return applied("overline", base)
    return (base if len(base) == 1 else f"({base})") + _COMBINING.get(sign, sign)


def applied(function: str, argument: str) -> str:
    return APART + function + (argument if _is_bracketed(argument) else f"({argument})")


def operand(text: str) -> str:
    return _grouped(text) if any(sign in text for sign in _LOOSE) else text


def _fraction_between(before: str, text: str, after: str) -> str:
    is_free_after = after[:1] in f"{_LOOSE})]}},×·⋅" or after == "."
    if before[-1:].isdigit() and _SIMPLE_FRACTION.fullmatch(text):  # a mixed number
        return f"{APART}{text}{'' if is_free_after else ' '}"
    return text if before[-1:] in f"{_LOOSE}([{{,×·⋅" and is_free_after else f"({text})"


def _grouped(text: str) -> str:
    return text if _ATOM.fullmatch(text) or _is_bracketed(text) else f"({text})"


def _is_bracketed(text: str) -> bool:
    """True of (a+b), and not of (a)+(b)."""
    depth = 0
    for n, character in enumerate(text, 1):
        depth += (character in "([") - (character in ")]")
        if depth <= 0:
            return n == len(text) > 1
    return False
