"""`setup` and `install_packages` as a goal meets them."""

import pytest

from gavel.agents.specialists.catalog import load_catalog
from gavel.agents.tools.code import install_packages, run_command
from gavel.coordinator.team import Team
from gavel.intake.admission import Admission
from gavel.protocols.commands import Answer
from gavel.protocols.config import Config
from gavel.protocols.errors import InputError
from gavel.protocols.goal import GoalSpec
from support.api import api, one_task
from support.endpoint import calls, in_turn
from support.environments import only_index, wheel
from support.repositories import in_repository, repository
from support.solo import worker


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("GAVEL_CACHE", str(tmp_path / "cache"))
    return only_index(monkeypatch, tmp_path / "index")


async def test_a_failing_setup_is_told_once_and_costs_nothing(stage):
    tasks = [{"id": id, "skill": "code", "do": "Do it."} for id in "abc"]
    async with stage(lambda request: "Done.", "coder") as (gavel, endpoint):
        result = await gavel.run("Go.", tasks=tasks, setup=["seq 500; date +at%N; exit 3"])
        judged = await gavel.events(result.id, "judged")
    assert (result.status, endpoint.requests, judged) == ("paused", [], [])
    assert result.reason.count("failed with exit code 3") == 1
    assert "\n500\nat" in result.reason
    assert "\n400\n" not in result.reason


async def test_approved_packages_hold_for_checks_and_later_tasks(stage, index):
    """The index has no workbench, like a machine that is offline."""
    wheel(index, "extra", "7")
    script = {
        "Install": [
            ("install_packages", {"packages": ["--index-url=x"]}),
            ("install_packages", {"packages": ["extra"]}),
            ("run_command", {"command": "extra; python -c 'import duckdb'"}),
        ],
        "Use": [("run_command", {"command": "extra"})],
    }
    seen = {}

    def model(request):
        do = next(do for do in script if f"Your task: {do}" in request.text)
        seen[do] = request.tool_results
        return calls(script[do][len(seen[do])]) if len(seen[do]) < len(script[do]) else "Done."

    tasks = [
        {"id": "a", "skill": "work", "do": "Install", "checks": [{"run": "extra"}]},
        {"id": "b", "skill": "work", "do": "Use", "needs": ["a"]},
    ]
    async with stage(model, worker(install_packages, run_command)) as (gavel, endpoint):
        paused = await gavel.run("Go.", tasks=tasks, strategy="solo")
        (question,) = paused.questions
        assert not (index.parent / "cache/environments").exists()
        await gavel.goals.command(paused.id, Answer(question=question.id, approved=True))
        result = await gavel.result(paused.id)
    assert question.text == 'Run install_packages({"packages": ["extra"]})?'
    assert result.status == "done", result.reason
    assert "Python has pandas" in endpoint.requests[0].text
    assert "not an option" in seen["Install"][0]
    assert "7\n" in seen["Install"][2]
    assert "The workbench could not be built" in seen["Install"][2]
    assert seen["Use"][0].endswith("7")
    assert sum("The workbench could not be built" in warning for warning in result.warnings) == 1


async def test_a_server_refuses_setup_until_it_is_allowed(link, tmp_path, endpoint):
    goal = one_task(setup=["true"])
    async with api(link, tmp_path, endpoint) as served:
        for client in (served.ann, served.admin):
            refused = await client.post("/goals", json=goal)
            assert (refused.status_code, "allow_setup" in refused.text) == (403, True)


@pytest.mark.parametrize(
    ("runs_here", "user", "is_allowed", "may"),
    [
        (True, "local", False, True),
        (True, "ann", False, False),
        (False, "local", False, False),
        (False, "ann", True, True),
    ],
)
def test_who_may_give_setup(runs_here, user, is_allowed, may):
    config, environ = Config(sandbox={"allow_setup": is_allowed}), {"A_KEY": "k3y-0f-th3-sh0p-1234"}
    admission = Admission(config, load_catalog(config, environ), environ, runs_here=runs_here)
    spec = GoalSpec(goal="Go.", setup=[f"login {environ['A_KEY']}"])
    assert (admission.why_barred(spec, Team.of(config), user) is None) == may
    with pytest.raises(InputError, match="holds a secret"):
        admission.admit(spec, "goal")


async def test_run_tests_keeps_to_the_projects_own_paths(stage, tmp_path):
    files = {
        "pytest.ini": "[pytest]\ntestpaths = tests\naddopts = --disable-plugin-autoload",
        "tests/test_a.py": "def test(): pass",
        "examples/test_b.py": "import missing",
    }
    async with stage(in_turn(calls(("run_tests", {})), "Done."), "coder") as (gavel, endpoint):
        await gavel.run("Go.", **in_repository(repository(tmp_path / "repo", files)))
    assert "1 passed" in endpoint.requests[1].tool_results[0]
