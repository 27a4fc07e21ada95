"""Research and writing: code retrieves, the model answers in one call, and code cites."""

import re

from gavel.agents.checks.claims.sentences import URL
from gavel.agents.runtime.prompt import batches, output_asked, paragraphs, room_left, word_limit
from gavel.agents.runtime.steps import Steps
from gavel.agents.specialists import reading
from gavel.agents.specialists.small_model import citing
from gavel.agents.specialists.small_model.asking import TEXT, earlier_answers, fill, task_of
from gavel.agents.specialists.small_model.comparing import compare
from gavel.agents.specialists.small_model.judging import kind_of
from gavel.agents.specialists.sweep import in_parts, warn_of_sections
from gavel.agents.tools.documents import search_documents
from gavel.agents.tools.web import fetch_page, search_web
from gavel.protocols.product import Source

_PASSAGES, _PAGES, _MAX_QUERY_CHARS = 5, 3, 300
_READ = """Answer the question from the passages, in as few words as you can. \
You may need to combine several passages."""
_WRITE = "You are a careful writer. Reply with the text alone."
_UNSUPPORTED = "The passages that were read do not say this."


async def research(steps: Steps, documents: reading.Documents) -> str:
    work = steps.work
    if work.previous and work.previous.answer.endswith(_UNSUPPORTED):
        # Asked until it gives words that are in a passage, it would only hide that it cannot tell.
        work.failures.append(_UNSUPPORTED)
        return work.previous.answer
    has_sources = documents or work.needs or work.brief.web
    kind = "research" if "?" in steps.task or not has_sources else await kind_of(steps, steps.task)
    shaped = work.brief.shape
    if not shaped and (table := await compare(steps, documents, surely=kind == "compare")):
        return table
    others = [source for need in work.needs.values() for source in need.sources]
    others += [finding.source for finding in (await reading.remember(steps)).findings]
    others += await _from_the_web(steps) if work.brief.web else []
    others.sort(key=lambda source: -len(citing.stems(steps.task) & citing.stems(source.text)))
    read = await _retrieve(steps, documents, kind) + others[:_PASSAGES]
    work.parts.see(read)
    material = [earlier_answers(work), *(source.text for source in read)]
    if shaped or kind != "research" or not (read or has_sources):
        return await _compose(steps, material, read)
    prompt = paragraphs(*material, f"Question: {task_of(work)}")
    reply = await fill(steps, _READ, prompt, "reading", answer=TEXT)
    answer = " ".join(str(reply.get("answer", "")).split())
    if is_closed := re.match(r"(?i)(yes|no)\b(?!\.? \d)", answer):
        work.warnings.append("Code cannot check a yes or a no. Read the quotations.")
    if not (quotes := citing.support(steps.task if is_closed else answer, read, steps.task)):
        work.failures += [_UNSUPPORTED] if work.brief.final else []
        return paragraphs(answer, _UNSUPPORTED)
    quotes = quotes[:1] if is_closed else quotes
    lines = "" if word_limit(work) else "\n".join(quote.line(work.number) for quote in quotes)
    return paragraphs(citing.marked(work.number, answer, quotes), lines)


async def write(steps: Steps, documents: reading.Documents, drafts: list[str]) -> str:
    work, is_long = steps.work, sum(map(len, documents.values())) > _PASSAGES
    kind = await kind_of(steps, steps.task) if is_long else "write"
    read = await _retrieve(steps, documents, kind)
    sources = [*read, *(source for need in work.needs.values() for source in need.sources)]
    found = [re.sub(r" ?\[\d+\]", "", text) for text in steps.needs.values()]
    return await _compose(steps, [*(source.text for source in read), *drafts, *found], sources)


async def _retrieve(steps: Steps, documents: reading.Documents, kind: str) -> list[Source]:
    if not documents:
        return []
    total, query = sum(map(len, documents.values())), steps.task
    found = await reading.passages(steps, search_documents, query=query, limit=_PASSAGES)
    if kind == "summarise" or not found:
        found = await reading.in_order(steps, total if kind == "summarise" else _PASSAGES)
    steps.work.parts.see(found)
    return [source for source in found if source.origin in documents]


async def _compose(steps: Steps, material: list[str], sources: list[Source]) -> str:
    work, task = steps.work, task_of(steps.work)
    if schema := work.brief.shape:
        prompt = paragraphs(*material, task, output_asked(work))
        return await steps.ask(prompt, schema=schema, instructions=_WRITE, doing="writing")
    lines, room = paragraphs(*material).split("\n"), room_left(work, task)
    parts = batches(lines, lambda line: (len(line.encode()) + 1) / room)
    sections = await in_parts(
        steps, parts, lambda part: paragraphs("\n".join(part), task), "writing", _WRITE
    )
    warn_of_sections(work, len(sections))
    text, limit = paragraphs(*sections), word_limit(work)
    cited = citing.with_citations(work.number, text, sources) if sources else text
    return text if limit and len(cited.split()) > limit else cited


async def _from_the_web(steps: Steps) -> list[Source]:
    if not (urls := URL.findall(reading.question(steps.work))):
        hits = await reading.result_of(steps, search_web, query=steps.task[:_MAX_QUERY_CHARS])
        urls = [line.split()[0] for line in hits.text.splitlines() if URL.match(line)]
    found = [s for url in urls[:_PAGES] for s in await reading.passages(steps, fetch_page, url=url)]
    steps.work.parts.draw_on(found)
    return found
