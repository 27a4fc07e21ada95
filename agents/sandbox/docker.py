"""A container for each command, for macOS. The limiter runs inside it."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import platformdirs

from gavel.agents.sandbox import limiter
from gavel.agents.sandbox.interpreter import DESCRIBE, Interpreter, outermost
from gavel.agents.sandbox.sandbox import FOLDER, OWN, PYTEST, Extras, Sandbox
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.errors import UnavailableError

_LENT = Path("/gavel-packages")


class Docker(Sandbox):
    name = "docker"
    runs_own_programs = False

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
            self._packages = _copy_of(super().own_packages(PYTEST), self._temp)
        except OSError as error:
            raise UnavailableError(f"cannot write to {self._temp}: {error}") from None

    def probe(self) -> None:
        said = self._try(f"python -I -c {shlex.quote(DESCRIBE)}")
        try:
            executable, base, version, *_ = json.loads(said.splitlines()[-1])
        except (ValueError, TypeError, IndexError):
            raise UnavailableError(said.strip()[-300:] or "Python printed nothing") from None
        self.interpreter = Interpreter(Path(executable), Path(base), version)

    def own_packages(self, names: Iterable[str]) -> list[Path]:
        return sorted(_copy_of(super().own_packages(names), self._packages.parent).iterdir())

    def _launch(self, folder: Path, scratch: Path, extras: Extras) -> list[str]:
        caps = self._caps(extras)
        shutil.copyfile(limiter.__file__, scratch / "limiter.py")
        env = {"HOME": "/tmp", "PYTHONPATH": str(_LENT)}
        order = self._order(["/bin/sh", f"{OWN}/command"], env, FOLDER, Path("/tmp"), extras)
        options = [
            ("--rm", "--interactive", "--pull=never", "--log-driver=none"),
            () if extras.has_network else ("--network=none",),
            ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
            (f"--user={os.getuid()}:{os.getgid()}", "--env=GAVEL_IN_CONTAINER=1"),
            # Above the caps, so that the limiter is first and can say which one was passed.
            (f"--memory={2 * caps['memory_mb']}m", f"--pids-limit={2 * caps['processes']}"),
            (f"--tmpfs=/tmp:exec,size={caps['disk_mb']}m",),
            (_mount(folder, FOLDER), _mount(scratch, OWN) + ",readonly"),
            (_mount(self._packages, _LENT) + ",readonly",),
            [_mount(path, path) + ",readonly" for path in outermost(extras.readable)],
            ("--entrypoint=python", self.config.image, "-I", "-S", f"{OWN}/limiter.py", order),
        ]
        return [self._docker, "run", *(word for option in options for word in option)]


def _mount(source: Path, target: Path) -> str:
    """Docker reads this option as a row of CSV."""
    fields = (f"source={source}", f"target={target}")
    return ",".join(["--mount=type=bind", *('"' + f.replace('"', '""') + '"' for f in fields)])


def _copy_of(origins: Sequence[Path], root: Path) -> Path:
    """Made once for each installation of these packages."""
    stamp = crc32(repr([(path, path.stat().st_ctime_ns) for path in origins]).encode())
    if not (copy := root / f"packages-{stamp:08x}").exists():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            for path in origins:
                if path.is_dir():
                    shutil.copytree(path, draft / path.name)
                else:
                    shutil.copy(path, draft)
            # Another agent may have been first.
            with suppress(OSError):
                draft.rename(copy)
    return copy
