"""The paths that a goal's `protect` puts out of every task's reach."""

import posixpath
import unicodedata
from collections.abc import Iterable, Sequence
from glob import escape

from gavel.agents.workspace.task_files import Workspace
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK, Changes
from gavel.protocols.repository import protects

_MAX_HOPS, _MAX_NAMED = 8, 10


class Protection:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = set(map(_folded, patterns))
        self._links: set[str] = set()
        self._breached: list[str] = []

    async def follow_links(self, workspace: Workspace) -> None:
        """Also protect what a pattern names through a link, and the file behind a protected link.

        A folder behind one stays free: a test suite may well link to the code that it tests.
        """
        files = workspace.files
        links = [p for p, blob in files.items() if blob.mode == LINK]
        for _ in range(_MAX_HOPS):
            known = set(self._patterns)
            for link in links:
                name = _folded(link)
                through = [p[len(name) :] for p in known if f"{p}/".startswith(f"{name}/")]
                if through or self.covers(link):
                    leads_to = (await workspace.read(link)).decode(errors="replace")
                    target = posixpath.normpath(posixpath.join(posixpath.dirname(link), leads_to))
                    rests = [*through, *[""] * (target in files)]
                    self._patterns.update(escape(_folded(target)) + rest for rest in rests)
                    self._links.add(name)
            if self._patterns == known:
                return

    def covers(self, path: str) -> bool:
        return (name := _folded(path)) in self._links or protects(self._patterns, name)

    def refuse(self, path: str) -> None:
        """For a tool that is about to write, delete or move this file."""
        if self.covers(path):
            raise InputError(f"{path} is protected: no task may change, add or remove it.")

    def allowed(self, changes: Changes) -> Changes:
        """Those of an attempt's changes that may be kept. The others are its `failures`."""
        if not self._patterns:
            return changes
        barred = set(filter(self.covers, changes))
        # A link or a file in the place of a folder would lead elsewhere, or leave no room.
        above = _folders([*self._patterns, *(_folded(p) for p in barred if changes[p] is None)])
        barred.update(path for path, blob in changes.items() if blob and _folded(path) in above)
        self._breached = sorted(barred)
        return {path: blob for path, blob in changes.items() if path not in barred}

    @property
    def failures(self) -> list[str]:
        if not (paths := self._breached):
            return []
        more = f" and {len(paths) - _MAX_NAMED} more" * (len(paths) > _MAX_NAMED)
        return [
            f"The work changes what is protected: {', '.join(paths[:_MAX_NAMED])}{more}. That has "
            "been undone. Do the task without changing, adding or removing anything there."
        ]


def _folded(path: str) -> str:
    """On the user's disk, names that differ in case or in how an accent is encoded may be one."""
    return unicodedata.normalize("NFC", path).casefold()


def _folders(paths: Iterable[str]) -> set[str]:
    return {path[:at] for path in paths for at, char in enumerate(path) if char == "/"}
