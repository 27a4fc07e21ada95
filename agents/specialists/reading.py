"""Decides which passages a task gets to see before its model is first asked."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gavel.agents.prompt import bullets, paragraphs
from gavel.agents.specialists.wording import asks_for_all
from gavel.agents.tools.documents import (
    MAX_PASSAGES,
    open_shelf,
    read_documents,
    recall,
    search_documents,
)
from gavel.agents.tools.tool import Tool
from gavel.agents.tools.web import fetch_page, search_web
from gavel.agents.work import Work
from gavel.protocols import steps, subjects
from gavel.protocols.award import INHERITED
from gavel.protocols.product import Coverage, Finding, Source

AFFORDABLE_BYTES = 200_000
"""Up to this size the documents are read whole, whatever the task's wording."""
MAX_SWEEP_BYTES = 2_400_000
MAX_VISITED = 200
"""Up to this many documents, each is visited even if the wording does not ask for it."""
_PASSAGE_BYTES = 1100
_HITS = 12
_MAX_NAMED = 10

Documents = Mapping[str, Sequence[Source]]


def tool_of(work: Work, wanted: Tool) -> Tool | None:
    """As gavel.toml left it: it may have been taken away, or made to ask first."""
    return next((tool for tool in work.agent.tools if tool.name == wanted.name), None)


async def passages(work: Work, wanted: Tool, **arguments: object) -> list[Source]:
    """Nothing if the tool is absent. If it fails, the result says so in a warning."""
    if (tool := tool_of(work, wanted)) is None:
        return []
    result = await work.call(tool, **arguments)
    if result.failed:
        work.warnings.append(f"{tool.name} failed. {result.text}")
    return list(result.sources)


def offered(work: Work, *, documents: bool, without: Sequence[Tool] = ()) -> list[Tool]:
    """The specialist's tools, less those that have nothing to work on."""
    idle = [recall, *without]
    idle += [] if documents else [search_documents, read_documents]
    idle += [] if work.brief.web else [search_web, fetch_page]
    hidden = {tool.name for tool in idle}
    return [tool for tool in work.agent.tools if tool.name not in hidden]


def question(work: Work) -> str:
    brief = work.brief
    return brief.do if brief.goal in brief.do else f"{brief.do}\n{brief.goal}"


def revises(work: Work) -> bool:
    """Whether the goal starts from an earlier one's deliverable, which is then among the needs."""
    return INHERITED in work.needs


def size_bytes(source: Source) -> int:
    """As the model is shown it."""
    return len(source.text.encode()) + len(source.label.encode()) + 10


async def survey(work: Work) -> Documents:
    """The readable documents. Starts the task's coverage."""
    readers = (tool_of(work, search_documents), tool_of(work, read_documents))
    if not work.workspace.files or not any(readers):
        return {}
    shelf = await open_shelf(work)
    work.coverage = Coverage(unused=tuple(shelf.documents), unreadable=shelf.unreadable)
    work.warnings += shelf.warnings
    return shelf.documents


def unreadable(work: Work) -> str:
    problems = list(work.coverage.unreadable) if work.coverage else []
    more = f" and {len(problems) - _MAX_NAMED} more" if len(problems) > _MAX_NAMED else ""
    return f"Could not be read: {', '.join(problems[:_MAX_NAMED])}{more}." if problems else ""


async def gather(work: Work, documents: Documents) -> list[Source]:
    """Everything if that is affordable; else the best of each document; else the best of all."""
    if not documents:
        return []
    query = question(work)
    everything = asks_for_all(query)
    budget = MAX_SWEEP_BYTES if everything else AFFORDABLE_BYTES
    sizes = {path: sum(map(size_bytes, sources)) for path, sources in documents.items()}
    visits = everything or len(documents) <= MAX_VISITED
    if not visits or not tool_of(work, read_documents):
        return await passages(work, search_documents, query=query, limit=_HITS)
    found = []
    if sum(sizes.values()) <= budget:
        for start in range(1, sum(map(len, documents.values())) + 1, MAX_PASSAGES):
            found += await passages(work, read_documents, start=start, count=MAX_PASSAGES)
        return found
    if everything:
        work.warnings.append(
            f"The documents are over the limit of {MAX_SWEEP_BYTES:,} bytes for reading whole, "
            "so only the best passages of each were read."
        )
    limit = max(budget // len(documents) // _PASSAGE_BYTES, 2)
    for path in documents:
        arguments = {
            "query": query,
            "path": path,
            "limit": limit if everything else min(limit, _HITS),
        }
        hits = await passages(work, search_documents, **arguments)
        found += hits or await passages(work, read_documents, path=path, count=1)
    return found


class Remembered(NamedTuple):
    findings: list[Finding]

    def shown(self, work: Work) -> str:
        sources = list(dict.fromkeys(finding.source for finding in self.findings))
        lines = [f"{finding.claim} [{work.number(finding.source)}]" for finding in self.findings]
        return paragraphs(work.show(sources), bullets("Verified by earlier goals", lines))


async def remember(work: Work) -> Remembered:
    """Findings from memory, less those from a file that is here now and may have changed."""
    tool = tool_of(work, recall)
    if tool is None or not await _should_recall(work):
        return Remembered([])
    result = await work.call(tool, query=question(work))
    lines = result.text.split("\n")
    if warning := " ".join(lines[len(result.sources) :]).strip():
        work.warnings.append(warning)
    present = {path.rpartition("/")[2] for path in work.workspace.inputs}
    findings, room = [], work.room // 5
    for claim, source in zip(lines, result.sources, strict=False):
        needed = size_bytes(source) + len(claim.encode())
        if source.origin.rpartition("/")[2] not in present and needed <= room:
            findings.append(Finding(claim=claim, source=source))
            room -= needed
    return Remembered(findings)


async def _should_recall(work: Work) -> bool:
    """An empty memory costs no step. A successor does as was done, whatever memory holds now."""
    resources, goal = work.agent.resources, work.award.goal
    for award in work.brief.resumes:
        for entry in steps.entries(await resources.journal.read(subjects.steps(goal, award))):
            if isinstance(entry, steps.ToolEnded) and entry.tool == recall.name:
                return True
            if isinstance(entry, steps.Replied) and not work.guided:
                return False
    return await resources.remembers(goal, work.brief.space)
