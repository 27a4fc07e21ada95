"""`gavel mcp` as a process, with its own stack."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from gavel.cluster.embedded.stack import is_up
from gavel.intake.preparation import prepare
from gavel.intake.settings import Settings
from gavel.mcp.held_home import HeldHome
from support import postal
from support.api import one_task
from support.assistant import Person, over_stdio
from support.cli import Gavel, finished
from support.endpoint import Endpoint, calls
from support.solo import asks_for
from support.waiting import blocking_until, until

PAGE = Path(__file__).parents[2] / "docs/mcp-server.md"
CONFIG = """
plugins = ["desk.py"]
memory.embeddings = "none"
models.m = {{base_url = "{url}", model = "fake"}}
[specialists]
researcher.replicas = 0
coder.replicas = 0
writer.replicas = 0
critic.replicas = 0
"""
NOISE = 'import os; print("A plugin prints."); os.write(1, b"And so does its library.")\n'
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "a", "version": "1"},
}


def project(folder, url):
    gavel = Gavel(folder)
    gavel.environ["GAVEL_CONFIG"] = str(gavel.write("gavel.toml", CONFIG.format(url=url)))
    gavel.write("desk.py", Path(postal.__file__).read_text() + NOISE)
    gavel.write("notes.md", "The letter is ready.")
    return gavel


def processes_of(gavel):
    found = psutil.process_iter(["environ", "cmdline"])
    return [p for p in found if str(gavel.home) in str(p.info)]


def test_the_example_in_the_docs_runs_and_leaves_no_process(tmp_path):
    example = re.search(r"(?s)```python\n(.*?)```", PAGE.read_text())[1]
    plan = {"tasks": [{"id": "a", "skill": "post", "do": "Summarise."}]}
    with Endpoint(lambda request: plan if asks_for(request, "tasks") else "Ready.") as endpoint:
        gavel = project(tmp_path, endpoint.url)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        ran = subprocess.run(
            [sys.executable, "-c", example],
            cwd=tmp_path,
            env=gavel.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
    assert example.count("\n") < 25
    assert ran.stdout.endswith("done Ready.\n"), ran.stdout + ran.stderr
    assert "And so does its library." in ran.stderr and "Traceback" not in ran.stderr
    blocking_until(lambda: not processes_of(gavel))


def test_listing_the_tools_starts_no_stack_and_a_signal_ends_it(tmp_path):
    gavel = Gavel(tmp_path)
    process = gavel.start("mcp", stdin=subprocess.PIPE)

    def ask(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
        return "id" in message and json.loads(process.stdout.readline())["result"]

    try:
        assert ask(id=1, method="initialize", params=HELLO)["serverInfo"]["name"] == "gavel"
        ask(method="notifications/initialized")
        tools = ask(id=2, method="tools/list")["tools"]
        status = ask(id=3, method="tools/call", params={"name": "goal_status"})
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0
    finally:
        assert finished(process).out == ""
    assert status["structuredContent"] == {"goals": []} and not gavel.home.exists()
    assert "$ref" not in json.dumps(tools)
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*?) \|", PAGE.read_text())
    assert [tool["name"] for tool in tools] == [name for name, _ in rows]
    for tool, (_, takes) in zip(tools[1:], rows[1:], strict=True):
        assert [*tool["inputSchema"]["properties"]] == re.findall(r"`(\w+)`", takes)


def test_a_config_that_is_merely_found_needs_trust(tmp_path):
    gavel = Gavel(tmp_path)
    gavel.write("gavel.toml", 'plugins = ["desk.py"]')
    gavel.trusts = False
    ran = gavel("mcp")
    assert (ran.code, ran.out, "`gavel trust`" in ran.err) == (2, "", True)


@pytest.mark.deploy
async def test_an_idle_stack_is_let_go_unless_a_goal_is_due(tmp_path, monkeypatch):
    monkeypatch.setattr("gavel.mcp.held_home._IDLE_SECONDS", 0.2)
    home = HeldHome(Settings(home=tmp_path))
    try:
        for _ in range(2):
            async with home.open(print):
                await asyncio.sleep(0.5)
                assert is_up(tmp_path)
            await until(lambda: not is_up(tmp_path))
        async with home.open(print) as (service, _):
            await service.submit(prepare(service.settings, "Wait.", {}), None, start=False)
        await asyncio.sleep(1)
        assert is_up(tmp_path)
    finally:
        await home.close()


@pytest.mark.deploy
async def test_goals_outlast_their_client_and_the_stack(tmp_path):
    gate = threading.Event()

    def answer(request):
        gate.wait(120)
        return request.tool_results[-1] if request.tool_results else calls(("send", {"to": "Graz"}))

    with Endpoint(answer) as endpoint:
        gavel = project(tmp_path, endpoint.url)
        async with over_stdio(gavel) as model:
            ids = [
                (await model("submit_goal", **one_task(skill="post"), wait=0))["id"] for _ in "abc"
            ]
            await until(lambda: endpoint.requests)
        await until(lambda: not processes_of(gavel))
        gate.set()

        async with over_stdio(gavel) as model:
            assert (await model("cancel_goal", id=ids[2]))["status"] == "cancelled"
            goals = [await model("goal_status", id=id, wait=50) for id in ids[:2]]
            assert [goal["status"] for goal in goals] == ["paused", "paused"]
            refusal = await model.refused("answer_question", id=ids[0], approve=True)
            words = re.search("`gavel (.*?)`", refusal)[1].split()
            assert (await asyncio.to_thread(gavel, *words)).code == 0
            assert (await model("goal_result", id=ids[0]))["answer"] == "Sent to Graz."

        async with over_stdio(gavel, person=Person(True), mode="legacy") as model:
            await model("goal_status")
            await asyncio.to_thread(gavel, "down")
            await model("answer_question", id=ids[1], approve=True)
            assert (await model("goal_result", id=ids[1], wait=50))["answer"] == "Sent to Graz."

        elsewhere = Gavel(tmp_path / "other", GAVEL_HOME=str(gavel.home))
        elsewhere.folder.mkdir()
        async with over_stdio(elsewhere) as model:
            assert "in this project" in await model.refused("goal_result", id=ids[0])
        await until(lambda: not processes_of(gavel))
