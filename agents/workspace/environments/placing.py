"""Puts into a task's folder what its environment has in the project's tree.

Landlock has no mounts, so these are links and small copies. A command has had the folder, so no
link that is found there is followed.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gavel.agents.sandbox.virtual_env import is_real, names_in

_MAX_COPIED_BYTES, _MAX_COPIED_FILES = 32 << 20, 2000
# Older than any source, so that a build tool makes it again. A zip file can hold no earlier date.
_LONG_AGO = (400_000_000, 400_000_000)
# Tools write these, and the user's may hold anything.
_NODE_CACHES = (".cache", ".vite", ".vite-temp", ".tmp")


def place(folder: Path, inside: Path, things: Mapping[str, Path], origins: Sequence[str]) -> None:
    """Only where there is nothing yet. Links to `origins` come to lead to the task's own files."""

    def link(source: Path, target: Path) -> None:
        leads_to = source.readlink() if source.is_symlink() else source
        for origin in origins if source.is_symlink() else ():
            if leads_to.is_relative_to(origin):
                leads_to = inside / leads_to.relative_to(origin)
                break
        target.symlink_to(leads_to)

    def link_each(source: Path, target: Path) -> None:
        """A workspace's links are at the top of node_modules, in a scope, or among its commands."""
        target.mkdir()
        for name in names_in(source):
            has_links = name.startswith("@") or name == ".bin"
            if name not in _NODE_CACHES:
                put = link_each if has_links and not (source / name).is_symlink() else link
                put(source / name, target / name)

    def copy(source: Path, target: Path) -> None:
        if source.is_symlink():
            link(source, target)
        elif source.is_dir():
            target.mkdir()
            for name in names_in(source):
                copy(source / name, target / name)
        elif source.is_file():
            shutil.copy(source, target)
            os.utime(target, _LONG_AGO)

    for path, source in things.items():
        target = folder / path
        if is_real(target.parent) and not os.path.lexists(target):
            is_modules = source.name == "node_modules" and not source.is_symlink()
            # The command then says what it lacks.
            with suppress(OSError, RecursionError):
                (link_each if is_modules else copy if _is_small(source) else link)(source, target)


def point(link: Path, target: Path) -> None:
    """Unless the task has made something of its own there."""
    with suppress(OSError):
        if link.is_symlink():
            link.unlink()
        link.symlink_to(target)


def _is_small(source: Path) -> bool:
    size, count = source.lstat().st_size, 0
    for parent, _, names in () if source.is_symlink() else os.walk(source):
        count += len(names)
        if count > _MAX_COPIED_FILES:
            return False
        size += sum(Path(parent, name).lstat().st_size for name in names)
    return size <= _MAX_COPIED_BYTES
