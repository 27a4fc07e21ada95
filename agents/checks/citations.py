"""Checks and renumbers the citations in a task's answer and in the documents that it wrote."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from posixpath import splitext
from typing import NamedTuple

from gavel.agents.checks import claims
from gavel.agents.checks.figures import Values, figures
from gavel.agents.checks.support import Report, Verifier
from gavel.agents.runtime.work import Work
from gavel.agents.tools.rendered import markdown_of, render
from gavel.protocols.errors import InputError
from gavel.protocols.product import Coverage, Numbering, Product, Source, renumber

TEXT_SUFFIXES = (".md", ".markdown", ".txt")
_MAX_FILE_BYTES = 2_000_000
_MAX_FAILURES = 8
_MAX_FLAGGED = 12
_MIN_PROSE_WORDS = 20
# Longer than this, the work would hold up the agent's heartbeats.
_MAX_INLINE_CHARS = 2000


class _Text(NamedTuple):
    """The answer, whose path is empty, or a file."""

    path: str
    content: str
    theirs: frozenset[str] = frozenset()
    """The lines that the user wrote, whose brackets and figures are not the task's."""


async def cite(work: Work, answer: str) -> tuple[Product, list[str]]:
    """The answer with its sources and findings, and what is false in it."""
    if not work.number.sources and not work.agent.specialist.cites:
        return Product(answer=answer), []
    texts = [*await _written(work), _Text("", answer)]
    if work.number.sources or len(texts) > 1 or len(answer) > _MAX_INLINE_CHARS:
        product, failures, changed = await asyncio.to_thread(_check, work, texts)
    else:
        product, failures, changed = _check(work, texts)
    for path, text in changed.items():
        if kept := work.workspace.files[path].markdown:
            try:
                await render(work, path, text, kept.follows)
            except InputError as error:  # a picture may be gone since it was written
                failures.append(str(error))
        else:
            await work.workspace.write(path, text.encode())
    if work.coverage:
        work.coverage = _settled(work.coverage, product)
    return product, failures


def _settled(coverage: Coverage, product: Product) -> Coverage:
    """A document is used once it is cited, or seen as a picture."""
    cited = {source.origin for source in product.sources if not source.recalled}
    cited.update(coverage.used)
    paths = sorted((*coverage.used, *coverage.unused))
    used, unused = [p for p in paths if p in cited], [p for p in paths if p not in cited]
    return Coverage(used=tuple(used), unused=tuple(unused), unreadable=coverage.unreadable)


async def _written(work: Work) -> list[_Text]:
    """The texts that this attempt wrote, or took over from the one before, rendered or not."""
    workspace, previous = work.workspace, work.previous
    await workspace.collect()
    if workspace.files is workspace.inputs:
        return []
    inherited = {item for need in work.needs.values() for item in need.files.items()}
    texts = []
    for path, blob in workspace.files.items():
        if blob == workspace.inputs.get(path) or (path, blob) in inherited:
            continue
        if (content := await _text_of(work, path)) is None:
            continue
        if previous and previous.files.get(path) == blob:
            content = renumber(content, previous.sources, work.number)
        theirs = b""
        # The user's notes.md may be what notes.docx was made from.
        name = f"{splitext(path)[0]}.md" if blob.markdown else path
        if (original := workspace.inputs.get(name)) and name.lower().endswith(TEXT_SUFFIXES):
            theirs = await work.agent.resources.files.get(work.award.goal, original)
        texts.append(_Text(path, content, frozenset(theirs.decode(errors="replace").splitlines())))
    return texts


async def _text_of(work: Work, path: str) -> str | None:
    blob = work.workspace.files[path]
    if blob.markdown:
        return await markdown_of(work, path)
    if path.lower().endswith(TEXT_SUFFIXES) and blob.size <= _MAX_FILE_BYTES:
        with suppress(UnicodeDecodeError):
            return (await work.workspace.read(path)).decode()
    return None


def _check(work: Work, texts: Sequence[_Text]) -> tuple[Product, list[str], dict[str, str]]:
    """Also returns the new content of the files that change."""
    shown, number = work.number.sources, Numbering()
    found: list[claims.Claim] = []
    results = {}
    for text in texts:
        content = claims.without_source_list(text.content, shown)
        if shown:
            content = claims.respelt(content, _own_prose(content, text.theirs))
        prose = _own_prose(content, text.theirs)
        marks = claims.marks(prose, shown)
        found += claims.claims(content, prose, marks)
        results[text.path] = _renumbered(content, marks, shown, number, listed=bool(text.path))
    evidence = [*work.evidence, *(s for need in work.needs.values() for s in need.evidence)]
    report = Verifier(found, shown, evidence, _given(work), work.workspace.files).run()
    failures = list(dict.fromkeys(report.failures))
    if (more := len(failures) - _MAX_FAILURES) > 0:
        failures[_MAX_FAILURES:] = [f"At least {more} more claims fail like these. Check them all."]
    if not number.sources and _dropped_citations(work, found):
        failures.append(
            "The findings' citations were dropped. Put each fact's number after it, like [1]."
        )
    product = Product(
        answer=results[""],
        sources=tuple(number.sources),
        findings=tuple(dict.fromkeys(report.findings)),
        warnings=tuple(_warnings(work, report, sourced=bool(number.sources))),
    )
    changed = {t.path: results[t.path] for t in texts if t.path and results[t.path] != t.content}
    return product, failures, changed


def _own_prose(content: str, theirs: frozenset[str]) -> str:
    prose = claims.prose_of(content)
    if not theirs:
        return prose
    lines = content.split("\n")
    pairs = zip(lines, prose.split("\n"), strict=False)
    return "\n".join(" " * len(line) if line.rstrip("\r") in theirs else own for line, own in pairs)


def _renumbered(
    content: str,
    marks: Sequence[claims.Mark],
    shown: Sequence[Source],
    number: Numbering,
    *,
    listed: bool,
) -> str:
    pieces, start, used = [], 0, set[int]()
    for mark in marks:
        new = [number(shown[n - 1]) if 1 <= n <= len(shown) else 0 for n in mark.numbers]
        pieces.append(content[start : mark.start])
        pieces += [f"[{n}]" if n else claims.UNKNOWN for n in dict.fromkeys(new)]
        used.update(filter(None, new))
        start = mark.end
    text = "".join(pieces) + content[start:]
    if not listed or not used:
        return text
    lines = "".join(f"- [{n}] {number.sources[n - 1].label}\n" for n in sorted(used))
    return f"{text.rstrip()}\n\nSources:\n\n{lines}"


def _given(work: Work) -> str:
    """The user's words, and the figures that earlier tasks worked out and were checked for."""
    brief = work.brief
    parts = [brief.goal, brief.do, *brief.constraints]
    for need in work.needs.values():
        read = Values.of("\n".join(source.text for source in need.sources))
        prose = claims.prose_of(need.answer)
        for claim in claims.claims(need.answer, prose, claims.marks(prose, need.sources)):
            parts += [figure.text for figure in figures(claim.prose) if figure not in read]
    return "\n".join(parts)


def _dropped_citations(work: Work, found: Sequence[claims.Claim]) -> bool:
    """Whether prose repeats cited figures bare. Asked for once; after that it is only labelled."""
    if not work.agent.specialist.cites or work.brief.attempt > 1:
        return False
    if any(check.json_schema for check in work.brief.checks):
        return False
    prose = "\n".join(claim.prose for claim in found)
    cited = [finding.claim for need in work.needs.values() for finding in need.findings]
    if not cited or len(prose.split()) < _MIN_PROSE_WORDS:
        return False
    values, given = Values.of("\n".join(cited)), Values.of(work.brief.goal + work.brief.do)
    return any(figure in values and figure not in given for figure in figures(prose))


def _warnings(work: Work, report: Report, *, sourced: bool) -> list[str]:
    subject = "The answer" if work.brief.final else f"The answer of task {work.brief.task}"
    warnings = []
    if not sourced and work.agent.specialist.cites:
        warnings.append(f"{subject} has no sources.")
    if flagged := list(dict.fromkeys(report.unsourced)):
        more = f" and {len(flagged) - _MAX_FLAGGED} more" if len(flagged) > _MAX_FLAGGED else ""
        listed = "; ".join(flagged[:_MAX_FLAGGED]) + more
        warnings.append(f"{subject} has figures with no source or computation: {listed}.")
    warnings += [
        f"{subject} has a quotation that is in no source: {quote!r}."
        for quote in list(dict.fromkeys(report.unfound))[:_MAX_FAILURES]
    ]
    return warnings
