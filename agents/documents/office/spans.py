"""A paragraph's runs of type, put together as marked text."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from gavel.agents.documents.marks import linked, lowered, raised, struck

APART = "\uffff"
"""Becomes a space where letters or digits would touch. XML cannot hold this character."""
_TOUCHING = re.compile(rf"(?<=\w){APART}+(?=[^\W_]|[√∛∜])")


class Span(NamedTuple):
    text: str
    is_struck: bool = False
    rise: int = 0
    """1 above the line, and -1 below it."""
    address: str = ""


def marked(spans: Iterable[Span]) -> str:
    pieces = []
    for address, link in groupby((span for span in spans if span.text), lambda span: span.address):
        stretches = [
            (is_struck, _shifted(stretch))
            for is_struck, stretch in groupby(link, lambda span: span.is_struck)
        ]
        words = "".join(struck(text) if is_struck else text for is_struck, text in stretches)
        if address and words.strip():
            is_withdrawn = all(is_struck for is_struck, _ in stretches)
            words = struck(linked(words, address)) if is_withdrawn else linked(words, address)
        pieces.append(words)
    return spaced("".join(pieces))


def spaced(text: str) -> str:
    return _TOUCHING.sub(" ", text).replace(APART, "")


def _shifted(spans: Iterable[Span]) -> str:
    pieces = []
    for rise, run in groupby(spans, lambda span: span.rise):
        text = "".join(span.text for span in run)
        pieces.append(raised(text) if rise > 0 else lowered(text) if rise < 0 else text)
    return "".join(pieces)
