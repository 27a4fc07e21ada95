"""Git repositories for tests, and goals that work in them.

repo = repository(tmp_path / "repo", {"a.py": "x = 1\\n", "run.sh": Runs("ls"), "b": Link("a.py")})
async with stage(handler, "coder") as (gavel, _):
    result = await gavel.run("Fix it.", **in_repository(repo))
"""

import os
import subprocess

from support.solo import solo

_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.org" for role in ("AUTHOR", "COMMITTER")},
}


class Link(str):
    """A symbolic link to this target."""


class Runs(str):
    """An executable file with this text."""


def git(folder, *arguments, check=True, input=None):
    """What it printed, without the last line end. None of the developer's settings apply."""
    done = subprocess.run(
        ["git", "-C", folder, *arguments],
        capture_output=True,
        input=input,
        env={"PATH": os.environ["PATH"], **_ENVIRONMENT},
    )
    assert not (check and done.returncode), done.stderr.decode(errors="replace")
    return os.fsdecode(done.stdout).removesuffix("\n")


def write(folder, files):
    """Each is text, bytes, a `Link`, a `Runs`, or None to delete it."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            path.chmod(0o755 if isinstance(content, Runs) else 0o644)


def commit(folder, files, message="Change"):
    """Commits these files, even if git would ignore them. Returns the commit's id."""
    write(folder, files)
    names = b"".join(os.fsencode(name) + b"\0" for name in files)
    git(folder, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=names)
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files, *init_options):
    """On the branch main, with one commit of the files, or with none if they are None."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "--template=", "-b", "main", *init_options)
    if files is not None:
        commit(folder, files, "Start")
    return folder


def in_repository(folder, skill="code", **fields):
    """The fields of a goal of one task."""
    return solo(skill, repo=folder, **fields)
