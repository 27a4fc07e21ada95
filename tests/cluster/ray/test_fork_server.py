"""The real server and launcher. The worker is a script that says how it was started."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec

import psutil
import pytest

from gavel.cluster.ray.fork_server import SHARED
from support.stack import survivors
from support.waiting import blocking_until

DRIVER = """
import json, pathlib, sys
import library
from gavel.cluster.ray import fork_server
{before}
print(json.dumps(fork_server.start(pathlib.Path.cwd())), flush=True)
sys.stdin.read()
"""
WORKER = """
import json, os, pathlib, subprocess, sys
facts = {
    "forked": "library" in sys.modules,
    "arguments": sys.argv[1:],
    "colour": os.environ["COLOUR"],
    "leads_group": os.getpgid(0) == os.getpid(),
    "child_status": subprocess.run(["false"]).returncode,
}
pathlib.Path("draft").write_text(json.dumps(facts))
os.rename("draft", "facts")
"""
ENVIRON = os.environ | {"RAY_AUTH_TOKEN": "a" * 64}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Workers are forked on Linux.")


@contextmanager
def driver(folder, before=""):
    (folder / "library.py").write_text("")
    (folder / "default_worker.py").write_text(WORKER)
    command = [sys.executable, "-c", DRIVER.format(before=before)]
    with subprocess.Popen(command, cwd=folder, env=ENVIRON, stdin=-1, stdout=-1) as process:
        yield process, json.loads(process.stdout.readline())


def test_a_worker_is_forked_only_when_that_is_the_same_as_starting_it(tmp_path):
    def start(*arguments, **variables):
        environ, facts = ENVIRON | {"COLOUR": "r\udcffd"} | variables, tmp_path / "facts"
        command = [*launcher, sys.executable, "default_worker.py", *arguments]
        subprocess.run(command, cwd=tmp_path, env=environ, check=True, process_group=0)
        blocking_until(facts.exists)
        said = json.loads(facts.read_text())
        facts.unlink()
        return said

    with driver(tmp_path) as (process, launcher):
        forked = start("--name=a b")
        assert forked["forked"]
        assert not start("--serialized-runtime-env-context={}")["forked"]
        assert not start(RAY_AUTH_TOKEN="b" * 64)["forked"]
        assert start()["forked"]

        (tmp_path / "library.py").write_text("UPGRADED = True")
        assert start("--name=a b") == forked | {"forked": False}

        started = psutil.Process(process.pid).children()
        assert started
        process.kill()
        blocking_until(lambda: not survivors(started))
        assert not start()["forked"]


def test_a_process_with_a_thread_is_not_forked(tmp_path):
    thread = "import threading; threading.Thread(target=sys.stdin.read).start()"
    with driver(tmp_path, thread) as (process, launcher):
        assert (launcher, psutil.Process(process.pid).children()) == ([], [])


def test_every_shared_module_exists():
    assert [name for name in SHARED if find_spec(name) is None] == []
