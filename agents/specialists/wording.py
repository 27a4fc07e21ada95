"""What code can tell from English wording, so that a small model need not."""

import re
import unicodedata

from gavel.agents.checks.claims import words

_COMMON = frozenset(
    """a about after all also an and any are as at be been by can could did do does each every for
    from had has have he her his how if in into is it its many me much my name no not of on one or
    our s she should so than that the their them then there these they this those to us was we were
    what when where which who whom whose why will with would you your""".split()  # noqa: SIM905
)
_EVERY = re.compile(
    r"\b(?:all|each|every|both|compar\w+|list|rank\w*|summar\w+|overview|across|table|which of"
    r"|(?:dis)?agree\w*|differ\w*)\b",
    re.IGNORECASE,
)
_CAPITALISED = r"[A-ZÀ-Þ][\w’'&-]*"
NAME = re.compile(rf"{_CAPITALISED}(?:(?:(?<=\b[A-Z])\.)? (?:(?:of|the|de|von) )*{_CAPITALISED})*")
CHOOSING = re.compile(
    r"\b(?:(?!\w*(?:quest|terest|vest|test|west|rest|gest)\b)\w{3,}est|longest|largest|biggest"
    r"|shortest|lowest|fastest|fewest|best|most|least|recommend\w*|choos\w+|choice|pick|wins?"
    r"|winner|better|cheaper)\b",
    re.IGNORECASE,
)
_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
DATE = re.compile(rf"\b(?:(?:\d\d? )?{_MONTH}(?: \d\d?)?,? )?[12]\d{{3}}\b")
ASKS_DATE = re.compile(r"(?i)\Awhen\b|, when\b|\bwhen\?|\b(?:what|which) (?:year|date)\b")
_STEM_CHARS = 5


def stems(text: str) -> set[str]:
    """The beginnings of the words that carry meaning, without accents."""
    return {
        word.removesuffix("s")[:_STEM_CHARS] if word.isalpha() else word
        for word in _plain_words(text)
        if word not in _COMMON
    }


def mentions(text: str, phrase: str) -> bool:
    """Case, accents and punctuation do not count."""
    return f" {' '.join(_plain_words(phrase))} " in f" {' '.join(_plain_words(text))} "


def _plain_words(text: str) -> list[str]:
    return words(re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)))


def asks_for_all(text: str) -> bool:
    # A capital in mid-sentence belongs to a title, such as All Saints.
    return any(
        match[0].islower() or not re.search(r"\w,? \Z", text[: match.start()][-3:])
        for match in _EVERY.finditer(text)
    )


def names(text: str) -> list[str]:
    return [name for name in NAME.findall(text) if stems(name)]
