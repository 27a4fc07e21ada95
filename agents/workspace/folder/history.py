"""The `.git` of a task's folder.

The objects are indexed once, and commands can only read them. Each task gets the rest as a copy of
its own. Gavel runs git only on the original, and reads nothing of a copy but the index's names.
"""

import asyncio
import os
import re
import shutil
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path

from gavel.agents.workspace.folder import disk
from gavel.agents.workspace.folder.disk import Writer, in_thread
from gavel.agents.workspace.folder.tree import Tree
from gavel.agents.workspace.git import GitError, git
from gavel.agents.workspace.listing import PLAIN, Listing, fault_of
from gavel.protocols.repository import Repository, is_ref_name

# Size and time are the same for an input in every tree, so one index fits them all.
_CONFIG = """[core]
checkStat = minimal
trustctime = false
quotePath = false
[index]
version = 2
[diff]
ignoreSubmodules = all
[gc]
auto = 0
[maintenance]
auto = false
[user]
name = Gavel
email = gavel@localhost
"""
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# A small pack can unfold into an object, or a list of files, of any size.
_MAX_OBJECT, _MAX_INDEX = {"GIT_ALLOC_LIMIT": "512m"}, {"GIT_ALLOC_LIMIT": "16m"}
_MAX_INDEX_BYTES = 64 * 2**20
_git = partial(git, timeout_seconds=120)
_NO_HISTORY = "The files as they were given, without the repository's history"


class History:
    def __init__(self, given: Listing, repository: Repository) -> None:
        self._given, self._repository = given, repository
        self._id_bytes = 32 if len(repository.head) == 64 else 20
        self._original = Path()
        self._last_read = b"", frozenset[str]()
        self.readable: tuple[Path, ...] = ()
        """Empty until it is prepared."""

    async def prepare(self, path: Path, tree: Tree) -> None:
        """`tree` has nothing in it but inputs, and is given them all."""
        self._original = path
        indexing = asyncio.create_task(self._index_pack())
        try:
            await tree.bring_to(self._given.inputs)
            await in_thread(self._check_out, tree.path, has_pack=await indexing)
        except BaseException:
            indexing.cancel()
            await asyncio.gather(indexing, return_exceptions=True)
            await in_thread(disk.discard, path)
            raise
        self.readable = (path / "objects",)

    async def _index_pack(self) -> bool:
        await in_thread(self._init)
        if not (blob := self._repository.history):
            return False
        pack = self._original / "objects/pack/pack-history.pack"
        with await in_thread(Writer(pack.parent).open, pack.name, 0o444) as file:
            async for piece in self._given.store.read(self._given.goal, blob, "with the history"):
                await in_thread(file.write, piece)
        try:
            await in_thread(_git, self._original, "index-pack", str(pack), variables=_MAX_OBJECT)
        except GitError:
            pack.unlink()
            return False
        return True

    def _init(self) -> None:
        repository, path = self._repository, self._original
        kind = "sha256" if self._id_bytes == 32 else "sha1"
        branch = repository.branch if is_ref_name(repository.branch) else "main"
        path.mkdir()
        git(path, "init", "-q", "--bare", "--template=", f"--object-format={kind}", "-b", branch)
        line_ends = repository.autocrlf if repository.autocrlf.isalnum() else "false"
        with (path / "config").open("a") as config:
            config.write(f"{_CONFIG}[core]\nbare = false\nautocrlf = {line_ends}\n")

    def _check_out(self, tree: Path, *, has_pack: bool) -> None:
        repository = self._repository
        places = {"GIT_DIR": str(self._original), "GIT_WORK_TREE": str(tree)}

        def run(*arguments: str, stdin: str = "", **more: str) -> str:
            said = _git(tree, *arguments, stdin=os.fsencode(stdin), variables=places | more)
            return os.fsdecode(said)

        head = repository.head if has_pack and _OBJECT_ID.fullmatch(repository.head) else ""
        try:
            if head:
                run("read-tree", f"{head}^{{commit}}", **_MAX_INDEX)
        except GitError:
            head = ""
        if head:
            if shallow := "".join(f"{c}\n" for c in repository.shallow if _OBJECT_ID.fullmatch(c)):
                (self._original / "shallow").write_text(shallow)
            tags = [(n, id) for n, id in repository.tags.items() if _OBJECT_ID.fullmatch(id)]
            lines = (f"{id} refs/tags/{name}\n" for name, id in tags if is_ref_name(name))
            (self._original / "packed-refs").write_bytes("".join(lines).encode())
        # The user's uncommitted work is staged, so that `git restore` and `git clean` keep it.
        with suppress(GitError):
            run("update-index", "-q", "--ignore-submodules", "--refresh", **_MAX_OBJECT)
            changed = run("diff-files", "--ignore-submodules", "--name-only", "-z")
            new = self._given.inputs.keys() - {
                *repository.given,
                *run("ls-files", "-z").split("\0"),
            }
            paths = changed + "\0".join(sorted(new))
            run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=paths)
        if repository.head and not head:
            head = run("commit-tree", "-m", _NO_HISTORY, run("write-tree").strip()).strip()
        if head:
            detach = () if repository.branch else ("--no-deref",)
            run("-c", "core.logAllRefUpdates=false", "update-ref", *detach, "HEAD", head)

    def copy_to(self, folder: Path) -> None:
        def objects(parent: str, _: list[str]) -> list[str]:
            return ["objects"] if Path(parent) == self._original else []

        shutil.copytree(self._original, folder / ".git", ignore=objects)
        Writer(folder).write(".git/objects/info/alternates", bytes(self.readable[0]) + b"\n", PLAIN)

    def exclude(self, folder: Path, patterns: str, paths: Iterable[str]) -> None:
        """So that `git status` shows what is part of the work, and no more."""
        submodules = tuple(f"{folder}/" for folder in self._repository.submodules)
        given = (path for path in self._repository.given if not path.startswith(submodules))
        names = sorted(path for path in (*paths, *given) if "\n" not in path)
        lines = (re.sub(r"([][*?\\ ])", r"\\\1", f"/{name}") for name in names)
        text = "\n".join((patterns, *lines, ""))
        Writer(folder).write(".git/info/exclude", text.encode(errors="replace"), PLAIN)

    def added(self, folder: Path) -> frozenset[str]:
        """The paths in a copy's index that are no inputs, as `git add -f` puts them there."""
        with suppress(OSError, ValueError, struct.error):
            if not (folder / ".git").is_symlink():
                with disk.reading(folder / ".git/index") as file:
                    index = file.read(_MAX_INDEX_BYTES)
                known, added = self._last_read
                if index != known:
                    new = set(_paths_in(index, self._id_bytes)).difference(self._given.inputs)
                    self._last_read = index, (added := frozenset(filterfalse(fault_of, new)))
                return added
        return frozenset()


def _paths_in(index: bytes, id_bytes: int) -> Iterator[str]:
    """See gitformat-index(5)."""
    signature, version, count = struct.unpack_from(">4sII", index)
    at, flags_at = 12, 40 + id_bytes
    for _ in range(count if signature == b"DIRC" and version in (2, 3) else 0):
        (flags,) = struct.unpack_from(">H", index, at + flags_at)
        start = at + flags_at + (4 if flags & 0x4000 else 2)
        end = index.index(0, start)
        yield index[start:end].decode(errors="replace")
        at += (end - at + 8) & ~7
