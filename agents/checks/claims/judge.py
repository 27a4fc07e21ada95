"""What a judge is asked, and what its answer comes to once code has looked up its quotations."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from gavel.agents.checks.claims import vote
from gavel.agents.checks.claims.cases import Said
from gavel.agents.checks.claims.corpus import Corpus, Passage, terms
from gavel.agents.checks.claims.sentences import Sentence
from gavel.agents.checks.claims.tracing import CALCULATION, Tracer
from gavel.agents.models.parsing import object_of, parsed
from gavel.protocols.product import Claim, Doubt, Evidence, Finding, Product, Source

INSTRUCTIONS = Path(__file__).with_name("judge.md").read_text(encoding="utf-8").strip()

_MIN_QUOTED_WORDS = 3
_MAX_REASON_CHARS = 400
_MAX_WORKINGS = 20


class Ruling(BaseModel):
    model_config = ConfigDict(defer_build=True)

    claim: int
    quotes: tuple[str, ...] = ()
    against: tuple[str, ...] = ()
    workings: tuple[str, ...] = ()
    reason: str = ""
    verdict: Literal["supported", "contradicted", "not_stated", "no_fact"]


class Rulings(BaseModel):
    model_config = ConfigDict(defer_build=True)

    rulings: tuple[Ruling, ...]


def prompt(product: Product, doubts: Sequence[Doubt]) -> str:
    """A passage that several claims share is shown once."""
    shown = list(dict.fromkeys(at for doubt in doubts for at in doubt.passages))
    names = {at: f"P{number}" for number, at in enumerate(shown, 1)}
    sources = {at: product.consulted[at] for at in shown}
    parts = [f"{names[at]} ({source.label}):\n{source.text}" for at, source in sources.items()]
    for number, doubt in enumerate(doubts, 1):
        own = ", ".join(names[at] for at in doubt.passages)
        context = doubt.context and f"\n(It follows: {' / '.join(doubt.context.splitlines())})"
        parts.append(f"Claim {number}, against {own}: {product.claims[doubt.claim].text}{context}")
    return "\n\n".join(parts)


def rulings(reply: str, doubts: Sequence[Doubt]) -> Iterator[tuple[Doubt, Ruling]]:
    """One that is malformed does not void the others."""
    listed = object_of(parsed(reply)).get("rulings")
    for each in listed if isinstance(listed, list) else ():
        with suppress(ValidationError):
            ruling = Ruling.model_validate(each)
            if 1 <= ruling.claim <= len(doubts):
                yield doubts[ruling.claim - 1], ruling


def _found(quotes: Sequence[str], passages: Sequence[Passage]) -> list[tuple[Source, Evidence]]:
    """Where they stand. Nothing if one of them is made up, or all are too short to say anything."""
    found, says_enough = [], False
    for quote in quotes:
        places = [(p.source, evidence) for p in passages if (evidence := p.quoted_whole(quote))]
        if not places:
            return []
        found += places
        is_a_source = any(source.origin != CALCULATION for source, _ in places)
        says_enough |= is_a_source and len(terms(quote)) >= _MIN_QUOTED_WORDS
    return found if says_enough else []


def settle(
    product: Product, ruled: Mapping[Doubt, Ruling], by: str, weights: Mapping[str, float]
) -> Product:
    """The product's claims and findings after these rulings."""
    claims, findings = list(product.claims), list(product.findings)
    passages = [Passage(source) for source in product.consulted]
    for doubt in product.doubts:
        claim = claims[doubt.claim]
        if (ruling := ruled.get(doubt)) is None:
            if claim.verdict == "unjudged" and not doubt.has_gap:
                claims[doubt.claim] = claim.ruled("unjudged", f"{by} gave no verdict on it.")
            continue
        own = [passages[at] for at in doubt.passages]
        ayes, noes = _found(ruling.quotes, own), _found(ruling.against, own)
        if doubt.has_gap:
            workings = _worked_out(claim, ruling, own)
            ayes = [*ayes, *workings] if ayes and workings is not None else []
        claim = _ruled(claim, doubt, ruling, by, ayes, noes)
        if claim.verdict == "supported" and ayes and _origins(noes) - _origins(ayes):
            claim = vote.voted(claim, ayes, noes, weights)
        elif claim.verdict == "supported" and {e for _, e in noes} - {e for _, e in ayes}:
            claim = claim.ruled("unjudged", "Its source speaks both for it and against it.", by)
        elif claim.verdict == "supported" and claim.by == by:
            quotes = [(s, e) for s, e in dict(ayes).items() if s.origin != CALCULATION]
            findings += [Finding(claim=claim.text, source=s, quote=e.quote) for s, e in quotes]
        claims[doubt.claim] = claim
    sure = {claim.text for claim in claims if claim.verdict == "supported" and not claim.dissent}
    return Product(
        answer="",
        claims=tuple(vote.with_dissent_allowed(claims)),
        findings=tuple(dict.fromkeys(finding for finding in findings if finding.claim in sure)),
    )


def _worked_out(claim: Claim, ruling: Ruling, own: Sequence[Passage]) -> vote.Side | None:
    """The judge's calculations, if with them and with rounding every figure has a source."""
    tracer = Tracer(Corpus(passage.source for passage in own))
    if any(map(tracer.work_out, ruling.workings[:_MAX_WORKINGS])):
        return None
    case = tracer.open(Said(Sentence(claim.text, claim.text), "all"))
    case.figures = [figure._replace(is_rough=True) for figure in case.figures]
    tracer.trace_figures(case)
    tracer.trace_quotations(case)
    found = [(statement.passage.source, statement.evidence) for statement in case.statements]
    return None if case.problems or case.gaps else [f for f in found if f[0].origin == CALCULATION]


def _origins(side: vote.Side) -> set[str]:
    return {source.origin for source, _ in side}


def _ruled(
    claim: Claim, doubt: Doubt, ruling: Ruling, by: str, ayes: vote.Side, noes: vote.Side
) -> Claim:
    reason = " ".join(ruling.reason.split())[:_MAX_REASON_CHARS]
    if ruling.verdict == "supported" and ayes:
        return claim.ruled("supported", reason or "Its passages say so.", by, (e for _, e in ayes))
    if ruling.verdict == "contradicted" and noes:
        source, against = noes[0]
        said = f"{reason} {source.label} says “{against.quote}”".strip()
        return claim.ruled("unsupported", said, by, (evidence for _, evidence in noes))
    if ruling.verdict == "not_stated" and claim.verdict != "unsupported":
        # What code has supported, only a quotation against it makes unsupported.
        fails = doubt.is_held and claim.verdict == "unjudged"
        said = f"Its passages do not say this. {reason}".strip()
        return claim.ruled("unsupported" if fails else "unjudged", said, by)
    if claim.verdict == "supported":
        return claim
    if ruling.verdict == "no_fact":
        return claim.ruled("unjudged", "It is an opinion, a proposal or a remark on the text.", by)
    made_up = f"{by} called it {ruling.verdict}, but quoted no words that its passages have."
    return claim if doubt.has_gap else claim.ruled("unjudged", made_up)
