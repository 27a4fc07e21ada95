"""The paths that a goal's `protect` puts out of every task's reach."""

import posixpath
import unicodedata
from collections.abc import Sequence
from glob import escape

from gavel.agents.workspace.listing import folders_of
from gavel.agents.workspace.task_files import Workspace
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK, Changes
from gavel.protocols.repository import protects
from gavel.protocols.run_checks import named

_MAX_HOPS = 8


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
        gone = (_folded(path) for path in barred if changes[path] is None)
        above = {folder for path in (*self._patterns, *gone) for folder in folders_of(path)}
        barred.update(path for path, blob in changes.items() if blob and _folded(path) in above)
        self._breached = sorted(barred)
        return {path: blob for path, blob in changes.items() if path not in barred}

    @property
    def failures(self) -> list[str]:
        if not self._breached:
            return []
        return [
            f"The work changes what is protected: {named(self._breached)}. That has "
            "been undone. Do the task without changing, adding or removing anything there."
        ]


def _folded(path: str) -> str:
    """On the user's disk, names that differ in case or in how an accent is encoded may be one."""
    return unicodedata.normalize("NFC", path).casefold()
