"""A Python and the packages that a command is to find in it, gathered from several folders."""

import os
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from gavel.agents.sandbox.interpreter import Interpreter
from gavel.agents.sandbox.virtual_env import VirtualEnv, is_real, names_in, read_small

_MAX_SCRIPT_BYTES = 1 << 19


@dataclass(frozen=True)
class Installed:
    base: Path
    """The interpreter."""
    version: str
    sites: tuple[Path, ...] = ()
    """The folders of packages. Earlier ones win."""
    scripts: dict[str, bytes] = field(default_factory=dict)
    """Console scripts, without the line that names their interpreter."""
    programs: dict[str, Path] = field(default_factory=dict)
    data: tuple[Path, ...] = ()
    """Folders that packages expect beside `lib`."""
    readable: tuple[Path, ...] = ()
    has_system_sites: bool = False

    def under(self, venv: VirtualEnv) -> "Installed":
        """With the packages of another environment of the same Python on top."""
        scripts, programs = _commands(venv.folder / "bin")
        return replace(
            self,
            sites=(venv.site, *self.sites),
            scripts={n: s for n, s in self.scripts.items() if n not in programs} | scripts,
            programs={n: p for n, p in self.programs.items() if n not in scripts} | programs,
            data=(*self.data, *venv.data),
            # Not all of `bin`: people put keys into the script that activates it.
            readable=(*self.readable, venv.site, *venv.data, *programs.values()),
        )

    def find(self, module: str) -> Path | None:
        """Where a top-level module or package is installed."""
        places = (site / name for site in self.sites for name in (module, f"{module}.py"))
        return next(filter(os.path.lexists, places), None)

    def distributions(self) -> dict[str, Path]:
        """The folder of each one's metadata, by its name."""
        return {
            name.partition("-")[0].lower(): site / name
            for site in reversed(self.sites)
            for name in names_in(site)
            if name.endswith((".dist-info", ".egg-info"))
        }


def of_sandbox(interpreter: Interpreter) -> Installed:
    """Its other programs are on the sandbox's PATH as they are."""
    # Only a container's Python has no folder of packages that can be seen from here.
    if not (sites := interpreter.sites):
        return Installed(interpreter.base, interpreter.version, has_system_sites=True)
    folder = interpreter.executable.parent.resolve()
    scripts = _scripts(folder, folder.stat().st_mtime_ns)
    return Installed(interpreter.base, interpreter.version, sites, scripts)


def of_virtual_env(venv: VirtualEnv, base: Path) -> Installed:
    alone = Installed(base, venv.version, has_system_sites=venv.has_system_sites)
    return replace(alone, readable=tuple(venv.base_paths)).under(venv)


@lru_cache(maxsize=2)
def _scripts(folder: Path, changed_ns: int) -> dict[str, bytes]:
    return _commands(folder, scripts_only=True)[0]


def _commands(
    folder: Path, *, scripts_only: bool = False
) -> tuple[dict[str, bytes], dict[str, Path]]:
    scripts, programs = {}, {}
    for name in names_in(folder) if is_real(folder) else ():
        path = folder / name
        if (
            name.startswith(("python", "pypy", "𝜋thon"))
            or "activate" in name.lower()
            or path.is_symlink()
            or not (path.is_file() and os.access(path, os.X_OK))
        ):
            continue
        text = read_small(path) if path.stat().st_size <= _MAX_SCRIPT_BYTES else b""
        if (script := _script(text)) is not None:
            scripts[name] = script
        elif not scripts_only:
            programs[name] = path
    return scripts, programs


def _script(text: bytes) -> bytes | None:
    first, _, rest = text.partition(b"\n")
    # This is how installers name an interpreter whose path is long or has a space.
    if first == b"#!/bin/sh" and rest.startswith(b"'''exec' "):
        return rest.partition(b"\n' '''\n")[2]
    return rest if first.startswith(b"#!") and (b"python" in first or b"pypy" in first) else None
