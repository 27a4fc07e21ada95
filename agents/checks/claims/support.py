"""Gives each claim the verdict that code can: copied, calculated, false, or left open."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from gavel.agents.checks.claims import rivals, vote
from gavel.agents.checks.claims.calculations import calculations
from gavel.agents.checks.claims.cases import NEAR, Case, Said, is_claim
from gavel.agents.checks.claims.corpus import Corpus, Passage, Statement, terms
from gavel.agents.checks.claims.figures import figures
from gavel.agents.checks.claims.sentences import Sentence
from gavel.agents.checks.claims.tracing import Tracer
from gavel.protocols.product import Claim, Doubt, Finding, Numbering, Product, Source

_CONTEXT_CHARS = 320
_COPIED = "Its source has it word for word."
_CALCULATED = "The calculation is right, and its operands are in the sources."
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
    totals = list(_totals(said.sentence for said in text))
    cases = [tracer.open(said) for said in text if said.problems or is_claim(said.sentence)]
    for working in totals:
        tracer.work_out(working)
    # An operand may be worked out further down.
    cases = [tracer.open(case.said) if case.problems else case for case in cases]
    tables = {(c.said.file, c.sentence.table) for c in cases if c.sentence.table and c.is_related}
    claims, doubts, findings, number = [], [], [], Numbering()
    for at, case in enumerate(cases):
        tracer.trace_figures(case, in_related_table=(case.said.file, case.sentence.table) in tables)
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
    if case.problems:
        # The author of a document cannot be asked for a calculation, so the judge is.
        may_follow = said.demand == "all" and case.unsourced == len(case.problems)
        claim = claim.ruled("unsupported", " ".join(dict.fromkeys(case.problems)))
        return _Outcome(claim, None, passages if may_follow else ())
    source, copy = next(
        ((p.source, e) for p in passages if (e := p.copied(sentence))), (None, None)
    )
    # A source's own calculation in other words may be that sentence reversed.
    is_own = case.is_calculated and not any(any(calculations(s.text, s.figures)) for s in nearest)
    if copy:
        claim, passages = claim.ruled("supported", _COPIED, evidence=[copy]), []
    elif is_own and not case.is_assumed and not case.gaps:
        claim = claim.ruled("supported", _CALCULATED)
    elif gaps := [*case.gaps, *case.minor_gaps]:
        claim = claim.ruled("unjudged", f"No source has {', '.join(gaps[:5])}.")
    if said.demand == "none" or said.computed:
        return _Outcome(claim, source)
    for statement in () if case.is_calculated else dict.fromkeys(case.statements):
        ayes, noes, alike = rivals.dispute(sentence, statement, corpus)
        if noes:
            yes, no = ([(s.passage.source, s.evidence) for s in side] for side in (ayes, noes))
            return _Outcome(vote.voted(claim, yes, no, weights))
        passages += [statement.passage, *alike[:NEAR]] if alike else []
    return _Outcome(claim, source, passages)


def _nearest(sentence: Sentence, passages: Iterable[Passage]) -> list[Statement]:
    own = {term for term in terms(sentence.prose) if len(term) > 3 or not term.isascii()}
    statements = (s for passage in passages for s in passage.statements if own & s.terms)
    return sorted(statements, key=lambda statement: -len(own & statement.terms))[:1]


def _totals(sentences: Iterable[Sentence]) -> Iterator[str]:
    """A table's last row may be the sum of each column, which is a calculation written out too."""
    for table, group in groupby(sentences, lambda sentence: sentence.table):
        *rows, last = [sentence.cells for sentence in group]
        for name, total in last.items() if table and len(rows) > 1 else ():
            column = [row[name] for row in rows if len(figures(row.get(name, ""))) == 1]
            if len(column) > 1 and figures(total):
                yield f"{' + '.join(column)} = {total}"
