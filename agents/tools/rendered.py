"""A task's files that code makes from Markdown, which is stored beside each of them."""

import asyncio
import posixpath
import re
from collections.abc import Callable
from typing import TypeVar

from gavel.agents.documents.passages import suffix_of
from gavel.agents.documents.rendering.programs import Programs
from gavel.agents.logs import log
from gavel.agents.runtime.recorder import Stop
from gavel.agents.runtime.work import Work
from gavel.protocols.award import Deferred
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.files import Markdown

T = TypeVar("T")

RENDERED = (".docx", ".pdf", ".pptx", ".xlsx")
"""Always from Markdown. A page or a CSV file is only where the goal delivers it."""
_ALIKE = ({".md", ".docx", ".pdf", ".html"}, {".xlsx", ".csv"})
# Markdown may begin with a comment or a tag too, but then it has a heading.
_HTML = re.compile(r"[\ufeff\s]*<(?:!doctype|html|(?!.*\n#{1,3} ))", re.I | re.DOTALL)
_TABLE = re.compile(r"(?m)^(?=.*\|)(?=.*-)[-:| ]+\r?$")


def has_table(text: str) -> bool:
    return _TABLE.search(text) is not None


def takes_markdown(work: Work, path: str, content: str) -> bool:
    suffix = suffix_of(path)
    if path in work.brief.deliver and suffix == ".html":
        return _HTML.match(content) is None
    if path in work.brief.deliver and suffix == ".csv":
        return has_table(content) or not content.strip()
    return suffix in RENDERED


def are_alike(path: str, other: str) -> bool:
    """Whether they name one document in two formats, as report.docx and report.pdf do."""
    suffixes = {suffix_of(path), suffix_of(other)}
    same_stem = posixpath.splitext(path)[0] == posixpath.splitext(other)[0]
    return same_stem and len(suffixes) == 2 and any(suffixes <= alike for alike in _ALIKE)


def is_made(work: Work, path: str) -> bool:
    """Whether this task or one before it wrote the file."""
    blob = work.workspace.files.get(path)
    return blob is not None and (path in work.versions or blob != work.workspace.inputs.get(path))


async def markdown_of(work: Work, path: str) -> str | None:
    blob = work.workspace.files[path]
    if blob.markdown:
        return (await work.agent.resources.files.get(work.award.goal, blob.markdown.blob)).decode()
    if suffix_of(path) == ".md":
        return (await work.workspace.read(path)).decode(errors="replace")
    return None


async def with_programs(work: Work, function: Callable[[Programs], T]) -> T:
    loop = asyncio.get_running_loop()

    def announce(text: str) -> None:
        log.info(text, goal=work.award.goal)
        loop.call_soon_threadsafe(work.line.show, text, 0, 1)

    try:
        return await asyncio.to_thread(function, Programs(work.agent.resources.cache, announce))
    except UnavailableError as error:
        # No model can mend this.
        raise Stop(Deferred(why="unavailable", reason=str(error))) from None


async def render(work: Work, path: str, markdown: str, follows: str = "") -> list[str]:
    """Write the one file. Returns what its author should know of it."""
    loop, workspace = asyncio.get_running_loop(), work.workspace

    def read(target: str) -> bytes:
        places = (posixpath.join(posixpath.dirname(path), target), target)
        found = [place for place in map(posixpath.normpath, places) if place in workspace.files]
        if not found:
            raise InputError(
                f"There is no picture {target[:200]} among the task's files. Make it first, or "
                "leave it out."
            )
        return asyncio.run_coroutine_threadsafe(workspace.read(found[0]), loop).result()

    def rendered(programs: Programs) -> tuple[bytes, list[str]]:
        from gavel.agents.documents.rendering import formats

        return formats.render(path, markdown, read, programs)

    try:
        content, remarks = await with_programs(work, rendered)
    except InputError as error:
        raise InputError(f"{path} was not written. {error}") from None
    kept = await work.agent.resources.files.put(work.award.goal, markdown.encode())
    await workspace.write(path, content, Markdown(kept.sha256, kept.size, follows))
    return remarks


async def render_followers(work: Work, path: str, markdown: str) -> list[str]:
    """Write the same text in the other formats that are wanted, and say what became of each."""
    files = work.workspace.files.items()
    followers = [other for other, blob in files if blob.markdown and blob.markdown.follows == path]
    followers += [p for p in work.brief.deliver if are_alike(p, path) and not is_made(work, p)]
    said = []
    for follower in followers:
        try:
            remarks = await render(work, follower, markdown, follows=path)
        except InputError as error:
            # With its older text it would pass for up to date.
            work.workspace.remove(follower)
            said.append(str(error))
        else:
            said += [f"Wrote {follower} from the same text.", *remarks]
    return said
