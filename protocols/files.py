"""Files by reference, and how the files of parallel tasks come together."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from gavel.protocols.codec import Codec, Wire


class Blob(NamedTuple):
    """Content in a goal's file store."""

    sha256: str
    size: int
    mode: int | None = None
    """The permissions of the file that holds it; None if any new file's will do."""


Changes = dict[str, Blob | None]
"""New content by relative POSIX path; None is a deleted file."""

MANIFEST: Codec[dict[str, Blob]] = Codec(dict[str, Blob])


class Version(Wire):
    """A file as a task left it."""

    blob: Blob | None
    award: str
    replaces: tuple[str, ...] = ()
    """The awards whose versions of this path the task had seen."""


def is_safe_path(path: str) -> bool:
    """Whether the path stays inside the folder that it is joined to."""
    parts = path.split("/")
    return "\0" not in path and "\\" not in path and not {"", ".", ".."}.intersection(parts)


def runnable(mode: int, content: bytes) -> int:
    """`mode`, with a script executable for all who may read it, since a model cannot ask for it."""
    return mode | (mode & 0o444) >> 2 if content.startswith(b"#!") else mode


def revise(files: Mapping[str, Version], changes: Changes, award: str) -> dict[str, Version]:
    revised = dict(files)
    for path, blob in changes.items():
        old = files.get(path)
        seen = (*old.replaces, old.award) if old else ()
        revised[path] = Version(blob=blob, award=award, replaces=seen)
    return revised


def merge(folders: Iterable[Mapping[str, Version]]) -> tuple[dict[str, Version], list[str]]:
    """Join tasks' files. Where two changed a path unaware of each other, both versions are kept.

    Returns the files and a sentence for each such conflict.
    """
    versions: dict[str, dict[str, Version]] = {}
    for folder in folders:
        for path, version in folder.items():
            versions.setdefault(path, {}).setdefault(version.award, version)
    merged, conflicts = {}, []
    for path, by_award in versions.items():
        replaced = {award for version in by_award.values() for award in version.replaces}
        rivals = {v.blob: v for v in by_award.values() if v.award not in replaced}
        first, *others = sorted(rivals.values(), key=lambda version: version.blob is None)
        seen = tuple(sorted((replaced | by_award.keys()) - {first.award}))
        merged[path] = first.model_copy(update={"replaces": seen})
        for other in others:
            if other.blob is None:
                conflicts.append(f"Conflict: one task deleted {path} while another changed it.")
                continue
            name = PurePosixPath(path)
            copy = str(name.with_name(f"{name.stem}.conflict-{other.award}{name.suffix}"))
            merged[copy] = other
            conflicts.append(f"Conflict: two tasks changed {path}; the other version is {copy}.")
    return merged, conflicts
