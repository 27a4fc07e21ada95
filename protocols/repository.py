"""A git repository as a goal found it. Its files are the goal's inputs."""

from gavel.protocols.codec import Wire
from gavel.protocols.files import Blob


class Repository(Wire):
    head: str = ""
    """The commit that was checked out. Empty if there was none yet."""
    branch: str = ""
    history: Blob | None = None
    """A git pack, in the goal's file store, of `head` and the commits before it."""
    shallow: tuple[str, ...] = ()
    """The commits whose parents the pack leaves out."""
    excludes: str = ""
    """The patterns that git ignored there besides those of the .gitignore files."""
    autocrlf: str = ""
    """Its `core.autocrlf`. The inputs have the line ends of the work tree."""
    private: tuple[str, ...] = ()
    """Tracked files that may hold secrets. Commands can use them, and no model is shown those."""
    given: tuple[str, ...] = ()
    """Inputs that were given beside it, and are no part of it."""
    folder: str = ""
    """Where it lies, if that is on the agents' machine. Never taken from an HTTP request."""
