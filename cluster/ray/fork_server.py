"""A private Ray's workers are forks of one process that has done their imports.

Most of a worker's start and of its memory is imported code, which forks share. The raylet runs
`worker_launcher` in place of each worker, and that hands the worker's command to this server.
"""

import gc
import marshal
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, NoReturn

from gavel.agents.specialists.stamps import stamps_of
from gavel.cluster.ray import worker_launcher

_REQUEST_SECONDS = 10
# Never a plugin, nor anything that starts a thread or reads the user's variables as it loads.
_SHARED = (
    "gavel.agents.memory.upkeep",
    "gavel.agents.specialists.catalog",
    "gavel.cluster.nodes.agent_node",
    "gavel.cluster.nodes.demand",
    "gavel.cluster.nodes.spare_heartbeat",
    "gavel.cluster.telemetry.market_gauges",
    "gavel.cluster.telemetry.market_watch",
    "genai_prices.data",
    "genai_prices.data_snapshot",
)


class _Worker(NamedTuple):
    arguments: list[str]
    """Ray's script, and its options."""
    environ: dict[str, str]


def start(scratch: Path) -> list[str]:
    """Call it before there is any thread. Returns what to put in front of a worker's command."""
    # On macOS, system libraries crash in a fork of a process that has used them.
    if sys.platform != "linux":
        return []
    address = str(scratch / "forks")
    listener = socket.create_server(address, family=socket.AF_UNIX)
    # The collector writes to each object that it visits, which would copy the page.
    gc.freeze()
    if os.fork() == 0:
        _become(_serve(listener))
    listener.close()
    return [sys.executable, "-I", "-S", worker_launcher.__file__, address]


def _serve(listener: socket.socket) -> _Worker:
    """Returns only in a fork."""
    from gavel.agents.specialists.plugin_code import package_folders

    with Path(os.devnull).open("rb") as empty:
        os.dup2(empty.fileno(), 0)
    for module in _SHARED:
        import_module(module)
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    stamps = stamps_of([*filter(None, files), *package_folders()])
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    while True:
        with listener.accept()[0] as launcher, suppress(OSError, EOFError):
            launcher.settimeout(_REQUEST_SECONDS)
            with launcher.makefile("rb") as request:
                worker = _plain_worker(*marshal.loads(request.read()))
            # After an upgrade, a fork would mix the old code with the new.
            if worker and stamps_of(stamps) == stamps:
                if os.fork() == 0:
                    listener.close()
                    return worker
                launcher.sendall(worker_launcher.FORKED)


def _plain_worker(command: list[str], environ: dict[str, str]) -> _Worker | None:
    """None for one that has packages of its own, and so another Python."""
    if any(word.startswith("--serialized-runtime-env-context") for word in command):
        return None
    for place, word in enumerate(command):
        if Path(word).name == "default_worker.py":
            return _Worker([w for w in command[place:] if w != "--language=PYTHON"], environ)
    return None


def _become(worker: _Worker) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # When a worker dies, the raylet ends the rest of its group.
    os.setpgid(0, 0)
    os.environ.clear()
    os.environ.update(worker.environ)
    sys.argv = worker.arguments
    runpy.run_path(sys.argv[0], run_name="__main__")
    sys.exit()
