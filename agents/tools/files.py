"""Tools for a task's files. They work on its listing, so no path or link can lead outside it."""

import asyncio
import codecs
import posixpath
import re
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from gavel.agents.documents.text import WIDE_MARKS, UnreadableError
from gavel.agents.runtime.work import Work
from gavel.agents.tools.tool import tool
from gavel.protocols.errors import InputError
from gavel.protocols.files import is_safe_path

MAX_READ_CHARS = 4_000_000

_MARKS = ((codecs.BOM_UTF8, "utf-8"), *WIDE_MARKS)
LINE_END = r"(?:\r\n|\r(?!\n)|\n)"


class SavedText(NamedTuple):
    """A text and the way that it was saved. Decoding and encoding give back the very bytes."""

    raw: str
    encoding: str = "utf-8"
    mark: bytes = b""

    @classmethod
    def decode(cls, content: bytes) -> "SavedText | None":
        """None for a binary file."""
        marked = [(mark, encoding) for mark, encoding in _MARKS if content.startswith(mark)]
        if content.startswith(b"%PDF-") or (not marked and b"\0" in content):
            return None
        for mark, encoding in marked[:1] or [(b"", e) for e in ("utf-8", "cp1252", "latin-1")]:
            with suppress(UnicodeDecodeError):
                return cls(content[len(mark) :].decode(encoding), encoding, mark)
        return None

    @property
    def text(self) -> str:
        return self.raw.replace("\r\n", "\n").replace("\r", "\n")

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
            return self.mark + raw.encode(self.encoding)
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


async def existing(work: Work, path: str) -> str:
    path = relative(path)
    if path not in work.workspace.files:
        near = await asyncio.to_thread(get_close_matches, path, list(work.workspace.files), 1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise InputError(f"There is no file {path}.{hint}")
    return path


@tool(effect="read")
async def list_files(work: Work, folder: str = ".") -> str:
    """List files, with sizes in bytes."""
    prefix = "" if folder.strip("./") == "" and ".." not in folder else f"{relative(folder)}/"
    files = sorted(work.workspace.files.items())
    lines = [f"{path} {blob.size}" for path, blob in files if path.startswith(prefix)]
    return "\n".join(lines) or "No files."


@tool(effect="read")
async def read_file(work: Work, path: str, first_line: int = 1, lines: int = 0) -> str:
    """Read a file. lines=0 reads to the end."""
    path = await existing(work, path)
    text = await asyncio.to_thread(_readable, path, await work.workspace.read(path))
    return await asyncio.to_thread(_part, text, max(first_line, 1), lines)


def _readable(path: str, content: bytes) -> str:
    if saved := SavedText.decode(content):
        return saved.text
    from gavel.agents.documents.passages import read_passages

    try:
        return "\n\n".join(f"({s.place})\n{s.text}" for s in read_passages(path, content))
    except UnreadableError as error:
        raise InputError(f"{path}: {error}.") from None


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
