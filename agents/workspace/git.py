"""Runs git outside the sandbox, so that nothing from a repository is run with it.

The folder of hooks, the file monitor and the network are switched off here. Filters, drivers,
signing programs and the hooks that settings define cannot all be, so in a user's repository only
commands that use none may be run.
"""

import os
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import BinaryIO

from gavel.protocols.errors import InputError, UnavailableError

_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=", "gc.auto=0")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
# Any other, such as the GIT_DIR that a hook is given, would lead to another repository.
_USERS_VARIABLES = ("GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_EXEC_PATH")


class GitError(InputError):
    """In git's own words."""


def git(
    folder: Path,
    *arguments: str,
    as_user: bool = False,
    stdin: bytes | BinaryIO = b"",
    stdout: BinaryIO | None = None,
    variables: Mapping[str, str] | None = None,
    accept: Collection[int] = (0,),
    timeout_seconds: float | None = None,
) -> bytes:
    """Blocks. Only `as_user` has the user's settings, such as their name and what they ignore."""
    if as_user:
        names = (n for n in os.environ if n.startswith(_USERS_VARIABLES) or n[:4] != "GIT_")
        base = {name: os.environ[name] for name in names}
    else:
        base = {"PATH": os.environ.get("PATH", os.defpath), **_NO_CONFIG}
    settings = (word for setting in _SETTINGS for word in ("-c", setting))
    command = next((word for word in arguments if word[:1].isalpha() and "=" not in word), "")
    try:
        done = subprocess.run(
            ["git", "-C", folder, "--no-pager", *settings, *arguments],
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**base, **_ENVIRONMENT, **(variables or {})},
            timeout=timeout_seconds,
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git {command} took over {timeout_seconds:g} s.") from None
    except FileNotFoundError:
        raise UnavailableError("Work on a repository needs git. Install it.") from None
    if done.returncode not in accept:
        said = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise GitError(f"git {command} failed: {said[:1000] or done.returncode}")
    return done.stdout or b""
