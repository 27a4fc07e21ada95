"""A goal's patch, saved and applied through the API to repositories that have moved on."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager

import pytest

import gavel
from gavel.views.files import File
from support.api import TOKENS, api
from support.changes import TEXT, Maker, change, described, edited, found_in
from support.cli import Gavel, finished
from support.endpoint import Endpoint
from support.repositories import Link, Runs, commit, git, repository, write
from support.solo import BUILT_IN

ROWS = TEXT.replace("line", "row")
START = {".gitignore": "*.log\n", "a": TEXT, "b": ROWS, "old/gone": "x\n", "run": "ls\n"}
CHANGES = {
    "a": edited(3),
    "b": None,
    "moved/b": edited(3, text=ROWS),
    "old/gone": None,
    "old": b"\0now a file",
    "run": Runs("ls\n"),
    "link": Link("a"),
    "odd\n é": "",
}


@pytest.fixture
def desk(link, tmp_path, monkeypatch):
    """`async with desk() as run`, and `await run(repo, changes)` gives a goal that has ended."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (tmp_path / "home").mkdir()
    maker, idle = Maker(), {name: {"replicas": 0} for name in BUILT_IN}

    @asynccontextmanager
    async def opened():
        with Endpoint() as endpoint:
            async with (
                api(link, tmp_path / "home", endpoint, maker.specialist, specialists=idle) as web,
                gavel.connect(web.url, token=TOKENS["admin"]) as client,
            ):
                monkeypatch.setenv("GAVEL_CACHE", str(tmp_path / "cache"))

                async def run(repo, changes, **fields):
                    fields |= {"strategy": "solo", "tasks": [maker.task("a", changes)]}
                    result = await web.market.run("Tidy up.", repo=repo, attempts=1, **fields)
                    return client.goal(result.id)

                run.web = web
                yield run

    return opened


def copy(repo, name):
    return shutil.copytree(repo, repo.with_name(name), symlinks=True)


def on_branch(repo, branch):
    clone = repo.with_name(f"{repo.name}-{branch}")
    git(repo, "clone", "-q", "-b", branch, ".", clone)
    return found_in(clone)


async def conflicts_in(repo, goal, **options):
    before = found_in(repo, with_git=True)
    with pytest.raises(gavel.ConflictError) as raised:
        await goal.apply(repo, **options)
    assert found_in(repo, with_git=True) == before
    return {conflict.path: conflict.lines for conflict in raised.value.conflicts}


async def test_the_work_tree_gets_the_changes_however_it_has_moved_on(desk, tmp_path):
    repo, wanted = repository(tmp_path / "repo", START), START | CHANGES
    async with desk() as run:
        goal = await run(repo, CHANGES)
        assert (await goal.status()).deleted == ["b", "old/gone"]
        piped = copy(repo, "piped")
        git(piped, "apply", input=await goal.diff())
        assert found_in(piped) == described(wanted)

        moved = copy(repo, "moved")
        commit(moved, {"a": None, "renamed": edited(20)})
        write(moved, {"b": edited(28, text=ROWS), "mine": "staged"})
        git(moved, "add", "mine")
        (moved / "b").chmod(0o600)
        inside = found_in(moved / ".git")
        applied = await goal.apply(moved / "old" / "..")
        ours = {"a": None, "renamed": edited(3, 20), "moved/b": edited(3, 28, text=ROWS)}
        assert found_in(moved) == described(wanted | ours | {"mine": "staged"})
        assert (applied.deleted, found_in(moved / ".git")) == (["b", "old/gone"], inside)
        assert (moved / "moved/b").stat().st_mode & 0o777 == 0o600
        again = await goal.apply(moved)
        assert (again.written, again.deleted) == ([], [])

        with_crlf = {n: START[n].replace("\n", "\r\n") for n in ("a", "b", "old/gone")}
        change(windows := copy(repo, "windows"), with_crlf)
        await goal.apply(windows)
        with_crlf = {n: wanted[n].replace("\n", "\r\n") for n in ("a", "moved/b")}
        assert found_in(windows) == described(wanted | with_crlf)

        (outside := tmp_path / "outside").mkdir()
        for name, (mine, expected) in enumerate(
            [
                ({"a": "top\n" + edited(3, 4, to="mine")}, {"a": [(4, 5)]}),
                ({"a": None}, {"a": []}),
                ({"old/gone": "edited\n"}, {"old/gone": []}),
                ({"old/ignored.log": "x"}, {"old": []}),
                ({"link": "untracked"}, {"link": []}),
                ({"moved": Link(str(outside))}, {"moved": []}),
            ]
        ):
            change(clashing := copy(repo, str(name)), mine)
            assert await conflicts_in(clashing, goal) == expected
        assert not found_in(outside)


async def test_applying_again_adds_nothing_among_lines_that_repeat(desk, tmp_path):
    repo = repository(tmp_path / "repo", {"f": "\n".join("bbabaa ")})
    async with desk() as run:
        goal = await run(repo, {"f": "\n".join("bbbabaa ")})
        write(repo, {"f": "\n".join("bababaa ")})
        for _ in range(2):
            await goal.apply(repo)
            assert (repo / "f").read_text() == "\n".join("babbabaa ")


async def test_a_revision_applies_with_or_without_the_earlier_patch(desk, tmp_path):
    repo = repository(tmp_path / "repo", START)
    first = {"a": edited(3), "b": None, "c": ROWS, "new": "1\n", "junk": "x\n", "run": None}
    second = {"a": edited(3, to="better"), "c": None, "d": ROWS, "new": "2\n", "junk": None}
    second["run"] = START["run"]
    async with desk() as run:
        goal = await run(repo, first)
        revision = await run(None, second, revises=goal.id)
        await goal.apply(tried := copy(repo, "tried"))
        for tree in (repo, tried, tried):
            await revision.apply(tree)
            assert found_in(tree) == described(START | first | second)


async def test_a_branch_has_the_goals_changes_and_none_of_the_users(desk, tmp_path):
    repo = repository(tmp_path / "repo", START)
    began, ran = git(repo, "rev-parse", "HEAD"), tmp_path / "ran"
    write(repo, {"a": edited(20, to="dirty"), "notes": "mine", "draft": TEXT.upper()})
    program = Runs(f"#!/bin/sh\ntouch {ran}\n")
    hooks = ("reference-transaction", "post-index-change", "pre-commit", "post-commit")
    write(repo, {f".git/hooks/{name}": program for name in hooks})
    drafted = {"draft": edited(1, text=TEXT.upper())}
    async with desk() as run:
        goal = await run(repo, CHANGES | drafted | {"a": edited(3, text=edited(20, to="dirty"))})
        commit(repo, {"run": "moved on\n"})
        ran.unlink()
        for event in hooks:
            git(repo, "config", "--add", "hook.a=b.event", event)
        for name in ("gpg.program", "core.fsmonitor", "hook.a=b.command"):
            git(repo, "config", name, str(repo / ".git/hooks/pre-commit"))
        git(repo, "config", "commit.gpgSign", "true")
        git(repo, "config", "user.name", "Owner")
        git(repo, "config", "user.useConfigOnly", "true")
        before = found_in(repo, with_git=True)
        applied = await goal.apply(repo, branch="fix")
        assert before.items() <= found_in(repo, with_git=True).items()
        assert not ran.exists()
        assert on_branch(repo, "fix") == described(START | CHANGES | drafted)
        said = git(repo, "log", "-1", "--format=%H %P %an <%ae> %s", "fix")
        assert said == f"{applied.commit} {began} Owner <gavel@localhost> Tidy up."
        assert [warning.rpartition(" ")[2] for warning in applied.warnings] == ["draft."]
        for name in ("fix", "main", "fix/inner", "a..b", "-x", "HEAD", "a//b"):
            with pytest.raises(gavel.InputError):
                await goal.apply(repo, branch=name)

        other = repository(tmp_path / "other", START | {"draft": TEXT.upper(), "more": "x"})
        await goal.apply(other, branch="fix")
        assert on_branch(other, "fix") == described(START | CHANGES | drafted | {"more": "x"})
        commit(other, {"a": edited(3, to="other")})
        assert await conflicts_in(other, goal, branch="second") == {"a": [(3, 3)]}


async def test_a_branch_does_not_edit_a_lookalike_outside_a_sparse_checkout(desk, tmp_path):
    repo = repository(tmp_path / "repo", {"in/a": TEXT, "out/b": ROWS})
    git(repo, "sparse-checkout", "set", "in")
    write(repo, {"in/b": ROWS})
    async with desk() as run:
        goal = await run(repo, {"in/b": edited(3, text=ROWS)})
        assert (await goal.apply(repo, branch="fix")).written == ["in/b"]


async def test_a_branch_gets_what_git_add_would_and_no_filtered_file(desk, tmp_path):
    rules = "*.bat eol=crlf\nraw -text\n*.key filter=crypt\n"
    committed = {".gitattributes": rules, "a": TEXT, "x.bat": "a\n", "kept": b"a\r\n", "a.key": "?"}
    repo = repository(tmp_path / "repo", committed, "--object-format=sha256")
    git(repo, "config", "core.autocrlf", "true")
    write(repo, {"a": TEXT.replace("\n", "\r\n"), "x.bat": "a\r\n"})
    changes = dict.fromkeys(("x.bat", "kept", "raw", "new"), b"a\r\nb\r\n")
    changes["a"] = edited(3).replace("\n", "\r\n")
    async with desk() as run:
        await (await run(repo, changes)).apply(repo, branch="fix")
        idle = await run(repo, {"a.key": "!"})
        await idle.apply(repo, branch="idle")
        assert git(repo, "cat-file", "blob", "idle:a.key") == "!"
        write(repo, {"a.key": "decrypted"})
        leaking = [await run(repo, {n: "secret", ".gitattributes": ""}) for n in ("a.key", "b.key")]
        for goal in (*leaking, idle):
            git(repo, "config", "filter.crypt.required", str(goal is idle))
            with pytest.raises(gavel.InputError, match=r"\.key goes through git's filter 'crypt'"):
                await goal.apply(repo, branch="leak")
    commit(repo, changes)
    assert git(repo, "rev-parse", "fix^{tree}") == git(repo, "rev-parse", "HEAD^{tree}")
    assert git(repo, "cat-file", "blob", "fix:new") == "a\nb"


async def test_what_may_not_be_applied_is_refused(desk, tmp_path, monkeypatch):
    repo = repository(tmp_path / "repo", START)
    (plain := tmp_path / "plain").mkdir()
    async with desk() as run:
        goal = await run(repo, {"a.conflict-a1-0f0f0f": "x"})
        with pytest.raises(gavel.InputError, match="have not passed"):
            await goal.apply(repo)
        (warning,) = (await goal.apply(repo, force=True)).warnings
        assert warning.startswith("a.conflict-a1-0f0f0f is the other side of a conflict")
        goal = await run(repo, {"newer": "x"})
        other = repository(tmp_path / "other", {"a": "something else"})
        for place, cause in ((other, "another repository"), (plain, "not in a git repository")):
            with pytest.raises(gavel.InputError, match=cause):
                await goal.apply(place)
        loose = await run(None, {"new": "x\n"})
        assert b"+++ b/new\n" in await loose.diff()
        with pytest.raises(gavel.InputError, match="not given a repository"):
            await loose.apply(repo)
        for path in ("diff", "inputs/a"):
            assert (await run.web.bob.get(f"/goals/{goal.id}/{path}")).status_code == 404

        # As a server that is not to be trusted might list them.
        listed, before = await goal._session.files(goal.id), found_in(repo, with_git=True)
        file = listed.delivered["newer"]
        link = File(**file.model_dump() | {"mode": 0o120000})
        names = ("../out", f"{plain}/out", ".git/hooks/x", "sub/.GIT/config", ".g\u200cit/x")
        for delivered in (*({name: file} for name in names), {"to": link, "to/out": file}):

            async def files(id, delivered=delivered):
                return listed.model_copy(update={"delivered": delivered})

            monkeypatch.setattr(goal._session, "files", files)
            with pytest.raises(gavel.GavelError, match=r"never allowed|conflicts"):
                await goal.apply(repo)
        assert (found_in(repo, with_git=True), found_in(plain)) == (before, {})


async def test_saving_gives_the_patch_and_leaves_the_repository_alone(desk, tmp_path, monkeypatch):
    repo = repository(tmp_path / "repo", START | {"notes.md": "# Old\n"})
    write(tmp_path, {"brief.txt": "given"})
    monkeypatch.chdir(repo)
    before = found_in(repo)
    changes = {"a": "new\n", "notes.md": "# New\n", "report.md": "# Report\n", "brief.txt": "new"}
    async with desk() as run:
        fields = {"deliver": ["notes.md", "report.md"], "inputs": [tmp_path / "brief.txt"]}
        goal = await run(repo, changes, **fields)
        patch = await goal.diff()
        assert b"brief.txt" not in patch
        saved = {"changes.patch": patch} | {n: changes[n] for n in ("report.md", "brief.txt")}
        assert found_in(repo / await goal.save()) == described(saved | {"notes.md": "# New\n"})
        assert git(repo, "status", "--porcelain") == ""
        shutil.rmtree(repo / "gavel-out")
        await goal.save(".")
        assert found_in(repo) == before | described(saved)
        await (await run(repo, {})).save(".")
        assert (repo / "changes.patch").read_bytes() == b""


@pytest.mark.deploy
async def test_the_commands_say_what_to_do_and_spare_the_terminal(desk, tmp_path):
    repo = repository(tmp_path / "repo", START)
    async with desk() as run:
        goal = await run(repo, {"a": edited(3, to="\x1b[2J")})
        command = Gavel(repo, GAVEL_URL=run.web.url, GAVEL_TOKEN=TOKENS["admin"])
        write(repo, {"a": edited(3)})
        screen, terminal = os.openpty()
        started = [
            command.start("diff", goal.id, stdout=terminal),
            command.start("diff", goal.id),
            command.start("apply", goal.id, "--json"),
            command.start("result", goal.id, "--out", tmp_path / "out"),
        ]
        _, piped, applied, result = [await asyncio.to_thread(finished, each) for each in started]
        assert piped.out.encode() == await goal.diff()
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert rb"+\x1b[2J 3" in shown.read(4096)
    assert (applied.code, applied.json["conflicts"][0]["lines"]) == (1, [[3, 3]])
    assert "a, line 3: both sides changed it" in applied.err
    assert f"gavel apply {goal.id} --branch" in applied.err
    assert "1 file changed: +1 -1 lines." in result.err
    assert f"gavel apply {goal.id}" in result.err
