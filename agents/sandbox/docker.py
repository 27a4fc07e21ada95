"""A container for each command, for macOS. The limiter runs inside it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from zlib import crc32

import platformdirs

from gavel.agents.sandbox import limiter
from gavel.agents.sandbox.sandbox import Sandbox
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.errors import UnavailableError

_FOLDER, _OWN, _LENT = "/gavel-task", "/gavel-run", "/gavel-packages"
# pytest and what it needs are pure Python, so Gavel's copy runs in an image that has none.
_PYTEST = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")


class Docker(Sandbox):
    name = "docker"

    def __init__(self, config: SandboxConfig) -> None:
        super().__init__(config)
        if not (docker := shutil.which("docker")):
            raise UnavailableError("docker is not on PATH")
        self._docker = docker
        # Not `image inspect`: an idle Docker Desktop denies having any image until one is run.
        try:
            asked = subprocess.run([docker, "version"], capture_output=True, text=True, timeout=30)
        except (OSError, subprocess.TimeoutExpired):
            raise UnavailableError("docker does not answer") from None
        if asked.returncode:
            raise UnavailableError(asked.stderr.strip()[-300:])
        # On a Mac Docker runs in a virtual machine, which under Colima sees only the home folder.
        self._temp = platformdirs.user_cache_path("gavel") / "sandbox"
        try:
            self._packages = _copy_of_pytest(self._temp)
        except OSError as error:
            raise UnavailableError(f"cannot write to {self._temp}: {error}") from None

    def _launch(self, folder: Path, scratch: Path) -> list[str]:
        caps = self.config
        shutil.copyfile(limiter.__file__, scratch / "limiter.py")
        env = {"HOME": "/tmp", "PYTHONPATH": _LENT}
        order = self._order(["/bin/sh", f"{_OWN}/command"], env, Path(_FOLDER), Path("/tmp"))
        options = [
            ("--rm", "--interactive", "--pull=never", "--log-driver=none", "--network=none"),
            ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
            (f"--user={os.getuid()}:{os.getgid()}", "--env=GAVEL_IN_CONTAINER=1"),
            # Above the caps, so that the limiter is first and can say which one was passed.
            (f"--memory={2 * caps.memory_mb}m", f"--pids-limit={2 * caps.processes}"),
            (f"--tmpfs=/tmp:exec,size={caps.disk_mb}m",),
            (_mount(folder, _FOLDER), _mount(scratch, _OWN) + ",readonly"),
            (_mount(self._packages, _LENT) + ",readonly",),
            ("--entrypoint=python", caps.image, "-I", "-S", f"{_OWN}/limiter.py", order),
        ]
        return [self._docker, "run", *(word for option in options for word in option)]


def _mount(source: Path, target: str) -> str:
    """Docker reads this option as a row of CSV."""
    quoted = str(source).replace('"', '""')
    return f'--mount=type=bind,"source={quoted}",target={target}'


def _copy_of_pytest(root: Path) -> Path:
    """Made once for each installation of it."""
    origins = [Path(spec.origin) for spec in map(find_spec, _PYTEST) if spec and spec.origin]
    stamp = crc32(repr([(path, path.stat().st_ctime_ns) for path in origins]).encode())
    if not (copy := root / f"packages-{stamp:08x}").exists():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            for path in origins:
                if path.name == "__init__.py":
                    shutil.copytree(path.parent, draft / path.parent.name)
                else:
                    shutil.copy(path, draft)
            # Another agent may have been first.
            with suppress(OSError):
                draft.rename(copy)
    return copy
