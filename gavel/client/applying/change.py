"""A goal's change to a repository, and the user's checkout that it is meant for."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gavel.agents.workspace.git import git
from gavel.agents.workspace.merging import Merged
from gavel.agents.workspace.patches import Listing, Read, Scratch, changed
from gavel.protocols import limits
from gavel.views.applied import Conflict, ConflictError
from gavel.views.files import Checkout

_MAX_NAMED = 20


@dataclass
class Change:
    id: str
    checkout: Checkout
    before: Listing
    after: Listing
    """All of the repository's files, as the goal found and left them."""
    read: Read
    scratch: Scratch
    root: Path

    def __post_init__(self) -> None:
        self.old, self.new = changed(self.before, self.after)
        self.paths = sorted(self.old.keys() | self.new.keys())

    def git(self, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes:
        """In the user's repository."""
        arguments, variables = (*self._without_hooks, *arguments), {**variables, "OFF": "false"}
        return git(self.root, *arguments, as_user=True, stdin=stdin, variables=variables)

    @cached_property
    def _without_hooks(self) -> list[str]:
        """Since git 2.54 a setting can define a hook. `-c` would split its name at any `=`."""
        keys = self.ask("config", "-z", "--name-only", "--list").split("\0")
        hooks = {key.rpartition(".")[0] for key in keys if key.startswith("hook.")} - {"hook"}
        return [f"--config-env={hook}.enabled=OFF" for hook in hooks]

    def ask(self, *arguments: str) -> str:
        """The answer of a command that may have none."""
        return os.fsdecode(git(self.root, *arguments, as_user=True, accept=(0, 1, 128))).strip()

    def find_commit(self, name: str) -> str:
        """Its id, if it is here."""
        return name and self.ask("rev-parse", "-q", "--verify", f"{name}^{{commit}}")

    def may_be_renamed(self, present: Iterable[str], sizes: Mapping[str, int]) -> list[str]:
        """Those of `sizes` that a changed file may have become, if it is no longer `present`."""
        missing = [self.old[path].size for path in self.old.keys() - set(present)]
        if not missing:
            return []
        # Git takes two files for one if half of the larger is the same.
        least, most = min(missing) // 2, min(2 * max(missing), limits.MAX_FILE_BYTES)
        known = self.before.keys() | self.new.keys()
        return [path for path, size in sizes.items() if least <= size <= most and path not in known]


def fields(said: bytes) -> list[str]:
    """What git wrote with `-z`."""
    return said.decode(errors="surrogateescape").split("\0")[:-1]


def is_text(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def conflicts_of(merged: Merged) -> list[Conflict]:
    return [
        Conflict(path=each.ours or each.path, cause=each.cause, lines=list(each.lines))
        for each in merged.conflicts
    ]


def refusal(lead: str, conflicts: Sequence[Conflict]) -> ConflictError:
    lines = [f"  {conflict}" for conflict in conflicts[:_MAX_NAMED]]
    lines += [f"  and {len(conflicts) - _MAX_NAMED:,} more"] * (len(conflicts) > _MAX_NAMED)
    return ConflictError("\n".join((f"{lead} Nothing was changed.", *lines)), list(conflicts))
