"""Files that are written out of sight, and then moved into place whole."""

import errno
import fcntl
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_PREFIX = ".gavel-saving-"
# By this name backup programs, and Gavel's own inputs, leave out a folder that a crash left.
_TAG, _SIGNATURE = "CACHEDIR.TAG", b"Signature: 8a477f597d28d172789f06886806bc55\n"


@contextmanager
def new_draft(drafts: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    """The umask narrows `mode`, as for any new file."""
    draft = drafts / secrets.token_hex(16)
    with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        yield draft, file


@contextmanager
def drafts_in(folder: Path) -> Iterator[Path]:
    """Yields a folder that nobody else can enter, so a draft is private whatever its mode."""
    for other in folder.glob(f"{_PREFIX}*/{_TAG}"):
        with suppress(OSError), _held(other.parent, strictly=True):
            shutil.rmtree(other.parent)
    own = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder))
    try:
        with _held(own, strictly=False):
            with new_draft(own, 0o600) as (tag, file):
                file.write(_SIGNATURE)
            tag.rename(own / _TAG)
            yield own
    finally:
        shutil.rmtree(own, ignore_errors=True)


@contextmanager
def _held(folder: Path, *, strictly: bool) -> Iterator[None]:
    """A lock goes with its process, so drafts that nobody holds were left by a crash."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            # Some network file systems lock no folders.
            if strictly:
                raise
        yield
    finally:
        os.close(descriptor)


def sync(draft: Path) -> None:
    """Or a power cut soon after the move could leave an empty file in the old one's place."""
    with draft.open("rb") as file:
        os.fsync(file.fileno())


def set_mode(draft: Path, mode: int) -> None:
    # A memory stick or a share may keep no modes.
    with suppress(OSError):
        draft.chmod(mode)


def take_over(draft: Path, old: Path) -> None:
    """Give a draft the owner, group, access list and mode of the file that it will replace."""
    status = old.lstat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(draft, *owner)
    with suppress(OSError):
        shutil.copystat(old, draft)
        os.utime(draft)
    # What one group was allowed must not pass to another.
    set_mode(draft, status.st_mode & (0o777 if draft.stat().st_gid == status.st_gid else 0o707))


def move(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with drafts_in(target.parent) as near:
            with new_draft(near, 0o600) as (copy, file), draft.open("rb") as source:
                shutil.copyfileobj(source, file)
            take_over(copy, draft)
            sync(copy)
            copy.replace(target)
