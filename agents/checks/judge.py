"""What a judge is asked, and what its answer comes to once code has looked up its quotations."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from gavel.agents.checks import vote
from gavel.agents.checks.claims import words
from gavel.agents.checks.corpus import Passage
from gavel.agents.models.parsing import object_of, parsed
from gavel.protocols.product import Claim, Doubt, Evidence, Finding, Product, Source

_MIN_QUOTED_WORDS = 3
_MAX_REASON_CHARS = 400


class Ruling(BaseModel):
    model_config = ConfigDict(defer_build=True)

    claim: int
    quotes: tuple[str, ...] = ()
    against: tuple[str, ...] = ()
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
    """Where they stand. Nothing if one of them is made up, or too short to say anything."""
    found = []
    for quote in quotes:
        places = [(p.source, evidence) for p in passages if (evidence := p.quoted(quote))]
        if not places:
            return []
        found += places
    return (
        found
        if len(words(" ".join(quotes))) >= _MIN_QUOTED_WORDS or not quotes[0].isascii()
        else []
    )


def settle(
    product: Product, ruled: Mapping[Doubt, Ruling], by: str, weights: Mapping[str, float]
) -> Product:
    """The product's claims and findings after these rulings."""
    claims, findings = list(product.claims), list(product.findings)
    passages = [Passage(source) for source in product.consulted]
    for doubt in product.doubts:
        before = claims[doubt.claim]
        if (ruling := ruled.get(doubt)) is None:
            if before.verdict == "unjudged" and not doubt.has_gap:
                claims[doubt.claim] = _as(
                    before, "unjudged", "code", f"{by} gave no verdict on it."
                )
            continue
        own = [passages[at] for at in doubt.passages]
        ayes, noes = (
            (quotes and _found(quotes, own)) or [] for quotes in (ruling.quotes, ruling.against)
        )
        claim = claims[doubt.claim] = _ruled(before, doubt, ruling, by, ayes, noes, weights)
        if claim.verdict != "supported" or claim.dissent:
            findings = [finding for finding in findings if finding.claim != claim.text]
        elif claim.by == by:
            findings += [
                Finding(claim=claim.text, source=s, quote=e.quote) for s, e in dict(ayes).items()
            ]
    allowed = tuple(vote.with_dissent_allowed(claims))
    return Product(answer="", claims=allowed, findings=tuple(dict.fromkeys(findings)))


def _ruled(
    claim: Claim,
    doubt: Doubt,
    ruling: Ruling,
    by: str,
    ayes: vote.Side,
    noes: vote.Side,
    weights: Mapping[str, float],
) -> Claim:
    """What code has supported, a judge can overturn only with a quotation against it."""
    reason = " ".join(ruling.reason.split())[:_MAX_REASON_CHARS]
    is_disputed = ayes and noes and {s.origin for s, _ in ayes} != {s.origin for s, _ in noes}
    if ruling.verdict == "supported" and ayes and not doubt.has_gap:
        claim = _as(claim, "supported", by, reason or "Its passages say so.", ayes)
        return vote.voted(claim, ayes, noes, weights) if is_disputed else claim
    if ruling.verdict == "contradicted" and noes:
        source, against = noes[0]
        said = f"{source.label} says {against.quote!r}. {reason}".strip()
        return _as(claim, "unsupported", by, said, noes)
    if claim.verdict == "supported":
        return claim
    if ruling.verdict == "not_stated":
        verdict = "unsupported" if doubt.is_held else "unjudged"
        return _as(claim, verdict, by, f"Its passages do not say this. {reason}".strip())
    if ruling.verdict == "no_fact":
        return _as(claim, "unjudged", by, "It is an opinion, a proposal or a remark on the text.")
    made_up = f"{by} called it {ruling.verdict}, but its passages lack the words that it quoted."
    return claim if doubt.has_gap else _as(claim, "unjudged", "code", made_up)


def _as(claim: Claim, verdict: str, by: str, reason: str, side: vote.Side = ()) -> Claim:
    evidence = tuple(dict.fromkeys(evidence for _, evidence in side)) or claim.evidence
    update = {"verdict": verdict, "by": by, "reason": reason, "evidence": evidence}
    return claim.model_copy(update=update)
