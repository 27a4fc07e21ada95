"""scenarios/flask through the real command, on the real Flask and with a scripted coder."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.cli import Gavel
from support.endpoint import Endpoint, calls
from support.repositories import git

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

SESSIONS = "src/flask/sessions.py"
RETURN = "        return URLSafeTimedSerializer("
EDITS = [
    (SESSIONS, "= [app.secret_key]", "= []"),
    (SESSIONS, RETURN, f"        keys.append(app.secret_key)\n{RETURN}"),
    (
        "CHANGES.rst",
        "Version 3.1.0\n",
        "Sessions are signed with the current key.\n\nVersion 3.1.0\n",
    ),
]
TEST = ("run_command", {"command": "git log --oneline && pytest -q tests/test_basic.py -k key"})
STEPS = [TEST, *(("edit_file", {"path": p, "old": a, "new": b}) for p, a, b in EDITS), TEST]


def model(request):
    fields = (request.schema or {}).get("properties", {})
    if "tasks" in fields:
        return {"tasks": [{"id": "fix", "skill": "code", "do": "Fix the order of the keys."}]}
    done = len(request.tool_results)
    return calls(STEPS[done]) if done < len(STEPS) else "The current key now signs."


@pytest.mark.parametrize("environment", ["setup", ".venv"])
def test_a_bug_in_flask_is_fixed_and_proved_by_its_own_tests(tmp_path, environment):
    folder = tmp_path / "scenario"
    scenario = Path(__file__).parents[2] / "scenarios/flask"
    shutil.copytree(scenario, folder, ignore=shutil.ignore_patterns("flask"))
    subprocess.run([sys.executable, "make_checkout.py"], cwd=folder, check=True)
    repo, goal = folder / "flask", yaml.safe_load((folder / "goal.yaml").read_text())
    if environment == ".venv":
        install = f"{shlex.quote(sys.executable)} -m venv .venv && .venv/bin/{goal.pop('setup')[0]}"
        subprocess.run(install, shell=True, cwd=repo, check=True)
    gavel = Gavel(folder, GAVEL_HOME=str(tmp_path / "home"))
    gavel.write("goal.yaml", goal | {"strategy": "solo"})
    with Endpoint(model) as endpoint:
        gavel.write("gavel.toml", f'[models.m]\nmodel = "m"\nbase_url = "{endpoint.url}"\n')
        ran = gavel("run", "goal.yaml", "--json", "--out", "out", seconds=800)

    assert (ran.code, ran.json["status"], ran.json["warnings"]) == (0, "done", []), ran.err
    before, *_, after = endpoint.requests[-1].tool_results
    assert "Flask 3.1.0" in before
    assert "FAILED tests/test_basic.py::test_session_secret_key_fallbacks" in before
    assert " passed" in after
    assert "failed" not in after
    assert "failed before" in ran.out
    assert git(repo, "status", "--porcelain") == ""
    git(repo, "apply", folder / "out/changes.patch")
    assert git(repo, "status", "--porcelain").split("\n") == [" M CHANGES.rst", f" M {SESSIONS}"]
