"""A git repository as a goal found it. Its files are the goal's inputs."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from gavel.protocols.codec import Wire
from gavel.protocols.files import Blob

MAX_TAGS = 100
MAX_SHALLOW = 1000
MAX_EXCLUDES_CHARS = 100_000

# The rules of git check-ref-format, and no start that a command would take for an option.
_BAD_REF = re.compile(
    r"[\x00-\x20\x7f~^:?*[\\\ud800-\udfff]|\.\.|@\{|(^|/)[./]|\.lock(/|$)|[./]$|^-|^(@|HEAD)$"
)


class Repository(Wire):
    head: str = ""
    """The commit that was checked out. Empty if there was none yet."""
    branch: str = ""
    history: Blob | None = None
    """A git pack, in the goal's file store, of `head` and the commits before it."""
    shallow: tuple[str, ...] = ()
    """The commits whose parents the pack leaves out."""
    tags: dict[str, str] = {}
    """By its name under refs/tags, the object in the pack that each tag is."""
    excludes: str = ""
    """The patterns that git ignored there besides those of the .gitignore files."""
    autocrlf: str = ""
    """Its `core.autocrlf`. The inputs have the line ends of the work tree."""
    private: tuple[str, ...] = ()
    """Tracked files that may hold secrets. Commands can use them, and no model is shown those."""
    submodules: tuple[str, ...] = ()
    """The folders of those that are checked out. Their files are `given`, and protected."""
    given: tuple[str, ...] = ()
    """Inputs that were given beside it, and are no part of it."""
    folder: str = ""
    """Where it lies, if that is on the agents' machine. Never taken from an HTTP request."""


def is_ref_name(name: str) -> bool:
    """Whether a branch or a tag may be called so."""
    return not _BAD_REF.search(name) and 0 < len(name.encode()) <= 200


def protects(patterns: Iterable[str], path: str) -> bool:
    """A pattern is a file, a folder with all that is in it, or a glob whose `*` spans folders."""
    return any(
        f"{path}/".startswith(f"{form}/") or fnmatchcase(f"{path}/", f"{form}/*")
        for pattern in patterns
        for form in {pattern.rstrip("/"), pattern.rstrip("/").replace("**/", "")}
    )
