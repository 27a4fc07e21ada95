"""A repository reaches a server whole, and goes on into revisions and forks."""

import gzip
import io
import json
import tarfile
from pathlib import Path

import pytest

from gavel.intake.submission import stored_inputs
from gavel.protocols import limits
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK
from support.api import one_task
from support.repositories import Link, Runs, commit, git, repository, write
from support.saving import job, working_in

ODD = 'e\u0301 "%22"\n' + "long/" * 40 + "name"
FILES = {
    "a.py": "a\n",
    "b.py": "b\n",
    "run": Runs("ls"),
    "link": Link("a.py"),
    ODD: "",
    ".env": "A",
}


@pytest.fixture
async def user(link, tmp_path, endpoint, monkeypatch):
    async with working_in(tmp_path, link, endpoint, monkeypatch) as user:
        user.repo = repository(Path("repo").absolute(), FILES)
        yield user


async def run(user, writes=(), reads=(), parent=None, **fields):
    goal = await user.client.submit("Work.", from_goal=parent, **job(writes, reads) | fields)
    result = await goal.result()
    assert result.status == "done", result.reason
    return result


async def stored(user, id):
    state = await user.web.market.state(id)
    return state.submit, await stored_inputs(user.web.market.goals, state)


async def test_a_server_stores_what_a_local_client_does_but_for_its_path(user, capsys):
    git(user.repo, "tag", "v1")
    write(Path(), {"notes.md": "Notes.", "repo/.git/info/exclude": "*.tmp\n", "repo/x.env": "B"})
    fields = {"repo": user.repo, "inputs": Path("notes.md").absolute(), "protect": "b.py"}
    sent, files = await stored(user, (await run(user, **fields)).id)
    local, same = await stored(user, await user.web.market.submit("Work.", **job() | fields))
    assert files == same
    assert "may hold secrets: .env\n" in capsys.readouterr().err
    assert {name: blob.mode for name, blob in files.items() if blob.mode != 0o644} == {
        "link": LINK,
        "run": 0o755,
    }
    assert files.keys() == {*FILES, "notes.md"}
    assert sent.repository == local.repository.model_copy(update={"folder": ""})
    assert (sent.repository.given, sent.repository.private) == (("notes.md",), (".env",))
    assert sent.skipped == local.skipped == {"x.env": "may hold secrets"}
    assert local.repository.folder == str(user.repo)
    assert str(user.repo) not in repr(sent)


async def test_a_revision_and_a_fork_keep_the_repository_when_the_first_goal_is_gone(user):
    first = await run(user, {"a.py": "first\n"}, repo=user.repo, protect="run")
    before, files = await stored(user, first.id)
    second = await run(user, {"b.py": "second\n"}, parent=first.id, protect="link")
    fork = await user.client.goal(second.id).fork("a")
    await fork.result()
    await user.client.goal(first.id).delete()
    for id in (second.id, fork.id):
        submit, inputs = await stored(user, id)
        assert (submit.repository, inputs) == (before.repository, files)
        assert submit.spec.protect == ("run", "link")
        assert {"a.py", "b.py"} <= {*(await user.client.goal(id).status()).files}
        assert (await user.web.market.link.files.get(id, submit.repository.history))[:4] == b"PACK"
    write(Path(), {"a.py": "mine"})
    for fields, said in (({"packages": "numpy"}, "no repository"), ({"inputs": "a.py"}, "both")):
        with pytest.raises(InputError, match=said):
            await run(user, parent=second.id, **fields)


async def test_a_revision_from_the_work_tree_keeps_what_the_user_has_not_dealt_with(user):
    write(Path(), {"notes.md": "Notes."})
    changes = {"a.py": "first a\n", "b.py": "first b\n"}
    first = await run(user, changes, repo=user.repo, inputs="notes.md")

    async def revised():
        reads = ["a.py", "b.py", "notes.md"]
        result = await run(user, reads=reads, parent=first.id, repo=user.repo)
        assert "Notes." in result.answer
        warned = [line.split()[4] for line in result.warnings if line.startswith("Your own")]
        return [name for name in changes if name in result.files], warned, result.answer

    commit(user.repo, {"other.py": "x"})
    assert (await revised())[:2] == (["a.py", "b.py"], [])
    write(user.repo, {"a.py": "mine\n"})
    kept, warned, answer = await revised()
    assert (kept, warned, "mine" in answer, "first b" in answer) == (["b.py"], ["a.py"], True, True)
    write(user.repo, {"a.py": changes["a.py"]})
    assert (await revised())[:2] == ([], ["b.py"])
    write(user.repo, changes)
    assert (await revised())[:2] == ([], [])


async def test_a_goal_on_loose_files_can_be_revised_in_their_repository(user):
    (user.repo / "a.py").chmod(0o664)
    first = await run(user, {"a.py": "first\n"}, inputs=user.repo / "a.py")
    second = await run(user, {"b.py": "second\n"}, parent=first.id, repo=user.repo)
    assert (second.files, second.warnings) == (["a.py", "b.py"], [])


async def test_a_submodule_is_there_to_read_and_not_to_change(user):
    repository(user.repo / "vendor", {"lib.py": "The library."})
    git(user.repo, "add", "vendor")
    result = await run(user, {"vendor/lib.py": "Changed."}, ["vendor/lib.py"], repo=user.repo)
    assert ("The library." in result.answer, result.files) == (True, [])
    assert (await stored(user, result.id))[0].repository.given == ("vendor/lib.py",)


async def test_a_fork_can_merge_with_what_the_reused_tasks_did(user):
    def task(id, lines, *needs):
        return job({"a.py": "\n".join(lines)})["tasks"][0] | {"id": id, "needs": needs}

    tasks = [task("a", "12345"), task("b", "B2345", "a"), task("c", "1234C", "a")]
    first = await run(
        user, repo=user.repo, tasks=[*tasks, job()["tasks"][0] | {"id": "d", "needs": ["b", "c"]}]
    )
    fork = await user.client.goal(first.id).fork("d")
    assert (await fork.result()).status == "done"
    assert "+B\n+2\n+3\n+4\n+C" in (await fork.save() / "changes.patch").read_text()


def tar(*entries, **options):
    """Each entry is a name, and its content or the fields of its header."""
    whole = io.BytesIO()
    with tarfile.open(fileobj=whole, mode="w", **options) as archive:
        for name, content in entries:
            entry, is_file = tarfile.TarInfo(name), isinstance(content, bytes)
            for field, value in ({"size": len(content)} if is_file else content).items():
                setattr(entry, field, value)
            archive.addfile(entry, io.BytesIO(content) if is_file else None)
    return whole.getvalue()


def post(user, fields=(), key=None, **parts):
    goal = json.dumps(one_task() | job() | dict(fields))
    files = [("goal", (None, goal)), *((name, ("x", part)) for name, part in parts.items())]
    return user.web.ann.post("/goals", files=files, headers={"idempotency-key": key} if key else {})


async def test_another_client_sends_what_git_and_tar_make(user):
    git(user.repo, "archive", "-o", "../tree.tar.gz", "HEAD")
    name = git(user.repo, "pack-objects", "-q", "--revs", "../history", input=b"HEAD\n")
    fields = {"repo": "/home/ann/app", "repository": {"head": git(user.repo, "rev-parse", "HEAD")}}
    tree, history = Path("tree.tar.gz").read_bytes(), Path(f"history-{name}.pack").read_bytes()
    answer = await post(user, fields, "key", tree=tree, history=history)
    submit, files = await stored(user, answer.json()["id"])
    assert (files.keys(), submit.repository.private) == (FILES.keys(), (".env",))
    assert (submit.spec.repo, submit.repository.history.size) == (".", len(history))
    again = await post(user, fields, "key", tree=gzip.decompress(tree), history=history)
    twins = tar(("./a", b"1"), ("./b", {"type": tarfile.LNKTYPE, "linkname": "./a"}))
    assert (again.status_code, (await post(user, fields, "key", tree=twins)).status_code) == (
        200,
        409,
    )
    _, files = await stored(user, (await post(user, tree=twins)).json()["id"])
    assert files["a"] == files["b"]


async def test_a_bad_repository_is_refused(user, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPOSITORY_FILES", 3)
    good, head = tar(("a", b"1"), ("b", b"2")), {"head": "0" * 40}
    link = {"type": tarfile.SYMTYPE, "linkname": "elsewhere"}
    trees = [
        (tar(("../a", b"")), "leads out"),
        (tar(("/a", b"")), "leads out"),
        (tar(("x/.GIT/config", b"")), "leads out"),
        (tar(("a", link), ("a/b", b"")), "of a file and of a folder"),
        (tar(("a", b"1"), ("a", b"2")), "two different files"),
        (tar(("a", {"type": tarfile.FIFOTYPE})), "not a file or a symbolic link"),
        (tar(("a", {"type": tarfile.LNKTYPE, "linkname": "b"})), "not a file or a symbolic link"),
        (tar(("a", b""), pax_headers={"comment": "x" * 10**6}), "headers are too long"),
        (tar(*((name, b"") for name in "abcd")), "limit of 3 files"),
        (tar(("a", {"size": 2**40})), "MiB for a file"),
        *((cut, "not a whole tar") for cut in (b"", b"words", good[:1024], good[:1100])),
        (gzip.compress(good)[:-4], "not a whole tar"),
    ]
    cases = [({}, {"tree": tree}, said) for tree, said in trees] + [
        ({"repo": str(user.repo)}, {}, "no path on the server"),
        ({"packages": ["numpy"]}, {"tree": good}, "no repository"),
        ({"protect": ["A"]}, {"tree": good}, "Did you mean 'a'"),
        ({"repository": {"folder": "/"}}, {"tree": good}, "folder: unknown field"),
        ({"repository": {"head": "--all"}}, {"tree": good}, "repository.head"),
        ({"repository": {"branch": "../x"}}, {"tree": good}, "no such name"),
        ({"repository": {"tags": {"a\nb": "0" * 40}}}, {"tree": good}, "no such name"),
        ({"repository": {"autocrlf": "true\n[x]"}}, {"tree": good}, "repository.autocrlf"),
        ({}, {"tree": good, "history": b"PACK"}, "name the commit"),
        ({"repository": head}, {"tree": good, "history": b"PACK\0\0\0\2" * 9}, "not a whole git"),
    ]
    for fields, parts, said in cases:
        answer = await post(user, fields, **parts)
        assert (answer.status_code, said in answer.text) == (400, True), (said, answer.text)
    assert (await user.web.ann.get("/goals")).json()["goals"] == []


async def test_a_repository_that_the_server_would_refuse_is_not_sent(
    link, tmp_path, endpoint, monkeypatch
):
    small = {"max_body_mb": 0.0001}
    async with working_in(tmp_path, link, endpoint, monkeypatch, server=small) as user:
        with pytest.raises(InputError, match=r"Packed, the repository .* max_body_mb"):
            await run(user, repo=repository(Path("repo"), FILES))
