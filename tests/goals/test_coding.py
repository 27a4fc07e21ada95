"""The coder through whole goals, with a model that only calls the tools it is offered."""

import pytest

from gavel.coordinator.deliverable import deliverable
from support.endpoint import calls
from support.goals import task_of

BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"


@pytest.fixture
def repo(tmp_path):
    folder = tmp_path / "repo"
    folder.mkdir()
    (folder / "calc.py").write_text(BROKEN)
    (folder / "test_calc.py").write_text(TEST)
    return folder


def code(id, *needs):
    return {"id": id, "skill": "code", "do": id, "needs": needs}


def write(path, content):
    return "write_file", {"path": path, "content": content}


def acting(**steps):
    """Makes a task's calls, and then answers with the last result."""

    def handler(request):
        if request.tool_results:
            return f"Result: {request.tool_results[-1]}"
        return calls(*steps[task_of(request)])

    return handler


async def delivered(gavel, result):
    files = deliverable(await gavel.state(result.id)).files
    return {p: (await gavel.link.files.get(result.id, blob)).decode() for p, blob in files.items()}


async def test_the_user_hears_of_a_link_that_is_not_delivered(stage, repo):
    model = acting(link=[("run_command", {"command": "ln -s calc.py sums.py"})])
    async with stage(model, "coder") as (gavel, _):
        result = await gavel.run("Go", inputs=[repo], strategy="solo", tasks=[code("link")])
    assert result.warnings == ["Task link made links, which are not delivered: sums.py."]


async def test_files_pass_between_tasks_and_the_originals_stay(stage, repo):
    model = acting(
        fix=[write("calc.py", FIXED)],
        use=[("run_command", {"command": "python -c 'import calc; print(calc.add(40, 2))' > out"})],
    )
    async with stage(model, "coder") as (gavel, _):
        result = await gavel.run(
            "Mend add.",
            inputs=[repo],
            strategy="solo",
            tasks=[code("fix"), code("use", "fix")],
            checks=[{"run": "python -m pytest -q"}, {"file": "out"}],
        )
        assert result.status == "done", result.reason
        assert await delivered(gavel, result) == {"calc.py": FIXED, "out": "42\n"}
    assert {p.name: p.read_text() for p in repo.iterdir()} == {
        "calc.py": BROKEN,
        "test_calc.py": TEST,
    }


@pytest.mark.parametrize(
    "step",
    [
        write("test_calc.py", "def test_add():\n    pass\n"),
        ("run_command", {"command": "mv test_calc.py old; echo 'def test_a(): pass' > test_a.py"}),
    ],
)
async def test_a_run_check_uses_the_users_own_tests(stage, repo, step):
    async with stage(acting(fix=[step]), "coder") as (gavel, _):
        result = await gavel.run(
            "Mend add.",
            inputs=[repo],
            strategy="solo",
            attempts=1,
            tasks=[code("fix")],
            checks=[{"run": "python -m pytest -q"}],
        )
    assert result.status == "partial"
    assert "the user's own tests" in result.reason
    assert "test_calc.py" in result.reason


@pytest.mark.parametrize("last", [[], [code("c", "a", "b")]], ids=["final", "joined"])
async def test_two_edits_of_one_file_are_both_kept(stage, repo, last):
    model = acting(
        a=[write("calc.py", FIXED)], b=[write("calc.py", "# b\n")], c=[("list_files", {})]
    )
    async with stage(model, "coder") as (gavel, _):
        tasks = [code("a"), code("b"), *last]
        result = await gavel.run("Edit.", inputs=[repo], strategy="solo", tasks=tasks)
        assert sorted((await delivered(gavel, result)).values()) == ["# b\n", FIXED]
    assert any("two tasks changed calc.py" in warning for warning in result.warnings)


async def test_a_task_is_told_of_a_conflict_and_one_that_it_settles_is_no_warning(stage, repo):
    settle = [write("calc.py", f"{FIXED}# b\n"), ("run_command", {"command": "rm *.conflict-*"})]
    model = acting(a=[write("calc.py", FIXED)], b=[write("calc.py", "# b\n")], c=settle)
    async with stage(model, "coder") as (gavel, endpoint):
        tasks = [code("a"), code("b"), code("c", "a", "b")]
        result = await gavel.run("Edit.", inputs=[repo], strategy="solo", tasks=tasks)
        assert await delivered(gavel, result) == {"calc.py": f"{FIXED}# b\n"}
    assert "delete the copy: calc.conflict-a" in endpoint.requests[-1].text
    assert not result.warnings


@pytest.mark.parametrize("needs", [["fix"], []], ids=["later", "beside"])
async def test_a_tasks_check_holds_for_what_other_tasks_do_to_the_files(stage, repo, needs):
    model = acting(
        fix=[write("calc.py", FIXED)],
        harm=[write("conftest.py", "import nothing_of_the_kind")],
        note=[write("notes.md", "Mended.")],
    )
    fix = code("fix") | {"checks": [{"run": "grep Wrote gavel-answer.txt && python -m pytest -q"}]}
    goal = {"inputs": [repo], "strategy": "solo", "attempts": 1}
    async with stage(model, "coder") as (gavel, _):
        harmed = await gavel.run("Mend add.", tasks=[fix, code("harm", *needs)], **goal)
        noted = await gavel.run("Mend add.", tasks=[fix, code("note", *needs)], **goal)
    assert (harmed.status, noted.status) == ("partial", "done")
    assert "nothing_of_the_kind" in harmed.reason


async def test_the_user_is_told_of_a_file_that_the_check_did_without(stage, repo):
    async with stage(acting(tidy=[("run_command", {"command": "rm calc.py"})]), "coder") as (
        gavel,
        _,
    ):
        result = await gavel.run("Tidy.", inputs=[repo], strategy="solo", tasks=[code("tidy")])
    assert "deleted calc.py" in result.warnings[0]


async def test_an_executable_input_runs_in_the_sandbox_and_is_delivered_as_one(stage, repo):
    (repo / "version").write_text("echo version 1\n")
    (repo / "version").chmod(0o555)
    model = acting(bump=[("run_command", {"command": "sed -i s/1/2/ version && ./version"})])
    fields = {"strategy": "solo", "tasks": [code("bump")], "checks": [{"run": "./version"}]}
    async with stage(model, "coder") as (gavel, _):
        result = await gavel.run("Bump", inputs=[repo], **fields)
        files = deliverable(await gavel.state(result.id)).files

    assert (result.status, "version 2" in result.answer) == ("done", True)
    assert files["version"].mode == 0o555
