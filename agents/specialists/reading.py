"""Decides which passages a task gets to see before its model is first asked."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gavel.agents.checks.grounds import has_grounds
from gavel.agents.documents.passages import PICTURE_SUFFIXES
from gavel.agents.runtime.inputs import note_problems
from gavel.agents.runtime.prompt import bullets, paragraphs
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import Work
from gavel.agents.specialists.wording import asks_for_all
from gavel.agents.tools.calculate import calculate
from gavel.agents.tools.documents import (
    MAX_PASSAGES,
    RECALLED,
    open_shelf,
    read_documents,
    recall,
    search_documents,
)
from gavel.agents.tools.files import list_files, read_file
from gavel.agents.tools.search import search_files
from gavel.agents.tools.tool import Tool
from gavel.agents.tools.web import fetch_page, search_web
from gavel.protocols.award import INHERITED, Failed
from gavel.protocols.errors import StepError
from gavel.protocols.product import Coverage, Finding, Source
from gavel.protocols.steps import Replied, ToolEnded, ToolResult

AFFORDABLE_BYTES = 200_000
"""Up to this size the documents are read whole, whatever the window and the task's wording."""
MAX_SWEEP_BYTES = 2_400_000
MAX_VISITED = 200
"""Up to this many documents, each is visited even if the wording does not ask for it."""
_PASSAGE_BYTES = 1100
_HITS = 12

Documents = Mapping[str, Sequence[Source]]


def tool_of(work: Work, wanted: Tool) -> Tool | None:
    """As gavel.toml left it: it may have been taken away, or made to ask first."""
    return next((tool for tool in work.agent.tools if tool.name == wanted.name), None)


async def result_of(steps: Steps, tool: Tool, **arguments: object) -> ToolResult:
    """Nothing if the tool is absent. If it fails, the result says so in a warning."""
    try:
        value = await steps.call(tool, **arguments) if tool_of(steps.work, tool) else ""
    except StepError as error:
        steps.work.warnings.append(str(error))
        value = ""
    return value if isinstance(value, ToolResult) else ToolResult(text=value)


async def passages(steps: Steps, tool: Tool, **arguments: object) -> list[Source]:
    return list((await result_of(steps, tool, **arguments)).sources)


async def in_order(steps: Steps, count: int, **arguments: str) -> list[Source]:
    """All `count` passages of the documents, or of those at a `path`."""
    found = []
    for start in range(1, count + 1, MAX_PASSAGES):
        found += await passages(steps, read_documents, **arguments, start=start, count=MAX_PASSAGES)
    return found


def offered(
    work: Work, *, documents: bool, memory: bool = False, without: Sequence[Tool] = ()
) -> list[Tool]:
    """The specialist's tools, less those that have nothing to work on."""
    if repository := work.brief.repository:
        documents &= bool(repository.given)
    idle = [*without] if memory else [recall, *without]
    idle += [] if documents else [search_documents, read_documents]
    idle += [] if work.brief.web else [search_web, fetch_page]
    has_figures = documents or work.brief.web or (has_grounds(work) and not work.brief.output)
    idle += [] if has_figures else [calculate]
    hidden = {tool.name for tool in idle}
    tools = {tool.name: tool for tool in work.agent.tools if tool.name not in hidden}
    if repository and tool_of(work, read_file):
        tools |= {t.name: tool_of(work, t) or t for t in (list_files, search_files, read_file)}
    return list(tools.values())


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
    is_picture = work.own_file.lower().endswith(PICTURE_SUFFIXES)
    if (problem := shelf.unreadable.get(work.own_file)) and not is_picture:
        reason = f"{work.own_file} cannot be read: {problem}."
        await work.scheduler.end(Failed(reason=reason, blame=False, is_final=True))
    work.coverage = Coverage(unused=tuple(shelf.documents))
    note_problems(work, shelf.unreadable, shelf.warnings)
    work.parts.draw_on(source for sources in shelf.documents.values() for source in sources)
    return shelf.documents


def extent(work: Work) -> str:
    """What a model that has not been shown all of the passages is told."""
    shown = work.parts.passages
    return shown and (
        f"Only {shown} of the documents have been read. Before you count, or rule out, use "
        "search_documents or read_documents for the rest."
    )


async def gather(steps: Steps, documents: Documents) -> list[Source]:
    """The passages that the caller must show the model."""
    found = await _chosen(steps, documents) if documents else []
    steps.work.parts.see(found)
    return found


async def _chosen(steps: Steps, documents: Documents) -> list[Source]:
    """Everything if that is affordable; else the best of each document; else the best of all."""
    work = steps.work
    query = question(work)
    everything = asks_for_all(query)
    budget = MAX_SWEEP_BYTES if everything else AFFORDABLE_BYTES
    total = sum(size_bytes(source) for sources in documents.values() for source in sources)
    visits = everything or len(documents) <= MAX_VISITED
    can_read = tool_of(work, read_documents)
    if can_read and (total <= min(work.room, MAX_SWEEP_BYTES) or (visits and total <= budget)):
        return await in_order(steps, sum(map(len, documents.values())))
    if not visits or not can_read:
        return await passages(steps, search_documents, query=query, limit=_HITS)
    found = []
    limit = max(budget // len(documents) // _PASSAGE_BYTES, 2)
    limit = limit if everything else min(limit, _HITS)
    for path in documents:
        hits = await passages(steps, search_documents, query=query, path=path, limit=limit)
        found += hits or await passages(steps, read_documents, path=path, count=1)
    return found


class Remembered(NamedTuple):
    findings: list[Finding]
    is_all: bool = True

    def shown(self, work: Work) -> str:
        sources = list(dict.fromkeys(finding.source for finding in self.findings))
        lines = [f"{finding.claim} [{work.number(finding.source)}]" for finding in self.findings]
        more = f"Memory may hold more than these {len(lines)}: use recall, with a larger limit."
        verified = bullets("Verified by earlier goals", lines)
        return paragraphs(work.show(sources), verified, "" if self.is_all else more)


async def remember(steps: Steps) -> Remembered:
    """Findings from memory, less those from a file that is here now and may have changed."""
    work = steps.work
    if not tool_of(work, recall) or not await _should_recall(work):
        return Remembered([])
    result = await result_of(steps, recall, query=question(work))
    lines = result.text.split("\n")
    if warning := " ".join(lines[len(result.sources) :]).strip():
        work.warnings.append(warning)
    present = {path.rpartition("/")[2] for path in work.workspace.inputs}
    findings, room = [], work.room // 5
    is_all = len(result.sources) < RECALLED
    for claim, source in zip(lines, result.sources, strict=False):
        needed = size_bytes(source) + len(claim.encode())
        if source.origin.rpartition("/")[2] in present:
            continue
        if needed <= room:
            findings.append(Finding(claim=claim, source=source))
            room -= needed
        else:
            is_all = False
    return Remembered(findings, is_all or not findings)


async def _should_recall(work: Work) -> bool:
    """An empty memory costs no step. A successor does as was done, whatever memory holds now."""
    for entry in work.recorder.resumed:
        if isinstance(entry, ToolEnded) and entry.tool == recall.name:
            return True
        if isinstance(entry, Replied) and not work.guided:
            return False
    return await work.agent.resources.remembers(work.award.goal, work.brief.space)
