"""Tools for a task's files. They work on its listing, so no path or link can lead outside it."""

import asyncio
import posixpath
import re
from difflib import get_close_matches
from typing import NamedTuple

from gavel.agents.documents.passages import Reading, is_picture, is_read_as_written
from gavel.agents.documents.text import Encoding, UnreadableError, encoding_of, with_newlines
from gavel.agents.runtime.inputs import read_files
from gavel.agents.runtime.work import Work
from gavel.agents.tools.rendered import markdown_of
from gavel.agents.tools.tables import shown_table
from gavel.agents.tools.tool import tool
from gavel.agents.workspace.outline import outline, under
from gavel.agents.workspace.task_files import Workspace
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK, is_safe_path

MAX_READ_CHARS = 4_000_000
READING_SECONDS = 3600
_LISTING_BYTES = 12_000
_MAX_LINKS = 40

LINE_END = r"(?:\r\n|\r(?!\n)|\n)"
_RENDERED = "[Shown as it was rendered. To edit it, get its Markdown with raw=true.]"
_AS_SEEN = "[Shown as a person sees it. To edit or parse it, get its own text with raw=true.]"


class SavedText(NamedTuple):
    """A text and the way that it was saved, to be saved that way again."""

    raw: str
    saved_as: Encoding = Encoding("utf-8")

    @classmethod
    def decode(cls, content: bytes) -> "SavedText | None":
        """None for a binary file. A byte that its encoding lacks is kept for saving."""
        try:
            encoding = encoding_of(content)
            return cls(content.decode(encoding.name, "surrogateescape"), encoding)
        except (UnreadableError, UnicodeDecodeError):
            return None

    @property
    def encoding(self) -> str:
        return self.saved_as.name

    @property
    def text(self) -> str:
        return re.sub("[\udc80-\udcff]", "\ufffd", with_newlines(self.raw))

    def with_line_ends(self, text: str) -> str:
        crlf = self.raw.count("\r\n")
        counts = {
            "\n": self.raw.count("\n") - crlf,
            "\r\n": crlf,
            "\r": self.raw.count("\r") - crlf,
        }
        usual = max(counts, key=counts.__getitem__)
        return text if usual == "\n" else re.sub(LINE_END, usual, text)

    def encode(self, raw: str) -> bytes:
        try:
            return raw.encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise InputError(
                f"The file is saved as {self.encoding}, which has no {raw[error.start]!a}."
            ) from None


def relative(path: str) -> str:
    normal = posixpath.normpath(path.replace("\\", "/"))
    if not is_safe_path(normal):
        raise InputError(f"{path!r} is not a path inside the task's folder. Use a relative one.")
    return normal


async def load_text(work: Work, path: str) -> SavedText | None:
    return await asyncio.to_thread(SavedText.decode, await work.workspace.read(path))


def folder_named(path: str) -> str:
    """Empty for the top."""
    return "" if path.strip("./") == "" and ".." not in path else relative(path)


async def followed(workspace: Workspace, path: str) -> str:
    """Where the path leads through a repository's links, which must stay inside it."""
    files, asked = workspace.files, path
    for _ in range(_MAX_LINKS):
        parts = (path := relative(path)).split("/")
        starts = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
        link = next((start for start in starts if start in files and files[start].mode == LINK), "")
        if not link:
            return path
        target = (await workspace.read(link)).decode(errors="replace")
        path = posixpath.normpath(
            posixpath.join(posixpath.dirname(link), target) + path[len(link) :]
        )
        if not is_safe_path(path):
            raise InputError(f"{link} is a link to {target}, outside the task's folder.")
    raise InputError(f"{asked} is a link that leads in a circle.")


def refuse_ignored(work: Work, path: str) -> None:
    """For a path that is not listed, though the model may have just seen it in the folder."""
    if work.workspace.is_ignored(path):
        raise InputError(f"{path} is ignored and no part of the work. Only a command can reach it.")


async def existing(work: Work, path: str) -> str:
    path = await followed(work.workspace, path)
    if path not in work.workspace.files:
        if under(work.workspace.files, path):
            raise InputError(f"{path} is a folder. Name a file in it.")
        refuse_ignored(work, path)
        near = await asyncio.to_thread(get_close_matches, path, list(work.workspace.files), 1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise InputError(f"There is no file {path}.{hint}")
    return path


@tool(effect="read")
async def list_files(work: Work, folder: str = ".") -> str:
    """List files, with sizes in bytes."""
    files = work.workspace.files

    def line(path: str) -> str:
        return f"{path} {'(a link)' if files[path].mode == LINK else files[path].size}"

    folder = (named := folder_named(folder)) and await followed(work.workspace, named)
    if not (paths := under(files, folder)):
        refuse_ignored(work, folder)
    return "\n".join(await asyncio.to_thread(outline, paths, _LISTING_BYTES, line)) or "No files."


@tool(effect="read", timeout_seconds=READING_SECONDS)
async def read_file(
    work: Work, path: str, first_line: int = 1, lines: int = 0, raw: bool = False, picture: int = 0
) -> str:
    """Read a text, document or picture. lines=0 reads to the end. raw gives the source of HTML,
    CSV or mail. picture=N shows a PDF's page N, or a document's [picture N]."""
    path = await existing(work, path)
    if not picture and (table := await shown_table(work, path, first_line, lines)):
        return table
    content = await work.workspace.read(path)
    if picture:
        from gavel.agents.documents.showing import to_show

        try:
            await asyncio.to_thread(to_show, content, picture)
        except UnreadableError as error:
            raise InputError(f"{path}: {error}.") from None
        return f"Picture {picture} of {path}."
    notes, text = await _shown(work, path, content, raw)
    part = await asyncio.to_thread(_part, text, max(first_line, 1), lines)
    return "\n\n".join((*filter(None, notes), part))


async def _shown(work: Work, path: str, content: bytes, raw: bool) -> tuple[list[str], str]:
    """Notes that go before any part of the text, and the text. Its author gets a file's source."""
    blob = work.workspace.files[path]
    if blob.markdown and (markdown := await markdown_of(work, path)):
        if raw:
            return [], markdown
        reading = (await read_files(work, {path: blob}))[path]
        return [reading.notes, _RENDERED], reading.text or markdown
    saved = await asyncio.to_thread(SavedText.decode, content)
    repository = work.brief.repository
    is_source = blob != work.workspace.inputs.get(path) or (
        repository and path not in repository.given
    )
    if not (saved and (raw or is_source or is_read_as_written(path, content))):
        reading = (await read_files(work, {path: blob}))[path]
        if saved and reading.passages and reading.passages[0].place.startswith("line"):
            return [reading.notes], saved.text  # it had no structure to show
        if reading.passages:
            return [reading.notes, _AS_SEEN if saved else ""], reading.text
        if is_picture(content):
            return [], f"{path} gives no text: {reading.problem}."
        if not saved:
            raise InputError(f"{path}: {reading.problem}.")
        return [f"[This is its source, since {reading.problem}.]"], saved.text
    return [Reading([], "", saved.saved_as.warnings).notes], saved.text


def _part(whole: str, first_line: int, lines: int) -> str:
    *before, rest = whole.split("\n", first_line - 1)
    if len(before) < first_line - 1:
        raise InputError(f"The file has only {len(before) + bool(rest)} lines.")
    text = "\n".join(rest.split("\n", lines)[:lines]) if lines > 0 else rest
    if len(text) <= MAX_READ_CHARS:
        return text or "(empty)"
    line = first_line + text.count("\n", 0, MAX_READ_CHARS)
    return (
        f"{text[:MAX_READ_CHARS]}\n[Cut in line {line}, at {MAX_READ_CHARS:,} of {len(text):,} "
        "characters. Go on with first_line.]"
    )
