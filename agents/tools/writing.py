"""Tools that change a task's files."""

import asyncio
import re
from posixpath import basename, splitext

from gavel.agents.credentials import MARK
from gavel.agents.documents.passages import suffix_of
from gavel.agents.documents.rendering.inert import script_in, without_formulas
from gavel.agents.documents.rendering.look import MAX_SOURCES_AT_FOOT
from gavel.agents.documents.rendering.programs import FETCH_SECONDS
from gavel.agents.runtime.work import Work
from gavel.agents.tools import rendered
from gavel.agents.tools.files import (
    LINE_END,
    SavedText,
    existing,
    followed,
    list_files,
    load_text,
    read_file,
    relative,
)
from gavel.agents.tools.search import search_files
from gavel.agents.tools.tool import tool
from gavel.agents.workspace.outline import under
from gavel.protocols.errors import InputError
from gavel.protocols.product import cited

_BINARY_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".zip", ".doc", ".xls", ".ppt", ".odt")
# The programs and fonts that rendering needs may have to be fetched first.
_SECONDS = 4 * FETCH_SECONDS


@tool(effect="idempotent", timeout_seconds=_SECONDS)
async def write_file(work: Work, path: str, content: str) -> str:
    """Create or replace a file. For .docx, .pdf, .pptx and .xlsx give Markdown, which is rendered
    (empty content reuses the text of the same name: a.pdf from a.docx). ![caption](path) shows a
    picture. A line "Bar chart: title" (or Line, Pie) draws the table under it. Slides: # is the
    title slide, each ## a slide, "Notes:" starts speaker notes. Excel: a sheet for each table."""
    work.protection.refuse(path := await followed(work.workspace, path))
    if path.lower().endswith(_BINARY_SUFFIXES):
        raise InputError(
            f"{path} would not open, because this tool cannot write that format. Make it by "
            "running code, or write another format and say so."
        )
    blob = work.workspace.files.get(path)
    if blob and blob.markdown and content == await rendered.markdown_of(work, path):
        # With the text that it had, it still changes with the file that it follows.
        return await _write_markdown(work, path, content, leader=_leader(work, path))
    if rendered.takes_markdown(work, path, content):
        return await _write_markdown(work, path, content)
    old = await load_text(work, path) if path in work.workspace.files else None
    saved = old or SavedText("")
    content = work.redact.restored(saved.text, content)
    return await _save(work, path, saved, saved.with_line_ends(content), "Wrote")


@tool(effect="idempotent", timeout_seconds=_SECONDS)
async def edit_file(work: Work, path: str, old: str, new: str) -> str:
    """Replace text that occurs exactly once in a file."""
    work.protection.refuse(path := await existing(work, path))
    if work.workspace.files[path].markdown:
        return await _edit_markdown(work, path, old, new)
    if (saved := await load_text(work, path)) is None:
        raise InputError(
            f"{path} is not a text file, and write_file did not make it. Write a new version."
        )
    redact = work.redact
    # The model quotes the file as it was shown.
    shown = saved._replace(raw=redact.known(saved.raw)) if MARK in old + new else saved
    edited = await asyncio.to_thread(_edited, shown, old, new)
    raw = edited if shown is saved else redact.restored(saved.raw, edited)
    return await _save(work, path, saved, raw, "Edited")


@tool(effect="idempotent")
async def delete_file(work: Work, path: str) -> str:
    """Delete a file, or a folder with all in it."""
    paths = await _movable(work, path := relative(path))
    work.workspace.delete(path)
    return f"Deleted {_counted(path, paths)}."


@tool(effect="idempotent")
async def move_file(work: Work, path: str, to: str) -> str:
    """Rename a file or a folder. `to` is its whole new path, which must be free."""
    paths = await _movable(work, path := relative(path))
    if to.endswith("/") and paths == [path]:
        to += basename(path)
    to = await followed(work.workspace, to)
    for each in paths:
        work.protection.refuse(to + each[len(path) :])
    work.workspace.move(path, to)
    return f"Moved {_counted(path, paths)} to {to}."


FILE_TOOLS = (list_files, read_file, search_files, write_file, edit_file, delete_file, move_file)


async def _movable(work: Work, path: str) -> list[str]:
    """A link stands for itself here, and not for what it leads to."""
    if not (paths := under(work.workspace.files, path)):
        raise InputError(f"{path} lies behind a link. It is {await existing(work, path)}.")
    for each in paths:
        work.protection.refuse(each)
    return paths


def _counted(path: str, paths: list[str]) -> str:
    return path if paths == [path] else f"the folder {path} ({len(paths):,} files)"


async def _save(work: Work, path: str, saved: SavedText, raw: str, did: str) -> str:
    suffix, said = suffix_of(path), [f"{did} {path}."]
    is_document = path in work.brief.deliver and suffix in (".csv", ".html")
    if is_document and work.agent.specialist.cites and work.number.sources and cited(raw):
        raise InputError(
            f"{path} was not written. Citations are checked and listed only in Markdown, so give "
            "Markdown: code renders it."
        )
    if is_document and suffix == ".csv":
        raw, given = await asyncio.to_thread(without_formulas, raw), raw
        said += ["Text that a spreadsheet would calculate now begins with '."] * (raw != given)
    elif is_document and (script := await asyncio.to_thread(script_in, SavedText(raw).text)):
        raise InputError(
            f"{path} was not written. It has {script}, and a delivered page runs nothing. Leave "
            "that out, or give Markdown."
        )
    await work.workspace.write(path, saved.encode(raw))
    if suffix == ".md":
        said += await rendered.render_followers(work, path, SavedText(raw).text)
    return " ".join(said)


async def _write_markdown(
    work: Work, path: str, markdown: str, did: str = "Wrote", leader: str = ""
) -> str:
    for other in sorted(work.workspace.files) if not markdown.strip() else ():
        is_namesake = other != path and splitext(other)[0] == splitext(path)[0]
        if is_namesake and (text := await rendered.markdown_of(work, other)):
            markdown, leader = text, _leader(work, other)
    remarks = await rendered.render(work, path, markdown, "" if leader == path else leader)
    if suffix_of(path) == ".pptx" and len(cited(markdown)) > MAX_SOURCES_AT_FOOT:
        remarks.append("With so many sources, their list will follow on a slide of its own.")
    remarks += await rendered.render_followers(work, path, markdown)
    return " ".join((f"{did} {path}.", *remarks))


def _leader(work: Work, path: str) -> str:
    """The file whose text this one has."""
    kept = work.workspace.files[path].markdown
    return kept.follows if kept and kept.follows in work.workspace.files else path


async def _edit_markdown(work: Work, path: str, old: str, new: str) -> str:
    markdown, leader = await rendered.markdown_of(work, path) or "", _leader(work, path)
    if markdown != await rendered.markdown_of(work, leader):
        leader = path
    try:
        edited = await asyncio.to_thread(_edited, SavedText(markdown), old, new)
    except InputError as error:
        raise InputError(f"{error} {path} is made from this Markdown:\n{markdown}") from None
    if not edited.strip():
        raise InputError(f"Nothing was changed: {path} would be empty.")
    if suffix_of(leader) == ".md":
        return await _save(work, leader, SavedText(""), edited, "Edited")
    return await _write_markdown(work, leader, edited, "Edited")


def _edited(saved: SavedText, old: str, new: str) -> str:
    if not old:
        raise InputError("Nothing was changed: `old` is empty.")
    pattern = re.compile(LINE_END.join(map(re.escape, re.split(LINE_END, old))))
    if (match := pattern.search(saved.raw)) is None:
        raise InputError("Nothing was changed: `old` is not in the file. Copy it exactly.")
    if pattern.search(saved.raw, match.start() + 1 + match[0].startswith("\r\n")):
        raise InputError("Nothing was changed: `old` occurs more than once. Add nearby lines.")
    raw = saved.raw
    return raw[: match.start()] + saved.with_line_ends(new) + raw[match.end() :]
