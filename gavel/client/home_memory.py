"""Searching and forgetting with a home's own index and settings."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from gavel.agents.memory.embedding import make_embedder
from gavel.agents.memory.recall import Memory
from gavel.agents.memory.sweeping import sweep
from gavel.intake.settings import Settings
from gavel.protocols.config.users import OPERATOR
from gavel.protocols.ports import Journal
from gavel.views import findings
from gavel.views.findings import Findings, Forget, Forgotten, Meter, reach


@asynccontextmanager
async def _open_index(settings: Settings, journal: Journal) -> AsyncIterator[Memory]:
    config = settings.written.memory
    embedder = make_embedder(config, settings.cache, settings.environ)
    index = Memory(journal, config, settings.home / "index", embedder, settings.environ)
    try:
        yield index
    finally:
        await index.close()
        if embedder:
            await embedder.close()


async def find(
    settings: Settings,
    journal: Journal,
    space: str | None,
    query: str,
    limit: int,
    announce: Callable[[str], None],
) -> Findings:
    def progress(what: str, done: int, total: int) -> None:
        if total > 1 or not done:
            announce(f"{what}: {done:,} of {total:,}" if total > 1 else what)

    spaces, meter = reach(space, OPERATOR, settings.project), Meter()
    if not query:
        return await findings.newest(journal, spaces, limit)
    async with _open_index(settings, journal) as index:
        found = await findings.search(index, spaces, query, limit, meter, progress)
    if (spent := meter.spent).tokens:
        announce(f"Embeddings: {spent.tokens:,} tokens" + f", ${spent.usd:.4f}" * bool(spent.usd))
    return found


async def forget(
    settings: Settings, journal: Journal, space: str | None, which: Forget
) -> Forgotten:
    async with _open_index(settings, journal) as index:
        done = await findings.forget(
            journal, index, reach(space, OPERATOR, settings.project), which
        )
    await sweep(settings.home / "index", journal)
    return done
