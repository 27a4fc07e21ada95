"""Gives each claim the verdict that code can: copied, calculated, false, or left open."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from gavel.agents.checks.claims import rivals, vote
from gavel.agents.checks.claims.cases import NEAR, Case, Said, is_claim
from gavel.agents.checks.claims.corpus import Corpus, Passage, Statement, stems, terms
from gavel.agents.checks.claims.figures import Figure, figures
from gavel.agents.checks.claims.sentences import Sentence, words
from gavel.agents.checks.claims.tracing import Tracer
from gavel.protocols.product import Claim, Doubt, Finding, Numbering, Product, Source

_CONTEXT_CHARS = 320
_COPIED = "Its source has it word for word."
_CALCULATED = (
    "The calculation is right, and its operands have sources. Its wording was not checked."
)
_UNSETTLED = "Code cannot tell whether its passages mean this, and no judge did."


class _Outcome(NamedTuple):
    claim: Claim
    copied_from: Source | None = None
    for_the_judge: Sequence[Passage] = ()


def verify(
    text: Sequence[Said],
    tracer: Tracer,
    weights: Mapping[str, float],
    secondhand: Collection[str] = (),
) -> tuple[Product, list[str]]:
    """A product with no answer, and the figures and quotations that pass with no source.

    `secondhand` are the files that earlier tasks wrote, which support nothing.
    """
    for figure, working in _totals(said.sentence for said in text):
        tracer.add_total(figure, working)
    cases = [tracer.open(said) for said in text if said.problems or is_claim(said.sentence)]
    # An operand may be worked out further down.
    cases = [tracer.open(case.said) if case.problems else case for case in cases]
    claims, doubts, findings, number = [], [], [], Numbering()
    for at, case in enumerate(cases):
        tracer.trace_figures(case)
        tracer.trace_quotations(case)
        claim, source, passages = _outcome(case, tracer.corpus, weights, secondhand)
        claims.append(claim)
        if source:
            findings.append(Finding(claim=claim.text, source=source, quote=claim.evidence[0].quote))
        if passages:
            doubt = Doubt(
                claim=at,
                passages=tuple(dict.fromkeys(number(passage.source) - 1 for passage in passages)),
                context=case.sentence.context[-_CONTEXT_CHARS:],
                is_held=bool(case.cited or case.gaps) or case.said.demand == "all",
                has_gap=bool(case.gaps or case.problems),
            )
            doubts.append(doubt)
    product = Product(
        answer="",
        claims=tuple(vote.with_dissent_allowed(claims)),
        doubts=tuple(doubts),
        consulted=tuple(number.sources),
        findings=tuple(dict.fromkeys(findings)),
    )
    return product, list(dict.fromkeys(gap for case in cases for gap in case.gaps))


def _outcome(
    case: Case, corpus: Corpus, weights: Mapping[str, float], secondhand: Collection[str]
) -> _Outcome:
    said, sentence = case.said, case.sentence
    nearest = _nearest(sentence, case.near[:NEAR])
    evidence = (*case.quotes, *(statement.evidence for statement in case.statements or nearest))
    claim = Claim(
        text=sentence.text,
        verdict="unjudged",
        by="code",
        reason=_UNSETTLED if case.near else "No source speaks of it.",
        evidence=tuple(dict.fromkeys(evidence)),
        file=said.file,
        place=said.place,
    )
    passages = [*(s.passage for s in case.statements), *case.near[: NEAR + len(sentence.numbers)]]
    passages = [p for p in dict.fromkeys(passages) if p.source.origin not in secondhand]
    copies = ((passage, passage.copied(sentence)) for passage in passages if case.is_sound)
    original, copy = next(((p, words) for p, words in copies if words), (None, None))
    source = None
    if case.problems and not copy:
        claim = claim.ruled("unsupported", " ".join(dict.fromkeys(case.problems)))
        may_appeal = case.unsourced == len(case.problems)
        return _Outcome(claim, None, (passages or corpus.passages[:1]) if may_appeal else ())
    if original and copy:
        if not rivals.is_misplaced(sentence, original, passages, corpus):
            claim = claim.ruled("supported", _COPIED, evidence=[copy])
            source, passages = original.source, []
    elif _is_only_a_calculation(case):
        claim = claim.ruled("supported", _CALCULATED)
    elif gaps := [*case.gaps, *case.minor_gaps]:
        claim = claim.ruled("unjudged", f"No source has {', '.join(gaps[:5])}.")
    if said.demand == "none" or said.computed:
        return _Outcome(claim, source)
    for statement in () if case.is_calculated else dict.fromkeys(case.statements):
        ayes, noes, alike = rivals.dispute(sentence, statement, corpus, is_weighed=bool(weights))
        if noes:
            yes, no = ([(s.passage.source, s.evidence) for s in side] for side in (ayes, noes))
            return _Outcome(vote.voted(claim, yes, no, weights))
        passages += [statement.passage, *alike[:NEAR]] if alike else []
    return _Outcome(claim, source, passages)


def _is_only_a_calculation(case: Case) -> bool:
    """Around it may stand a source's sentence with its words changed, and so reversed."""
    if not case.is_calculated or case.is_assumed or case.gaps or case.minor_gaps:
        return False
    own, said = stems(case.sentence.prose), _bare_words(case.sentence.prose)
    return not any(
        len(statement.stems) > 2
        and statement.stems <= own
        and _bare_words(statement.text) not in said
        for passage in case.near[:NEAR]
        for statement in passage.statements
        if statement.text.endswith(".")
    )


def _bare_words(text: str) -> str:
    return " ".join(filter(str.isalpha, words(text)))


def _nearest(sentence: Sentence, passages: Iterable[Passage]) -> list[Statement]:
    own = {term for term in terms(sentence.prose) if len(term) > 3 or not term.isascii()}
    statements = (s for passage in passages for s in passage.statements if own & s.terms)
    return sorted(statements, key=lambda statement: -len(own & statement.terms))[:1]


def _totals(sentences: Iterable[Sentence]) -> Iterator[tuple[Figure, str]]:
    """A cell may be the sum of those above it, or of those since the last sum."""
    for table, group in groupby(sentences, lambda sentence: sentence.table):
        columns: dict[str, list[tuple[Figure, int]]] = defaultdict(list)
        for name, cell in (pair for row in group if table for pair in row.cells.items()):
            if len(found := figures(cell)) == 1:
                sign = -1 if re.match(r"\W{0,2}[-−(]", cell) else 1
                columns[name].append((found[0], sign))
        for column in columns.values():
            yield from _sums(column)


def _sums(column: Sequence[tuple[Figure, int]]) -> Iterator[tuple[Figure, str]]:
    whole = part = 0.0
    count = 0
    for cell, sign in column:
        value = cell.value * sign
        if count > 1 and min(abs(value - whole), abs(value - part)) <= cell.readings[0].slack:
            yield cell, f"The sum of the cells above it is {cell.text}."
            part = 0.0
        else:
            whole, part, count = whole + value, part + value, count + 1
