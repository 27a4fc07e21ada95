"""Searching and forgetting with a home's own index and settings."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from gavel.agents.memory.embedding import make_embedder
from gavel.agents.memory.recall import Memory
from gavel.intake.settings import Settings
from gavel.protocols.ports import Journal
from gavel.views import findings
from gavel.views.findings import Findings, Meter, Spaces


@asynccontextmanager
async def open_index(settings: Settings, journal: Journal) -> AsyncIterator[Memory]:
    config = settings.written.memory
    embedder = make_embedder(config, settings.cache, settings.environ)
    index = Memory(journal, config, settings.home / "index", embedder, settings.environ)
    try:
        yield index
    finally:
        await index.close()
        if embedder:
            await embedder.close()


async def search(
    index: Memory, spaces: Spaces, query: str, limit: int, announce: Callable[[str], None]
) -> Findings:
    def progress(what: str, done: int, total: int) -> None:
        if total > 1 or not done:
            announce(f"{what}: {done:,} of {total:,}" if total > 1 else what)

    meter = Meter()
    found = await findings.search(index, spaces, query, limit, meter, progress)
    if (spent := meter.spent).tokens:
        announce(f"Embeddings: {spent.tokens:,} tokens" + f", ${spent.usd:.4f}" * bool(spent.usd))
    return found
