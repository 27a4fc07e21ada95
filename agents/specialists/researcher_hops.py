"""A small model answers a question one hop at a time. Code finds the hops, since it cannot."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from gavel.agents.prompt import paragraphs
from gavel.agents.specialists.extraction import TEXT, Located, about, fill, locate
from gavel.agents.specialists.quantities import quantities
from gavel.agents.specialists.wording import NAME, names, stems
from gavel.agents.work import Work
from gavel.protocols.product import Source

Search = Callable[[str], Awaitable[list[Source]]]

MAX_HOPS = 4
_SHOWN_BYTES = 2400
_READ = 'Answer from the text in as few words as you can. If it does not say, answer "unknown".'
_NOUN = r"\b(?:the|an?) (?:(?!the |of )[a-z-]+ ){1,3}?"
_CLAUSE = re.compile(
    rf"(?=({_NOUN}(?:(?:(?:in|on|of|to|for|from|at|by|with) )?(?:which|whom)|where|that|who|whose"
    rf"|when|\w+ing|\w+ed (?:by|in|for|after)) [^?]+))"
)
_TITLE = rf"(?:the )?{NAME.pattern}(?:,? (?:(?:and|the|of|in|a|for|to|on) )*{NAME.pattern})*"
_OF = re.compile(rf"(?=({_NOUN}(?:of|for|in|behind) (?:the (?:[a-z]+ )+?)?{_TITLE}))")
_OWNED = re.compile(rf"({NAME.pattern}(?<=[’']s) [a-z]+)")


class Hop(NamedTuple):
    answer: str
    located: Located


def inner_phrase(question: str) -> str | None:
    """The innermost description of something unnamed: "the author of Dracula"."""
    found = [m for pattern in (_OWNED, _OF, _CLAUSE) for m in pattern.finditer(question, 4)]
    nested = [m for m in found if names(m[1]) and stems(question.replace(m[1], ""))]
    return max(nested, key=lambda match: match.start())[1] if nested else None


async def follow(work: Work, question: str, search: Search) -> tuple[str, list[str]] | None:
    """The cited answer and the lines that support it, or None if the sources do not say."""
    chain: list[Hop] = []
    asked = question
    while len(chain) < MAX_HOPS - 1 and (phrase := inner_phrase(asked)):
        inner = f"What is {phrase}?"
        hop = await _hop(work, inner, (await search(inner))[:2])
        # Only a new name can stand in for the description.
        if hop is None or not any(stems(name) - stems(asked) for name in names(hop.answer)):
            break
        chain.append(hop)
        asked = asked.replace(phrase, hop.answer)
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
    shown, room = [], min(_SHOWN_BYTES, work.room // 2)
    for source in sources:
        if not shown or len(source.text) <= room:
            shown.append(source)
            room -= len(source.text)
    if not shown:
        return None
    prompt = paragraphs(*(source.text for source in shown), f"Question: {question}")
    reply = await fill(work, _READ, prompt, {"answer": TEXT}, "reading")
    answer = " ".join(re.sub(r'[\[\]"]', "", str(reply.get("answer", ""))).split()).rstrip(".")
    if answer.lower() in ("yes", "no"):
        located = next(iter(about(question, shown)), None)
    else:
        located = locate(answer, question, shown) if answer.lower() != "unknown" else None
    if located is None or not stems(question) & stems(located.source.label + located.source.text):
        return None
    return Hop(answer, located)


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
