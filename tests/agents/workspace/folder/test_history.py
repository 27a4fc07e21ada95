import pytest

from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK
from support.folders import changed, sandboxed, shell
from support.repositories import Link, Runs, commit, git, repository

FILES = {
    ".gitignore": "*.log\ndist/\n",
    "a.py": "one\n",
    "run.sh": Runs("ls\n"),
    "module.py": "#!/usr/bin/env python\n",
    "latest": Link("a.py"),
    "away": Link("/nowhere"),
    'odd \n\t"é*': "",
}
BACKENDS = pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", FILES)


@BACKENDS
async def test_git_works_in_the_sandbox(goal, repo, backend):
    head = commit(repo, second := {"a.py": "one\ntwo\n"}, "Second")
    task = goal.give(FILES | second | {"mine": "uncommitted"}, repo, tags={"v1": head})
    said = await sandboxed(
        task,
        backend,
        """git status -sb; git log --format=%s; git rev-parse HEAD; git describe --tags
        git blame -s a.py | wc -l; git show HEAD~:a.py; git grep -c two
        echo three >>a.py; git diff >"$TMPDIR/p"; git stash -q; git stash pop -q
        git checkout -- a.py; git apply "$TMPDIR/p"; git mv run.sh go.sh; git rm -q latest
        chmod +x module.py; chmod -x go.sh; git commit -qam Mine""",
    )
    lines = ["## main", "A  mine", "Second", "Start", head, "v1", "2", "one", "a.py:1"]
    assert said.splitlines() == lines
    assert changed(task) == ["a.py", "go.sh", "latest", "module.py", "run.sh"]
    assert (task.files["module.py"].mode, task.files["go.sh"].mode) == (0o755, 0o644)


@BACKENDS
async def test_one_task_cannot_spoil_anothers_history(goal, repo, backend):
    first, second = goal.give(FILES, repo), goal.task()
    await sandboxed(
        first,
        backend,
        """shared=$(cat .git/objects/info/alternates); git commit -q --allow-empty -m Mine
        if rm -f "$shared"/pack/*.pack || mkdir "$shared/x"; then exit 1; fi""",
    )
    assert await sandboxed(second, backend, "git log --format=%s; git status -s") == "Start\n"


async def test_undoing_an_edit_keeps_the_users_uncommitted_work(goal, repo):
    files = {path: text for path, text in FILES.items() if path != "module.py"}
    task = goal.give(files | {"a.py": "the user's\n", "new/notes": "draft"}, repo)
    said = await shell(task, "echo x >>run.sh; git diff --name-only; git restore .; git clean -qfd")
    assert (said, changed(task)) == ("run.sh\n", [])


async def test_the_index_knows_the_files_of_any_tree_without_reading_them(goal, repo):
    first, second = goal.give(FILES, repo), goal.task()
    await shell(first, "echo more >>a.py")
    assert await shell(second, "git diff-files --name-only") == ""
    assert await shell(first, "git diff-files --name-only") == "a.py\n"


async def test_nothing_of_a_tasks_git_folder_is_run_followed_or_delivered(goal, repo, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    task = goal.give(FILES, repo)
    await shell(
        task,
        f"""git config core.fsmonitor 'touch {outside}/ran'; echo junk >.git/index
        mkdir -p sub/.GIT; touch sub/.GIT/config; rm -r .git/info; ln -s {outside} .git/info""",
    )
    task.disregard([".venv"])
    await shell(task, "ln -s /nowhere .venv; rm -rf .git")
    assert await shell(task, "git status -s -- . ':!sub'") == ""
    assert (changed(task), list(outside.iterdir())) == ([], [])
    with pytest.raises(InputError, match="git's own"):
        await task.write("sub/.Git/hooks/pre-commit", b"")


async def test_links_and_modes_are_as_git_has_them(goal, repo):
    task = goal.give(FILES, repo)
    await task.write("new.sh", b"#!/bin/sh\n")
    await task.write("module.py", b"#!/usr/bin/env python3\n")
    await shell(task, "ln -sf run.sh latest; rm away; ln -s .. up; echo '#!' >made; chmod 600 a.py")

    modes = {"latest": LINK, "up": LINK, "made": 0o644, "module.py": 0o644, "new.sh": 0o755}
    assert changed(task) == sorted([*modes, "away"])
    assert {path: task.files[path].mode for path in modes} == modes
    (later := goal.task()).restore({path: task.files.get(path) for path in changed(task)})
    listing = "readlink latest up; find . -path ./.git -prune -o -type f -perm -100 -print | sort"
    assert await shell(later, listing) == "run.sh\n..\n./new.sh\n./run.sh\n"
    assert later.files == task.files
    with pytest.raises(InputError, match=r"is a link to run\.sh"):
        await task.write("latest", b"text")
    with pytest.raises(InputError, match="up is a link"):
        await task.write("up/x", b"text")


async def test_git_add_with_force_makes_an_ignored_file_part_of_the_work(goal, repo):
    task = goal.give(FILES, repo, excludes="*.mine")
    await shell(task, "mkdir dist; touch dist/a dist/b x.log y.mine; git add -N -f x.log")
    await shell(task, "git add -f dist/b")
    assert changed(task) == ["dist/b", "x.log"]
    await shell(task, "git rm -q --cached x.log")
    assert changed(task) == ["dist/b"]


@pytest.mark.parametrize("pack", [None, b"PACK\0\0\0\2\0\0\0\1 damaged"])
async def test_with_no_usable_history_the_given_files_are_one_commit(goal, repo, pack):
    task = goal.give(FILES, repo, history=pack and goal.store.add({"": pack})[""])
    await task.write("a.py", b"changed")
    said = await shell(task, "git status -s; git log --format=%s")
    assert said == " M a.py\nThe files as they were given, without the repository's history\n"


async def test_a_repository_with_no_commit(goal, tmp_path):
    task = goal.give({"a": ""}, repository(tmp_path / "new", None))
    assert await shell(task, "git status -sb") == "## No commits yet on main\nA  a\n"


async def test_a_detached_head_with_long_ids_and_other_line_ends(goal, tmp_path):
    files = {".gitignore": "*.log\n", "a": "one\n"}
    repo = repository(tmp_path / "repo", files, "--object-format=sha256")
    task = goal.give(files | {"a": "one\r\n"}, repo, branch="", autocrlf="true")
    said = await shell(task, "git diff; git branch --show-current; git rev-parse HEAD")
    assert said.strip() == git(repo, "rev-parse", "HEAD")
    await shell(task, "touch x.log; git add -f x.log")
    assert changed(task) == ["x.log"]


async def test_what_the_environment_brings_is_no_work_even_if_git_adds_it(goal, repo):
    task = goal.give(FILES, repo)
    task.disregard(["vendor", "_version.py"])
    await task.write("vendor/written", b"")
    await shell(task, "ln -s /nowhere vendor/brought; ln -s /nowhere _version.py; git add -f .")
    assert changed(task) == ["vendor/written"]


async def test_submodules_and_inputs_beside_the_repository_do_not_show_as_changes(goal, repo):
    for name in ("absent", "present"):
        git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{name}")
    git(repo, "commit", "-qm", "Submodules")
    given = {"present/x": "", "notes [1].txt": ""}
    task = goal.give(FILES | given, repo, given=tuple(given), submodules=("present",))
    stash = "echo 2 >a.py; git stash -qu; git status -s; git diff; git stash pop -q; git status -s"
    assert await shell(task, stash) == " M a.py\n"
    assert changed(task) == ["a.py"]
