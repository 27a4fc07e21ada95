"""`gavel serve` on a head and two workers, with NATS behind TLS and a password."""

import asyncio
import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from support.endpoint import Endpoint, calls
from support.nats import nats_binary
from support.ray_cluster import HUB, RAY, RayCluster, listens
from support.solo import BUILT_IN
from support.waiting import blocking_until

SECRETS = {
    "GAVEL_TOKEN": "the-token-of-the-admin",
    "NATS_PASSWORD": "the-password-of-nats",
    "MODEL_KEY": "the-key-of-the-model",
    "DESK_PIN": "the-pin-of-the-desk",
}
PLUGIN = '''
import os
from pathlib import Path

from gavel import Specialist, tool
from wording import GREETING

@tool(effect="read")
def where() -> str:
    """Say where this runs."""
    city = (Path(__file__).parent / "data" / "city.txt").read_text()
    return f"{GREETING} {city} {os.environ['DESK_PIN'][-4:]} {os.environ['NODE_NAME']}"

clerk = Specialist(
    name="clerk", skills=["desk"], instructions="Answer.", tools=[where], secrets=["DESK_PIN"]
)
'''
CONFIG = """
plugins = {plugins}
memory.embeddings = "none"
nats = {{user = "gavel", password_env = "NATS_PASSWORD", tls_ca_file = "cert.pem"}}
models.fake = {{base_url = "{url}", model = "fake", api_key_env = "MODEL_KEY"}}
[specialists]
{off}
clerk = {{replicas = 2, slots = 2, {clerk}}}
"""


class Model:
    """Calls `where`, and answers with its result once the gate is open."""

    def __init__(self):
        self.gate = threading.Event()
        self.held = []

    async def answer(self, request):
        assert request.headers["authorization"].endswith(SECRETS["MODEL_KEY"])
        if not request.tool_results:
            return calls(("where", {})) if "where" in request.tools else "No tool."
        self.held.append(request.tool_results[0].split()[-1])
        while not self.gate.is_set():
            await asyncio.sleep(0.05)
        return request.tool_results[0]


class Served:
    def __init__(self, root, cluster, model, endpoint):
        self.root, self.cluster, self.model, self.endpoint = root, cluster, model, endpoint
        self.log = root / "serve.log"
        self.process = None
        self.plugins = ["plugins/desk.py"]
        headers = {"Authorization": f"Bearer {SECRETS['GAVEL_TOKEN']}"}
        self.http = httpx2.Client(base_url=f"http://{HUB}:8400", headers=headers, trust_env=False)

    def configure(self, clerk="cpus = 0.5", more=""):
        off = "\n".join(f"{name}.replicas = 0" for name in BUILT_IN)
        text = CONFIG.format(url=self.endpoint.url, off=off, clerk=clerk, plugins=self.plugins)
        (self.root / "gavel.toml").write_text(text + more)

    def spawn(self, *options):
        command = [str(Path(sys.executable).with_name("gavel")), "serve", "--host", HUB]
        command += ["--ray", RAY, "--nats", f"tls://{HUB}:4222", "--config", "gavel.toml"]
        environ = self.cluster.environ | SECRETS
        with self.log.open("ab") as log:
            return subprocess.Popen([*command, *options], stderr=log, cwd=self.root, env=environ)

    def start(self, until="the nodes are in place"):
        with self.logging(until):
            self.process = self.spawn()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0

    def lines(self):
        text = self.log.read_text() if self.log.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    @contextmanager
    def logging(self, event):
        """Wait, after the block, for the event to be logged once more."""
        start, began = len(self.lines()), time.monotonic()
        yield
        blocking_until(
            lambda: (
                self.process.poll() is not None
                or any(line["event"].startswith(event) for line in self.lines()[start:])
            )
        )
        assert self.process.poll() is None
        print(f"{time.monotonic() - began:.0f} s: {event}")

    def metric(self, name, **labels):
        text = self.http.get(f"http://{HUB}:9400/metrics", timeout=60).text
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def until_agents(self, count, specialist="clerk"):
        blocking_until(lambda: self.metric("gavel_agents", specialist=specialist) == count)

    def submit(self, tasks, skill="desk", **fields):
        plan = [{"id": f"t{n}", "skill": skill, "do": f"Greet {n}."} for n in range(tasks)]
        goal = {"goal": "Greet.", "strategy": "solo", "tasks": plan, **fields}
        return self.http.post("/v1/goals", json=goal, timeout=60).raise_for_status().json()["id"]

    def hold(self, tasks=4):
        """Submit a goal, and return once four of its tasks wait for the model."""
        self.model.gate.clear()
        self.model.held.clear()
        id = self.submit(tasks)
        blocking_until(lambda: len(self.model.held) >= 4)
        return id

    def finish(self, id):
        self.model.gate.set()
        began = time.monotonic()
        goal = self.http.get(f"/v1/goals/{id}?wait=240", timeout=300).raise_for_status().json()
        assert goal["status"] == "done", goal
        print(f"{time.monotonic() - began:.0f} s: done")
        return [task["answer"] for task in goal["tasks"]]

    def actors(self):
        """The Ray node of each live actor, by its name."""
        return self.cluster.ask(
            "{a['Name']: a['Address']['IPAddress'] for a in ray._private.state.actors().values()"
            " if a['State'] == 'ALIVE'}"
        )


def _start_nats(root):
    subject = ("-subj", "/CN=nats", "-addext", f"subjectAltName=IP:{HUB}")
    files = ("-keyout", "key.pem", "-out", "cert.pem")
    request = ("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)
    subprocess.run(request, cwd=root, check=True, capture_output=True)
    options = f"-js -sd nats -a {HUB} -l nats.log --tls --tlscert cert.pem --tlskey key.pem"
    login = ("--user", "gavel", "--pass", SECRETS["NATS_PASSWORD"])
    server = subprocess.Popen([nats_binary(), *options.split(), *login], cwd=root)
    blocking_until(lambda: listens(4222))
    return server


@contextmanager
def served(plugins=None, second_worker=(), until="the nodes are in place", **settings):
    """Only inside `in_own_network`, whose end stops the processes. `plugins` has their texts."""
    model = Model()
    # Short, since Ray puts sockets in it.
    with (
        tempfile.TemporaryDirectory(prefix="gv", ignore_cleanup_errors=True) as folder,
        Endpoint(model.answer, host=HUB) as endpoint,
    ):
        root = Path(folder)
        (root / "plugins" / "data").mkdir(parents=True)
        (root / "plugins" / "desk.py").write_text(PLUGIN)
        (root / "plugins" / "wording.py").write_text("GREETING = 'Hello'")
        (root / "plugins" / "data" / "city.txt").write_text("Graz")
        cluster = RayCluster(root)
        gavel = Served(root, cluster, model, endpoint)
        for name, text in (plugins or {}).items():
            (root / "plugins" / name).write_text(text)
            gavel.plugins.append(f"plugins/{name}")
        try:
            _start_nats(root)
            cluster.start_head()
            cluster.start_worker("one")
            cluster.start_worker("two", *second_worker)
            gavel.configure(**settings)
            gavel.start(until)
            yield gavel
        except BaseException:
            for log in root.glob("*.log"):
                print(f"--- {log.name}\n{log.read_text()[-12000 if log == gavel.log else -800 :]}")
            raise
        stored = [path for path in (root / "nats").rglob("*") if path.is_file()]
        assert stored
        for path in (gavel.log, *stored):
            assert not any(secret.encode() in path.read_bytes() for secret in SECRETS.values())
