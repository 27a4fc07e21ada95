"""What a sandbox on Linux may read: the system's programs, and one Python with its packages."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gavel.agents.sandbox.virtual_env import read_virtual_env
from gavel.protocols.errors import UnavailableError

# Not all of /usr or /etc: projects live in /usr/src, and credentials in /etc.
_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_ETC = (
    *("alternatives", "ld.so.cache", "localtime", "fonts", "mime.types"),
    # Under Landlock, pip and Node.js see these and fail unless they can read them.
    *("os-release", "debian_version", "ssl/openssl.cnf", "pki/tls/openssl.cnf", "crypto-policies"),
)
_SYSTEM = (
    *(f"{top}/{part}" for top in ("", "/usr", "/usr/local") for part in _PARTS[:5]),
    *(f"{top}/{part}" for top in ("/usr", "/usr/local") for part in _PARTS[5:]),
    *(f"/etc/{name}" for name in _ETC),
)
# Not a whole prefix either: `python -m venv .` makes the project itself one.
_PREFIX_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg", "share/zoneinfo")

DESCRIBE = """
import json, os, site, sys
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
sites = [path for path in sys.path if path in user + site.getsitepackages()]
base = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
version = os.path.basename(os.path.dirname(os.__file__))
prefixes = [sys.prefix, sys.base_prefix, sys.base_exec_prefix]
facts = [sys.executable, base, version, prefixes, sites, site.USER_BASE if user else None]
print("\\n" + json.dumps(facts))
"""


class Interpreter(NamedTuple):
    executable: Path
    base: Path
    """The same Python, outside any virtual environment."""
    version: str
    """As in `lib/python3.12`."""
    sites: tuple[Path, ...] = ()
    """The folders of its packages, in the order in which it looks there."""
    readable: tuple[Path, ...] = ()
    """The system's paths too. None lies under another."""
    user_base: str | None = None

    def write_commands(self, folder: Path) -> None:
        """Make it `python` and `python3`. A link would lose its virtual environment."""
        folder.mkdir()
        for name in ("python", "python3"):
            (folder / name).write_text(
                f'#!/bin/sh\nexec {shlex.quote(str(self.executable))} "$@"\n'
            )
            (folder / name).chmod(0o755)

    def environment(self, commands: Path, tmp: Path) -> dict[str, str]:
        path = f"{commands}:{self.executable.parent}:/usr/local/bin:/usr/bin:/bin"
        user = {"PYTHONUSERBASE": self.user_base} if self.user_base else {}
        return {"PATH": path, "HOME": str(tmp), "TMPDIR": str(tmp), **user}


def find_interpreter(chosen: str | None) -> Interpreter:
    named = Path(chosen or sys.executable).expanduser()
    command = shutil.which(named / "bin" / "python" if named.is_dir() else named)
    fix = "Set [sandbox] python to a Python interpreter or a virtual environment."
    if command is None:
        raise UnavailableError(f"There is no program {named}. {fix}")
    program = Path(command).absolute()
    # A chosen virtual environment may be a project's, whose .pth files must not run out here.
    venv = read_virtual_env(program.parents[1]) if chosen else None
    asked = venv.base if venv and venv.base else program
    try:
        # With -c the current folder comes first on the path, and it may hold a json.py.
        said = subprocess.run(
            [str(asked), "-E", "-c", "import sys; del sys.path[0]" + DESCRIBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        ).stdout.splitlines()[-1]
        executable, base, version, prefixes, sites, user_base = json.loads(said)
    except (OSError, ValueError, TypeError, IndexError, subprocess.TimeoutExpired):
        raise UnavailableError(f"{named} does not run as Python 3. {fix}") from None
    if venv and venv.base:
        executable, prefixes = program, [program.parents[1], *prefixes]
        sites = [venv.site, *(sites if venv.has_system_sites else ())]
    paths = [
        *map(Path, (*_SYSTEM, *sites, base)),
        *Path("/etc").glob("python3*"),
        *(Path(prefix, part) for prefix in prefixes for part in _PREFIX_PARTS),
        Path(prefixes[-1], "include"),
        *_link_chain(Path(executable)),
    ]
    return Interpreter(
        Path(executable), Path(base), version, tuple(map(Path, sites)), outermost(paths), user_base
    )


def _link_chain(path: Path) -> list[Path]:
    chain = [path, path.resolve()]
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent / path.readlink()))
        chain.append(path)
    return chain


def outermost(paths: Iterable[Path]) -> tuple[Path, ...]:
    """Of those that exist."""
    found = {path for path in paths if os.access(path, os.F_OK)}
    return tuple(sorted(path for path in found if found.isdisjoint(path.parents)))
