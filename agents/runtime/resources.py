"""What an agent's tools share. Each part is made at its first use, since most agents need few."""

import asyncio
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gavel.agents.imports import import_in_thread
from gavel.agents.memory.store import space_token
from gavel.agents.runtime.recorder import ToolWatch
from gavel.protocols import subjects
from gavel.protocols.config import Config
from gavel.protocols.ports import Clock, FileStore, Journal

if TYPE_CHECKING:
    from gavel.agents.memory.embedding import Embedder
    from gavel.agents.memory.library import Library
    from gavel.agents.memory.recall import Memory
    from gavel.agents.sandbox.sandbox import Sandbox
    from gavel.agents.web.web import Web
    from gavel.agents.workspace.folder.pool import Pool

_KEPT_GOALS = 1024


@dataclass(eq=False, repr=False)
class Resources:
    config: Config
    environ: Mapping[str, str]
    home: Path
    cache: Path
    journal: Journal
    files: FileStore
    clock: Clock

    def __post_init__(self) -> None:
        self.work = self.home / "work"
        """Where tasks' folders are made."""
        self.pools: dict[str, Pool] = {}
        """By goal, the copies of its inputs that are there."""
        self.on_tool: ToolWatch | None = None
        self._web: Web | None = None
        self._library: Library | None = None
        self._memory: Memory | None = None
        self._remembers: dict[str, bool] = {}
        self.comparing = asyncio.Lock()
        self.compared: deque[str] = deque(maxlen=_KEPT_GOALS)
        """The goals whose inputs have been compared with what is remembered of them."""

    @cached_property
    def sandbox(self) -> "Sandbox":
        """Raises `UnavailableError` if this machine has none."""
        from gavel.agents.sandbox.find import find_sandbox

        return find_sandbox(self.config.sandbox)

    async def web(self) -> "Web":
        module = await import_in_thread("gavel.agents.web.web")
        self._web = self._web or module.Web(self.config.web)
        return self._web

    async def library(self) -> "Library":
        module = await import_in_thread("gavel.agents.memory.library")
        self._library = self._library or module.Library(self.home / "index", self._embedder)
        return self._library

    async def memory(self) -> "Memory":
        module = await import_in_thread("gavel.agents.memory.recall")
        self._memory = self._memory or module.Memory(
            self.journal, self.config.memory, self.home / "index", self._embedder, self.environ
        )
        return self._memory

    async def remembers(self, goal: str, space: str) -> bool:
        """Whether the space held any finding when this goal first asked."""
        if not space or not self.config.memory.enabled:
            return False
        if goal not in self._remembers:
            last = await self.journal.last(subjects.memory(space_token(space), subjects.ANY))
            if len(self._remembers) >= _KEPT_GOALS:
                self._remembers.clear()
            self._remembers[goal] = last is not None
        return self._remembers[goal]

    @cached_property
    def _embedder(self) -> "Embedder | None":
        from gavel.agents.memory.embedding import make_embedder

        return make_embedder(self.config.memory, self.cache, self.environ)

    async def release(self, goal: str) -> None:
        """Remove what its tasks have left on disk for the next."""
        if pool := self.pools.get(goal):
            await pool.close()

    async def close(self) -> None:
        for goal in list(self.pools):
            await self.release(goal)
        if self._web:
            await self._web.close()
        if self._memory:
            await self._memory.close()
        if (self._memory or self._library) and self._embedder:
            await self._embedder.close()
