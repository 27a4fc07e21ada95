"""The tool that finds lines in a task's files."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import aclosing
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from gavel.agents.imports import import_in_thread
from gavel.agents.runtime.work import Work
from gavel.agents.tools.files import (
    READING_SECONDS,
    SavedText,
    folder_named,
    followed,
    refuse_ignored,
)
from gavel.agents.tools.tool import tool
from gavel.agents.workspace.outline import under
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK
from gavel.protocols.run_checks import named

if TYPE_CHECKING:
    # Unlike `re`, it lets other threads run, and can be given a timeout.
    from regex import Pattern

_MAX_FILE_BYTES = 10 * 2**20
_MAX_SHOWN_BYTES, _MAX_LINE_CHARS, _MAX_CONTEXT, _MAX_NAMED = 12_000, 240, 20, 20
_MATCH_SECONDS = 20.0


@tool(effect="read", timeout_seconds=READING_SECONDS)
async def search_files(work: Work, pattern: str, path: str = ".", context: int = 0) -> str:
    """Find lines by regex. path is a file, folder or glob (*.py). context adds lines around."""
    files = work.workspace.files
    if not (paths := [p for p in await _chosen(work, path) if files[p].mode != LINK]):
        refuse_ignored(work, folder_named(path))
        raise InputError(f"No file is named {path}, lies in it or matches it.")
    regex = await import_in_thread("regex")
    try:
        search = _Search(work, regex.compile(pattern, regex.MULTILINE), context)
    except (regex.error, RecursionError) as error:
        raise InputError(f"The pattern is no regex: {error}. Put \\ before a sign.") from None
    large = [p for p in paths if files[p].size > _MAX_FILE_BYTES]
    small = [p for p in paths if 0 < files[p].size <= _MAX_FILE_BYTES]
    async with aclosing(work.workspace.contents(small)) as batches:
        async for batch in batches:
            await asyncio.to_thread(search.go_through, batch)
    lines = search.lines or [f"Nothing matches in {len(small):,} files."]
    if search.more:
        counts = [f"{p} ({count})" for p, count in search.more.items()]
        total = sum(search.more.values())
        lines += [f"[{total:,} more lines match, in {named(counts, _MAX_NAMED)}.]"]
    if large:
        lines += [f"[Too large to search here, so use code: {named(large, _MAX_NAMED)}.]"]
    return "\n".join(lines)


async def _chosen(work: Work, path: str) -> list[str]:
    files, name = work.workspace.files, folder_named(path)
    if found := under(files, name and await followed(work.workspace, name)):
        return found
    # As in a .gitignore, a name with no folder may lie in any, and ** may stand for none.
    globs = {name, name.replace("**/", ""), name if "/" in name else f"*/{name}"}
    return sorted(p for p in files if any(fnmatchcase(p, glob) for glob in globs))


class _Search:
    def __init__(self, work: Work, pattern: "Pattern[str]", context: int) -> None:
        self._work, self._pattern = work, pattern
        self._context = min(max(context, 0), _MAX_CONTEXT)
        self.lines: list[str] = []
        self.more: dict[str, int] = {}
        """By file, how many matching lines did not fit."""
        self._room, self._seconds = _MAX_SHOWN_BYTES, _MATCH_SECONDS

    def go_through(self, files: Iterable[tuple[str, bytes]]) -> None:
        for path, content in files:
            try:
                saved: SavedText | None = SavedText(content.decode("utf-8-sig"))
            except UnicodeDecodeError:
                saved = SavedText.decode(content)
            if saved and "\0" not in saved.raw and self._hits(text := saved.text):
                # Before lines are cut, and so that no pattern can spell out a secret.
                self._show(path, self._work.redact.by_line(text))

    def _hits(self, text: str) -> dict[int, int]:
        """For each line that matches, from 0, where in it the first match begins."""
        hits, line, start, began = dict[int, int](), 0, 0, time.process_time()
        try:
            for match in self._pattern.finditer(text, concurrent=True, timeout=self._seconds):
                line += text.count("\n", start, start := match.start())
                if line not in hits and start < len(text):
                    hits[line] = start - text.rfind("\n", 0, start) - 1
        except TimeoutError:
            raise InputError("The pattern takes too long to match. Make it simpler.") from None
        self._seconds = max(self._seconds - (time.process_time() - began), 1)
        return hits

    def _show(self, path: str, text: str) -> None:
        lines, hits, shown = text.removesuffix("\n").split("\n"), self._hits(text), 0
        for hit in hits:
            if self._room <= 0:
                self.more[path] = self.more.get(path, 0) + 1
                continue
            end = min(hit + self._context + 1, len(lines))
            for number in range(max(hit - self._context, shown), end):
                sign, part = (
                    ":" if number in hits else "-",
                    _cut(lines[number], hits.get(number, 0)),
                )
                self.lines.append(f"{path}{sign}{number + 1}{sign}{part}")
                self._room -= len(self.lines[-1]) + 1
            shown = end


def _cut(line: str, around: int) -> str:
    start = max(min(around - _MAX_LINE_CHARS // 2, len(line) - _MAX_LINE_CHARS), 0)
    end = start + _MAX_LINE_CHARS
    return "[…]" * (start > 0) + line[start:end] + "[…]" * (end < len(line))
