"""A small model answers a question one hop at a time. Code finds the hops, since it cannot."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from gavel.agents.runtime.work import Work
from gavel.agents.specialists.small_model.descriptions import descriptions
from gavel.agents.specialists.small_model.extraction import Located, about, locate, short_answer
from gavel.agents.specialists.small_model.quantities import quantities
from gavel.agents.specialists.small_model.relevance import heading, likeliest
from gavel.agents.specialists.wording import ASKS_DATE, DATE, mentions, names, stems
from gavel.protocols.product import Source

Search = Callable[[str], Awaitable[list[Source]]]

MAX_HOPS = 4
_SHOWN, _COMPARED = 3, 5
_SHOWN_BYTES = 2400
_MAX_CANDIDATES = 60
_MAX_LEADS = 6
_OPENERS = "Since During However Although While Before Following Today Most Some Other"
"""Words that pass for names at the start of a sentence."""
_MAX_SPACES = 7
_ASKS_AMOUNT = re.compile(r"(?i)\bhow (?:many|much|long)\b")


class Hop(NamedTuple):
    answer: str
    located: Located


async def follow(work: Work, question: str, search: Search) -> tuple[str, list[str]] | None:
    """The cited answer and the lines that support it, or None if the sources do not say."""
    first_hits = await search(question)
    titles = [title for hit in first_hits if (title := heading(hit))]
    asked, chain = await _resolved(work, question, titles, search)
    hits = await search(asked) if chain else first_hits
    last = await _answer(work, asked, hits, chain, search)
    if last is None and chain:
        # A hop may have gone astray.
        asked, chain, hits = question, [], first_hits
        last = await _hop(work, asked, _first_look(asked, hits, chain))
    if last is None:
        return None
    support = [f"- {hop.located.quoted(work)}" for hop in (*chain, last)]
    answer = f"{last.answer} [{work.number(last.located.source)}]"
    if rivals := _rivals(asked, last, hits[:_COMPARED]):
        others = " and ".join(f"{r.answer} [{work.number(r.located.source)}]" for r in rivals)
        answer = f"The sources disagree: {answer} against {others}."
        support += [f"- {rival.located.quoted(work)}" for rival in rivals]
    return answer, list(dict.fromkeys(support))


async def _resolved(
    work: Work, question: str, titles: Sequence[str], search: Search
) -> tuple[str, list[Hop]]:
    """The question with names in place of its descriptions, and the hops that found them."""
    chain: list[Hop] = []
    tried: list[str] = []
    while len(tried) < MAX_HOPS - 1:
        phrase = next((p for p in descriptions(question, titles) if p not in tried), None)
        if phrase is None:
            break
        tried.append(phrase)
        inner = f"What is {phrase}?"
        hop = await _hop(work, inner, _best(inner, await search(inner), chain)[:2])
        # Only a new name can stand in for the description.
        new = [name for name in names(hop.answer) if stems(name) - stems(question)] if hop else []
        if hop and new:
            is_sentence = stems(phrase) <= stems(hop.answer) or hop.answer.count(" ") > _MAX_SPACES
            chain.append(hop._replace(answer=new[0]) if is_sentence else hop)
            question = question.replace(phrase, chain[-1].answer)
    return question, chain


async def _answer(
    work: Work, question: str, hits: Sequence[Source], chain: Sequence[Hop], search: Search
) -> Hop | None:
    """From the best passages, or else from the next ones and those that their names lead to."""
    shown = _first_look(question, hits, chain)
    if (hop := await _hop(work, question, shown)) or not shown:
        return hop
    open_words = [word for word in question.split() if stems(word) - stems(shown[0].text)]
    named = dict.fromkeys(name for source in shown for name in names(source.text))
    leads = [name for name in named if stems(name) - stems(question)][:_MAX_LEADS]
    found = await search(" ".join(open_words + leads)) if leads else []
    linked = [source for source in found if any(mentions(source.text, lead) for lead in leads)]
    rest = [source for source in dict.fromkeys((*linked, *hits[:_SHOWN])) if source not in shown]
    return await _hop(work, question, _best(question, rest, chain)[:2])


def _first_look(question: str, hits: Sequence[Source], chain: Sequence[Hop]) -> list[Source]:
    """With no hop to go by, the search counts most: "the Tenant" may be the person asked about."""
    best = _best(question, hits, chain)
    return (best if chain else list(dict.fromkeys((*hits[:1], *best, *hits))))[:_SHOWN]


def _best(question: str, hits: Sequence[Source], chain: Sequence[Hop]) -> list[Source]:
    lead = chain[-1].answer if chain else ""
    return likeliest(question, hits, lead, [hop.located.source for hop in chain])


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
    return Hop(_whole_date(answer, question, located.sentence), located)


def _whole_date(answer: str, question: str, sentence: str) -> str:
    """Asked when, a small model gives the year alone."""
    dates = {date for date in DATE.findall(sentence) if date.endswith(answer)}
    is_bare = answer.isdigit() and ASKS_DATE.search(question) and "year" not in question
    return str(dates.pop()) if is_bare and len(dates) == 1 else answer


def _only_repeats(answer: str, question: str) -> bool:
    """A small model often answers with what it was asked about. "A or B?" may be answered so."""
    said = stems(answer)
    return bool(said) and said <= stems(question) and " or " not in question


def _candidates(question: str, sources: Sequence[Source]) -> list[str]:
    """The dates, quantities or names that could answer, less those in the question itself."""
    found: list[str] = []
    for line in (line for source in sources for line in source.text.splitlines()):
        if ASKS_DATE.search(question):
            found += DATE.findall(line)
        else:
            found += () if _ASKS_AMOUNT.search(question) else names(line)
            found += (quantity.text for quantity in quantities(line))
    new = (each for each in dict.fromkeys(found) if stems(each) - stems(f"{question} {_OPENERS}"))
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
