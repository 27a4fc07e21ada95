"""A container for each command, for macOS. The limiter runs inside it."""

import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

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
        self._path = self._image_path()

    def _image_path(self) -> str:
        """The image's own PATH, which is where its Python is."""
        form = "{{range .Config.Env}}{{println .}}{{end}}"
        argv = [self._docker, "image", "inspect", "--format", form, self.config.image]
        try:
            asked = subprocess.run(argv, capture_output=True, text=True, timeout=10)
        except (OSError, subprocess.TimeoutExpired):
            raise UnavailableError("docker does not answer") from None
        if asked.returncode:
            raise UnavailableError(asked.stderr.strip()[-300:])
        paths = (line[5:] for line in asked.stdout.splitlines() if line.startswith("PATH="))
        return next(paths, "/usr/local/bin:/usr/bin:/bin")

    def _launch(self, folder: Path, scratch: Path) -> list[str]:
        caps = self.config
        shutil.copyfile(limiter.__file__, scratch / "limiter.py")
        env = {"PATH": self._path, "HOME": "/tmp", "PYTHONPATH": _LENT}
        order = self._order(["/bin/sh", f"{_OWN}/command"], env, Path(_FOLDER), Path("/tmp"))
        options = [
            ("--rm", "--interactive", "--pull=never", "--log-driver=none", "--network=none"),
            ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
            (f"--user={os.getuid()}:{os.getgid()}", "--env=GAVEL_IN_CONTAINER=1"),
            # Above the caps, so that the limiter is first and can say which one was passed.
            (f"--memory={2 * caps.memory_mb}m", f"--pids-limit={2 * caps.processes}"),
            (f"--tmpfs=/tmp:exec,size={caps.disk_mb}m",),
            (_mount(folder, _FOLDER), _mount(scratch, _OWN) + ",readonly"),
            [_mount(path, f"{_LENT}/{path.name}") + ",readonly" for path in _pytest_paths()],
            ("--entrypoint=python", caps.image, "-I", "-S", f"{_OWN}/limiter.py", order),
        ]
        return [self._docker, "run", *(word for option in options for word in option)]


def _mount(source: Path, target: str) -> str:
    """Docker reads this option as a row of CSV."""
    quoted = str(source).replace('"', '""')
    return f'--mount=type=bind,"source={quoted}",target={target}'


def _pytest_paths() -> list[Path]:
    origins = [Path(spec.origin) for spec in map(find_spec, _PYTEST) if spec and spec.origin]
    return [path.parent if path.name == "__init__.py" else path for path in origins]
