"""What every back end shares: the caps, the queue, and the talk with the limiter."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar, NamedTuple

from gavel.agents.cores import usable_cores
from gavel.agents.sandbox import limiter
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.errors import InputError, UnavailableError

MAX_COMMAND_BYTES = 1024 * 1024
CORES = usable_cores()
_RUNNERS = ThreadPoolExecutor(CORES, thread_name_prefix="sandbox")


class Ran(NamedTuple):
    exit_code: int
    """Never 0 if a cap stopped the command."""
    output: str
    """stdout and stderr as they came, then a line that names the cap, if one stopped it."""


class Sandbox(ABC):
    name: ClassVar[str]
    _temp: Path | None = None
    """Where its own folders go, if not in the system's temporary one."""

    def __init__(self, config: SandboxConfig) -> None:
        self.config = config

    @abstractmethod
    def _launch(self, folder: Path, scratch: Path) -> list[str]:
        """The command line of a limiter that runs the shell script `scratch/command`, confined."""

    async def run(self, command: str, folder: Path) -> Ran:
        """Run a shell command in the folder. Nothing of it outlives the call, even cancelled."""
        lifeline, held = os.pipe()
        job = _RUNNERS.submit(self._run, command, folder, lifeline)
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
        lifeline, held = os.pipe()
        try:
            with tempfile.TemporaryDirectory(prefix="gavel-probe-", dir=self._temp) as folder:
                ran = self._run("python -S -c 'print(6 * 7)'", Path(folder), lifeline)
        finally:
            os.close(lifeline)
            os.close(held)
        if ran.exit_code or "42" not in ran.output.split():
            raise UnavailableError(ran.output.strip()[-300:] or f"exit code {ran.exit_code}")

    def _run(self, command: str, folder: Path, lifeline: int) -> Ran:
        script = command.encode(errors="replace")
        if len(script) > MAX_COMMAND_BYTES:
            raise InputError(f"A command may have at most {MAX_COMMAND_BYTES:,} bytes.")
        scratch = Path(tempfile.mkdtemp(prefix="gavel-run-", dir=self._temp)).resolve()
        try:
            (scratch / "command").write_bytes(script)
            (scratch / "tmp").mkdir()
            done = subprocess.run(
                self._launch(folder.resolve(), scratch),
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
        return self._read_report(done.stdout)

    def _read_report(self, report: bytes) -> Ran:
        head, _, body = report.partition(b"\n")
        code, cap = json.loads(head)
        output = body.decode(errors="replace")
        if cap is None:
            return Ran(code, output)
        setting = _SETTINGS[cap]
        limit = f"[sandbox] {setting} = {getattr(self.config, setting):g}"
        return Ran(code or 1, f"{output}\nStopped at the cap on {cap} ({limit}).".lstrip())

    def _order(self, argv: list[str], env: dict[str, str], folder: Path, scratch: Path) -> str:
        caps = self.config.model_dump(include=set(_SETTINGS.values()))
        order = limiter.Confined(argv, _ENVIRONMENT | env, str(folder), str(scratch), **caps)
        return json.dumps(order)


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

_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "USER": "sandbox",
    "NO_COLOR": "1",
    "MPLBACKEND": "Agg",
    # Numeric libraries start a thread for each core, which on a large machine passes the cap.
    "OMP_NUM_THREADS": str(min(CORES, 4)),
    "PYTHONUNBUFFERED": "1",
    # Cached bytecode would hide an edit that keeps a file's size and second.
    "PYTHONDONTWRITEBYTECODE": "1",
}
