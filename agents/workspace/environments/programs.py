"""Programs that projects need, and that people install outside the system's folders."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

_NODES = ("npm", "npx", "corepack", "yarn", "pnpm")
# conda's OpenSSL keeps these in its prefix, and Node.js fails if it sees one that it cannot read.
_OPENSSL = ("openssl.cnf", "cacert.pem", "cert.pem")
_SYSTEM = (Path("/usr/bin"), Path("/usr/local/bin"))


def machine_programs() -> tuple[dict[str, Path], list[Path]]:
    """Each by its name, and what must be readable for them."""
    programs: dict[str, Path] = {}
    readable = []
    for name in ("uv", "node", "git"):
        path = f"{os.environ.get('PATH', os.defpath)}:{Path(sys.executable).parent}"
        found = Path(shutil.which(name, path=path) or "").resolve()
        # Anything else is a version manager's stand-in, or a link in a project's own folder.
        if found.name == name and found.is_file() and found.parent not in _SYSTEM:
            programs[name] = found
    if node := programs.get("node"):
        modules = node.parents[1] / "lib/node_modules"
        commands = {name: node.with_name(name).resolve() for name in _NODES}
        programs |= {name: path for name, path in commands.items() if path.is_relative_to(modules)}
        readable += [modules, node.parents[1] / "include/node", *_libraries(node)]
    if git := programs.get("git"):
        helpers, shared = (git.parents[1] / part / "git-core" for part in ("libexec", "share"))
        readable += [helpers, shared, *_libraries(git, helpers / "git-remote-http")]
    for program in filter(None, (node, git)):
        readable += [program.parents[1] / "ssl" / name for name in _OPENSSL]
    return programs, [*programs.values(), *readable]


def _libraries(*programs: Path) -> list[Path]:
    """Only those that they load: each is a mount, and a conda prefix can hold a thousand."""
    listed = subprocess.run(["ldd", *programs], capture_output=True).stdout
    paths = re.findall(rb"=> (/.+) \(0x", listed)
    return [Path(os.path.normpath(os.fsdecode(path))) for path in paths]
