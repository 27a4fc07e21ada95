"""What every back end shares: the caps, the queue, and the talk with the limiter."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from gavel.agents.cores import usable_cores
from gavel.agents.sandbox import limiter
from gavel.agents.sandbox.interpreter import Interpreter
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.errors import InputError, UnavailableError

MAX_COMMAND_BYTES = 1024 * 1024
CORES = usable_cores()
FOLDER, OWN = Path("/gavel-task"), Path("/gavel-run")
"""Where a back end that has mounts shows a command its folder and its scratch folder."""
PYTEST = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
"""pytest and what it needs are pure Python, so Gavel's copy runs where there is none."""

_RUNNERS = ThreadPoolExecutor(CORES, thread_name_prefix="sandbox")
# A build mostly waits for the network, and no command should wait for a build that is not its own.
_BUILDERS = ThreadPoolExecutor(max(CORES, 2), thread_name_prefix="build")


class Ran(NamedTuple):
    exit_code: int
    """Never 0 if a cap stopped the command."""
    output: str
    """stdout and stderr as they came, then a line that names the cap, if one stopped it."""


class Place(NamedTuple):
    real: Path
    inside: Path
    """As the command sees it."""


class Extras(NamedTuple):
    """What a command gets besides its folder and the sandbox's own Python."""

    readable: Sequence[Path] = ()
    """At their real paths."""
    prepare: Callable[[Place, Place], str] = lambda folder, own: ""
    """Is given the folder, and one that the command can only read and that goes with it.
    Returns shell commands to run first."""
    is_build: bool = False
    """It has the larger caps of a build."""
    has_network: bool = False


_NO_EXTRAS = Extras()


class Sandbox(ABC):
    name: ClassVar[str]
    has_mounts: ClassVar[bool] = True
    runs_own_programs: ClassVar[bool] = True
    """Whether programs and packages that were installed for this machine work in it."""
    interpreter: Interpreter
    _temp: Path | None = None
    """Where its own folders go, if not in the system's temporary one."""

    def __init__(self, config: SandboxConfig) -> None:
        self.config = config
        self.core = asyncio.Semaphore(CORES)
        """To hold while a command's folder is made, so that those in line have none yet."""

    @abstractmethod
    def _launch(self, folder: Path, scratch: Path, extras: Extras) -> list[str]:
        """The command line of a limiter that runs the shell script `scratch/command`, confined."""

    def inside(self, folder: Path) -> Path:
        """Where a command finds the folder that it runs in."""
        return FOLDER if self.has_mounts else folder

    def own_packages(self, names: Iterable[str]) -> list[Path]:
        """Gavel's copies of packages in pure Python, where they can be made readable."""
        origins = [Path(spec.origin) for spec in map(find_spec, names) if spec and spec.origin]
        return [(p.parent if p.name == "__init__.py" else p).resolve() for p in origins]

    async def run(self, command: str, folder: Path, extras: Extras = _NO_EXTRAS) -> Ran:
        """Run a shell command in the folder. Nothing of it outlives the call, even cancelled."""
        lifeline, held = os.pipe()
        threads = _BUILDERS if extras.is_build else _RUNNERS
        job = threads.submit(self._run, command, folder, extras, lifeline)
        job.add_done_callback(lambda _: os.close(lifeline))
        ended = asyncio.wrap_future(job)
        try:
            return await asyncio.shield(ended)
        finally:
            os.close(held)
            if not job.done() and not job.cancel():
                await asyncio.gather(ended, return_exceptions=True)

    def probe(self) -> None:
        """Raises `UnavailableError` unless Python really runs in this sandbox."""
        if "42" not in (output := self._try("python -S -c 'print(6 * 7)'")).split():
            raise UnavailableError(output.strip()[-300:] or "Python printed nothing")

    def _try(self, command: str) -> str:
        lifeline, held = os.pipe()
        try:
            with tempfile.TemporaryDirectory(prefix="gavel-probe-", dir=self._temp) as folder:
                ran = self._run(command, Path(folder), _NO_EXTRAS, lifeline)
        finally:
            os.close(lifeline)
            os.close(held)
        if ran.exit_code:
            raise UnavailableError(ran.output.strip()[-300:] or f"exit code {ran.exit_code}")
        return ran.output

    def _run(self, command: str, folder: Path, extras: Extras, lifeline: int) -> Ran:
        script = command.encode(errors="replace")
        if len(script) > MAX_COMMAND_BYTES:
            raise InputError(f"A command may have at most {MAX_COMMAND_BYTES:,} bytes.")
        scratch = Path(tempfile.mkdtemp(prefix="gavel-run-", dir=self._temp)).resolve()
        folder, own = folder.resolve(), Place(scratch, OWN if self.has_mounts else scratch)
        try:
            (scratch / "tmp").mkdir()
            if first := extras.prepare(Place(folder, self.inside(folder)), own):
                # In a file of their own, so that the command's lines keep their numbers.
                (scratch / "command-first").write_bytes(os.fsencode(first))
                script = b'. "$0-first"; ' + script
            (scratch / "command").write_bytes(script)
            done = subprocess.run(
                self._launch(folder, scratch, extras),
                stdin=lifeline,
                capture_output=True,
                start_new_session=True,
            )
        except OSError as error:
            raise UnavailableError(f"The {self.name} sandbox could not start: {error}") from None
        finally:
            limiter.remove_tree(scratch)
        if done.returncode or not done.stdout:
            said = done.stderr.decode(errors="replace").strip()[-300:] or "it was killed"
            raise UnavailableError(f"The {self.name} sandbox failed: {said}")
        return self._read_report(done.stdout, extras)

    def _read_report(self, report: bytes, extras: Extras) -> Ran:
        head, _, body = report.partition(b"\n")
        code, cap = json.loads(head)
        output = body.decode(errors="replace")
        if cap is None:
            return Ran(code, output)
        setting = _setting(_SETTINGS[cap], extras)
        limit = f"[sandbox] {setting} = {getattr(self.config, setting):g}"
        return Ran(code or 1, f"{output}\nStopped at the cap on {cap} ({limit}).".lstrip())

    def _caps(self, extras: Extras) -> dict[str, Any]:
        return {cap: getattr(self.config, _setting(cap, extras)) for cap in _SETTINGS.values()}

    def _order(
        self, argv: list[str], env: dict[str, str], folder: Path, scratch: Path, extras: Extras
    ) -> str:
        caps = self._caps(extras)
        # With these DuckDB keeps to the cap, and does not need /proc/self, which Landlock denies.
        room = {
            "SLURM_MEM_PER_NODE": str(caps["memory_mb"] * 3 // 4),
            "SLURM_CPUS_ON_NODE": _THREADS,
        }
        order = limiter.Confined(argv, _ENVIRONMENT | room | env, str(folder), str(scratch), **caps)
        return json.dumps(order)


def _setting(cap: str, extras: Extras) -> str:
    return _BUILD_SETTINGS.get(cap, cap) if extras.is_build else cap


def own_script(path: str) -> list[str]:
    """The command line for one of Gavel's scripts, deaf to the environment and quick to start."""
    return [sys.executable, "-I", "-S", "-B", path]


_SETTINGS = {
    "time": "timeout_seconds",
    "memory": "memory_mb",
    "processes": "processes",
    "file size": "file_mb",
    "disk": "disk_mb",
    "output": "output_kb",
}
_BUILD_SETTINGS = {"timeout_seconds": "setup_seconds", "file_mb": "setup_mb", "disk_mb": "setup_mb"}

# Numeric libraries start a thread for each core, which on a large machine passes the cap.
_THREADS = str(min(CORES, 4))
_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "USER": "sandbox",
    "NO_COLOR": "1",
    "MPLBACKEND": "Agg",
    # Under Landlock git would see these files, and fail to read them.
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "OMP_NUM_THREADS": _THREADS,
    "PYTHONUNBUFFERED": "1",
    # Cached bytecode would hide an edit that keeps a file's size and second.
    "PYTHONDONTWRITEBYTECODE": "1",
}
