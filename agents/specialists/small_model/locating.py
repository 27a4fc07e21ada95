"""A small model cannot search a repository, so code finds the files that its task is about."""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import aclosing
from pathlib import PurePosixPath

from gavel.agents.runtime.work import Work
from gavel.protocols.files import LINK

_MAX_FILE_BYTES = 2**20
_WORD = re.compile(rb"\w{3,}")
_DEFINED = re.compile(rb"(?:def|class|function|func|fn) (\w{3,})")


async def likeliest_first(work: Work, paths: Sequence[str]) -> list[str]:
    """By the rare words of the task that each has, above all in its path or as a definition."""
    brief, files = work.brief, work.workspace.files
    text = " ".join((brief.goal, brief.do, *(check.run or "" for check in brief.checks)))
    asked = set(_WORD.findall(text.lower().encode(errors="replace")))
    words: dict[str, list[tuple[int, bytes]]] = {}

    def note(batch: Iterable[tuple[str, bytes]]) -> None:
        for path, content in batch:
            lower, name = content.lower(), path.lower().encode(errors="replace")
            kinds = _WORD.findall(lower), _DEFINED.findall(lower), re.split(rb"[\W_]", name)
            words[path] = [(n, w) for n, kind in enumerate(kinds) for w in asked.intersection(kind)]

    read = [p for p in paths if files[p].mode != LINK and files[p].size <= _MAX_FILE_BYTES]
    async with aclosing(work.workspace.contents(read)) as batches:
        async for batch in batches:
            await asyncio.to_thread(note, batch)
    counts = Counter(word for found in words.values() for word in found)
    # An exact sum, since the order of a set differs from one agent to the next.
    return sorted(read, key=lambda p: (-math.fsum(1 / counts[word] for word in words[p]), p))


def ends_of(path: str) -> list[str]:
    """The ways in which a task may name it, such as `app.py` and `flask/app.py`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def place_of(path: str, files: Collection[str]) -> tuple[str, str]:
    """The folder from which a Python file is imported, and its package with a dot, if any."""
    folder, package = PurePosixPath(path).parent, ""
    while folder.name and f"{folder}/__init__.py" in files:
        folder, package = folder.parent, f"{folder.name}.{package}"
    return str(folder) * bool(folder.name), package
