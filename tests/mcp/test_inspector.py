"""The MCP Inspector, which is built on the TypeScript SDK, runs a goal to its result."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import Gavel
from support.endpoint import Endpoint
from support.ray_cluster import HUB, in_own_network
from support.served import SECRETS, served

pytestmark = [
    pytest.mark.deploy,
    pytest.mark.skipif(not shutil.which("mcp-inspector"), reason="make test-deploy installs it"),
]
TOOLS = {
    "submit_goal",
    "goal_status",
    "goal_result",
    "answer_question",
    "tell_goal",
    "cancel_goal",
    "check_document",
}


def run_goal(server, home, **goal):
    """Each call is a process of its own, and over stdio a server of its own."""

    def inspect(*words):
        environ = {"PATH": os.environ["PATH"], "HOME": str(home)}
        command = ["mcp-inspector", "--cli", *server, "--method", *words]
        ran = subprocess.run(command, cwd=home, env=environ, capture_output=True, text=True)
        print(command, ran.stdout[-1500:], ran.stderr)
        assert ran.returncode == 0
        return json.loads(ran.stdout)

    def call(tool, **arguments):
        pairs = (f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in arguments.items())
        return inspect("tools/call", "--tool-name", tool, "--tool-arg", *pairs)["structuredContent"]

    assert {tool["name"] for tool in inspect("tools/list", "--strict")["tools"]} == TOOLS
    id = call("submit_goal", **goal, strategy="solo", wait=0)["id"]
    assert call("goal_status", id=id, wait=50)["status"] == "done"
    return call("goal_result", id=id)["answer"]


def test_over_stdio(tmp_path):
    with Endpoint(lambda request: "Ready.") as endpoint:
        gavel = Gavel(tmp_path / "project", OPENAI_BASE_URL=endpoint.url, GAVEL_MODEL="fake")
        gavel.write("notes.md", "The letter is ready.")
        gavel.environ["GAVEL_CONFIG"] = str(gavel.write("gavel.toml", 'memory.embeddings = "none"'))
        server = [str(Path(sys.executable).with_name("gavel")), "mcp", str(gavel.folder)]
        server += [word for pair in gavel.environ.items() for word in ("-e", "=".join(pair))]
        answer = run_goal(server, tmp_path, goal="Sum up.", skill="write", inputs=["notes.md"])
    assert answer == "Ready." and "The letter is ready." in endpoint.requests[-1].text


@pytest.mark.timeout(600)
@in_own_network
def test_against_gavel_serve(tmp_path):
    with served() as gavel:
        gavel.model.gate.set()
        server = [f"http://{HUB}:8400/mcp", "--stored-auth-only"]
        server += ["--header", f"Authorization: Bearer {SECRETS['GAVEL_TOKEN']}"]
        assert run_goal(server, tmp_path, goal="Greet.", skill="desk").startswith("Hello Graz")
        gavel.stop()
