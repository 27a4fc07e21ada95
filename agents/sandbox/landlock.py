"""Landlock with seccomp, for where user namespaces are denied, as in a pod."""

import json
import os
from pathlib import Path

from gavel.agents.sandbox import confine, limiter, seccomp
from gavel.agents.sandbox.interpreter import Interpreter
from gavel.agents.sandbox.sandbox import Extras, Sandbox, own_script
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.errors import UnavailableError

_READABLE = (
    *("/dev/zero", "/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo"),
    "/etc/hosts",  # Some test runners do not start unless they can look up localhost.
)
_PYTEST_CONFIGS = (
    *("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)
# Node.js throws if it cannot read /proc/self/stat for this, and Vitest then never ends.
_NODE_MEMORY = """
process.memoryUsage = () => {
  const heap = require("v8").getHeapStatistics();
  return {rss: heap.total_physical_size, heapTotal: heap.total_heap_size,
    heapUsed: heap.used_heap_size, external: heap.external_memory, arrayBuffers: 0};
};
process.memoryUsage.rss = () => process.memoryUsage().rss;
"""


class Landlock(Sandbox):
    name = "landlock"
    has_mounts = False

    def __init__(self, config: SandboxConfig, interpreter: Interpreter) -> None:
        super().__init__(config)
        try:
            version = confine.landlock_version()
        except OSError as error:
            raise UnavailableError(f"the kernel does not offer it ({error.strerror})") from None
        self.interpreter = interpreter
        self._signals_are_scoped = version >= confine.SCOPES_SINCE

    def _launch(self, folder: Path, scratch: Path, extras: Extras) -> list[str]:
        self.interpreter.write_commands(scratch / "bin")
        watched, unwatched = seccomp.for_landlock(self._signals_are_scoped, extras.has_network)
        readable = (*self.interpreter.readable, *extras.readable, *_READABLE, scratch)
        confinement = confine.Confinement(
            readable=list(map(str, readable)),
            writable=[str(folder), str(scratch / "tmp"), os.devnull],
            filter_hex=watched.hex(),
            unwatched_filter_hex=unwatched.hex(),
            argv=["/bin/sh", str(scratch / "command")],
        )
        argv = [*own_script(confine.__file__), json.dumps(confinement)]
        env = self.interpreter.environment(scratch / "bin", scratch / "tmp")
        (node := scratch / "memory.cjs").write_text(_NODE_MEMORY)
        env |= _pytest_options(folder)
        env["NODE_OPTIONS"] = f"--require={json.dumps(str(node), ensure_ascii=False)}"
        return [*own_script(limiter.__file__), self._order(argv, env, folder, scratch, extras)]


def _pytest_options(folder: Path) -> dict[str, str]:
    """pytest looks upwards for settings, and fails on a file that it sees but cannot read."""
    above = (parent / name for parent in folder.parents for name in (*_PYTEST_CONFIGS, "setup.py"))
    if not any(os.access(path, os.F_OK) for path in above):
        return {}
    for name in _PYTEST_CONFIGS:
        path = folder / name
        if (
            not path.is_symlink()
            and path.is_file()
            and b"pytest" in name.encode() + path.read_bytes()
        ):
            return {"PYTEST_ADDOPTS": f"-c {name}"}
    return {"PYTEST_ADDOPTS": f"-c {os.devnull} --rootdir=. --confcutdir=."}
