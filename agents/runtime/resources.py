"""What an agent's tools share. Each part is made at its first use, since most agents need few."""

import asyncio
import importlib
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gavel.agents.memory.store import space_token
from gavel.agents.web import Web
from gavel.protocols import subjects
from gavel.protocols.config import Config
from gavel.protocols.ports import Clock, FileStore, Journal

if TYPE_CHECKING:
    from gavel.agents.memory.embedding import Embedder
    from gavel.agents.memory.library import Library
    from gavel.agents.memory.recall import Memory
    from gavel.agents.sandbox import Sandbox

_KEPT_GOALS = 1024


class Resources:
    def __init__(
        self,
        config: Config,
        environ: Mapping[str, str],
        home: Path,
        cache: Path,
        journal: Journal,
        files: FileStore,
        clock: Clock,
    ) -> None:
        self.config = config
        self.environ = environ
        self.home = home
        self.work = home / "work"
        """Where tasks' folders are made."""
        self.cache = cache
        self.journal = journal
        self.files = files
        self.clock = clock
        self.web = Web(config.web)
        self._library: Library | None = None
        self._memory: Memory | None = None
        self._remembers: dict[str, bool] = {}
        self.comparing = asyncio.Lock()
        self.compared: deque[str] = deque(maxlen=_KEPT_GOALS)
        """The goals whose inputs have been compared with what is remembered of them."""

    @cached_property
    def sandbox(self) -> "Sandbox":
        """Raises `UnavailableError` if this machine has none."""
        from gavel.agents.sandbox import find_sandbox

        return find_sandbox(self.config.sandbox)

    async def library(self) -> "Library":
        if self._library is None:
            await _load("library")
        from gavel.agents.memory.library import Library

        self._library = self._library or Library(self.home / "index", self._embedder)
        return self._library

    async def memory(self) -> "Memory":
        if self._memory is None:
            await _load("recall")
        from gavel.agents.memory.recall import Memory

        self._memory = self._memory or Memory(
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

    async def close(self) -> None:
        await self.web.close()
        if self._memory is not None:
            await self._memory.close()
        if (self._memory or self._library) and self._embedder:
            await self._embedder.close()


async def _load(module: str) -> None:
    """Import off the loop, which has heartbeats to send."""
    await asyncio.to_thread(importlib.import_module, f"gavel.agents.memory.{module}")
