"""A small model answers a question one hop at a time. Code finds the hops, since it cannot."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from gavel.agents.specialists.extraction import Located, about, locate, short_answer
from gavel.agents.specialists.quantities import quantities
from gavel.agents.specialists.wording import NAME, names, stems
from gavel.agents.work import Work
from gavel.protocols.product import Source

Search = Callable[[str], Awaitable[list[Source]]]

MAX_HOPS = 4
_SHOWN_BYTES = 2400
_MAX_CHARS = 500
_NOUN = r"\b[Tt]he (?:(?!(?:the|of|in|is|was|first|that|which|who) )[a-z-]+ ){1,2}?"
_TITLE = rf"{NAME.pattern}(?:[,.]? (?:(?:and|the|of|a|with|on) )*{NAME.pattern})*"
_NAMED = rf"(?:the (?:(?!the )[a-z\d]+ ){{0,3}}?)?{_TITLE}"
_PREPOSITION = r"(?:in|into|on|of|to|for|from|at|by|with|after)\b"
_VERB = (
    rf"(?:(?:is|was|are|were) (?:an? )?[a-z]+|took place|[a-z]+(?: (?:his|her|its) [a-z]+)?)"
    rf"(?: {_PREPOSITION}(?=[?,]|\Z)| of\b| to [a-z]+(?=\?))?"
)
_DESCRIPTIONS = tuple(
    re.compile(pattern)
    for pattern in (
        # the city where Ada was born
        rf"(?=({_NOUN}(?:(?:{_PREPOSITION} )?(?:which|whom|where|that) )?{_NAMED} {_VERB}))",
        # the firm that built Concorde
        rf"(?=({_NOUN}(?:which|that|who|[a-z]+ing) (?:[a-z]+ ){{0,5}}{_NAMED}))",
        # the author of Dracula
        rf"(?=({_NOUN}(?:of|behind) {_NAMED}))",
        # Ada's birthplace
        rf"({NAME.pattern}(?<=[’']s) (?:(?:main|first|last|home) )?[a-z]+)",
    )
)
_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_DATE = re.compile(rf"\b(?:(?:\d\d? )?{_MONTH}(?: \d\d?)?,? )?[12]\d{{3}}\b")
_ASKS_DATE = re.compile(r"(?i)\Awhen\b|, when\b|\bwhen\?|\b(?:what|which) (?:year|date)\b")
_MAX_CANDIDATES = 60


class Hop(NamedTuple):
    answer: str
    located: Located


def inner_phrase(question: str) -> str | None:
    """The innermost description of something unnamed: "the author of Dracula"."""
    found = [m for pattern in _DESCRIPTIONS for m in pattern.finditer(question[:_MAX_CHARS])]
    nested = [m for m in found if names(m[1]) and stems(question.replace(m[1], ""))]
    # Where two patterns fit at one place, the earlier one is the fuller reading.
    phrases = list({match.start(): match[1] for match in reversed(nested)}.values())
    innermost = [p for p in phrases if not any(other != p and other in p for other in phrases)]
    return max(innermost, key=question.index, default=None)


async def follow(work: Work, question: str, search: Search) -> tuple[str, list[str]] | None:
    """The cited answer and the lines that support it, or None if the sources do not say."""
    chain: list[Hop] = []
    asked = question
    while len(chain) < MAX_HOPS - 1 and (phrase := inner_phrase(asked)):
        inner = f"What is {phrase}?"
        hop = await _hop(work, inner, (await search(inner))[:2])
        # Only a new name can stand in for the description.
        new = [name for name in names(hop.answer) if stems(name) - stems(asked)] if hop else []
        if hop is None or not new:
            break
        chain.append(hop)
        is_sentence = stems(phrase) <= stems(hop.answer)
        asked = asked.replace(phrase, new[0] if is_sentence else hop.answer)
    hits = await search(asked)
    last = await _hop(work, asked, await _widened(asked, hits, search))
    if last is None and chain:
        hits = await search(question)
        last = await _hop(work, question, await _widened(question, hits, search))
    if last is None:
        return None
    support = [f"- {hop.located.quoted(work)}" for hop in (*chain, last)]
    answer = f"{last.answer} [{work.number(last.located.source)}]"
    if rivals := _rivals(asked, last, hits):
        others = " and ".join(f"{r.answer} [{work.number(r.located.source)}]" for r in rivals)
        answer = f"The sources disagree: {answer} against {others}."
        support += [f"- {rival.located.quoted(work)}" for rival in rivals]
    return answer, list(dict.fromkeys(support))


async def _widened(question: str, hits: Sequence[Source], search: Search) -> list[Source]:
    """The best hits and, if the first leaves much of the question open, where its names lead."""
    if not hits:
        return []
    wanted = stems(question)
    open_words = [word for word in question.split() if stems(word) - stems(hits[0].text)]
    leads = [name for name in dict.fromkeys(names(hits[0].text)) if stems(name) - wanted]
    if len(open_words) < 2 or not leads:
        return list(hits[:3])
    further = [s for s in await search(" ".join(open_words + leads[:6])) if s not in hits[:2]]
    return [*hits[:2], *further[:1]]


async def _hop(work: Work, question: str, sources: Sequence[Source]) -> Hop | None:
    shown: list[Source] = []
    room = min(_SHOWN_BYTES, work.room // 2)
    for source in sources:
        if not shown or len(source.text) <= room:
            shown.append(source)
            room -= len(source.text)
    if not shown:
        return None
    answer = await short_answer(work, question, shown, "reading")
    if _only_repeats(answer, question) and (among := _candidates(question, shown)):
        # The prompt is the same, so a server that keeps its work answers at once.
        answer = await short_answer(work, question, shown, "reading", among)
    if answer.lower() in ("yes", "no"):
        located = next(iter(about(question, shown)), None)
    else:
        located = locate(answer, question, shown)
    if located is None or not stems(question) & stems(
        f"{located.source.label} {located.source.text}"
    ):
        return None
    return Hop(answer, located)


def _only_repeats(answer: str, question: str) -> bool:
    """A small model often answers with what it was asked about. "A or B?" may be answered so."""
    said = stems(answer)
    return bool(said) and said <= stems(question) and " or " not in question


def _candidates(question: str, sources: Sequence[Source]) -> list[str]:
    """The dates, or else the names and quantities, that the question does not have itself."""
    found: list[str] = []
    for line in (line for source in sources for line in source.text.splitlines()):
        if _ASKS_DATE.search(question):
            found += _DATE.findall(line)
        else:
            found += [*names(line), *(quantity.text for quantity in quantities(line))]
    new = (each for each in dict.fromkeys(found) if stems(each) - stems(question))
    return list(new)[:_MAX_CANDIDATES]


def _rivals(question: str, hop: Hop, hits: Sequence[Source]) -> list[Hop]:
    """Other documents that match the question as well, and give another figure of the kind."""
    stated, source = quantities(hop.answer), hop.located.source
    if len(stated) != 1 or not stated[0].unit:
        return []
    wanted = stems(question)
    in_passage = wanted & stems(f"{source.origin} {source.text}")
    in_sentence = wanted & stems(hop.located.sentence)
    rivals = []
    for other in hits:
        if other.origin == source.origin or in_passage - stems(f"{other.origin} {other.text}"):
            continue
        for located in about(" ".join(in_sentence), [other])[:1]:
            alike = [q for q in quantities(located.sentence) if q.unit == stated[0].unit]
            same_topic = in_sentence <= stems(located.sentence)
            if same_topic and len(alike) == 1 and alike[0].value != stated[0].value:
                rivals.append(Hop(alike[0].text, located))
    return rivals[:2]
