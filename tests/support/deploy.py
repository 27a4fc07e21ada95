"""Helm and the other programs that the chart's and Compose's tests run."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pytest
import yaml

from gavel.cluster.nodes.processes import kill_tree
from support.waiting import blocking_until

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm/gavel"


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is missing. Run: make test-deploy")


def run(name, *args, stdin=None, kubeconfig=os.devnull, refused=False):
    """Its output, or if it must be refused, its error. The user's own cluster is never asked."""
    environ = os.environ | {"KUBECONFIG": str(kubeconfig)}
    command = [program(name), *map(str, args)]
    done = subprocess.run(command, input=stdin, env=environ, capture_output=True, text=True)
    assert bool(done.returncode) == refused, done.stdout + done.stderr
    return done.stderr if refused else done.stdout


def by_name(manifest):
    return {(d["kind"], d["metadata"]["name"]): d for d in yaml.safe_load_all(manifest) if d}


def rendered(values, *options):
    text = run("helm", "template", "gavel", CHART, "-f-", *options, stdin=yaml.dump(values))
    return by_name(text)


def keep_only_loopback():
    """Inside `in_own_network`."""
    run("ip", "link", "delete", "hub")


def answers(url, **options):
    try:
        return httpx2.get(url, trust_env=False, timeout=30, **options).status_code == 200
    except httpx2.TransportError:
        return False


def accepts(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


class Programs:
    def __init__(self, root, stack):
        self.root, self._stack, self._started = root, stack, []

    def start(self, name, command, environ=()):
        """It gets none of the test's environment, as in a container."""
        path = f"{Path(sys.executable).parent}:{os.defpath}"
        with (self.root / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=log,
                stderr=log,
                cwd=self.root,
                env={"PATH": path, "PYTHONUNBUFFERED": "1", **dict(environ)},
            )
        self._started.append(process)
        self._stack.callback(_end, process)
        return process

    def until(self, condition):
        """Fails at once if a program has ended."""

        def met():
            assert [p.args for p in self._started if p.poll() is not None] == []
            return condition()

        return blocking_until(met)

    def log(self, name):
        return (self.root / f"{name}.log").read_text()


def _end(process):
    if process.poll() is None:
        kill_tree(process.pid)
        process.kill()
    process.wait()


@contextmanager
def programs():
    # Short, since Ray puts sockets in it.
    with (
        tempfile.TemporaryDirectory(prefix="gv", ignore_cleanup_errors=True) as folder,
        ExitStack() as stack,
    ):
        try:
            yield Programs(Path(folder), stack)
        except BaseException:
            for log in Path(folder).glob("*.log"):
                print(f"--- {log.name}\n{log.read_text()[-3000:]}")
            raise


def finished(token, **task):
    """Run a goal of one task on the Gavel of this network namespace."""
    headers = {"Authorization": f"Bearer {token}"}
    goal = {"goal": "Answer.", "strategy": "solo", "tasks": [{"id": "a", **task}]}
    with httpx2.Client(headers=headers, trust_env=False, timeout=200) as http:
        url = "http://127.0.0.1:8400/v1/goals"
        id = http.post(url, json=goal).raise_for_status().json()["id"]
        return http.get(f"{url}/{id}?wait=180").raise_for_status().json()
