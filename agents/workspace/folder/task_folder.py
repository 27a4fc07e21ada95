"""One task's folder: a tree from the pool, and whatever the task has put in it.

When another task takes the tree, all of this one's is renamed onto a shelf, and later back again.
So its files keep their times, and a build goes on where it was.
"""

import asyncio
import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from heapq import nsmallest
from pathlib import Path

from gavel.agents.workspace.folder import disk, storing
from gavel.agents.workspace.folder.disk import Stamp, Writer, in_thread, stamp_of
from gavel.agents.workspace.folder.ignoring import CACHES, Rules, outer_patterns
from gavel.agents.workspace.folder.pool import Pool
from gavel.agents.workspace.folder.survey import IGNORE_FILE, Survey
from gavel.agents.workspace.folder.tree import Tree
from gavel.agents.workspace.listing import Listing, folders_of
from gavel.protocols.errors import UnavailableError
from gavel.protocols.files import Changes

# File times are coarse, so a file this fresh could change again and keep its stamp.
_SETTLED_NS = 2_000_000_000
_FEW_TO_SHELVE = 1000
_MAX_UNKEPT = 5
_STASH = "what git stash holds"


class TaskFolder:
    def __init__(self, listing: Listing, pool: Pool, disregarded: Collection[str]) -> None:
        self._listing, self.pool, self._disregarded = listing, pool, disregarded
        self.may_share = pool.is_shared
        self.left_out: list[str] = []
        self.unkept: tuple[str, ...] = ()
        self.ignored: list[str] = []
        self._wanted = listing.wanted
        self._refusal = ""
        self._lock = asyncio.Lock()
        self._tree: Tree | None = None
        self._is_in_use = False
        self._clean: Collection[str] | None = None
        """The inputs that it had not touched when it gave up its tree. None before its first."""
        self._shelved: list[str] = []
        self._stamps: dict[str, Stamp] = {}
        """Of the listed files that are not clean, where a change would show in the stamp."""
        self._excluded: frozenset[str] | None = None
        pool.join()

    @cached_property
    def _path(self) -> Path:
        return self.pool.new_path("task")

    @cached_property
    def _shelf(self) -> Path:
        return self.pool.new_path("shelf")

    @cached_property
    def _patterns(self) -> str:
        return outer_patterns(self._listing)

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self._patterns.encode(errors="replace"))

    @property
    def readable(self) -> tuple[Path, ...]:
        return self.pool.history.readable if self.pool.history else ()

    @property
    def may_have_changed(self) -> bool:
        """A folder that is small is looked at each time, and one that is shared only after use."""
        if not self._tree and self._clean is None:
            return False
        return self._is_in_use or not self.pool.is_shared or self._has_new_rules

    @property
    def _has_new_rules(self) -> bool:
        listing = self._listing
        if self.ignored and self._wanted != listing.wanted:
            return True
        return any(path.rpartition("/")[2] == IGNORE_FILE for path in listing.unwritten)

    def take_refusal(self) -> str:
        refusal, self._refusal = self._refusal, ""
        return refusal

    def pin(self) -> None:
        if self._is_in_use:
            self.may_share = False
            self.pool.freed.set()

    async def open(self) -> Path:
        async with self._lock:
            await self._open()
            return self._path

    async def _open(self) -> Tree:
        listing, tree = self._listing, self._tree or await self._take_tree()
        self._is_in_use = True
        while pending := dict(listing.unwritten):
            for path in pending:
                self._stamps.pop(path, None)
            # Deletions go first, since a file may give way to a folder of the same name.
            await tree.delete([path for path, blob in pending.items() if not blob])
            await tree.write({path: blob for path, blob in pending.items() if blob})
            for path, blob in pending.items():
                if listing.unwritten[path] == blob:
                    del listing.unwritten[path]
        if self.pool.history:
            await in_thread(self._give_git, frozenset(self._disregarded))
        return tree

    def _give_git(self, disregarded: frozenset[str]) -> None:
        assert self.pool.history
        if not os.path.lexists(self._path / ".git"):
            self.pool.history.copy_to(self._path)
            self._excluded = None
        if self._excluded != disregarded:
            self.pool.history.exclude(self._path, self._patterns, disregarded)
            self._excluded = disregarded

    async def _take_tree(self) -> Tree:
        listing, clean = self._listing, self._clean
        if clean is None:
            files, clean = listing.files, listing.inputs
            listing.unwritten = dict.fromkeys(clean.keys() - files.keys())
            listing.unwritten |= {p: blob for p, blob in files.items() if blob != clean.get(p)}
        tree = await self.pool.take(self, {p: None for p in clean if p not in listing.unwritten})
        try:
            await in_thread(self._unshelve, tree)
        except BaseException:
            await self._start_again(tree)
            raise
        self._tree = tree
        return tree

    def _unshelve(self, tree: Tree) -> None:
        tree.move(self._path)
        writer = Writer(self._path)
        for number, path in enumerate(self._shelved):
            disk.rename(f"{self._shelf}/{number}", writer.make_way(path))
        self._shelved = []

    async def _start_again(self, tree: Tree) -> None:
        """After a move that broke off. The listing still has all of the work."""
        self._tree, self._clean, self._shelved, self._stamps = None, None, [], {}
        await self.pool.discard(tree)
        await in_thread(disk.discard, self._shelf)

    async def give_up(self) -> Tree | None:
        if self._is_in_use or self._lock.locked() or not self.may_share:
            return None
        async with self._lock:
            if self._is_in_use or not (tree := self._tree):
                return None
            loose = await in_thread(tree.loose)
            if len(loose) > max(len(tree.clean), _FEW_TO_SHELVE):
                self.may_share = False
                return None
            self._tree, self._clean, self._shelved = None, list(tree.clean), loose
            # The taker may be cancelled, and this task must not lose its files by that.
            shelving = asyncio.create_task(self._shelve(tree))
            try:
                await asyncio.shield(shelving)
            finally:
                await asyncio.wait([shelving])
            return tree

    async def _shelve(self, tree: Tree) -> None:
        def move() -> None:
            self._shelf.mkdir(exist_ok=True)
            for number, path in enumerate(self._shelved):
                disk.rename(f"{self._path}/{path}", f"{self._shelf}/{number}")

        try:
            await in_thread(move)
            await self.pool.give_back(tree)
        except BaseException:
            await self._start_again(tree)
            raise

    async def touched(self) -> list[str]:
        async with self._lock:
            if not (tree := self._tree):
                return []
            now = await in_thread(tree.stamps, files := self._listing.files)
            return [p for p in files if p not in now or now[p] != self._known_stamp(tree, p)]

    def _known_stamp(self, tree: Tree, path: str) -> Stamp | None:
        return tree.clean.get(path) or self._stamps.get(path)

    async def has_changed(self) -> bool:
        async with self._lock:
            if not self._tree or self._has_new_rules:
                return self._has_new_rules
            _, _, changes = await in_thread(self._compare, self._tree, self._kept())
            return bool(changes)

    async def take_in(self, *, is_done: bool) -> Changes:
        """Store what has changed on disk, and list it. With `is_done`, no tool has the folder."""
        listing = self._listing
        async with self._lock:
            was_used = self._is_in_use
            if not (tree := await self._open() if self._has_new_rules else self._tree):
                return {}
            survey, stamps, changes = await in_thread(self._compare, tree, self._kept())
            found = {path: blob for path, blob in changes.items() if blob}
            changes |= await storing.store(listing, self._path, found)
            changes = {p: blob for p, blob in changes.items() if p not in listing.unwritten}
            listing.made |= found.keys() - listing.files.keys()
            listing.note(changes)
            self._stamps, self._wanted = stamps, listing.wanted
            self.left_out, self.ignored = survey.left_out, survey.ignored
            self._refusal = survey.refusal if was_used else ""
            self.unkept = self._unkept(survey)
            self._is_in_use &= not is_done
        self.pool.freed.set()
        return changes

    def _kept(self) -> set[str]:
        listing = self._listing
        return (listing.files.keys() - listing.made).union(listing.inputs)

    def _compare(self, tree: Tree, kept: set[str]) -> tuple[Survey, dict[str, Stamp], Changes]:
        listing, history, settled_ns = (
            self._listing,
            self.pool.history,
            time.time_ns() - _SETTLED_NS,
        )
        files, unwritten = listing.files, set(listing.unwritten)
        for path in (*listing.wanted, *(history.added(self._path) if history else ())):
            if not any(part in self._disregarded for part in (path, *folders_of(path))):
                kept.add(path)
        survey = Survey(kept, self._disregarded, links=bool(history))
        survey.walk(self._path, self._rules)
        now = {path: stamp_of(status) for path, status in survey.found.items()}
        tree.clean = {path: old for path, old in tree.clean.items() if now.get(path) == old}
        skipped = survey.fit(listing, files) | unwritten
        own = {p: s for p, s in survey.found.items() if p not in tree.clean and p not in skipped}
        unknown = {p: s for p, s in own.items() if p not in files or self._stamps.get(p) != now[p]}
        changes: Changes = dict.fromkeys(files.keys() - now.keys() - unwritten)
        changes |= storing.describe(listing, self._path, unknown)
        stamps = {
            path: now[path] for path, status in own.items() if status.st_ctime_ns < settled_ns
        }
        return survey, stamps, dict(sorted(changes.items()))

    def _unkept(self, survey: Survey) -> tuple[str, ...]:
        names = (p for p in survey.ignored if p.rstrip("/").rpartition("/")[2] not in CACHES)
        first = nsmallest(_MAX_UNKEPT, (*survey.excess, *names))
        if self.pool.history and os.path.lexists(self._path / ".git/refs/stash"):
            first.append(_STASH)
        return tuple(name[:200].encode(errors="replace").decode() for name in first)

    async def close(self) -> None:
        try:
            async with self._lock:
                if self._clean is not None:
                    await in_thread(disk.discard, self._shelf)
                tree, self._tree = self._tree, None
                if tree:
                    await self._hand_back(tree)
        finally:
            await self.pool.leave()

    async def _hand_back(self, tree: Tree) -> None:
        def strip() -> bool:
            if self._is_in_use:
                tree.recheck()
            for path in tree.loose():
                disk.discard(f"{self._path}/{path}")
            return not tree.loose()

        is_back = False
        try:
            with suppress(UnavailableError):
                if self.may_share and await in_thread(strip):
                    await self.pool.give_back(tree)
                    is_back = True
        finally:
            if not is_back:
                await self.pool.discard(tree)
