"""A small model looks the same things up in each document, and code ranks the figures."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gavel.agents.checks.claims import words
from gavel.agents.checks.figures import Values
from gavel.agents.runtime.prompt import paragraphs
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import Work
from gavel.agents.specialists import reading
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.small_model.extraction import (
    TEXT,
    Located,
    about,
    every_sentence,
    fill,
    locate,
    short_answer,
)
from gavel.agents.specialists.small_model.quantities import Quantity, is_measure, quantities
from gavel.agents.specialists.small_model.ranking import Aim, Columns, aims, limits
from gavel.agents.specialists.small_model.researcher_summary import summarise
from gavel.agents.specialists.wording import stems
from gavel.agents.tools.documents import read_documents, search_documents
from gavel.protocols.product import Source

_MAX_ASPECTS = 4
_SAMPLED = 8
_WHOLE_BYTES = 1600
_QUOTED_WHOLE_CHARS = 200
_TITLE = re.compile(r"#+ +([^\d\n\[\]]{3,60})\n")
_LIST = {"type": "array", "items": TEXT, "minItems": 1, "maxItems": _MAX_ASPECTS}
_LOOK_UP = instructions("look_up")


class Fact(NamedTuple):
    located: Located
    quantity: Quantity | None

    def stated(self, work: Work) -> str:
        if self.quantity is None:
            return self.located.quoted(work)
        return f"{self.quantity.text} [{work.number(self.located.source)}]"


Table = dict[str, dict[str, Fact]]
"""By subject and then by aspect."""


async def compare(work: Work, documents: reading.Documents) -> str:
    aspects = await _aspects(work, documents)
    if not aspects:
        return await summarise(work, documents)
    if len(aspects) == _MAX_ASPECTS:
        work.warnings.append(
            f"A small model compares at most {_MAX_ASPECTS} values, here: {', '.join(aspects)}."
        )
    table: Table = {}
    rows = []
    for path, subject in _subjects(documents).items():
        sources = await _relevant(work, path, documents[path], aspects)
        found = {aspect: await _fact(work, subject, aspect, sources) for aspect in aspects}
        table[subject] = {aspect: fact for aspect, fact in found.items() if fact}
        rows.append(f"- {subject}: {_row(work, table[subject], aspects, sources)}")
    columns = {aspect: column for aspect in aspects if (column := _column(table, aspect))}
    lead = await _verdict(work, table, columns)
    unranked = [a for a in aspects if a not in columns and _is_measured(table, a)]
    caveat = f"The figures for {' and '.join(unranked)} are not of one kind, and are not ranked."
    return paragraphs(lead, "\n".join(rows), caveat if unranked else "")


async def _aspects(work: Work, documents: reading.Documents) -> list[str]:
    """What to look up. A task that names nothing gets what the documents have in common."""
    task = f"Task: {reading.question(work)}"
    named = (await fill(work, _LOOK_UP, task, {"look_up": _LIST}, "planning")).get("look_up")
    tidy = (
        re.sub(r"[\W_]+", " ", str(name)).strip() for name in named or () if type(named) is list
    )
    aspects = [n for n in dict.fromkeys(tidy) if stems(n) and not _is_object(n, task)]
    return (aspects or _common_terms(documents))[:_MAX_ASPECTS]


def _common_terms(documents: reading.Documents) -> list[str]:
    """The words that most documents put beside a price, a period or a share."""
    holders: dict[tuple[str, str], dict[str, str]] = {}
    spelling: dict[str, str] = {}
    sample = list(documents.items())[:_SAMPLED]
    for path, sources in sample:
        for sentence, _ in every_sentence(sources[:_SAMPLED]):
            for quantity in filter(is_measure, quantities(sentence)):
                for word in words(sentence.replace(quantity.text, " ")):
                    for stem in stems(word) if word.isalpha() else ():
                        holders.setdefault((stem, quantity.unit), {}).setdefault(path, sentence)
                        spelling[stem] = max(spelling.get(stem, ""), word, key=len)
    terms: dict[tuple[str, ...], str] = {}
    for (stem, _), found in sorted(holders.items(), key=lambda item: -len(item[1])):
        if len(found) > max(len(sample) * 2 // 3, 1):
            terms.setdefault(tuple(found.values()), spelling[stem])
    return list(dict.fromkeys(terms.values()))


def _is_object(name: str, task: str) -> bool:
    """Whether it names the documents themselves, as in "compare these three offers"."""
    counted = r"(?:these|those|two|three|four|five|\d+)"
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
        return await reading.passages(Steps(work), read_documents, path=path)
    found = []
    for aspect in aspects:
        limit = 2 if len(aspects) == 1 else 1
        found += await reading.passages(
            Steps(work), search_documents, query=aspect, path=path, limit=limit
        )
    return list(dict.fromkeys(found)) or await reading.passages(
        Steps(work), read_documents, path=path, count=1
    )


async def _fact(work: Work, subject: str, aspect: str, sources: Sequence[Source]) -> Fact | None:
    if not sources:
        return None
    value = await short_answer(work, f"What is the {aspect}?", sources, f"reading {subject}")
    located = locate(value, aspect, sources) if stems(value) - stems(aspect) else None
    named = about(aspect, sources)
    # The document's own wording outweighs a model that took its value from elsewhere.
    with_figures = [each for each in named if quantities(each.sentence)]
    if located and (located in named or not with_figures):
        return Fact(located, _meant(located.sentence, value))
    if not named:
        return None
    located = (with_figures or named)[0]
    quantity = _meant(located.sentence, located.sentence)
    return Fact(located, quantity if quantity and is_measure(quantity) else None)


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


def _is_measured(table: Table, aspect: str) -> bool:
    return sum(bool(aspect in row and row[aspect].quantity) for row in table.values()) > 1


def _column(table: Table, aspect: str) -> dict[str, Quantity]:
    """Empty unless there are several figures, all in one unit."""
    facts = {subject: row[aspect] for subject, row in table.items() if aspect in row}
    known = {subject: fact.quantity for subject, fact in facts.items() if fact.quantity}
    units = {quantity.unit for quantity in known.values()}
    return known if len(known) == len(facts) > 1 and len(units) == 1 else {}


async def _verdict(work: Work, table: Table, columns: Columns) -> str:
    """Who wins, if the task asks."""
    task = "\n".join((reading.question(work), *work.brief.constraints))
    aim = await _chosen(work, aims(task, columns))
    if aim is None:
        return ""
    column = columns[aim.aspect]
    conditions = list(dict.fromkeys(f"{lim.aspect} {lim.text}" for lim in limits(task, columns)))
    for limit in limits(task, columns):
        passing = {s for s, quantity in columns[limit.aspect].items() if limit.allows(quantity)}
        column = {subject: quantity for subject, quantity in column.items() if subject in passing}
    if not column:
        return f"None has {' and '.join(conditions)}."
    first, *tied = aim.winners(column)
    marks = "".join(f"[{work.number(table[s][aim.aspect].located.source)}]" for s in tied)
    among = " of those that state one" if len(column) < len(table) else ""
    among = f" of those with {' and '.join(conditions)}" if conditions else among
    subjects = f"{' and '.join((first, *tied))} {'share' if tied else 'has'}"
    return f"{subjects} {aim}{among}: {table[first][aim.aspect].stated(work)}{marks}."


async def _chosen(work: Work, options: Sequence[Aim]) -> Aim | None:
    if len(options) < 2:
        return options[0] if options else None
    by_name = {str(aim): aim for aim in options}
    prompt = f"Task: {reading.question(work)}\nWhat must the best one have?"
    fields = {"best": {"type": "string", "enum": list(by_name)}}
    reply = await fill(work, "Say what decides the task.", prompt, fields, "deciding")
    return by_name.get(str(reply.get("best")))
