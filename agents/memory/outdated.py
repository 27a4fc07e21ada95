"""Forgets the findings whose source has been read again, and no longer holds their passage."""

from collections.abc import Callable, Collection, Sequence

from gavel.agents.memory import store
from gavel.agents.runtime.work import Work
from gavel.protocols.product import Source


async def check_inputs(work: Work) -> None:
    """Once for each goal in each agent, and before anything is recalled."""
    resources, goal, inputs = work.agent.resources, work.award.goal, work.workspace.inputs
    # A repository's files are not read as documents, and no finding is recalled for one of them.
    if not inputs or work.brief.repository or not await resources.remembers(goal, work.brief.space):
        return
    async with resources.comparing:
        if goal in resources.compared:
            return
        # A goal that is resumed or forked may hold an older copy than a finding came from.
        stored = await store.records(resources.journal, work.brief.space)
        records = [record for record in stored if record.read_at <= work.brief.read_at]
        namesakes = {r.id: _namesakes(r.finding.source.origin, inputs) for r in records}
        if files := {path: inputs[path] for paths in namesakes.values() for path in paths}:
            shelf = await (await resources.library()).open(
                files, lambda path: resources.files.get(goal, files[path]), work.line.show, goal
            )
            texts = {path: _text(work, shelf.documents.get(path, ())) for path in files}
            await _drop(work, records, lambda r: [texts[path] for path in namesakes[r.id]])
        resources.compared.append(goal)


async def check_page(work: Work, url: str, passages: Sequence[Source]) -> None:
    if await work.agent.resources.remembers(work.award.goal, work.brief.space):
        origins, text = {url, *(source.origin for source in passages)}, _text(work, passages)
        records = await store.records(work.agent.resources.journal, work.brief.space)
        await _drop(work, records, lambda r: [text] * (r.finding.source.origin in origins))


def _namesakes(origin: str, inputs: Collection[str]) -> list[str]:
    """A file's name depends on whether it was given alone or with a folder around it."""
    if origin in inputs:
        return [origin]
    if "://" in origin:
        return []
    return [p for p in inputs if p.endswith(f"/{origin}") or origin.endswith(f"/{p}")]


def _text(work: Work, passages: Sequence[Source]) -> str:
    return " ".join(word for s in passages for word in work.redact(s.text).split())


async def _drop(
    work: Work, records: Sequence[store.Record], readings: Callable[[store.Record], list[str]]
) -> None:
    for record in records:
        passage, texts = " ".join(record.finding.source.text.split()), readings(record)
        # With the spaces, so that a passage that ends in 410 is not found in 4100.
        if texts and not any(f" {passage} " in f" {text} " for text in texts):
            await store.drop(work.agent.resources.journal, work.brief.space, record.id)
