"""Tools that change a task's files."""

import asyncio
import re

from gavel.agents.credentials import MARK
from gavel.agents.runtime.work import Work
from gavel.agents.tools.files import LINE_END, SavedText, existing, load_text, relative
from gavel.agents.tools.tool import tool
from gavel.protocols.errors import InputError

_BINARY_SUFFIXES = (".pdf", ".docx", ".xlsx", ".pptx", ".png", ".jpg", ".jpeg", ".gif", ".zip")


@tool(effect="idempotent")
async def write_file(work: Work, path: str, content: str) -> str:
    """Create or replace a text file."""
    path = relative(path)
    if path.lower().endswith(_BINARY_SUFFIXES):
        raise InputError(
            f"{path} would not open, because this tool writes only text. Make it by running code, "
            "or write Markdown, HTML or CSV and say so."
        )
    old = await load_text(work, path) if path in work.workspace.files else None
    saved = old or SavedText("")
    content = work.agent.redact.restored(saved.text, content)
    await work.workspace.write(path, saved.encode(saved.with_line_ends(content)))
    return f"Wrote {path}."


@tool(effect="idempotent")
async def edit_file(work: Work, path: str, old: str, new: str) -> str:
    """Replace text that occurs exactly once in a file."""
    path = await existing(work, path)
    if (saved := await load_text(work, path)) is None:
        raise InputError(f"{path} is not a text file.")
    redact = work.agent.redact
    # The model quotes the file as it was shown.
    shown = saved._replace(raw=redact.known(saved.raw)) if MARK in old + new else saved
    edited = await asyncio.to_thread(_edited, shown, old, new)
    raw = edited if shown is saved else redact.restored(saved.raw, edited)
    await work.workspace.write(path, saved.encode(raw))
    return f"Edited {path}."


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
