"""Checks, protected paths and the review of changes, the whole way from a goal to its result."""

import asyncio

import pytest

from gavel.agents.checks import run_check, runs
from gavel.agents.workspace.protection import Protection
from gavel.agents.workspace.task_files import Workspace
from gavel.protocols.files import LINK, Blob
from support.bench import Contents
from support.endpoint import calls, in_turn
from support.repositories import git, in_repository, repository, write
from support.solo import solo

KEY = "sk-proj-" + "aB3dE9fG1hJ7kL5mN2pQ8rS4tU6vW0xY" * 2
APPROVED = {"approved": True}


def writes(files):
    return calls(*(("write_file", {"path": p, "content": text}) for p, text in files.items()))


def runs_command(command):
    return calls(("run_command", {"command": command}))


def reviewed(author, *critic):
    """Also returns the critic's requests."""
    seen, reply = [], in_turn(*critic, APPROVED)

    async def handler(request):
        if not request.text.startswith("You review"):
            return await author(request)
        seen.append(request)
        return await reply(request)

    return handler, seen


async def test_a_protected_change_is_undone_and_the_base_is_run_once(stage, tmp_path, monkeypatch):
    repo = repository(tmp_path / "repo", {"a.txt": "no", "kept/x.txt": "x", "kept/y.txt": "y"})
    ran, run_on = [], runs.run_on
    monkeypatch.setattr(runs, "run_on", lambda *given: ran.append(given) or run_on(*given))
    harm = "echo yes >a.txt; rm kept/x.txt; chmod +x kept/y.txt; mkdir Kept; touch Kept/z"
    model = in_turn(runs_command(harm), "Done.", writes({"kept/x.txt": ""}), "Done.")
    fields = {"protect": ["kept/"], "checks": [{"run": "grep yes a.txt"}]}
    async with stage(model, "coder") as (gavel, endpoint):
        result = await gavel.run("Say yes.", **in_repository(repo, **fields))
    assert (result.status, result.files, result.tasks[0].attempts) == ("done", ["a.txt"], 2)
    assert "Protected paths" in endpoint.requests[0].text
    assert "protected: Kept/z, kept/x.txt, kept/y.txt." in endpoint.requests[2].text
    assert "kept/x.txt is protected" in endpoint.requests[3].tool_results[0]
    assert [check.summary for check in result.checks] == ["failed before, passes now"]
    assert [changes for _, _, changes, *_ in ran] == [{}]


async def test_a_partial_goal_on_plain_inputs_has_no_protected_change(stage, tmp_path):
    write(tmp_path / "in", {"a.txt": "a", "rates.csv": "1"})
    model = in_turn(runs_command("echo 2 | tee rates.csv >a.txt"), "Done.")
    fields = {"inputs": [str(tmp_path / "in")], "protect": ["*.csv"], "attempts": 1}
    async with stage(model, "coder") as (gavel, _):
        result = await gavel.run("Change it.", **solo("code", **fields))
    assert (result.status, result.files) == ("partial", ["a.txt"])
    assert "protected: rates.csv" in result.reason


async def test_links_lead_neither_around_a_protected_path_nor_into_one(tmp_path):
    store = Contents()
    links = {"now": "v2", "tests/rates": "../rates.csv", "tests/code": "../src"}
    files = store.add(dict.fromkeys(["v2/a", "v2/b", "rates.csv", "src/a", "p/q/a.lock"], "x"))
    files |= {path: blob._replace(mode=LINK) for path, blob in store.add(links).items()}
    protection = Protection(["now/a", "tests", "new/place", "*.lock"])
    await protection.follow_links(Workspace(store, "g", tmp_path, files))
    link, text = Blob("0", 1, LINK), Blob("0", 1)
    free = {"v2/b": text, "src/a": text, "newer": link}
    barred = {"v2/a": text, "rates.csv": text, "now": None, "New": link, "p": link}
    assert protection.allowed(free | barred | {"p/q/a.lock": None}) == free


@pytest.mark.deploy
async def test_the_result_tells_of_the_joined_files_and_not_of_a_revision(stage, tmp_path):
    repo = repository(tmp_path / "repo", {"a.txt": "no", "tests/test_a.py": "assert 1\n"})
    work = {"one": {"a.txt": "yes"}, "two": {"tests/test_a.py": "pass\n"}, "three": {"a.txt": "?"}}

    def model(request):
        (files,) = (files for do, files in work.items() if f"Your task: {do}" in request.text)
        return "Done." if request.tool_results else writes(files)

    one, two, three = ({"id": do, "skill": "code", "do": do} for do in work)
    fields = {"strategy": "solo", "checks": [{"run": "grep yes a.txt"}], "repo": repo}
    async with stage(model, "coder") as (gavel, _):
        first = await gavel.run("Say yes.", tasks=[one, two], **fields)
        second = await gavel.run("Ask.", tasks=[three], strategy="solo", revises=first.id)
    assert [check.summary for check in first.checks] == ["failed before, passes now"]
    assert (second.status, second.checks) == ("done", [])
    for result in (first, second):
        assert result.warnings == [
            "The work changed your tests: tests/test_a.py (changed: line 1)."
        ]


def module(lines, word="old"):
    return "".join(f'def f{n}():\n    return "{word}"  # “{n}”\n\n\n' for n in range(lines))


@pytest.mark.parametrize("new_lines", [0, pytest.param(1500, marks=pytest.mark.deploy)])
async def test_the_critic_gets_the_diff_and_4_kb_and_can_look_further(stage, tmp_path, new_lines):
    files = {"big.py": module(400), "README.md": "See [1].\n", "tests/test_a.py": "assert 1\n"}
    files[".gitignore"] = "dist/\n"
    repo = repository(tmp_path / "repo", files | {"conf.py": f'KEY = "{KEY}"\nDEBUG = 0\n'})
    changes = {
        "big.py": module(400).replace('"old"  # “200”', '"new"  # “200”'),
        "README.md": "See [1] and [7]. It is 93% faster, says https://example.org/x.\n",
        "tests/test_a.py": "assert 2\n",
        "z.py": module(new_lines, "more"),
    }
    reads = calls(*(("read_file", {"path": "big.py", "first_line": n}) for n in range(1570, 1600)))
    answer = (
        "I renamed a.py to b.py. I generated dist/out.json. "
        + "Then f200 returns the new word. " * 40
    )
    build = "sed -i 's/G = 0/G = 1/' conf.py; mkdir dist; touch dist/out.json"
    author = in_turn(reads, writes(changes), runs_command(build), answer)
    looks = [("search_files", {"pattern": "f399"}), ("read_more", {"result": "calls"})]
    handler, seen = reviewed(
        author, calls(*looks, ("read_more", {"result": "diff", "find": "f1499"}))
    )
    goal = "Have f200 return the new word, and write up CHANGES.md and notes.txt if need be."
    fields = {"strategy": "reviewed", "checks": [{"run": "grep -q new big.py"}]}
    models = {"fake": {"context_tokens": 128_000}}
    async with stage(handler, "coder", "critic", models=models) as (gavel, _):
        result = await gavel.run(goal, **in_repository(repo, **fields))
    write(repo, changes | {"conf.py": f'KEY = "{KEY}"\nDEBUG = 1\n'})
    git(repo, "add", ".")
    first, second = seen
    assert first.size <= len(git(repo, "diff", "--cached").encode()) + 4000
    told = (
        goal,
        "I renamed",
        "failed before, passes now",
        "tests/test_a.py (changed",
        "+DEBUG = 1",
    )
    assert [text for text in told if text not in first.text] == []
    assert f"+{changes['README.md']}" in first.text
    assert KEY[:20] not in first.text
    assert "f399" not in first.text.partition("z.py")[0]
    assert ('read_more(result="diff"' in first.text) == bool(new_lines)
    found, called, rest = second.tool_results
    assert ("big.py" in found, "read_file(" in called) == (True, True)
    assert ("def f1499" in rest) == bool(new_lines)
    assert (result.status, result.tasks[0].attempts, result.claims) == ("done", 1, [])


async def test_of_plain_inputs_an_edit_is_a_diff_and_a_new_document_is_whole(stage, tmp_path):
    write(tmp_path / "in", {"big.py": module(50)})
    edit = runs_command("sed -i '2s/old/new/' big.py; echo 'The first is new.' >note.md")
    handler, seen = reviewed(in_turn(edit, "Done."))
    fields = {"inputs": [str(tmp_path / "in")], "strategy": "reviewed"}
    async with stage(handler, "coder", "critic") as (gavel, _):
        assert (await gavel.run("Change it.", **solo("code", **fields))).status == "done"
    assert '+    return "new"' in seen[0].text
    assert "The file note.md:\nThe first is new." in seen[0].text
    assert "f49" not in seen[0].text


@pytest.mark.deploy
async def test_prose_about_a_diff_is_a_rejection_and_a_writers_readme_is_no_document(
    stage, tmp_path
):
    repo = repository(tmp_path / "repo", {"README.md": "Old.\n"})
    readme = "It is 93% faster [1], and rows[7] is gone.\n\nSources:\n\n[1] https://example.org\n"
    author = in_turn(writes({"README.md": readme}), "I rewrote README.md.")
    handler, _ = reviewed(author, *["It lacks a title."] * 6)
    async with stage(handler, "writer", "critic") as (gavel, endpoint):
        result = await gavel.run(
            "Redo README.md.", **in_repository(repo, "write", strategy="reviewed")
        )
    assert (result.status, result.tasks[0].attempts) == ("done", 2)
    assert "no verdict, and said: It lacks a title." in endpoint.requests[-2].text
    assert all(f"+{line}" in endpoint.requests[-1].text for line in readme.splitlines())


@pytest.mark.deploy
async def test_a_successor_does_not_run_the_base_again(stage, tmp_path, monkeypatch, quick_leases):
    repo = repository(tmp_path / "repo", {"a.txt": "no"})
    bases, run_on, is_checking = [], runs.run_on, asyncio.Event()

    async def run_or_hang(work, command, changes, *rest):
        if not changes:
            bases.append(command)
        elif not is_checking.is_set():
            is_checking.set()
            await asyncio.Future()
        return await run_on(work, command, changes, *rest)

    for user in (runs, run_check):
        monkeypatch.setattr(user, "run_on", run_or_hang)
    async with stage(in_turn(writes({"a.txt": "yes"}), "Done."), "coder") as (gavel, _):
        id = await gavel.submit(
            "Say yes.", **in_repository(repo, checks=[{"run": "grep yes a.txt"}])
        )
        await is_checking.wait()
        for name in list(gavel.nodes):
            await gavel.stop(name)
        await gavel.start("coder")
        await gavel.start()
        result = await gavel.result(id)
    assert ([check.summary for check in result.checks], len(bases)) == (
        ["failed before, passes now"],
        1,
    )


@pytest.mark.deploy
async def test_the_critic_of_a_report_on_a_table_sees_the_code_behind_it(stage, tmp_path):
    write(tmp_path / "in", {"sales.csv": "eur\n1\n"})
    handler, seen = reviewed(in_turn(runs_command("wc -l sales.csv"), "It is short."))
    tasks = [
        {"id": "count", "skill": "code", "do": "Count.", "strategy": "solo"},
        {"id": "tell", "skill": "code", "do": "Tell.", "needs": ["count"], "strategy": "reviewed"},
    ]
    async with stage(handler, "coder", "critic") as (gavel, _):
        await gavel.run("How long is it?", inputs=[str(tmp_path / "in")], tasks=tasks)
    assert "wc -l sales.csv" in seen[0].text
