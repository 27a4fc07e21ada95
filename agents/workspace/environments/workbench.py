"""Whether a command needs the workbench, so that no other waits for its download."""

import os
import posixpath
import re
from collections.abc import Collection
from pathlib import Path

from gavel.agents.sandbox.virtual_env import VirtualEnv, is_real, read_small, read_virtual_env
from gavel.agents.workspace.environments.description import WORKBENCH

_MAY_RUN_PYTHON = re.compile(r"python|pytest|\.py\b|\b(ba)?sh\b|\bmake\b|/")
_NAMED = re.compile(rf"\b({'|'.join(WORKBENCH)})\b")
_SCRIPTS = ("", ".py", ".sh", ".bash", ".mk")


def ready_made(version: str) -> VirtualEnv | None:
    """As an image has it, for nodes with no network."""
    folder = os.environ.get("GAVEL_WORKBENCH")
    venv = read_virtual_env(Path(folder)) if folder else None
    return venv if venv and venv.version == version else None


def named_in(command: str) -> set[str]:
    return set(_NAMED.findall(command))


def may_run_python(command: str) -> bool:
    return bool(_MAY_RUN_PYTHON.search(command))


def imported_in(folder: Path, files: Collection[str]) -> set[str]:
    scripts = filter(is_real, (folder / p for p in files if posixpath.splitext(p)[1] in _SCRIPTS))
    lines = (line for path in scripts for line in read_small(path).splitlines())
    return named_in(b" ".join(line for line in lines if b"import" in line).decode("latin-1"))


if __name__ == "__main__":
    print(*WORKBENCH.values())
