"""Finds where an English question describes a thing that it does not name."""

import re
from collections.abc import Iterable, Iterator

from gavel.agents.specialists.wording import NAME, names, stems

_MAX_CHARS = 500
_PREPOSITION = r"(?:in|into|on|of|to|for|from|at|by|with|after)\b"
_NOUN = (
    r"\b[Tt]he (?:(?!(?:the|is|was|first|that|which|who|whose|where) "
    rf"|{_PREPOSITION})[a-z-]+ ){{1,2}}?"
)
# Atomic, or a long run of capitals could be split into names in exponentially many ways.
_NAME = f"(?>{NAME.pattern})"
_TITLE = rf"\"?{_NAME}(?:[,.]? (?:(?:and|the|of|a|with|on) )*{_NAME})*\"?"
_NAMED = rf"(?:\"?the (?:(?!the )[a-z\d]+ ){{0,3}}?)?{_TITLE}(?: (?:of|in) \d{{4}})?"
_RELATIVE = rf"(?:{_PREPOSITION} )?(?:which|whom|whose|where|that|who)"
_VERB = (
    r"(?:(?:is|was|are|were) (?:an? )?[a-z]+|took place"
    rf"|(?!{_PREPOSITION})[a-z]+(?: (?:his|her|its) [a-z]+)?)"
    rf"(?: {_PREPOSITION}(?=[?,]|\Z)| of\b| to [a-z]+(?=\?))?"
)
# "The village of Ambridge" is Ambridge.
_APPOSITION = r"(?![Tt]he (?:village|town|city|state|province|island) of )"
_CLAUSES = (
    # the firm building Concorde
    rf"{_NOUN}[a-z]+ing {_NAMED}",
    # the city where Ada was born
    rf"{_NOUN}(?:{_RELATIVE} )?{_NAMED} (?:[a-z]+ (?=is |was ))?{_VERB}",
    # the firm that built Concorde
    rf"{_NOUN}(?:which|that|who|whose|[a-z]+ing|known) (?:[a-z]+ ){{0,6}}{_NAMED}",
)
# the land where most coffee grows
_PLACE = rf"{_NOUN}where [^?,]+(?=\??\Z)"
# the author of Dracula
_ROLE = rf"{_APPOSITION}{_NOUN}(?:of|behind) {_NAMED}"
# Ada's birthplace
_POSSESSION = (
    rf"(?:the )?{NAME.pattern}(?<=[’']s) (?:(?:main|first|last|home|birth|alma|record) )?[a-z]+"
    r"(?: of (?:birth|death|origin|citizenship))?"
)
_SUBJECT = re.compile(
    r"(?i)(?:\A|\b(?:did|does|do|has|have|had|will|would|can|could|should|must|may"
    r"|when|where|which|that|whom|if|whether)|\A(?:is|was|are|were)"
    r"|(?<!\Awho)(?<!\Awhat) (?:is|was|are|were))"
    r"(?: ?the (?:[a-z]+ ){1,2}(?:of|in|with))* ?\Z"
)
"""What stands before a subject, whose verb is yet to come."""


def descriptions(question: str, titles: Iterable[str] = ()) -> list[str]:
    """Such as "the author of Dracula", the innermost first. No title is cut in two."""
    masked = question[:_MAX_CHARS]
    for title in sorted(titles, key=len, reverse=True):
        masked = re.sub(rf"(?i)\b{re.escape(title)}\b", _as_one_name, masked)
    ends: dict[int, int] = {}
    for start, end in _spans(masked):
        if stems(question[:start] + question[end:]):
            # Where two readings begin at one place, the earlier one is the fuller.
            ends.setdefault(start, end)
    # What begins last holds no other description.
    return [question[start : ends[start]] for start in sorted(ends, reverse=True)]


def _as_one_name(title: re.Match[str]) -> str:
    is_name = " " in title[0] and title[0][0].isupper() and title.start()
    return "X" * len(title[0]) if is_name else title[0]


def _spans(question: str) -> Iterator[tuple[int, int]]:
    def found(pattern: str) -> Iterator[tuple[int, int]]:
        matches = re.finditer(f"(?=({pattern}))", question)
        return (match.span(1) for match in matches if names(match[1]))

    for match in re.finditer(f"(?=({_PLACE}))", question):
        if not _SUBJECT.search(question[: match.start()]):
            yield match.span(1)
    for pattern in _CLAUSES:
        for start, end in found(pattern):
            rest = re.fullmatch(r"([^?,]*)\??", question[end:])
            runs_on = rest and not _SUBJECT.search(question[:start])
            yield start, end + len(rest[1]) if rest and runs_on else end
    yield from found(_ROLE)
    yield from (match.span() for match in re.finditer(_POSSESSION, question) if names(match[0]))
