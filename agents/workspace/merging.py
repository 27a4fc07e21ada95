"""The three-way merge of listings of files. Git finds the renames and merges the lines."""

import asyncio
import secrets
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from gavel.agents.workspace.patches import Listing, Read, Scratch, changed, git_mode, same
from gavel.protocols.files import LINK, Blob

_SNIFFED_BYTES = 8000
_CONFLICT_COUNTS = range(128)


class Conflict(NamedTuple):
    path: str
    """In the base, unless both sides added it."""
    ours: str | None
    theirs: str | None
    """Where each side has it. None if it deleted it."""
    cause: str
    lines: tuple[tuple[int, int], ...] = ()
    """The first and last line of each place, in our file."""

    @property
    def paths(self) -> set[str]:
        return {path for path in self[:3] if isinstance(path, str)}


class Merged(NamedTuple):
    files: dict[str, Blob]
    """Wherever there is a conflict, this has their side. New contents are in the scratch."""
    conflicts: list[Conflict]
    renames: list[tuple[str, str]]
    """Those of both sides: the old path, and the new."""


async def merge(
    scratch: Scratch, base: Listing, ours: Listing, theirs: Listing, read: Read
) -> Merged:
    """Swapping the sides changes the result only where there is a conflict."""
    needed: list[Blob] = []
    for side in (ours, theirs):
        if (gone := base.keys() - side.keys()) and (new := side.keys() - base.keys()):
            needed += [*(base[path] for path in gone), *(side[path] for path in new)]
    (our_old, _), (their_old, _) = changed(base, ours), changed(base, theirs)
    for path in our_old.keys() & their_old.keys():
        needed += [side[path] for side in (base, ours, theirs) if path in side]
    await scratch.fetch(needed, read)
    return await asyncio.to_thread(_Merge(scratch, base, ours, theirs).run)


class _Merge:
    def __init__(self, scratch: Scratch, base: Listing, ours: Listing, theirs: Listing) -> None:
        self._scratch, self._base, self._ours, self._theirs = scratch, base, ours, theirs
        self._files: dict[str, Blob] = {}
        self._conflicts: list[Conflict] = []

    def run(self) -> Merged:
        base, ours, theirs = self._base, self._ours, self._theirs
        our_names, their_names = self._renames(ours, theirs), self._renames(theirs, ours)
        for path in sorted(base):
            self._settle(path, our_names.get(path, path), their_names.get(path, path))
        for side, names in ((ours, our_names), (theirs, their_names)):
            for path in sorted(side.keys() - base.keys() - set(names.values())):
                self._place(path, side[path])
        for inner in list(self._files):
            for outer in map(str, PurePosixPath(inner).parents):
                if outer in self._files and inner in self._files:
                    own, other = (inner, outer) if outer in theirs else (outer, inner)
                    cause = "one side has a file there, and the other a folder"
                    self._conflicts.append(Conflict(outer, own, other, cause))
                    del self._files[own]
        return Merged(self._files, self._conflicts, [*our_names.items(), *their_names.items()])

    def _renames(self, side: Listing, other: Listing) -> dict[str, str]:
        """As in git's own merge, an empty file is too like any other to be followed."""
        base = self._base
        gone = {path: blob for path, blob in base.items() if path not in side and blob.size}
        new = {p: b for p, b in side.items() if p not in base and not same(b, other.get(p))}
        if not (gone and new):
            return {}
        said = self._scratch.compare(gone, new, "-z", "--name-status", "--diff-filter=R")
        words = said.decode().split("\0")
        return dict(zip(words[1::3], words[2::3], strict=True))

    def _settle(self, path: str, our_path: str, their_path: str) -> None:
        old, ours, theirs = self._base[path], self._ours.get(our_path), self._theirs.get(their_path)
        name = our_path if their_path == path else their_path
        cause, result = "", theirs
        lines: tuple[tuple[int, int], ...] = ()
        if their_path == path and same(old, theirs):
            result = ours
        elif (our_path == path and same(old, ours)) or not (ours or theirs):
            pass
        elif not (ours and theirs):
            if (our_path, their_path) == (path, path) and self._is_as_good(old, ours or theirs):
                return
            name, cause = their_path, "one side deleted it, and the other changed or renamed it"
        elif our_path != their_path and path not in (our_path, their_path):
            cause = f"one side renamed it to {our_path}, and the other to {their_path}"
        else:
            result, cause, lines = self._combine(old, ours, theirs)
        if cause:
            sides = (our_path if ours else None, their_path if theirs else None)
            self._conflicts.append(Conflict(path, *sides, cause, lines))
        if result:
            self._place(name, result)

    def _is_as_good(self, old: Blob, new: Blob | None) -> bool:
        """Whether only its line ends have changed, as they may in another clone."""
        if new is None or git_mode(old) != git_mode(new):
            return False
        before, now = map(self._scratch.content, (old, new))
        return not is_binary(now) and _with_ends_alike(before, now, before)[0] == now

    def _place(self, path: str, blob: Blob) -> None:
        if there := self._files.get(path):
            if there.sha256 == blob.sha256 and (there.mode == LINK) == (blob.mode == LINK):
                blob = max(there, blob, key=git_mode)
            else:
                self._conflicts.append(
                    Conflict(path, path, path, "both sides have a new file there")
                )
                blob = self._theirs[path]
        self._files[path] = blob

    def _combine(
        self, old: Blob, ours: Blob, theirs: Blob
    ) -> tuple[Blob, str, tuple[tuple[int, int], ...]]:
        """The file, why it is a conflict, and at which lines."""
        blobs = (old, ours, theirs)
        if same(ours, theirs):
            return ours, "", ()
        if len({blob.mode == LINK for blob in blobs}) > 1:
            return theirs, "one side made it a link or a file, and the other changed it", ()
        mode = ours.mode if git_mode(old) == git_mode(theirs) else theirs.mode
        if len({blob.sha256 for blob in blobs}) < len(blobs):
            return (ours if theirs.sha256 == old.sha256 else theirs)._replace(mode=mode), "", ()
        contents = list(map(self._scratch.content, blobs))
        if old.mode == LINK or any(b.markdown for b in blobs) or any(map(is_binary, contents)):
            return theirs, "both sides changed it, and it is not text", ()
        contents = _with_ends_alike(*contents)
        names = [self._scratch.add(contents[side]).sha256 for side in (1, 0, 2)]
        mark = secrets.token_hex(16)
        options = ("merge-file", "--stdout", *("-L", mark) * 3)
        text = self._scratch.git(*options, *names, accept=_CONFLICT_COUNTS)
        if lines := tuple(_places(text, mark.encode(), contents[1])):
            text = self._scratch.git(*options, "--theirs", *names)
        return self._scratch.add(text, mode), "both sides changed it" * bool(lines), lines


def is_binary(content: bytes) -> bool:
    """By git's rule."""
    return b"\0" in content[:_SNIFFED_BYTES]


def _with_ends_alike(old: bytes, ours: bytes, theirs: bytes) -> list[bytes]:
    """If one side has changed the end of every line, all three get its ends."""
    contents = [old, ours, theirs]
    before, *now = map(_line_end, contents)
    if before and (new := {end for end in now if end and end != before}):
        return [text.replace(b"\r\n", b"\n").replace(b"\n", min(new)) for text in contents]
    return contents


def _line_end(text: bytes) -> bytes | None:
    """None unless there is just one kind."""
    lines, with_return = text.count(b"\n"), text.count(b"\r\n")
    return {0: b"\n", lines: b"\r\n"}.get(with_return) if lines else None


def _places(marked: bytes, mark: bytes, ours: bytes) -> Iterator[tuple[int, int]]:
    """Their clean changes shift the marked text, so each place is looked up in our own file."""

    def lines_of(text: bytes) -> list[bytes]:
        return [line.removesuffix(b"\r") for line in text.split(b"\n")]

    before, *conflicts = marked.split(b"<<<<<<< " + mark)
    own, near = lines_of(ours), before.count(b"\n")
    for conflict in conflicts:
        sides, _, after = conflict.partition(b">>>>>>> " + mark)
        lines = lines_of(sides)[1:]
        lines = lines[: lines.index(b"=======")]
        # Where we only removed lines, the next one shows the place.
        sought = lines or lines_of(after)[1:2]
        starts = (at for at, line in enumerate(own) if line == sought[0])
        found = (at for at in starts if own[at : at + len(sought)] == sought)
        _, start = min(((abs(at - near), at) for at in found), default=(0, near))
        yield start + 1, start + len(sought)
        near = start + len(lines) + after.count(b"\n") - 1
