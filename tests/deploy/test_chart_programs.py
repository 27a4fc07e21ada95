"""The chart's commands, variables, files and probes, on the real programs.

This plays the kubelet and KubeRay, and changes only addresses and paths.
"""

import asyncio
import base64
import io
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

from gavel.cluster.backup.archive import Backup
from gavel.cluster.backup.taking import back_up
from gavel.cluster.goals.client import Goals
from gavel.cluster.nats.connection import connect
from gavel.intake.submission import Submission
from gavel.protocols.goal import GoalSpec
from support.deploy import (
    accepts,
    answers,
    finished,
    keep_only_loopback,
    programs,
    rendered,
)
from support.endpoint import Endpoint, calls
from support.nats import recent_nats_binary, running_server
from support.ray_cluster import in_own_network
from support.solo import BUILT_IN
from support.weaviate import weaviate_stand_in

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

PLUGIN = '''
import os

from _words import GREETING
from gavel import Specialist, tool

@tool(effect="read")
def where() -> str:
    """Say where this runs."""
    return f"{GREETING} {os.environ['CITY']}, token: {'GAVEL_TOKEN' in os.environ}"

clerk = Specialist(name="clerk", skills=["desk"], instructions="Answer.", tools=[where])
'''


class Kubelet:
    def __init__(self, started, objects, weaviate):
        self.started, self.objects, self.weaviate = started, objects, weaviate
        self.probes = []
        self.environs = {}

    def secret(self, name, key):
        return base64.b64decode(self.objects["Secret", name]["data"][key]).decode()

    def start(self, pod, template, container, command, host="127.0.0.1"):
        root = self.started.root / pod

        def here(text):
            text = re.sub(r"gavel-nats-(\d)\.gavel-nats\.default\.svc", r"127.0.0.1\1", text)
            url, grpc = self.weaviate["weaviate_url"], self.weaviate["weaviate_grpc"]
            text = text.replace(
                '"http://gavel-weaviate.default.svc:8080"', f'"{url}"\nweaviate_grpc = "{grpc}"'
            )
            assert ".svc" not in text
            text = re.sub(r"(?<![\w/])/(etc/gavel|etc/nats|home/gavel|data)\b", rf"{root}/\1", text)
            return text.replace("0.0.0.0", host)

        self._mount(root, template, container, here)
        environ = {
            "RAY_TMPDIR": str(root / "tmp"),
            **{name: here(value) for name, value in self._variables(pod, container).items()},
        }
        if "RAY_AUTH_MODE" in environ:
            assert Path(environ["HOME"], "ray_bootstrap_config.yaml").read_text() == "{}"
            assert environ["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")
        self.environs[name := f"{pod}-{container['name']}"] = environ
        self.started.start(name, map(here, command), environ)
        self.probes += [(host, probe) for key, probe in container.items() if key.endswith("Probe")]

    def _mount(self, root, template, container, here):
        volumes = {volume["name"]: volume for volume in template["spec"]["volumes"]}
        for mount in container["volumeMounts"]:
            target = root / mount["mountPath"].lstrip("/")
            folder = target.parent if "subPath" in mount else target
            folder.mkdir(parents=True, exist_ok=True)
            if source := volumes.get(mount["name"], {}).get("configMap"):
                for name, text in self.objects["ConfigMap", source["name"]]["data"].items():
                    if not (folder / name).exists():
                        (folder / name).write_text(here(text))

    def _variables(self, pod, container):
        known = {}
        for variable in container["env"]:
            match variable:
                case {"valueFrom": {"secretKeyRef": reference}}:
                    value = self.secret(**reference)
                case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                    value = pod
                case _:
                    value = re.sub(r"\$\((\w+)\)", lambda name: known[name[1]], variable["value"])
            known[variable["name"]] = value
        return known

    def exec(self, container, *words, stdin=b""):
        command = [sys.executable, "-m", "gavel", *words]
        environ = self.environs[container]
        return subprocess.run(command, input=stdin, env=environ, capture_output=True, timeout=120)

    def until_ready(self):
        self.started.until(lambda: all(passes(*probe) for probe in self.probes))


def passes(host, probe):
    if "tcpSocket" in probe:
        return accepts(host, probe["tcpSocket"]["port"])
    return answers("http://{0}:{port}{path}".format(host, **probe["httpGet"]))


def start_nats(kubelet, binary):
    spec = kubelet.objects["StatefulSet", "gavel-nats"]["spec"]
    [container] = spec["template"]["spec"]["containers"]
    assert container["command"] == ["nats-server"]
    for n in range(spec["replicas"]):
        command = [binary, *container["args"]]
        kubelet.start(f"gavel-nats-{n}", spec["template"], container, command, f"127.0.0.1{n}")


def start_ray(kubelet, pod, group, role, host):
    """With the command that KubeRay makes of a group."""
    [container] = group["template"]["spec"]["containers"]
    params = {"num-cpus": container["resources"]["limits"].get("cpu"), **group["rayStartParams"]}
    flags = [f"--{k}" if v == "true" else f"--{k}={v}" for k, v in params.items()]
    command = ["ray", "start", "--block", role, f"--node-ip-address={host}", *flags]
    kubelet.start(pod, group["template"], container, command, host)


def start_pods(kubelet):
    cluster = kubelet.objects["RayCluster", "gavel"]["spec"]
    head, [workers] = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    [serve] = head["template"]["spec"]["initContainers"]
    start_ray(kubelet, "h", head, "--head", "127.0.0.2")
    kubelet.until_ready()
    # The two share a network here, so the worker takes the next port.
    workers["rayStartParams"]["node-manager-port"] = "6381"
    for key, probe in workers["template"]["spec"]["containers"][0].items():
        if key.endswith("Probe"):
            probe["tcpSocket"]["port"] += 1
    start_ray(kubelet, "w", workers, "--address=127.0.0.2:6379", "127.0.0.3")
    kubelet.until_ready()
    # In a pod it starts first, and again if Ray has taken over a minute.
    kubelet.start("h", head["template"], serve, [*serve["command"], *serve["args"]])


def model(request):
    return request.tool_results[0] if request.tool_results else calls(("where", {}))


async def backup_from_another_gavel(folder):
    """It holds one goal for the clerk, which no agent has begun."""
    with running_server(folder) as server:
        async with connect(server.access, "test") as link:
            submission = Submission(Goals(link.journal, link.files, time.time), "earlier", "admin")
            task = {"id": "a", "skill": "desk", "do": "Greet."}
            await submission.send(GoalSpec(goal="Answer.", strategy="solo", tasks=[task]), {})
            await back_up(link, file := io.BytesIO())
    return file.getvalue()


def run_the_chart(binary, weaviate):
    with Endpoint(model) as endpoint, programs() as started:
        values = {
            "env": [{"name": "CITY", "value": "Graz"}],
            "plugins": {"desk.py": PLUGIN, "_words.py": "GREETING = 'Hello'"},
            "nats": {"size": "1Gi"},
            "config": {
                "models": {"fake": {"base_url": endpoint.url, "model": "fake"}},
                "memory": {"embeddings": "none"},
                "specialists": {name: {"replicas": 0} for name in BUILT_IN},
            },
        }
        objects = rendered(values)
        # Unquoted, NATS would take this for a number with a unit.
        objects["Secret", "gavel-keys"]["data"]["nats_password"] = base64.b64encode(b"1k2password")
        kubelet = Kubelet(started, objects, weaviate)
        start_nats(kubelet, binary)
        kubelet.until_ready()
        start_pods(kubelet)
        kubelet.until_ready()
        started.until(lambda: "the nodes are in place" in started.log("h-serve"))

        earlier = asyncio.run(backup_from_another_gavel(started.root / "other"))
        restored = kubelet.exec("h-serve", "restore", "-", stdin=earlier)
        assert b"Restored 1 goal" in restored.stdout, restored.stderr
        token = kubelet.secret("gavel-keys", "admin_token")
        headers, url = (
            {"Authorization": f"Bearer {token}"},
            "http://127.0.0.1:8400/v1/goals/earlier",
        )
        with httpx2.Client(headers=headers, trust_env=False, timeout=200) as http:
            assert "Restored from a backup" in http.get(url).json()["reason"]
            http.post(f"{url}/resume", json={}).raise_for_status()
            resumed = http.get(f"{url}?wait=180").json()

        for goal in (resumed, finished(token, skill="desk", do="Greet.")):
            assert (goal["status"], goal["answer"]) == ("done", "Hello Graz, token: False")
        copy = kubelet.exec("h-serve", "backup", "-")
        assert len(Backup(io.BytesIO(copy.stdout), "it").manifest.goals) == 2
        assert answers("http://127.0.0.1:9400/metrics")
        for n in range(3):
            store = httpx2.get(f"http://127.0.0.1{n}:8222/jsz", trust_env=False).json()
            assert store["config"]["sync_always"] and store["messages"]
            assert store["meta_cluster"]["cluster_size"] == 3
            server = httpx2.get(f"http://127.0.0.1{n}:8222/varz", trust_env=False).json()
            assert server["auth_required"]


@in_own_network
def test_the_rendered_chart_runs_a_goal():
    async def beside_weaviate():
        async with weaviate_stand_in() as weaviate:
            await asyncio.to_thread(run_the_chart, str(recent_nats_binary()), weaviate.settings)

    keep_only_loopback()
    asyncio.run(beside_weaviate())
