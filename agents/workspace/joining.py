"""Joins the files of parallel tasks, merging what they changed in the same file."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from shutil import which

from gavel.agents.workspace.merging import Conflict, merge
from gavel.agents.workspace.patches import Listing, Read, Scratch, same, scratch_in
from gavel.protocols import files
from gavel.protocols.files import Blob, Changes, Version

Folder = Mapping[str, Version]


async def join(
    inputs: Listing,
    folders: Sequence[Folder],
    read: Read,
    put: Callable[[bytes], Awaitable[Blob]],
    root: Path | None = None,
    *,
    in_repository: bool = False,
) -> tuple[dict[str, Version], list[str]]:
    """`files.merge`, after git has merged what it can. It too is the same in any order.

    In a repository every conflict leaves a copy, so that none can pass unsettled.
    """
    contested = files.contested(folders)
    if not contested or not (in_repository or which("git")):
        return files.merge(folders)
    async with scratch_in(root) as scratch:
        joiner = _Joiner(scratch, inputs, read, in_repository)
        settled = await joiner.settle([f for f in folders if not contested.isdisjoint(f)])
        for blob in joiner.made:
            await put(scratch.content(blob))
    versions, conflicts = files.merge([*folders, *settled])
    return versions, [*joiner.conflicts, *conflicts]


class _Joiner:
    def __init__(self, scratch: Scratch, inputs: Listing, read: Read, in_repository: bool) -> None:
        self._scratch, self._inputs, self._read = scratch, inputs, read
        self._in_repository = in_repository
        self.made: set[Blob] = set()
        self.conflicts: list[str] = []

    async def settle(self, folders: Sequence[Folder]) -> list[Folder]:
        """Further folders, whose versions replace those that were merged."""
        line: list[Folder] = []
        for folder in sorted(folders, key=_place_in_line):
            if not any(_follows(other, folder) for other in line):
                line = [*(other for other in line if not _follows(folder, other)), folder]
        joined, *others = line
        copies = {path for folder in folders for path in folder if files.is_copy(path)}
        settled: list[Folder] = []
        for other in others:
            settled.append(await self._settle_two(joined, other, copies))
            joined, _ = files.merge([joined, other, settled[-1]])
        return settled

    async def _settle_two(self, ours: Folder, theirs: Folder, copies: set[str]) -> Folder:
        base: Changes = {}
        for path in sorted(ours.keys() | theirs.keys()):
            one, other = ours.get(path), theirs.get(path)
            if files.is_copy(path):
                continue
            if not (one and other):
                base[path] = self._inputs.get(path)
            # A version that was set aside before is a task's to bring in.
            elif copies.isdisjoint(files.copy_of(path, v) for v in (one, other)):
                base |= await self._ancestor(path, one, other)
        sides = [
            _present({p: side[p].blob if p in side else old for p, old in base.items()})
            for side in (ours, theirs)
        ]
        merged = await merge(self._scratch, _present(base), sides[0], sides[1], self._read)
        unsettled = {path for conflict in merged.conflicts for path in conflict.paths}
        result = merged.files
        # Where a file's new name is disputed, the other task's edits stay under its old one.
        for old in {old for old, new in merged.renames if new in unsettled}:
            for side in sides:
                result |= {old: side[old]} if old in side and side[old] != base[old] else {}
        settled = {}
        for path in base.keys() - unsettled:
            blob, known = result.get(path), [s[path] for s in (ours, theirs) if path in s]
            live = files.live(known)
            if any(not same(v.blob, blob) or v.blob != live[0].blob for v in live):
                settled[path] = self._after(path, known, blob)
                if blob and self._scratch.has(blob):
                    self.made.add(blob)
        for conflict in merged.conflicts if self._in_repository else ():
            settled |= self._set_aside(conflict, ours, theirs)
        return settled

    async def _ancestor(self, path: str, one: Version, other: Version) -> Changes:
        """The file as both had it last. Empty if that is not known."""
        if one.award == other.award or other.award in one.replaces:
            return {path: other.blob}
        if one.award in other.replaces:
            return {path: one.blob}
        if set(one.replaces).isdisjoint(other.replaces):
            return {path: self._inputs.get(path)}
        # Both may follow the same parallel tasks, whose merge is then what they had in common.
        common = [{path: version} for version in files.latest_in_common(one, other)]
        if not common:
            return {}
        joiner = _Joiner(self._scratch, self._inputs, self._read, in_repository=False)
        versions, conflicts = files.merge([*common, *await joiner.settle(common)])
        return {} if conflicts else {path: versions[path].blob}

    def _set_aside(self, conflict: Conflict, ours: Folder, theirs: Folder) -> dict[str, Version]:
        """For a deletion or a rename. `files.merge` sees only rival contents at one path."""
        sides = [(p, s) for p, s in ((conflict.ours, ours), (conflict.theirs, theirs)) if p]
        paths = [path for path, _ in sides]
        if len(set(paths)) < len(paths) or any(p.startswith(f"{q}/") for p in paths for q in paths):
            return {}
        path, side = min(sides, key=lambda found: found[0] != conflict.path)
        copy = files.copy_of(path, side[path])
        self.conflicts.append(
            f"Conflict: two tasks changed {conflict.path}: {conflict.cause}; "
            f"the other version is {copy}."
        )
        return {
            path: self._after(path, [s[path] for s in (ours, theirs) if path in s], None),
            copy: Version(blob=side[path].blob, award=side[path].award),
        }

    def _after(self, path: str, versions: Sequence[Version], blob: Blob | None) -> Version:
        """Named by what it is made of, so that all who make it make the same."""
        awards = sorted({award for v in versions for award in (v.award, *v.replaces)})
        name = f"m{sha256(repr((awards, blob)).encode()).hexdigest()[:12]}"
        return files.successor(versions, blob, name, was_input=path in self._inputs)


def _follows(later: Folder, earlier: Folder) -> bool:
    """Whether its task had seen all of the other's, so that there is nothing to merge."""
    return all(
        path in later
        and (
            version.award in (later[path].award, *later[path].replaces)
            or files.copy_of(path, version) in later
        )
        for path, version in earlier.items()
    )


def _present(changes: Changes) -> dict[str, Blob]:
    return {path: blob for path, blob in changes.items() if blob}


def _place_in_line(folder: Folder) -> list[tuple[str, str, str]]:
    return sorted((path, version.award, repr(version.blob)) for path, version in folder.items())
