"""The trees that one agent keeps for one goal, and whose turn it is to have one.

Handing a tree on costs only what two tasks have changed, and a new one costs all of the inputs.
So another is made only once waiting has cost as much as making it would.
"""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Protocol

from gavel.agents.workspace.folder import disk
from gavel.agents.workspace.folder.disk import in_thread
from gavel.agents.workspace.folder.history import History
from gavel.agents.workspace.folder.tree import Tree
from gavel.agents.workspace.listing import Listing
from gavel.protocols.errors import UnavailableError
from gavel.protocols.files import Blob

# Up to here a copy for each task costs next to nothing.
_FEW_FILES, _FEW_BYTES = 200, 8 * 2**20
_SHORT_WAIT_SECONDS = 0.5
_IDLE_SECONDS = 30.0
# Longer than any file system's clock is coarse, so that whatever a task writes is newer.
_GIVEN_AGO_NS = 10 * 10**9


class Holder(Protocol):
    may_share: bool

    async def give_up(self) -> Tree | None:
        """Its tree with only clean files in it, unless it needs the tree now."""


class Pool:
    def __init__(self, task: Listing, root: Path, pools: "dict[str, Pool] | None") -> None:
        """It is among `pools` until it is closed."""
        self._given = Listing(task.store, task.goal, task.inputs, task.repository)
        self._root, self._pools = root, pools
        self.is_shared = len(task.inputs) > _FEW_FILES or (
            sum(blob.size for blob in task.inputs.values()) > _FEW_BYTES
        )
        self.history = History(self._given, task.repository) if task.repository else None
        self._given_ns = time.time_ns() - _GIVEN_AGO_NS
        self._names = count(1)
        self._trees: dict[Tree, Holder | None] = {}
        self._turn, self.freed = asyncio.Lock(), asyncio.Event()
        self._reading = asyncio.Lock()
        """Threads that make many short system calls only slow each other down."""
        self._making_seconds = self._waited_seconds = 0.0
        self._users = 0
        self._closing: asyncio.Task[None] | None = None
        if pools is not None:
            pools[task.goal] = self

    @cached_property
    def _top(self) -> Path:
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            return Path(tempfile.mkdtemp(prefix="goal-", dir=self._root)).resolve()
        except OSError as error:
            raise UnavailableError(f"Cannot write in {self._root}: {error.strerror}.") from None

    def new_path(self, kind: str) -> Path:
        return self._top / f"{kind}-{next(self._names)}"

    def join(self) -> None:
        self._users += 1
        if self._closing:
            self._closing.cancel()

    async def leave(self) -> None:
        self._users -= 1
        if self._users:
            return
        if self._pools and (self.is_shared or self.history):
            self._closing = asyncio.create_task(self._close_if_idle())
        else:
            await self.close()

    async def _close_if_idle(self) -> None:
        await asyncio.sleep(_IDLE_SECONDS)
        self._closing = None
        await self.close()

    async def close(self) -> None:
        """Remove all that it has on disk, unless a task still uses it."""
        if self._users:
            return
        if self._pools and self._pools.get(self._given.goal) is self:
            del self._pools[self._given.goal]
        if self._closing:
            self._closing.cancel()
        while self._trees:
            os.close(self._trees.popitem()[0].descriptor)
        if top := vars(self).pop("_top", None):
            await in_thread(disk.discard, top)

    async def take(self, holder: Holder, inputs: Collection[str]) -> Tree:
        """A tree with these of the inputs in it, and nothing else."""
        async with self._turn:
            tree = await self._wait_for_one() if self.is_shared else None
            return await self._fill(tree, holder, inputs)

    async def give_back(self, tree: Tree) -> None:
        """It has only clean files in it."""
        await in_thread(tree.move, self.new_path("tree"))
        self._trees[tree] = None
        self.freed.set()

    async def discard(self, tree: Tree) -> None:
        del self._trees[tree]
        os.close(tree.descriptor)
        self.freed.set()
        await in_thread(disk.discard, tree.path)

    async def _wait_for_one(self) -> Tree | None:
        patient_until = time.monotonic() + _SHORT_WAIT_SECONDS
        deadline = patient_until + max(self._making_seconds - self._waited_seconds, 0)
        while True:
            self.freed.clear()
            tree = await self._free_one()
            may_come = any(not holder or holder.may_share for holder in self._trees.values())
            if tree or not may_come or time.monotonic() >= deadline:
                late_seconds = time.monotonic() - patient_until
                self._waited_seconds = late_seconds > 0 and self._waited_seconds + late_seconds
                return tree
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    await self.freed.wait()

    async def _free_one(self) -> Tree | None:
        for tree in sorted(self._trees, key=lambda tree: self._trees[tree] is not None):
            if tree in self._trees and (
                not (holder := self._trees[tree]) or await holder.give_up()
            ):
                return tree
        return None

    async def _fill(self, old: Tree | None, holder: Holder | None, inputs: Collection[str]) -> Tree:
        began = time.monotonic()
        tree = old or await in_thread(Tree, self.new_path("tree"), self._given, self._given_ns)
        self._trees[tree] = holder
        try:
            if holder and self.history and not self.history.readable:
                await self.history.prepare(self.new_path("history"), tree)
            await tree.bring_to(inputs)
        except BaseException:
            await self.discard(tree)
            raise
        if not old:
            self._making_seconds = time.monotonic() - began
        return tree

    async def contents(self, files: Mapping[str, Blob]) -> AsyncGenerator[list[tuple[str, bytes]]]:
        """From a tree, whoever has it, and from the store only what is not there."""
        store, goal = self._given.store, self._given.goal
        is_much = self.is_shared and len(files) > _FEW_FILES
        if is_much and not self._making_seconds:
            async with self._turn:
                if not self._trees:
                    await self._fill(None, None, self._given.inputs)
        tree = max(self._trees, key=lambda tree: len(tree.clean), default=None)
        descriptor = os.dup(tree.descriptor) if tree else None
        try:
            for batch in disk.batches(files):
                found = {}
                if tree and descriptor is not None:
                    async with self._reading:
                        found = await in_thread(tree.read, {p: files[p] for p in batch}, descriptor)
                rest = (path for path in batch if path not in found)
                found |= await disk.for_each(rest, lambda path: store.get(goal, files[path], path))
                yield [(path, found[path]) for path in batch]
        finally:
            if descriptor is not None:
                os.close(descriptor)
