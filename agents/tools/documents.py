"""Tools that give passages: from the goal's documents, and from what earlier goals verified."""

from typing import TYPE_CHECKING

from gavel.agents.runtime.work import Work
from gavel.agents.tools.files import READING_SECONDS
from gavel.agents.tools.tool import tool
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK
from gavel.protocols.steps import ToolResult

if TYPE_CHECKING:
    from gavel.agents.memory.library import Shelf

MAX_HITS = 30
MAX_PASSAGES = 5000
RECALLED = 8
_MAX_RECALLED = 200


async def open_shelf(work: Work) -> "Shelf":
    """The inputs and the earlier tasks' files. It is the same whenever the attempt is replayed."""
    files = dict(work.workspace.inputs)
    for need in work.needs.values():
        files |= need.files
    if repository := work.brief.repository:
        # A capable model searches the repository's own files as text, with no index to wait for.
        kept = files.keys() - repository.private if work.guided else {*repository.given}
        files = {p: blob for p, blob in files.items() if p in kept and blob.mode != LINK}
    resources = work.agent.resources

    async def fetch(path: str) -> bytes:
        return await resources.files.get(work.award.goal, files[path], path)

    return await (await resources.library()).open(files, fetch, work.line.show, work.award.goal)


def _paths(shelf: "Shelf", path: str) -> list[str]:
    path = path.removeprefix("./").rstrip("/")
    if path in shelf.unreadable:
        raise InputError(f"{path} cannot be read: {shelf.unreadable[path]}.")
    if path in ("", "."):
        return list(shelf.documents)
    paths = [p for p in shelf.documents if p == path or p.startswith(f"{path}/")]
    if not paths:
        raise InputError(f"There is no document or folder {path}.")
    return paths


@tool(effect="read", timeout_seconds=READING_SECONDS)
async def search_documents(work: Work, query: str, path: str = "", limit: int = 6) -> ToolResult:
    """Find passages in the files, or in one file or folder."""
    shelf = await open_shelf(work)
    paths = _paths(shelf, path)
    within = None if len(paths) == len(shelf.documents) else path.removeprefix("./")
    found = await shelf.search(query, min(limit, MAX_HITS), within=within, meter=work.recorder)
    work.warnings += shelf.warnings
    total = sum(len(shelf.documents[name]) for name in paths)
    text = f"The best {len(found)} of {total} passages. Others may match too." * (
        len(found) < total
    )
    return ToolResult(text=text if found else "Nothing matches.", sources=tuple(found))


@tool(effect="read", timeout_seconds=READING_SECONDS)
async def read_documents(work: Work, path: str = "", start: int = 1, count: int = 12) -> ToolResult:
    """Read the passages of a file or folder in order."""
    shelf = await open_shelf(work)
    passages = [source for name in _paths(shelf, path) for source in shelf.documents[name]]
    first = max(start, 1) - 1
    end = first + min(max(count, 1), MAX_PASSAGES)
    more = f"Go on with start={end + 1}. " if end < len(passages) else ""
    return ToolResult(
        text=f"{more}There are {len(passages)} passages.", sources=tuple(passages[first:end])
    )


@tool(effect="read", timeout_seconds=READING_SECONDS)
async def recall(work: Work, query: str, limit: int = RECALLED) -> ToolResult:
    """Find the best of what earlier goals verified, up to `limit` findings."""
    resources, limit = work.agent.resources, min(max(limit, 1), _MAX_RECALLED)
    records, warning = await (await resources.memory()).recall(
        work.brief.space, query, limit, work.recorder, resources.clock(), work.line.show
    )
    findings = [record.finding for record in records]
    # A line for each source, and then the warning.
    lines = [" ".join(finding.claim.split()) for finding in findings] + [warning or ""]
    return ToolResult(text="\n".join(lines), sources=tuple(f.source for f in findings))
