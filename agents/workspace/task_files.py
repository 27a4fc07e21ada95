"""A task's files: their listing, and a folder of them only once a tool needs one."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gavel.agents.workspace.listing import Listing, folders_of
from gavel.protocols.errors import InputError
from gavel.protocols.files import Blob, Changes
from gavel.protocols.ports import FileStore
from gavel.protocols.repository import Repository

if TYPE_CHECKING:
    from gavel.agents.workspace.folder.pool import Pool
    from gavel.agents.workspace.folder.task_folder import TaskFolder


class Workspace(Listing):
    def __init__(
        self,
        store: FileStore,
        goal: str,
        root: Path,
        inputs: Mapping[str, Blob],
        repository: Repository | None = None,
        pools: "dict[str, Pool] | None" = None,
    ) -> None:
        """`pools` are the agent's, by goal. Without them it shares nothing with another."""
        super().__init__(store, goal, inputs, repository)
        self._root, self._pools = root, pools
        self._disregarded: set[str] = set()
        self._folder: TaskFolder | None = None
        self._lending = asyncio.Lock()
        self._borrowers: dict[asyncio.Event, object] = {}

    @property
    def readable(self) -> Sequence[Path]:
        """What a command must be able to read besides the folder."""
        return self._folder.readable if self._folder else ()

    @property
    def left_out(self) -> list[str]:
        """For the user, what is in the folder, is not ignored, and still cannot be delivered."""
        return self._folder.left_out if self._folder else []

    def is_ignored(self, path: str) -> bool:
        """Whether it is, or lies in, something in the folder that is no part of the work."""
        ignored = {name.rstrip("/") for name in self._folder.ignored} if self._folder else set()
        return not (ignored | self._disregarded).isdisjoint((path, *folders_of(path)))

    @property
    def unkept(self) -> tuple[str, ...]:
        return self._folder.unkept if self._folder else ()

    def take_refusal(self) -> str:
        return self._folder.take_refusal() if self._folder else ""

    def fresh(self) -> "Workspace":
        """Another workspace, of the inputs alone."""
        given = (self.store, self.goal, self._root, self.inputs, self.repository)
        return Workspace(*given, self._pools)

    async def contents(self, paths: Sequence[str]) -> AsyncGenerator[list[tuple[str, bytes]]]:
        """These files in order, some at a time. A link's content is its target."""
        listed = {path: self.files[path] for path in paths}
        async with aclosing(self._own().pool.contents(listed)) as batches:
            async for batch in batches:
                yield batch

    def disregard(self, paths: Collection[str]) -> None:
        """What is at or under these paths is never part of the work."""
        self._disregarded.update(paths)

    async def folder(self) -> Path:
        """The files on disk, always at the same path.

        They stay there until the next `collect` outside `lent`, and may then go to another task.
        """
        return await self._own().open()

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Around a tool that may write in the folder."""
        async with self._lending:
            self._borrowers[returned := asyncio.Event()] = asyncio.current_task()
        try:
            yield
        except asyncio.CancelledError:
            self.pin()
            raise
        finally:
            del self._borrowers[returned]
            returned.set()

    def pin(self) -> None:
        """A thread may go on writing in the folder, so no other task may ever have its tree."""
        if self._folder:
            self._folder.pin()

    async def touched(self) -> list[str]:
        """The listed files that may have been changed on disk. No other has been."""
        return await self._folder.touched() if self._folder else []

    async def collect(self) -> Changes:
        """If the folder has changed, wait for the tools that may be halfway through a file."""
        written, self._uncollected = self._uncollected, {}
        if not (folder := self._folder) or not folder.may_have_changed:
            return written
        async with self._lending:
            own = asyncio.current_task()
            if others := [event for event, task in self._borrowers.items() if task is not own]:
                with suppress(InputError):
                    if not await folder.has_changed():
                        return written
            for returned in others:
                await returned.wait()
            return written | await folder.take_in(is_done=not self._borrowers)

    async def close(self) -> None:
        if folder := self._folder:
            self._folder = None
            await folder.close()

    def _own(self) -> "TaskFolder":
        if self._folder is None:
            from gavel.agents.workspace.folder.pool import Pool
            from gavel.agents.workspace.folder.task_folder import TaskFolder

            pool = (self._pools or {}).get(self.goal) or Pool(self, self._root, self._pools)
            self._folder = TaskFolder(self, pool, self._disregarded)
        return self._folder
