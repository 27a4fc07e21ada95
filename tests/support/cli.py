"""The real `gavel` command, run in a folder and a home of its own, with no keys of the user's."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gavel.cluster.embedded.nats_binary import default_cache
from gavel.intake.trust import trust
from gavel.protocols.errors import InputError

_KEPT = ("PATH", "HOME", "LANG", "TMPDIR", "SSL_CERT_FILE", "HF_HOME", "HF_ENDPOINT")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


class Gavel:
    """`Gavel(tmp_path)("run", "goal.yaml", "--json").json`. Call `("down")` after an `up`."""

    def __init__(self, folder, **environ):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.environ = {name: os.environ[name] for name in _KEPT if name in os.environ}
        self.environ |= {"GAVEL_HOME": str(self.home), "GAVEL_CACHE": str(default_cache())}
        self.environ |= environ
        self.trusts = True
        """Whether the user has run `gavel trust` in the folder."""

    def write(self, name, content):
        """A dict is written as JSON, which is also YAML."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    def start(self, *words, environ=None, **streams):
        variables = self.environ | (environ or {})
        if self.trusts and (self.folder / "gavel.toml").exists():
            with suppress(InputError):
                trust(Path(variables.get("GAVEL_HOME", self.home)), self.folder.resolve())
        streams = {"stdin": subprocess.DEVNULL, "stdout": -1, "stderr": -1} | streams
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "gavel", *map(str, words)],
            cwd=self.folder,
            env=variables,
            encoding="utf-8",
            **streams,
        )

    def __call__(self, *words, environ=None, seconds=150):
        return finished(self.start(*words, environ=environ), seconds)


def finished(process, seconds=150):
    try:
        out, err = process.communicate(timeout=seconds)
    finally:
        process.kill()
    assert "Traceback" not in (err or ""), err
    return Ran(process.returncode, out, err)
