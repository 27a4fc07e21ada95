"""Reads a virtual environment without running it.

It may come from a repository, or from a build. So nothing that it says is believed: a path is
named here only if no link leads to it, or if it is a part of a real installation of Python.
"""

import os
import stat
from pathlib import Path
from typing import NamedTuple

_MAX_READ_BYTES = 1 << 20


class VirtualEnv(NamedTuple):
    folder: Path
    version: str
    """As in `lib/python3.12`."""
    base: Path | None
    """The Python that it was made with, if this machine has it."""
    has_system_sites: bool

    @property
    def site(self) -> Path:
        return self.folder / "lib" / self.version / "site-packages"

    @property
    def data(self) -> list[Path]:
        """What packages install elsewhere in it. `src` has those that pip has checked out."""
        return [p for name in ("share", "include", "src") if is_real(p := self.folder / name)]

    @property
    def base_paths(self) -> list[Path]:
        if self.base is None:
            return []
        parts = ("lib", "lib64", "include", "share/zoneinfo")
        return [self.base, *filter(is_real, (self.base.parents[1] / part for part in parts))]


def is_real(path: Path) -> bool:
    """Whether it exists, and no part of it is a link."""
    return os.path.realpath(path) == str(path) and os.access(path, os.F_OK)


def read_small(path: Path) -> bytes:
    """The start of a regular file. Nothing for a link, a pipe, or what cannot be read."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            return file.read(_MAX_READ_BYTES) if is_regular else b""
    except OSError:
        return b""


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(entry.name for entry in os.scandir(folder))
    except OSError:
        return []


def read_virtual_env(place: Path, project: Path | None = None) -> VirtualEnv | None:
    """A Python inside `project` is not accepted, since the folders around it would be read."""
    folder = Path(os.path.realpath(place))
    lines = os.fsdecode(read_small(folder / "pyvenv.cfg")).replace("\0", "").splitlines()
    settings = {k.strip().lower(): v.strip() for k, _, v in (s.partition("=") for s in lines)}
    if not settings.get("home"):
        return None
    found = [v for v in names_in(folder / "lib") if is_real(folder / "lib" / v / "site-packages")]
    # One that was made again with another Python keeps the folders of both.
    number = ".".join(settings.get("version_info", settings.get("version", "")).split(".")[:2])
    if not (versions := [v for v in found if v.removesuffix("t").endswith(number)] or found):
        return None
    base = _base(Path("/", settings["home"]), versions[0], project)
    has_system_sites = settings.get("include-system-site-packages", "").lower() == "true"
    return VirtualEnv(folder, versions[0], base, has_system_sites)


def _base(home: Path, version: str, project: Path | None) -> Path | None:
    for name in (version, "python3", "python"):
        program = Path(os.path.realpath(home / name))
        prefix = program.parent.parent
        if (
            program.parent.name == "bin"
            and program.name.startswith(("python", "pypy"))
            and os.access(program, os.X_OK)
            and any(is_real(prefix / lib / version / "os.py") for lib in ("lib", "lib64"))
            and not (project and prefix.is_relative_to(project))
        ):
            return program
    return None
