"""Research by a small model: code chooses the way, retrieves, quotes and cites."""

import re
from collections.abc import Sequence

from gavel.agents.checks.claims import URL
from gavel.agents.runtime.parts import Part, Weight
from gavel.agents.runtime.prompt import ANSWERS, paragraphs, task_prompt, word_limit
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import Work
from gavel.agents.specialists import reading
from gavel.agents.specialists.small_model.quantities import is_money
from gavel.agents.specialists.small_model.researcher_comparison import compare
from gavel.agents.specialists.small_model.researcher_hops import follow
from gavel.agents.specialists.small_model.researcher_summary import summarise
from gavel.agents.specialists.wording import CHOOSING, asks_for_all, stems
from gavel.agents.tools.documents import search_documents
from gavel.agents.tools.running import use_tool
from gavel.agents.tools.web import PASSAGES_AT_ONCE, fetch_page, search_web
from gavel.protocols.product import Source

_HITS = 20
_PAGES = 3
_MAX_QUERY_CHARS = 300
_QUESTION = re.compile(r"(?:\A|(?<=[a-z)]{2}[.:!] )|(?<=\n))(?:(?![a-z)]{2}[.:!] [A-Z])[^?\n])+\?")
_CITED = re.compile(r'(?m)^- ".*" \[\d+\]$| ?\[\d+\]')
_SUMMARY = re.compile(r"(?:\w+ ){0,4}(?:summar\w+|sum up|overview)\b", re.IGNORECASE)
_PLURAL = re.compile(r"\b(?:what|which) (?:are|were)\b", re.IGNORECASE)


async def take_small_steps(work: Work, documents: reading.Documents) -> str:
    if documents and _SUMMARY.match(work.brief.do):
        _note_answers_shown(work, "")
        return await summarise(work, documents)
    if documents and _concerns_each(work, documents):
        _note_answers_shown(work, "")
        return await compare(work, documents)
    brief = work.brief
    question = _question_in(brief.do) or brief.do
    others = [source for need in work.needs.values() for source in need.sources]
    others += [finding.source for finding in (await reading.remember(Steps(work))).findings]
    if not documents and not others and not brief.web:
        return await Steps(work).converse(
            task_prompt(work), tools=reading.offered(work, documents=False)
        )

    async def search(query: str) -> list[Source]:
        if brief.web:
            others.extend(await _from_the_web(work, query))
        found = _closest(query, others)
        if documents:
            hits = await reading.passages(Steps(work), search_documents, query=query, limit=_HITS)
            found = _closest(query, hits + found) if found else hits
        return found

    result = await follow(work, _with_earlier_answers(work, question), search)
    if result is None:
        where = "documents" if documents else "sources"
        return paragraphs(f"The {where} do not say.", reading.unreadable(work))
    whole = paragraphs(result[0], "\n".join(result[1]))
    limit = word_limit(work)
    return result[0] if limit and len(whole.split()) > limit else whole


def _with_earlier_answers(work: Work, question: str) -> str:
    """A question about "that author" means nothing without what the task before it found."""
    firsts = (re.sub(r" ?\[\d+\]", "", n.answer.partition("\n")[0]) for n in work.needs.values())
    known = "; ".join(line for line in firsts if 0 < len(line) <= _MAX_QUERY_CHARS)
    _note_answers_shown(work, known[:_MAX_QUERY_CHARS])
    return f"Given {known[:_MAX_QUERY_CHARS].rstrip('.')}: {question}" if known else question


def _note_answers_shown(work: Work, shown: str) -> None:
    """A line that only quotes a passage is not missed, since the passage itself is searched."""
    texts = [_CITED.sub("", need.answer).strip() for need in work.needs.values()]
    if any(text not in shown for text in texts):
        part = Part("the answers of earlier tasks", texts, len(shown), Weight.INPUT)
        work.parts.add(ANSWERS, part)


def _question_in(text: str) -> str:
    """Without the instructions around it, which would only mislead a search."""
    found = _QUESTION.findall(text)
    return found[0].strip() if len(found) == 1 else ""


def _concerns_each(work: Work, documents: reading.Documents) -> bool:
    task = work.brief.do
    question = _question_in(task)
    if asks_for_all(question or task):
        return True
    if len(documents) == 1 or len(documents) > reading.MAX_VISITED:
        return False
    if not question:
        return True
    # "Which offer is the cheapest?" concerns each, if nearly all of them have a word of it.
    wanted = stems(question)
    present = [wanted & stems(f"{path} {sources[0].text}") for path, sources in documents.items()]
    alike = any(sum(stem in each for each in present) >= 0.9 * len(present) for stem in wanted)
    named = any(not is_money(name.lower()) for name in re.findall(r"(?<=[a-z] )[A-Z]\w+", question))
    return bool(_PLURAL.search(question) or CHOOSING.search(question)) and (alike or not named)


def _closest(query: str, sources: Sequence[Source]) -> list[Source]:
    """Those that share the most words with the query, rare words counting more."""
    wanted = stems(query)
    shared = {source: wanted & stems(source.text) for source in sources}
    counts = {stem: sum(stem in each for each in shared.values()) for stem in wanted}
    ranked = sorted(shared, key=lambda s: -sum(counts[stem] ** -0.5 for stem in sorted(shared[s])))
    return ranked[:_HITS]


async def _from_the_web(work: Work, query: str) -> list[Source]:
    urls = URL.findall(reading.question(work))
    if not urls and (tool := reading.tool_of(work, search_web)):
        result = await use_tool(work, tool, query=query[:_MAX_QUERY_CHARS])
        if result.failed:
            work.warnings.append(f"{tool.name} failed. {result.text}")
        urls = [line.split()[0] for line in result.text.splitlines() if URL.match(line)]
    found = []
    for url in urls[:_PAGES]:
        page, start = await reading.passages(Steps(work), fetch_page, url=url), 1
        while page:
            found += page
            start += len(page)
            is_full = len(page) == PASSAGES_AT_ONCE
            page = (
                await reading.passages(Steps(work), fetch_page, url=url, start=start)
                if is_full
                else []
            )
    work.parts.draw_on(found)
    return found
