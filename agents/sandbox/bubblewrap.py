"""Namespaces: the command gets a file system, a network and a process table of its own."""

import shutil
from pathlib import Path

from gavel.agents.sandbox import limiter, seccomp
from gavel.agents.sandbox.interpreter import Interpreter, outermost
from gavel.agents.sandbox.sandbox import FOLDER, OWN, Extras, Sandbox, own_script
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.errors import UnavailableError


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    def __init__(self, config: SandboxConfig, interpreter: Interpreter) -> None:
        super().__init__(config)
        if not (bwrap := shutil.which("bwrap")):
            raise UnavailableError("bwrap is not on PATH")
        self._bwrap = bwrap
        self.interpreter = interpreter

    def _launch(self, folder: Path, scratch: Path, extras: Extras) -> list[str]:
        self.interpreter.write_commands(scratch / "bin")
        (scratch / "filter").write_bytes(seccomp.for_namespaces(extras.has_network))
        (scratch / "hosts").write_text("127.0.0.1 localhost sandbox\n")
        (scratch / "shm").mkdir()
        readable = outermost((*self.interpreter.readable, *extras.readable))
        options = [
            ("--unshare-all", "--die-with-parent", "--new-session", "--hostname", "sandbox"),
            ("--cap-drop", "ALL", "--seccomp", "3"),
            ("--proc", "/proc", "--dev", "/dev"),
            ("--bind", scratch / "tmp", "/tmp", "--bind", scratch / "shm", "/dev/shm"),
            *(("--ro-bind", path, path) for path in readable),
            ("--share-net",)
            if extras.has_network
            else ("--ro-bind", scratch / "hosts", "/etc/hosts"),
            ("--ro-bind", scratch, OWN, "--bind", folder, FOLDER, "--chdir", FOLDER),
            # What stays writable in memory would escape the caps.
            *(("--remount-ro", path) for path in ("/proc", "/dev", "/")),
        ]
        argv = [
            *("/bin/sh", "-c", 'exec "$@" 3<"$0"', str(scratch / "filter"), self._bwrap),
            *(str(word) for option in options for word in option),
            *("/bin/sh", f"{OWN}/command"),
        ]
        env = self.interpreter.environment(OWN / "bin", Path("/tmp"))
        return [*own_script(limiter.__file__), self._order(argv, env, folder, scratch, extras)]
