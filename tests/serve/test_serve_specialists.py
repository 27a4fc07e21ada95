"""Specialists' packages and resources, and reloads, under `gavel serve` and `gavel up`."""

import asyncio
import json
import re
import signal
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.util import find_spec

import httpx2
import psutil
import pytest

from support.cli import Gavel
from support.endpoint import Endpoint, calls
from support.ray_cluster import in_own_network
from support.served import served
from support.solo import BUILT_IN, solo
from support.stack import attached, everything
from support.waiting import blocking_until, until

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

STOCK = """
import os
import shelves
from gavel import Specialist, tool

@tool(effect="read")
def where() -> str:
    node, gpus = os.environ.get("NODE_NAME"), os.environ.get("CUDA_VISIBLE_DEVICES")
    return f"{shelves.COUNT} shelves, GPU {gpus}, on {node}"

stock = Specialist(name="stock", skills=["count"], instructions="Count.", tools=[where])
"""
LEDGER = """
import contextlib, os
from gavel import Specialist

@contextlib.asynccontextmanager
async def connect():
    if not os.path.exists({database!r}):
        raise OSError("the database is down")
    yield

ledger = Specialist(name="ledger", skills=["book"], instructions="Book.", setup=connect)
"""
TWO_GPUS = """
import sys
if "gavel.cluster.ray.driver" in sys.orig_argv:
    from ray._private.accelerators import NvidiaGPUAcceleratorManager as manager
    manager.get_current_node_num_accelerators = staticmethod(lambda: 2)
"""


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The variables with which pip finds one package, `shelves`, and asks no server."""
    assert find_spec("shelves") is None
    files = {
        "shelves.py": "COUNT = 12",
        "shelves-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: shelves\nVersion: 1\n",
        "shelves-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "shelves-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(tmp_path / "shelves-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


def why_paused(gavel, skill):
    goal = gavel.http.get(f"/v1/goals/{gavel.submit(1, skill)}?wait=120", timeout=150).json()
    assert goal["status"] == "paused"
    return goal["reason"]


@in_own_network
def test_a_specialist_has_its_package_on_the_node_with_its_resource(index):
    sections = (
        "stock = {packages = ['shelves'], gpus = 0.5, resources = {warehouse = 1}}\n"
        "diver = {skills = ['dive'], instructions = 'Dive.', resources = {pool = 1}}"
    )
    node = ('--resources={"warehouse": 1}', "--num-gpus=1")
    with served({"stock.py": STOCK}, node, "a node is missing", more=sections) as gavel:
        assert gavel.finish(gavel.submit(1, "count")) == ["12 shelves, GPU 0, on two"]
        assert "specialist diver cannot be placed: no node of Ray has pool = 1" in why_paused(
            gavel, "dive"
        )
        assert gavel.finish(gavel.submit(1))[0].startswith("Hello")
        ready = gavel.http.get("/readyz")
        assert (ready.status_code, ready.text) == (200, "ok, but no agent is running for: diver")


@contextmanager
def in_flight(http, id, finish):
    """A waiting request, an event stream and half an upload, which end well after the block."""
    sent, go_on = threading.Event(), threading.Event()

    def body():
        text = json.dumps({"goal": "Greet.", **solo("desk")}).encode()
        yield text[:10]
        sent.set()
        go_on.wait(300)
        yield text[10:]

    with ThreadPoolExecutor() as pool, http.sse(f"/v1/goals/{id}/events", timeout=300) as events:
        waiting = pool.submit(http.get, f"/v1/goals/{id}?wait=300", timeout=300)
        headers = {"content-type": "application/json"}
        upload = pool.submit(http.post, "/v1/goals", content=body(), headers=headers, timeout=300)
        try:
            assert sent.wait(60)
            yield
            assert not waiting.done()
        finally:
            go_on.set()
            finish()
        assert upload.result().status_code == 201
        assert waiting.result().json()["status"] == "done"
        assert [event.event for event in events][-1] == "end"


@in_own_network
def test_a_reload_replaces_only_what_has_changed(tmp_path, monkeypatch):
    secret = "whsec_" + "c2VjcmV0" * 4
    monkeypatch.setenv("HOOK", secret)
    database = tmp_path / "database"
    ledger = LEDGER.format(database=str(database))
    with served({"ledger.py": ledger}, until="a node is missing") as gavel:

        def actors(kind):
            return {name for name in gavel.actors() if name.startswith(f"{kind}/")}

        assert "the database is down" in why_paused(gavel, "book")
        assert gavel.http.get("/readyz").text == "ok, but no agent is running for: ledger"
        assert gavel.metric("gavel_specialist_absent") == 1
        with gavel.logging("the nodes are in place"):
            database.touch()
        before = gavel.actors()

        with (
            in_flight(gavel.http, gavel.hold(), gavel.model.gate.set),
            gavel.logging("the new config is loaded"),
        ):
            (gavel.root / "plugins" / "wording.py").write_text("GREETING = 'Servus'")
        assert gavel.finish(gavel.submit(1))[0].startswith("Servus")
        kept = {name for name in before if not name.startswith("clerk/")}
        blocking_until(lambda: before.keys() & gavel.actors().keys() == kept)

        # Ray starts it again from the plugins as they were.
        (name,) = actors("ledger")
        gavel.cluster.ask(f"ray.kill(ray.get_actor({name!r}), no_restart=False)")
        assert gavel.finish(gavel.submit(1, "book")) == ["No tool."]
        agents = actors("clerk") | actors("ledger")
        assert name in agents

        with gavel.logging("the new config is loaded"):
            hook = "[webhooks.desk]\nurl = 'http://127.0.0.1:9/'\nsecret_env = 'HOOK'"
            gavel.configure("cpus = 0.5, approval_minutes = 5", hook)
        assert actors("clerk") | actors("ledger") == agents
        assert actors("@coordinator").isdisjoint(before)

        with gavel.logging("a node is missing"):
            (gavel.root / "plugins" / "ledger.py").write_text(LEDGER.format(database="/none"))
        assert "the database is down" in why_paused(gavel, "book")
        assert actors("clerk") == agents - {name}
        assert secret not in gavel.log.read_text()

        for worker in ("one", "two"):
            gavel.cluster.kill(worker)
        blocking_until(lambda: "no coordinator" in gavel.http.get("/readyz").text)
        blocking_until(lambda: "The coordinator cannot be placed" in gavel.log.read_text())
        with ThreadPoolExecutor() as pool:
            id = gavel.submit(1)
            waiting = pool.submit(gavel.http.get, f"/v1/goals/{id}?wait=60", timeout=90)
            assert gavel.http.get("/readyz").status_code == 503
            gavel.process.send_signal(signal.SIGTERM)
            assert waiting.result().json()["error"]["code"] == "unavailable"


@in_own_network
def test_replaced_code_does_not_stand_in_for_an_agent_whose_resource_no_node_has():
    with served() as gavel:
        with gavel.logging("a node is missing"):
            gavel.configure("cpus = 0.5, resources = {warehouse = 1}")
        blocking_until(lambda: not any(name.startswith("clerk/") for name in gavel.actors()), 400)
        assert "warehouse" in why_paused(gavel, "desk")


def test_one_machine_installs_packages_and_reloads_one_plugin(tmp_path, index):
    gate = threading.Event()

    async def answer(request):
        if "where" in request.tools:
            return request.tool_results[0] if request.tool_results else calls(("where", {}))
        await until(gate.is_set, 600)
        return "Hello."

    # Ray would try a hopeless installation three times.
    gavel = Gavel(tmp_path, RUNTIME_ENV_RETRY_TIMES="1", GAVEL_TOKEN="t" * 16, **index)
    site = gavel.write("site/sitecustomize.py", TWO_GPUS).parent
    gavel.environ |= {"PYTHONPATH": str(site), "CUDA_VISIBLE_DEVICES": "3,5"}
    with Endpoint(answer) as endpoint:
        config = (
            "plugins = ['stock.py', 'desk.py']\nmemory.embeddings = 'none'\n"
            f"models.fake = {{base_url = '{endpoint.url}', model = 'fake'}}\n[specialists]\n"
            + "".join(f"{name}.replicas = 0\n" for name in BUILT_IN)
            + "stock = {packages = ['shelves'], resources = {depot = 1}, gpus = 1, replicas = 2}\n"
            + "diver = {skills = ['dive'], instructions = 'Dive.', packages = ['flippers']}\n"
            + "painter = {skills = ['paint'], instructions = 'Paint.', gpus = 1024}\n"
        )
        desk = "import gavel\nclerk = gavel.Specialist(name='clerk', skills=['desk'], instructions="
        gavel.write("gavel.toml", config)
        gavel.write("stock.py", STOCK)
        gavel.write("desk.py", desk + "'Greet.')")

        def run(skill):
            goal = gavel.write("goal.json", {"goal": "Goal", **solo(skill)})
            return gavel("run", goal, "--json").json

        async def listed():
            async with attached(gavel.home, project="..") as stack:
                for process in await everything(stack):
                    with suppress(psutil.NoSuchProcess):
                        assert all("127.0.0.1" in c.laddr.ip for c in process.net_connections())
                return {f"{process.name}-{process.pid}" for process in await stack.processes()}

        def processes():
            return asyncio.run(listed())

        try:
            up = gavel("up", "--json", seconds=600)
            assert re.search("specialist diver .* packages did not install.*flippers", up.err)
            assert "specialist painter cannot be placed: no node of Ray has GPU = 1024" in up.err
            assert re.match("12 shelves, GPU [35], on", run("count")["answer"])
            assert "flippers" in run("dive")["reason"]

            before, headers = processes(), {"authorization": f"Bearer {'t' * 16}"}
            with httpx2.Client(base_url=up.json["url"], headers=headers, trust_env=False) as http:
                id = http.post("/v1/goals", json={"goal": "Greet.", **solo("desk")}).json()["id"]
                with in_flight(http, id, gate.set):
                    gavel.write("desk.py", desk + "'Greet kindly.')")
                    assert run("count")["status"] == "done"
                    gavel.write("gavel.toml", config + "clerk.approval_minutes = 5")
                    assert run("count")["status"] == "done"
            blocking_until(lambda: any(p.startswith("clerk") for p in before - processes()))
            gone = {name.partition("-")[0] for name in before - processes()}
            assert gone == {"clerk", "coordinator"}

            # The new agents need the GPUs that the old ones hold.
            gavel.write("stock.py", STOCK.replace("shelves,", "racks,"))
            assert run("count")["answer"].startswith("12 racks")
        finally:
            gate.set()
            gavel("down")
