"""Checks the claims in a task's answer and files, and renumbers their citations."""

import asyncio
from collections.abc import Sequence

from gavel.agents.checks import grounds
from gavel.agents.checks.claims import sentences, vote
from gavel.agents.checks.claims.cases import Demand, Said
from gavel.agents.checks.claims.corpus import RUNS
from gavel.agents.checks.claims.figures import Values, figures
from gavel.agents.checks.claims.support import verify
from gavel.agents.checks.invented_work import claimed_reading
from gavel.agents.checks.written import Text, is_programming, written
from gavel.agents.runtime.work import Work
from gavel.agents.tools.rendered import render
from gavel.protocols.errors import InputError
from gavel.protocols.product import (
    Claim,
    Coverage,
    Numbering,
    Product,
    Source,
    dissent_note,
    objections,
)

_MAX_FLAGGED = 12
_MIN_PROSE_WORDS = 20
# Longer than this, the work would hold up the agent's heartbeats.
_MAX_INLINE_CHARS = 2000


async def cite(work: Work, answer: str) -> tuple[Product, list[str]]:
    """The answer with its sources and claims, and what is false in it or in the task's files."""
    texts, built = await written(work)
    is_author = bool(work.number.sources) or _should_cite(work)
    tells_of_results = grounds.has_results(work) and not is_programming(work)
    if not (is_author or texts or built or tells_of_results):
        return Product(answer=answer, claims=_inherited(work)), []
    texts.append(Text("", answer))
    if grounds.has_grounds(work) or len(texts) > 1 or built or len(answer) > _MAX_INLINE_CHARS:
        product, failures, changed = await asyncio.to_thread(_check, work, texts, built, is_author)
    else:
        product, failures, changed = _check(work, texts, built, is_author)
    for path, text in changed.items():
        if kept := work.workspace.files[path].markdown:
            try:
                await render(work, path, text, kept.follows)
            except InputError as error:  # a picture may be gone since it was written
                failures.append(str(error))
        else:
            await work.workspace.write(path, text.encode())
    if work.coverage:
        used = work.number.sources if work.brief.output else product.sources
        work.coverage = _settled(work.coverage, used)
    return product, failures


def _should_cite(work: Work) -> bool:
    return work.agent.specialist.cites and not (work.brief.output or work.brief.row)


def _inherited(work: Work) -> tuple[Claim, ...]:
    """Those of the files that earlier tasks wrote, and this one left as they were."""
    now, found = work.workspace.files, dict[Claim, None]()
    for need in work.needs.values():
        kept = {path for path, blob in need.files.items() if now.get(path) == blob} - {*need.given}
        found |= {claim: None for claim in need.claims if claim.file in kept}
    return tuple(found)


def _settled(coverage: Coverage, sources: Sequence[Source]) -> Coverage:
    """A document is used once it is cited, or seen as a picture."""
    cited = {source.origin for source in sources if not source.recalled}
    cited.update(coverage.used)
    paths = sorted((*coverage.used, *coverage.unused))
    used, unused = [p for p in paths if p in cited], [p for p in paths if p not in cited]
    return Coverage(used=tuple(used), unused=tuple(unused), unreadable=coverage.unreadable)


def _check(
    work: Work, texts: Sequence[Text], built: Sequence[Said], is_author: bool
) -> tuple[Product, list[str], dict[str, str]]:
    """Also returns the new content of the files that change.

    Brackets in what a programmer writes are no citations, and its answer tells mostly of its work.
    """
    shown, number = work.number.sources, Numbering()
    found: dict[sentences.Sentence, Said] = {}
    results = {}
    for text in texts:
        content = sentences.without_source_list(text.content, shown)
        lines = frozenset(text.original.splitlines())
        if shown:
            content = sentences.respelt(content, _own_prose(content, lines))
        marks = sentences.marks(_own_prose(content, lines), shown) if is_author else []
        results[text.path] = _renumbered(content, marks, shown, number)
        if not (is_author or text.path) and is_programming(work):
            continue
        theirs = {each.text for each in sentences.split(text.original, None)}
        demand: Demand = "related" if is_author or text.path else "none"
        for sentence in sentences.split(content, shown if is_author else None):
            own = sentence if is_author else sentence._replace(numbers=())
            if own.text not in theirs:
                problems = tuple(claimed_reading(work, own)) if is_author else ()
                # The same text may be delivered in several formats.
                found.setdefault(own, Said(own, demand, text.path, problems=problems))
    secondhand = work.versions.keys() - {path for n in work.needs.values() for path in n.given}
    said, weights = [*found.values(), *built], work.brief.source_weights
    product, gaps = verify(said, grounds.tracer(work), weights, secondhand)
    product = product.model_copy(update={"claims": (*product.claims, *_inherited(work))})
    # The judge may find that a figure with no source is a proposal, or follows from others.
    appealed = {doubt.claim for doubt in product.doubts if work.brief.is_reviewed}
    failures = objections([c for at, c in enumerate(product.claims) if at not in appealed])
    failures = failures and objections(product.claims)
    if not number.sources and _dropped_citations(work, [text.content for text in texts]):
        failures.append(
            "The findings' citations were dropped. Put each fact's number after it, like [1]."
        )
    changed = {}
    for text in (text for text in texts if text.path):
        if (ended := _ended(results[text.path], text, product, number)) != text.content:
            changed[text.path] = ended
    is_computed = any(e.source.startswith(RUNS) for c in product.claims for e in c.evidence)
    warnings = _warnings(work, gaps, sourced=bool(number.sources) or is_computed)
    parts = {"answer": results[""][0], "sources": tuple(number.sources), "warnings": warnings}
    return product.model_copy(update=parts), failures, changed


def _own_prose(content: str, theirs: frozenset[str]) -> str:
    prose = sentences.prose_of(content)
    if not theirs:
        return prose
    lines = content.split("\n")
    pairs = zip(lines, prose.split("\n"), strict=False)
    return "\n".join(" " * len(line) if line.rstrip("\r") in theirs else own for line, own in pairs)


def _renumbered(
    content: str, marks: Sequence[sentences.Mark], shown: Sequence[Source], number: Numbering
) -> tuple[str, set[int]]:
    """Also the numbers that it now cites."""
    pieces, start, used = [], 0, set[int]()
    for mark in marks:
        new = [number(shown[n - 1]) if 1 <= n <= len(shown) else 0 for n in mark.numbers]
        pieces.append(content[start : mark.start])
        pieces += [f"[{n}]" if n else sentences.UNKNOWN for n in dict.fromkeys(new)]
        used.update(filter(None, new))
        start = mark.end
    return "".join(pieces) + content[start:], used


def _ended(
    renumbered: tuple[str, set[int]], text: Text, product: Product, number: Numbering
) -> str:
    """A file ends with what other sources say against it, and with its sources."""
    content, used = renumbered
    dissent = dissent_note([claim for claim in product.claims if claim.file == text.path])
    listed = "".join(f"- [{n}] {number.sources[n - 1].label}\n" for n in sorted(used))
    notes = [*filter(None, (dissent, listed and f"Sources:\n\n{listed}"))]
    return "\n\n".join((content.rstrip(), *notes)).rstrip() + "\n" if notes else content


def _dropped_citations(work: Work, texts: Sequence[str]) -> bool:
    """Whether prose repeats cited figures bare. Asked for once; after that it is only labelled."""
    if not _should_cite(work) or work.brief.attempt > 1 or work.brief.shape:
        return False
    prose = "\n".join(map(sentences.prose_of, texts))
    earlier = (
        each for need in work.needs.values() for each in sentences.split(need.answer, need.sources)
    )
    cited = [sentence.prose for sentence in earlier if sentence.numbers]
    if not cited or len(prose.split()) < _MIN_PROSE_WORDS:
        return False
    values, given = Values.of("\n".join(cited)), Values.of(work.brief.goal + work.brief.do)
    return any(figure in values and figure not in given for figure in figures(prose))


def _warnings(work: Work, gaps: Sequence[str], *, sourced: bool) -> tuple[str, ...]:
    brief = work.brief
    subject = "The answer" if brief.final else f"The answer of task {brief.task}"
    warnings = []
    if not sourced and _should_cite(work):
        warnings.append(f"{subject} has no sources.")
    if gaps:
        more = f" and {len(gaps) - _MAX_FLAGGED} more" if len(gaps) > _MAX_FLAGGED else ""
        listed = "; ".join(gaps[:_MAX_FLAGGED]) + more
        warnings.append(f"Task {brief.task} gives figures or quotations with no source: {listed}.")
    if brief.final and not brief.web:
        warnings += vote.unused(brief.source_weights, list(work.workspace.inputs))
    return tuple(warnings)
