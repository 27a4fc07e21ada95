"""A real Ray cluster whose nodes are network namespaces on a bridge, with no route out.

The head, NATS and the test share the bridge's address. A worker has processes of its own, and an
empty folder where the others have `root`, so it shares no file of Gavel's with them.
"""

import ast
import functools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from gavel.cluster.nodes.processes import kill_tree
from support.waiting import blocking_until

HUB = "10.77.0.1"
RAY = f"{HUB}:6379"
_INSIDE = "GAVEL_TEST_NAMESPACE"
_UNSHARE = ("unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child")
_RAY_START = (
    *(str(Path(sys.executable).with_name("ray")), "start", "--block", "--disable-usage-stats"),
    "--object-store-memory=80000000",
)


def in_own_network(test):
    """Run the test again in new namespaces. Every process in them ends with it."""

    @functools.wraps(test)
    def outside(*args, **fixtures):
        if _INSIDE in os.environ:
            _ip("link set lo up", "link add name hub type bridge", "link set hub up")
            _ip(f"addr add {HUB}/24 dev hub")
            return test(*args, **fixtures)
        unshare = (*_UNSHARE, "--user", "--map-root-user")
        if not shutil.which("ip") or subprocess.run([*unshare, "true"]).returncode:
            pytest.fail("This needs `ip`, and the right to make user and network namespaces.")
        from support.nats import nats_binary, recent_nats_binary

        nats_binary(), recent_nats_binary()
        id = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        # The shell is process 1, which reaps the orphans.
        command = ("sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-m", "pytest", "-qs")
        done = subprocess.run(
            [*unshare, *command, "-m", "deploy", id], env=os.environ | {_INSIDE: "1"}
        )
        assert done.returncode == 0
        return None

    return outside


def _ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HUB, port)) == 0


class RayCluster:
    def __init__(self, root):
        self.root = root
        self._nodes = {}
        self._links = {}
        self._addresses = {}
        self._made = 0
        (root / "home").mkdir()
        # Without this file, Ray asks cloud metadata addresses where it is running.
        (root / "home" / "ray_bootstrap_config.yaml").write_text("{}\n")
        kept = {n: v for n, v in os.environ.items() if not n.startswith(("RAY_", "GAVEL_", "XDG_"))}
        self.environ = kept | {
            "HOME": str(root / "home"),
            "RAY_TMPDIR": str(root),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": "the-token-of-this-cluster",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_raylet_start_wait_time_s": "120",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }

    def start_head(self):
        options = ("--head", "--num-cpus=0", "--include-dashboard=false")
        self._spawn("head", *_RAY_START, *options, f"--node-ip-address={HUB}")
        log = self.root / "head.log"
        blocking_until(lambda: "Ray runtime started" in log.read_text())

    def start_worker(self, name, *more, cpus=2):
        self._made += 1
        address, link = f"10.77.0.{self._made + 1}", f"node{self._made}"
        script = (
            f"read go && ip link set lo up && ip addr add {address}/24 dev eth0"
            ' && ip link set eth0 up && mount -t tmpfs none "$RAY_TMPDIR" && mkdir "$HOME"'
            ' && echo {} > "$HOME/ray_bootstrap_config.yaml" && "$@"; exit $?'
        )
        options = (f"--address={RAY}", f"--num-cpus={cpus}", f"--node-ip-address={address}")
        options += more
        node = self._spawn(name, *_UNSHARE, "sh", "-c", script, "sh", *_RAY_START, *options)
        ours = Path("/proc/self/ns/net").readlink()
        blocking_until(lambda: Path(f"/proc/{node.pid}/ns/net").readlink() != ours)
        _ip(f"link add name {link} type veth peer name eth0 netns {node.pid}")
        _ip(f"link set {link} master hub up")
        self._links[name], self._addresses[name] = link, address
        node.stdin.write(b"\n")
        node.stdin.close()
        blocking_until(lambda: "Ray runtime started" in (self.root / f"{name}.log").read_text())

    def _spawn(self, name, *command):
        with (self.root / f"{name}.log").open("wb") as log:
            self._nodes[name] = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd="/",
                env=self.environ | {"NODE_NAME": name, "PYTHONUNBUFFERED": "1"},
                start_new_session=True,
            )
        return self._nodes[name]

    def kill(self, name):
        node = self._nodes.pop(name)
        kill_tree(node.pid)
        node.send_signal(signal.SIGKILL)
        node.wait()

    @property
    def workers(self):
        """The addresses of those that run. Ray takes some time to give up on a killed one."""
        return {address for name, address in self._addresses.items() if name in self._nodes}

    def is_running(self, name):
        return self._nodes[name].poll() is None

    def connect(self, name, up):
        _ip(f"link set {self._links[name]} {'master hub' if up else 'nomaster'}")

    def ask(self, expression):
        """Evaluate an expression in a driver of its own."""
        code = (
            f"import ray, sys; ray.init({RAY!r}, namespace='gavel', log_to_driver=False);"
            f"print(repr({expression}), file=open(sys.argv[1], 'w'), flush=True)"
        )
        # In a file, since Ray prints its news of dead nodes at any moment.
        with tempfile.NamedTemporaryFile("r") as answer:
            command = [sys.executable, "-c", code, answer.name]
            done = subprocess.run(
                command, env=self.environ, capture_output=True, text=True, cwd="/"
            )
            assert done.returncode == 0, done.stderr
            return ast.literal_eval(answer.read())
