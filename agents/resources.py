"""What an agent's tools share. Each part is made at its first use, since most agents need few."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gavel.protocols.config import Config
from gavel.protocols.ports import Clock, FileStore, Journal

if TYPE_CHECKING:
    from gavel.agents.sandbox import Sandbox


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
        self.cache = cache
        self.journal = journal
        self.files = files
        self.clock = clock

    @cached_property
    def sandbox(self) -> "Sandbox":
        """Raises `UnavailableError` if this machine has none."""
        from gavel.agents.sandbox import find_sandbox

        return find_sandbox(self.config.sandbox)

    async def close(self) -> None:
        pass
