"""Runs in the sandbox, whenever a command starts Python. That may be an old one."""

from __future__ import annotations

import site
import sys
from importlib.machinery import ModuleSpec, PathFinder

_started = False


class _Only:
    """Finds some names in a folder, which thus comes first without hiding anything else."""

    def __init__(self, folder: str, names: list[str]) -> None:
        self._folder, self._names = folder, names

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        if not (spec := PathFinder.find_spec(name, [self._folder])):
            # The task has deleted it, and the installed copy must not stand in.
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec


def start(
    sites: list[str], origins: list[str], first: dict[str, list[str]], last: list[str]
) -> None:
    """`origins` are where the project lay when it was installed."""
    global _started
    if _started:
        return
    _started = True
    for folder, names in first.items():
        sys.path.append(folder + "/")
        sys.path_importer_cache[folder + "/"] = _Only(folder, names)
    before = {*sys.path, *sites}
    for folder in sites:
        site.addsitedir(folder)
    stale = tuple(origin + "/" for origin in origins)
    sys.path[:] = [p for p in sys.path if p in before or not (p + "/").startswith(stale)] + last
