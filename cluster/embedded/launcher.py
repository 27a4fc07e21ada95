"""The daemon's child that runs commands for a pinned stack, so that they start at once."""

import subprocess
import sys
from pathlib import Path

from gavel.cluster.embedded.home import Home

# By name, since this package may not import it.
_MODULE = "gavel.cli.launcher"


class Launcher:
    """Commands work without it, so one that fails is left until the next `gavel up`."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._running: tuple[subprocess.Popen[bytes], Path] | None = None

    def start(self) -> None:
        if self._running:
            child, folder = self._running
            if child.poll() is None and folder.exists():
                return
            child.kill()
            child.wait()
        folder = self._home.make_scratch()
        command = [sys.executable, "-P", "-m", _MODULE, str(self._home.path), str(folder)]
        self._running = (subprocess.Popen(command, stdin=subprocess.DEVNULL), folder)
