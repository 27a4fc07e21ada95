"""What is taken from a repository on disk, in the states in which people leave one."""

import os
import random
import shutil

import pytest

from gavel.agents.redaction import Redactor
from gavel.intake.goal_file import read_goal
from gavel.intake.preparation import prepare
from gavel.intake.protection import check_protected
from gavel.intake.repository.work_tree import read_repository
from gavel.intake.settings import Settings
from gavel.protocols import limits
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK
from gavel.protocols.repository import protects
from support.repositories import Link, Runs, commit, git, repository, write

KEY = "token = ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hI6"


@pytest.fixture(autouse=True)
def users_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"a.py": "a\n", "src/b.py": "b\n"})


def read(folder, *exclude):
    return read_repository(folder, exclude).screened(Redactor((), {}))


def seen(checkout):
    return {name: b"".join(each.pieces()).decode() for name, each in checkout.files.items()}


def modes(checkout):
    return {name: each.blob.mode for name, each in checkout.files.items()}


def unpacked(checkout, folder):
    """A repository of only what the goal was given, which git has found whole."""
    known = checkout.repository
    repository(folder, None, f"--object-format={'sha1' if len(known.head) == 40 else 'sha256'}")
    git(folder, "index-pack", "--stdin", input=b"".join(checkout.history.pieces()))
    refs = {"heads/main": known.head} | {f"tags/{name}": id for name, id in known.tags.items()}
    write(folder / ".git", {f"refs/{name}": f"{id}\n" for name, id in refs.items()})
    if known.shallow:
        write(folder / ".git", {"shallow": "".join(f"{id}\n" for id in known.shallow)})
    git(folder, "fsck", "--connectivity-only")
    return folder


def test_the_files_are_those_of_the_work_tree(repo):
    odd = {"a b.txt": "1", "é.txt": "2", "e\u0301.md": "3", "line\nend\t": "4", "-x": "", ":a": "6"}
    commit(repo, {".gitignore": "*.log\n", "kept.log": "log", "gone.py": "x", "was": "file", **odd})
    write(repo, {"a.py": "staged\n", "staged.py": "s"})
    git(repo, "add", ".")
    write(repo, {"a.py": "dirty\r\n", "gone.py": None, "was": None, "new/c.py": "c", "x.log": "x"})
    write(repo, {"was/now.txt": "folder"})
    checkout = read(repo)
    assert seen(checkout) == odd | {
        ".gitignore": "*.log\n",
        "a.py": "dirty\r\n",
        "kept.log": "log",
        "new/c.py": "c",
        "src/b.py": "b\n",
        "staged.py": "s",
        "was/now.txt": "folder",
    }
    known = checkout.repository
    assert (known.head, known.branch) == (git(repo, "rev-parse", "HEAD"), "main")
    assert (known.folder, checkout.skipped) == (str(repo), {})


def test_a_link_is_never_followed(repo, tmp_path):
    write(tmp_path, {"outside/b.py": "not the repository's"})
    commit(repo, {"out": Link("../outside/b.py"), "broken": Link("./no//such/")})
    shutil.rmtree(repo / "src")
    write(repo, {"src": Link("../outside"), "new": Link("nowhere")})
    checkout = read(repo)
    links = {"broken": "./no//such/", "new": "nowhere", "out": "../outside/b.py"}
    assert seen(checkout) == {"a.py": "a\n", "src": "../outside", **links}
    assert modes(checkout) == {"a.py": 0o644, "src": LINK} | dict.fromkeys(links, LINK)


def test_modes_are_as_git_would_record_them(repo):
    commit(repo, {"run": Runs("ls"), "link": Link("a.py")})
    write(repo, {"run": "ls", "link": "a.py", "new": Runs("ls")})
    (repo / "a.py").chmod(0o700)
    (repo / "src/b.py").chmod(0o600)
    plain = dict.fromkeys(("a.py", "link", "new", "run", "src/b.py"), 0o644)
    assert modes(read(repo)) == plain | {"a.py": 0o755, "new": 0o755}
    git(repo, "config", "core.fileMode", "off")
    git(repo, "config", "core.symlinks", "no")
    assert modes(read(repo)) == plain | {"run": 0o755, "link": LINK}


def test_what_stays_out_is_named(repo):
    commit(repo, {"back\\slash": "x", "node_modules/vendored.js": "v"})
    repository(repo / "nested", {"n.py": "n"})
    clutter = ("env/pyvenv.cfg", "env/lib/x.py", "src/__pycache__/b.pyc", "gavel-out/g/a", "h/db")
    write(repo, dict.fromkeys((*clutter, os.fsdecode(b"caf\xe9"), ".DS_Store"), "x"))
    checkout = read(repo, repo / "h")
    assert list(checkout.files) == ["a.py", "node_modules/vendored.js", "src/b.py"]
    assert checkout.skipped == {
        ".DS_Store": "a system or lock file",
        "back\\slash": "its name has a backslash",
        "caf\ufffd": "its name is not UTF-8",
        "env/": "a virtual environment",
        "gavel-out/": "Gavel's output",
        "h/": "Gavel's own files",
        "nested/": "another repository",
        "src/__pycache__/": "a cache",
    }


def test_a_secret_is_left_out_unless_git_tracks_it(repo):
    commit(repo, {"tests/.env": "A=1", "tests/fixture.txt": KEY})
    write(repo, {".env": "A=1", "notes.txt": KEY, ".aws/config": "x"})
    checkout = read(repo)
    assert list(checkout.files) == ["a.py", "src/b.py", "tests/.env", "tests/fixture.txt"]
    assert checkout.repository.private == ("tests/.env", "tests/fixture.txt")
    assert checkout.skipped.keys() == {".aws/", ".env", "notes.txt"}


def test_the_users_own_patterns_count_and_travel(repo, tmp_path):
    write(tmp_path, {"config/git/ignore": "# mine\n*.swp\n", "diary": "Dear diary"})
    write(repo, {".git/info/exclude": "scratch/\r\n", "a.swp": "x", "scratch/x": "x"})
    git(repo, "config", "core.autocrlf", "yes")
    checkout = read(repo)
    assert list(checkout.files) == ["a.py", "src/b.py"]
    known = checkout.repository
    assert (known.excludes, known.autocrlf) == ("*.swp\nscratch/\n", "true")
    git(repo, "config", "core.excludesFile", str(tmp_path / "diary"))
    write(repo, {".git/info/exclude": Link(tmp_path / "diary")})
    assert read(repo).repository.excludes == ""


def test_nothing_of_the_repository_runs_and_nothing_in_it_changes(repo, tmp_path):
    commit(repo, {".gitattributes": "* filter=own diff=own\n"})
    hook = Runs(f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n")
    hooks = ("post-index-change", "reference-transaction", "pre-auto-gc")
    write(repo, {f".git/hooks/{name}": hook for name in hooks} | {"a.py": "b\n"})
    for name in ("core.fsmonitor", "core.pager", "filter.own.clean", "diff.own.textconv"):
        git(repo, "config", name, str(repo / ".git/hooks/pre-auto-gc"))
    before = {path: path.stat().st_mtime_ns for path in repo.rglob("*")}
    assert seen(read(repo))["a.py"] == "b\n"
    assert {path: path.stat().st_mtime_ns for path in repo.rglob("*")} == before
    assert not (tmp_path / "ran").exists()
    git(repo, "status")
    assert (tmp_path / "ran").exists()


def test_a_repository_in_an_unusual_state(repo, tmp_path):
    write(new := repository(tmp_path / "new", None), {"a": "1"})
    fresh = read(new)
    assert (seen(fresh), fresh.repository.head, fresh.history) == ({"a": "1"}, "", None)

    git(repo, "worktree", "add", "-q", "--detach", linked := tmp_path / "linked")
    theirs = commit(linked, {"a.py": "theirs\n"})
    git(linked, "sparse-checkout", "init", "--cone")
    sparse = read(linked)
    assert (sparse.repository.head, sparse.repository.branch) == (theirs, "")
    assert (seen(sparse), list(sparse.skipped)) == ({"a.py": "theirs\n"}, ["src/"])

    commit(repo, {"a.py": "ours\n"})
    git(repo, "merge", theirs, check=False)
    assert seen(read(repo))["a.py"].startswith("<<<<<<< HEAD\nours\n")


def test_a_submodules_files_come_too_if_it_is_checked_out(repo, tmp_path):
    library = repository(tmp_path / "library", {"lib.py": "lib"})
    for name in ("vendor/in", "vendor/out"):
        git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, name)
    git(repo, "submodule", "deinit", "-f", "vendor/out")
    checkout = read(repo)
    assert list(checkout.files) == [".gitmodules", "a.py", "src/b.py", "vendor/in/lib.py"]
    assert checkout.repository.submodules == ("vendor/in",)
    assert checkout.skipped == {"vendor/out/": "a submodule that is not checked out"}


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
def test_the_history_is_that_of_head_alone(tmp_path, hash):
    repo = repository(tmp_path / "repo", {"a": "1"}, f"--object-format={hash}")
    git(repo, "tag", "-am", "One", "v1")
    git(repo, "switch", "-qc", "other")
    commit(repo, {"a": "private"})
    git(repo, "tag", "elsewhere")
    git(repo, "switch", "-q", "main")
    commit(repo, {"a": "2"}, "Second")
    write(repo, {"a": "private too"})
    git(repo, "stash")
    git(repo, "gc", "-q")
    copy = unpacked(read(repo), tmp_path / "copy")
    assert git(copy, "log", "--all", "--format=%s") == "Second\nStart"
    assert git(copy, "describe").startswith("v1-1-g")
    assert "private" not in git(copy, "cat-file", "--batch-all-objects", "--batch")


def test_a_long_history_is_cut_to_its_bound(repo, tmp_path, monkeypatch):
    old, noise = git(repo, "rev-parse", "HEAD"), random.Random(0)
    for number in range(12):
        commit(repo, {"data": noise.randbytes(10_000)}, f"Data {number}")
    side = git(repo, "commit-tree", "-p", old, "-m", "Old branch", f"{old}^{{tree}}")
    git(repo, "merge", "-qm", "Merge", side)
    monkeypatch.setattr(limits, "MAX_OLDER_HISTORY_BYTES", 60_000)
    checkout = read(repo)
    assert checkout.history.blob.size < 75_000
    log = git(unpacked(checkout, tmp_path / "copy"), "log", "--first-parent", "--format=%s")
    assert log.startswith("Merge\nData 11\nData 10\n")
    assert "Data 0" not in log
    monkeypatch.setattr(limits, "MAX_HISTORY_BYTES", 5_000)
    assert (read(repo).history, read(repo).repository.history) == (None, None)


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--filter=tree:0"])
def test_a_clone_with_part_of_the_history_gives_what_it_has(repo, tmp_path, option):
    commit(repo, {"a.py": "later\n"}, "Later")
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", option, repo.as_uri(), "clone")
    packs = sorted((tmp_path / "clone/.git/objects/pack").iterdir())
    copy = unpacked(read(tmp_path / "clone"), tmp_path / "copy")
    assert git(copy, "log", "--format=%s") == "Later"
    assert sorted((tmp_path / "clone/.git/objects/pack").iterdir()) == packs


def test_what_is_no_repository_is_refused_with_the_way_on(repo, tmp_path, monkeypatch):
    git(tmp_path, "init", "-q", "--bare", "bare")
    for folder, said in {
        tmp_path: "is not a git repository. Run `git init`",
        tmp_path / "missing": "does not exist",
        repo / "a.py": "is not a folder",
        repo / "src": f"give --repo {repo};",
        repo / ".git": "has no work tree",
        tmp_path / "bare": "has no work tree",
    }.items():
        with pytest.raises(InputError, match=said):
            read(folder)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "bare"))
    assert list(read(repo).files) == ["a.py", "src/b.py"]


@pytest.mark.parametrize(
    ("limit", "said"),
    [
        ("MAX_REPOSITORY_FILES", "over the limit of 1 files"),
        ("MAX_FILE_BYTES", "a.py in the repository has"),
        ("MAX_FOLDER_BYTES", "MiB in all"),
    ],
)
def test_a_tree_past_a_limit_is_refused(repo, monkeypatch, limit, said):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(InputError, match=said):
        read(repo)


def test_a_goal_file_names_its_repository_from_where_it_lies(repo, tmp_path, monkeypatch):
    write(repo, {"goals/a.yaml": "goal: Fix\nrepo: ..\nsetup: make\nprotect: ./src/\n"})
    monkeypatch.chdir(tmp_path)
    spec = read_goal("repo/goals/a.yaml", {"protect": "*.lock"}).spec
    assert repo.samefile(spec.repo)
    assert (spec.setup, spec.protect) == (("make",), ("src", "*.lock"))
    assert read_goal("repo/goals/a.yaml", {"repo": "other"}).spec.repo == str(tmp_path / "other")


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"repo": "https://example.org/a.git"}, "Clone it"),
        ({"repo": "git@example.org:a.git"}, "Clone it"),
        ({"repo": "repo", "packages": "numpy>=2"}, "by `setup`: pip install 'numpy>=2'"),
        ({"repo": "repo", "inputs": "repo/a.py"}, "a.py is both an input and in the repository"),
        ({"repo": "repo", "protect": "sr/"}, "Did you mean 'src'"),
        *(({"protect": path}, "must be a path inside") for path in ("/etc", "a/../..", "~/a")),
        *(
            ({"packages": [name]}, "not an option, a path or a URL")
            for name in ("-e .", "./x", "x.whl", "x @ https://example.org/x", "a b", "a\n--pre")
        ),
    ],
)
def test_a_mistake_is_found_with_nothing_running(repo, tmp_path, monkeypatch, fields, said):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=said):
        prepare(Settings(url="http://unused.invalid", token="x" * 16), "Fix it.", fields)


FILES = ("tests/test_a.py", "tests/unit/conftest.py", "app/[id].tsx", "uv.lock", "tests2/x")


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("tests", FILES[:2]),
        ("tests/**/*.py", FILES[:2]),
        ("**/conftest.py", FILES[1:2]),
        ("*/unit", FILES[1:2]),
        ("app/[id].tsx", FILES[2:3]),
        ("**/*.lock", FILES[3:4]),
    ],
)
def test_what_a_pattern_protects(pattern, matched):
    assert tuple(name for name in FILES if protects([pattern], name)) == matched
    assert check_protected([pattern], FILES) == []


def test_a_path_that_matches_nothing_is_refused_if_it_resembles_one_that_does():
    typos = {"Tests/unit": "tests/unit", "test/*.py": r"tests/\*", "unit": r"\*\*/unit"}
    for typo, meant in typos.items():
        with pytest.raises(InputError, match=f"Did you mean '{meant}"):
            check_protected([typo], FILES)
    new = ["migrations", "tests/test_b.py**", "*.sql"]
    assert check_protected(new, FILES) == new
