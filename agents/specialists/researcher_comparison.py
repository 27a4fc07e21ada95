"""A small model looks the same things up in each document, and code ranks the figures."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gavel.agents.figures import Values
from gavel.agents.models.window import excerpt
from gavel.agents.prompt import paragraphs
from gavel.agents.specialists import reading
from gavel.agents.specialists.extraction import TEXT, Located, about, fill, locate
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.quantities import Quantity, quantities
from gavel.agents.specialists.wording import CHOOSING, stems
from gavel.agents.tools.documents import read_documents, search_documents
from gavel.agents.work import Work
from gavel.protocols.product import Source

_MAX_ASPECTS = 4
_WHOLE_BYTES = 1600
_QUOTED_WHOLE_CHARS = 200
_TITLE = re.compile(r"#+ +([^\d\n\[\]]{3,60})\n")
_LIST = {"type": "array", "items": TEXT, "minItems": 1, "maxItems": _MAX_ASPECTS}
_LOOK_UP = instructions("look_up")
_COPY = 'Copy each value from the document, with its unit. Write "unknown" if it is not there.'


class Fact(NamedTuple):
    subject: str
    located: Located
    quantity: Quantity | None

    def stated(self, work: Work) -> str:
        if self.quantity is None:
            return self.located.quoted(work)
        return f"{self.quantity.text} [{work.number(self.located.source)}]"


async def compare(work: Work, documents: reading.Documents) -> str:
    aspects: list[str] = await _aspects(work, documents)
    columns: dict[str, list[Fact]] = {aspect: [] for aspect in aspects}
    rows = []
    for path, subject in _subjects(documents).items():
        sources = await _relevant(work, path, documents[path], aspects)
        facts = await _facts(work, subject, sources, aspects) if sources else {}
        for aspect, fact in facts.items():
            columns[aspect].append(fact)
        rows.append(f"- {subject}: {_row(work, facts, aspects, sources)}")
    ranked = {aspect: order for aspect, facts in columns.items() if (order := _ranked(facts))}
    extremes = {
        f"the {end} {aspect}": _extreme(work, f"the {end} {aspect}", order, len(documents))
        for aspect, facts in ranked.items()
        for end, order in (("lowest", facts), ("highest", facts[::-1]))
    }
    lead = extremes.pop(await _deciding(work, list(extremes)), "")
    return paragraphs(lead, "\n".join(rows), "\n".join(f"- {line}" for line in extremes.values()))


async def _aspects(work: Work, documents: reading.Documents) -> list[str]:
    """What to look up. A task that names nothing gets what the first document is about."""
    task = f"Task: {reading.question(work)}"

    async def ask(system: str, prompt: str) -> list[str]:
        named = (await fill(work, system, prompt, {"look_up": _LIST}, "planning")).get("look_up")
        tidy = (re.sub(r"[\W_]+", " ", str(n)).strip() for n in named or () if type(named) is list)
        return [name for name in dict.fromkeys(tidy) if stems(name) and not _is_object(name, task)]

    aspects = await ask(_LOOK_UP, task)
    if not aspects:
        sample = excerpt(next(iter(documents.values()))[0].text, _WHOLE_BYTES)
        aspects = await ask(
            _LOOK_UP, f"{sample}\n\nTask: Compare such documents by their main terms."
        )
    return aspects[:_MAX_ASPECTS] or ["main fact"]


def _is_object(name: str, task: str) -> bool:
    """Whether it names the documents themselves, as in "compare these three offers"."""
    counted = r"(?:these|those|two|three|four|five|\d+|summari[sz]e (?:the|this))"
    return bool(re.search(rf"\b{counted} {re.escape(name)}s?\b", task, re.IGNORECASE))


def _subjects(documents: reading.Documents) -> dict[str, str]:
    """What to call each document: its title if all have one of their own, else its path."""
    titles = {path: _TITLE.match(sources[0].text) for path, sources in documents.items()}
    named = {path: title[1].strip() for path, title in titles.items() if title}
    return named if len(set(named.values())) == len(titles) else {path: path for path in titles}


async def _relevant(
    work: Work, path: str, whole: Sequence[Source], aspects: Sequence[str]
) -> list[Source]:
    if sum(map(reading.size_bytes, whole)) <= _WHOLE_BYTES:
        return await reading.passages(work, read_documents, path=path)
    found = []
    for aspect in aspects:
        limit = 2 if len(aspects) == 1 else 1
        found += await reading.passages(
            work, search_documents, query=aspect, path=path, limit=limit
        )
    return list(dict.fromkeys(found)) or await reading.passages(
        work, read_documents, path=path, count=1
    )


async def _facts(
    work: Work, subject: str, sources: Sequence[Source], aspects: Sequence[str]
) -> dict[str, Fact]:
    prompt = paragraphs(*(source.text for source in sources), f"Give the {', '.join(aspects)}.")
    fields = dict.fromkeys(aspects, TEXT)
    values = await fill(work, _COPY, prompt, fields, f"reading {subject}", 50 * len(aspects))
    facts = {}
    for aspect in aspects:
        value = str(values.get(aspect, ""))
        located, named = locate(value, aspect, sources), about(aspect, sources)
        # The document's own wording outweighs a model that took its value from elsewhere.
        with_figures = [each for each in named if quantities(each.sentence)]
        if located and (located in named or not with_figures):
            facts[aspect] = Fact(subject, located, _meant(located.sentence, value))
        elif named:
            located = (with_figures or named)[0]
            facts[aspect] = Fact(subject, located, _meant(located.sentence, located.sentence))
    return facts


def _meant(sentence: str, value: str) -> Quantity | None:
    """The sentence's quantity that the value names, if it names just one."""
    given = Values.of(value)
    found = [quantity for quantity in quantities(sentence) if quantity.figure in given]
    return found[0] if len(found) == 1 and found[0].unit else None


def _row(work: Work, facts: dict[str, Fact], aspects: list[str], sources: list[Source]) -> str:
    measured = len(facts) == len(aspects) and all(fact.quantity for fact in facts.values())
    if not measured and len(sources) == 1 and len(sources[0].text) <= _QUOTED_WHOLE_CHARS:
        return Located(" ".join(sources[0].text.split()), sources[0]).quoted(work)
    cells = (
        f"{aspect} {facts[aspect].stated(work) if aspect in facts else 'not found'}"
        for aspect in aspects
    )
    return "; ".join(cells) + "."


def _ranked(facts: Sequence[Fact]) -> list[Fact]:
    """Lowest first. Empty unless there are several, all in one unit."""
    known = [(fact.quantity, fact) for fact in facts if fact.quantity]
    if len(known) < max(len(facts), 2) or len({quantity.unit for quantity, _ in known}) > 1:
        return []
    return [fact for _, fact in sorted(known, key=lambda pair: pair[0].value)]


def _extreme(work: Work, what: str, order: Sequence[Fact], documents: int) -> str:
    values = [fact.quantity.value for fact in order if fact.quantity]
    first, *tied = order[: values.count(values[0])]
    subjects = " and ".join(fact.subject for fact in (first, *tied))
    marks = "".join(f"[{work.number(fact.located.source)}]" for fact in tied)
    among = " of those that state one" if len(order) < documents else ""
    return f"{subjects} {'share' if tied else 'has'} {what}{among}: {first.stated(work)}{marks}."


async def _deciding(work: Work, options: list[str]) -> str:
    task = reading.question(work)
    if not options or not CHOOSING.search(task):
        return ""
    prompt = f"Task: {task}\nWhat must the best one have?"
    fields = {"best": {"type": "string", "enum": options}}
    reply = await fill(work, "Say what decides the task.", prompt, fields, "deciding")
    return str(reply.get("best"))
