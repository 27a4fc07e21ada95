"""Turns a file in a task's folder into an entry of its listing."""

import os
import stat
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from hashlib import file_digest, sha256
from pathlib import Path

from gavel.agents.workspace.folder import disk
from gavel.agents.workspace.folder.disk import PIECE_BYTES, in_thread
from gavel.agents.workspace.listing import PLAIN, PROGRAM, Listing
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK, Blob


def describe(listing: Listing, top: Path, found: Mapping[str, os.stat_result]) -> dict[str, Blob]:
    """Those of the files that are not as they are listed."""
    files, changed = listing.files, {}
    # A rendered file keeps its Markdown when a command moves or copies it.
    rendered = {b.sha256: b.markdown._replace(follows="") for b in files.values() if b.markdown}
    for path, status in found.items():
        digest, old = _digest(top / path, status), files.get(path)
        markdown = old.markdown if old and old.sha256 == digest else rendered.get(digest)
        blob = Blob(digest, status.st_size, listing.usual_mode(path), markdown)
        if listing.repository:
            blob = blob._replace(mode=_gits_mode(listing, path, status))
        elif blob != old and not blob.mode:
            # What a command gave a file that it made, such as a program or a private file's copy.
            mode = status.st_mode & PROGRAM | 0o600
            blob = blob._replace(mode=None if mode == PLAIN else mode)
        if blob != old:
            changed[path] = blob
    return changed


def _gits_mode(listing: Listing, path: str, status: os.stat_result) -> int | None:
    is_link = stat.S_ISLNK(status.st_mode)
    mode = LINK if is_link else PROGRAM if status.st_mode & 0o100 else PLAIN
    # None and `PLAIN` mean the same, and a change from one to the other would be no change.
    known = (listing.files.get(path), listing.inputs.get(path))
    return next((b.mode for b in known if b and (b.mode or PLAIN) == mode), mode)


def _digest(path: Path, status: os.stat_result) -> str:
    with _told(path):
        if stat.S_ISLNK(status.st_mode):
            return sha256(os.readlink(bytes(path))).hexdigest()
        if not status.st_mode & 0o400:
            path.chmod(stat.S_IMODE(status.st_mode) | 0o400)
        with disk.reading(path) as file:
            return file_digest(file, sha256).hexdigest()


async def store(listing: Listing, top: Path, files: Mapping[str, Blob]) -> dict[str, Blob]:
    """The files as they were stored."""
    stored = dict(files)
    small = {path: blob for path, blob in files.items() if blob.size <= PIECE_BYTES}
    for batch in disk.batches(small):
        stored |= await _store_small(listing, top, {path: small[path] for path in batch})
    for path in files.keys() - small.keys():
        pieces = _pieces(top / path, files[path])
        await listing.store.write(listing.goal, files[path], pieces, listing.files.get(path))
    return stored


async def _store_small(listing: Listing, top: Path, files: Mapping[str, Blob]) -> dict[str, Blob]:
    contents = await in_thread(lambda: {p: _content(top / p, blob) for p, blob in files.items()})

    async def put(path: str) -> Blob:
        blob = await listing.store.put(listing.goal, contents[path], listing.files.get(path))
        return files[path]._replace(sha256=blob.sha256, size=blob.size)

    return await disk.for_each(files, put)


def _content(path: Path, blob: Blob) -> bytes:
    with _told(path):
        if blob.mode == LINK:
            return os.readlink(bytes(path))
        with disk.reading(path) as file:
            return file.read(blob.size)


async def _pieces(path: Path, blob: Blob) -> AsyncIterator[bytes]:
    digest = sha256()
    with _told(path), disk.reading(path) as file:
        for start in range(0, blob.size, PIECE_BYTES):
            digest.update(piece := await in_thread(file.read, min(PIECE_BYTES, blob.size - start)))
            if start + PIECE_BYTES >= blob.size and digest.hexdigest() != blob.sha256:
                raise InputError(f"{path.name} changed while it was being stored.")
            yield piece


@contextmanager
def _told(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path.name} is unreadable: {error.strerror}.") from None
