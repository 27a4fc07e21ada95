"""Checks a document that has no citations of Gavel's, in any format that can be read."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gavel.agents.checks.claims import sentences, vote
from gavel.agents.checks.claims.cases import Demand, Said
from gavel.agents.checks.claims.corpus import Corpus
from gavel.agents.checks.claims.support import verify
from gavel.agents.checks.claims.tracing import Tracer
from gavel.agents.documents.cutting import Passage
from gavel.agents.documents.passages import Reading
from gavel.protocols.errors import InputError
from gavel.protocols.product import Coverage, Product, Source

MAX_CLAIMS = 50_000
_REFERENCE = re.compile(r"(?m)^\W{0,3}\[(\d{1,3})\]:? +(\S.*)")
_FENCE = re.compile(r"(?m)^ *(?:```|~~~)")


def sources_of(readings: Mapping[str, Reading]) -> Iterator[Source]:
    for path, reading in readings.items():
        yield from (Source(origin=path, place=p, text=text) for p, text in reading.passages)


def sentences_of(
    name: str, passages: Sequence[Passage], demand: Demand, origins: Sequence[str] = ()
) -> Iterator[Said]:
    """A citation counts if the document's own list of references names one of `origins` for it."""
    by_name: dict[str, list[str]] = {}
    for origin in origins:
        by_name.setdefault(origin.rpartition("/")[2].casefold(), []).append(origin)
    references = {
        int(number): [
            o
            for word in re.split(r"[,/]|: ", entry)
            for o in by_name.get(word.strip().casefold(), ())
        ]
        for _, text in passages
        for number, entry in _REFERENCE.findall(text)
    }
    seen, is_in_code, before = set[str](), False, ""
    for place, text in passages:
        # A cut may fall inside a block of code, or a table, which then goes on.
        whole = "```\n" * is_in_code + _REFERENCE.sub("", text)
        is_in_code = len(_FENCE.findall(whole)) % 2 == 1
        for sentence in sentences.split_passage(
            sentences.respelt(whole, sentences.prose_of(whole))
        ):
            if sentence.is_heading and sentence.text in seen:
                continue  # each passage of a section repeats it
            seen.update([sentence.text] * sentence.is_heading)
            cited = [references.get(number, []) for number in sentence.numbers]
            within = tuple(origin for each in cited for origin in each) if all(cited) else ()
            own = sentence._replace(numbers=(), context=sentence.context or before)
            before = sentence.text
            yield Said(own, demand, name, place, within)


def check_document(
    name: str, readings: Mapping[str, Reading], weights: Mapping[str, float]
) -> Product:
    """`readings` has the document under `name`, and its sources."""
    if problem := readings[name].problem:
        raise InputError(f"{name} cannot be checked: {problem}.")
    others = {path: reading for path, reading in readings.items() if path != name}
    unreadable = {path: reading.problem for path, reading in others.items() if reading.problem}
    if len(unreadable) == len(others):
        why = "".join(f" {path}: {problem}." for path, problem in list(unreadable.items())[:3])
        raise InputError(f"There is no source to check {name} against.{why} Name some as inputs.")
    origins = [path for path in others if path not in unreadable]
    text = list(sentences_of(name, readings[name].passages, "all", origins))
    if len(text) > MAX_CLAIMS:
        raise InputError(f"{name} has over {MAX_CLAIMS:,} sentences and rows, the limit. Split it.")
    product, _ = verify(text, Tracer(Corpus(sources_of(others))), weights)
    if not product.claims:
        raise InputError(f"{name} has no claim to check: no statement, and no row of a table.")
    used = {evidence.source for claim in product.claims for evidence in claim.evidence}
    warnings = (
        *(f"{path} was not read: {problem}." for path, problem in unreadable.items()),
        *(f"{path}: {said}." for path, each in readings.items() for said in each.warnings),
        *vote.unused(weights, origins),
    )
    coverage = Coverage(
        used=tuple(path for path in origins if path in used),
        unused=tuple(path for path in origins if path not in used),
        unreadable=unreadable,
    )
    return product.model_copy(update={"warnings": warnings, "coverage": coverage, "findings": ()})
