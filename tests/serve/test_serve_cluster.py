"""`gavel serve` on a real Ray cluster of a head and two workers, and scaling anywhere."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import httpx2
import pytest

from gavel.agents.documents.passages import read
from gavel.agents.documents.rendering.programs import Programs
from gavel.cluster.embedded.nats_binary import default_cache
from support.endpoint import Endpoint
from support.ports import always_listening
from support.ray_cluster import HUB, in_own_network, listens
from support.served import served
from support.solo import BUILT_IN
from support.waiting import blocking_until

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(1500)]


def hosts(actors, kind):
    return {host for name, host in actors.items() if name.startswith(f"{kind}/")}


def until_spread(gavel):
    def spread():
        actors = gavel.actors()
        return len(actors) == 4 and all(
            hosts(actors, k) == gavel.cluster.workers for k in ("clerk", "@coordinator")
        )

    blocking_until(spread)
    gavel.until_agents(2)


@pytest.fixture
def renderers(monkeypatch):
    """The workers have no network, so they find these on their PATH, as in the image."""
    programs, names = Programs(default_cache()), ("pandoc", "typst")
    programs.need(*names)
    for name in names:
        monkeypatch.setenv("PATH", str(programs.installed(name).parent), prepend=":")


@in_own_network
def test_one_goal_runs_on_two_nodes(renderers):
    with served() as gavel:
        gavel.until_agents(2)
        id, words = gavel.hold(), set()
        with gavel.http.sse(f"/v1/goals/{id}/events?text=true", timeout=120) as events:
            for event in events:
                gavel.model.gate.set()
                if event.event == "text":
                    words.add(event.json()["text"])
        assert set(gavel.finish(id)) == words == {"Hello Graz desk one", "Hello Graz desk two"}

        gavel.endpoint.handler = lambda request: "# Greetings\n\nFrom Graz."
        id = gavel.submit(2, deliver=["a.docx", "a.pdf"])
        gavel.finish(id)
        for name in ("a.docx", "a.pdf"):
            content = gavel.http.get(f"/v1/goals/{id}/files/{name}").content
            assert read(name, content).text.count("From Graz.") == 2


SLOW_PLUGIN = """
import ctypes
from gavel import Specialist, tool
from .wording import GREETING

@tool(timeout_seconds=120)
def where() -> str:
    ctypes.PyDLL(None).sleep(35)
    return GREETING

clerk = Specialist(name="clerk", skills=["desk"], instructions="Answer.", tools=[where])
"""


@in_own_network
def test_a_packages_tool_holds_its_agent_for_longer_than_a_frozen_one_is_left():
    with served() as gavel:
        gavel.until_agents(2)
        with always_listening(HUB, 8400), gavel.logging("the new config is loaded"):
            (gavel.root / "plugins" / "desk.py").write_text(SLOW_PLUGIN)

        assert gavel.finish(gavel.submit(4)) == ["Hello"] * 4
        assert gavel.metric("gavel_handovers_total") == 0


@in_own_network
def test_a_goal_outlives_a_dead_worker_a_cut_and_the_head():
    with served() as gavel:
        cluster = gavel.cluster
        until_spread(gavel)
        answers = gavel.finish(gavel.hold())
        assert set(answers) == {"Hello Graz desk one", "Hello Graz desk two"}

        id = gavel.hold()
        with gavel.logging("task handed over"):
            cluster.kill("one")
        assert len(gavel.finish(id)) == 4
        assert gavel.metric("gavel_handovers_total") >= 1
        cluster.start_worker("three")
        until_spread(gavel)

        id = gavel.hold()
        assert set(gavel.model.held) == {"two", "three"}
        with gavel.logging("task handed over"):
            cluster.connect("three", up=False)
        cluster.connect("three", up=True)
        gavel.until_agents(2)
        assert len(gavel.finish(id)) == 4

        id, wins = gavel.hold(), gavel.metric("gavel_wins_total")
        with gavel.logging("the nodes are in place"):
            for node in ("head", "two", "three"):
                cluster.kill(node)
            cluster.start_head()
            cluster.start_worker("four")
        assert len(gavel.finish(id)) == 4
        assert gavel.metric("gavel_wins_total") >= wins + 4
        assert gavel.metric("gavel_goals", status="done") == 4


@in_own_network
def test_scaling_a_restart_and_new_config_disturb_no_goal():
    with served(clerk="cpus = 0.9, max_replicas = 5") as gavel:
        until_spread(gavel)
        with gavel.logging("scaling"):
            id = gavel.hold(tasks=20)
        # Two workers have room for four agents, so the autoscaler is asked for the fifth.
        gavel.until_agents(4)
        status = "ray.autoscaler.v2.sdk.get_cluster_status(ray.get_runtime_context().gcs_address)"
        demand = f"[d.bundle for r in {status}.resource_demands.ray_task_actor_demand"
        demand = f"__import__('ray.autoscaler.v2.sdk') and {demand} for d in r.bundles_by_count]"
        blocking_until(lambda: {"CPU": 0.9} in gavel.cluster.ask(demand))

        before = gavel.actors()
        gavel.stop()
        gavel.start()
        assert gavel.actors() == before
        with gavel.logging("scaling"):
            assert len(gavel.finish(id)) == 20
        gavel.until_agents(2)
        until_spread(gavel)

        id, clerks = gavel.hold(), {name for name in gavel.actors() if name.startswith("clerk/")}
        with gavel.logging("the new config is refused"):
            gavel.configure("cpus = 'many'")
        with gavel.logging("the new config is refused"):
            mute = "mute = {skills = ['x'], instructions = 'X.', mcp = ['m'], approve = ['none']}"
            server = "[mcp.m]\ncommand = 'no-such-program'"
            gavel.configure("cpus = 0.9, max_replicas = 2", f"{mute}\n{server}")
        assert "specialist mute could not start" in gavel.log.read_text()
        with gavel.logging("the new config is loaded"):
            porter = "porter = {skills = ['carry'], instructions = 'Carry.'}"
            gavel.configure("cpus = 0.9, max_replicas = 2", porter)
            gavel.process.send_signal(signal.SIGHUP)
        assert clerks < gavel.actors().keys()
        with gavel.logging("the new config is loaded"):
            (gavel.root / "plugins" / "wording.py").write_text("GREETING = 'Servus'")
        assert all(answer.startswith("Hello") for answer in gavel.finish(id))
        assert all(answer.startswith("Servus") for answer in gavel.finish(gavel.submit(2)))
        assert gavel.finish(gavel.submit(1, skill="carry")) == ["No tool."]
        blocking_until(lambda: clerks.isdisjoint(gavel.actors()))
        # Two calls for each clerk's task and one for the porter's: none was made again.
        assert len(gavel.endpoint.requests) == 2 * (20 + 4 + 2) + 1


@in_own_network
def test_a_second_serve_takes_over_and_upgrades_a_full_cluster():
    with served(clerk="cpus = 1", more="[server]\nexpire_days = 0.0001") as gavel:
        until_spread(gavel)
        id, first, before = gavel.hold(), gavel.process, gavel.actors()
        gavel.process = gavel.spawn("--port", "8401", "--metrics-port", "9401")
        blocking_until(lambda: listens(8401))
        assert sum(line["event"] == "supervising" for line in gavel.lines()) == 1
        with gavel.logging("the nodes are in place"):
            first.kill()
        gavel.http.base_url = gavel.http.base_url.copy_with(port=8401)
        assert gavel.actors() == before
        with gavel.logging("goal expired"):
            gavel.finish(id)
        assert gavel.http.get(f"/v1/goals/{id}").status_code == 404

        with gavel.logging("draining an actor to make way"):
            (gavel.root / "plugins" / "data" / "city.txt").write_text("Linz")
        clerks = {name for name in before if name.startswith("clerk/")}
        blocking_until(lambda: clerks.isdisjoint(gavel.actors()))
        assert all("Linz" in answer for answer in gavel.finish(gavel.submit(2)))


def test_gavel_up_scales_too(tmp_path):
    def gavel(*words):
        command = [Path(sys.executable).with_name("gavel"), *words, "--home", "home", "--json"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def until_agents(count):
        line = f'gavel_agents{{specialist="clerk"}} {count}.0'
        blocking_until(lambda: line in httpx2.get(metrics, timeout=60, trust_env=False).text)

    gate = threading.Event()
    with Endpoint(lambda request: "Done." if gate.wait(300) else "Late.") as endpoint:
        (tmp_path / "gavel.toml").write_text(
            f"models.fake = {{base_url = '{endpoint.url}', model = 'fake'}}\n[specialists]\n"
            + "".join(f"{name}.replicas = 0\n" for name in BUILT_IN)
            + "clerk = {skills = ['desk'], instructions = 'Answer.', slots = 1, max_replicas = 3}"
        )
        tasks = [{"id": f"t{n}", "skill": "desk", "do": "Do it."} for n in range(6)]
        goal = {"goal": "Goal", "strategy": "solo", "tasks": tasks}
        (tmp_path / "goal.json").write_text(json.dumps(goal))
        try:
            gavel("trust")
            metrics, id = gavel("up")["metrics"], gavel("submit", "goal.json")["id"]
            until_agents(3)
            blocking_until(lambda: len(endpoint.requests) == 3)
            gate.set()
            until_agents(1)
            assert gavel("result", id)["status"] == "done"
        finally:
            gate.set()
            gavel("down")
