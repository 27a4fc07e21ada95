"""A folder that lasts as long as its process, even one that is killed."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gavel.agents.sandbox.limiter import remove_tree
from gavel.protocols.errors import UnavailableError

_PREFIX = "held-"


@contextmanager
def scratch_folder(root: Path) -> Iterator[Path]:
    """A new private folder in `root`. Those that dead processes left there are removed first.

    Its owner holds a lock on it, which the kernel frees at death. A process id would not do: it
    is reused, and means nothing to another container on the same volume.
    """
    with ExitStack() as held:
        with ExitStack() as orphans:
            try:
                root.mkdir(mode=0o700, parents=True, exist_ok=True)
                # So that no sweep falls between another's making and locking of its folder.
                with _locked(root, wait=True):
                    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=root)).resolve()
                    held.enter_context(_locked(folder, wait=True))
                    stale = [path for path in root.glob(f"{_PREFIX}*") if _seize(path, orphans)]
            except OSError as error:
                raise UnavailableError(
                    f"Cannot make a folder in {root}: {error.strerror}. "
                    "Set GAVEL_HOME on that machine to a folder that Gavel may write to."
                ) from None
            for path in stale:
                _remove(path)
        held.callback(_remove, folder)
        yield folder


def _seize(folder: Path, stack: ExitStack) -> bool:
    with suppress(OSError):
        if not folder.is_symlink():
            stack.enter_context(_locked(folder, wait=False))
            return True
    return False


def _remove(folder: Path) -> None:
    with suppress(OSError):
        remove_tree(folder)


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
