"""An agent's access to the web. It loads and opens nothing until it is used."""

import asyncio
import importlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from gavel.agents.tools.tool import invoke
from gavel.agents.web.results import Hit, Page
from gavel.protocols.config.web import WebConfig
from gavel.protocols.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from gavel.agents.web.download import Downloader

MAX_QUERY_CHARS = 500
MAX_HITS = 30


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


class Web:
    """Every failure is a `GavelError` whose text can be shown to a model."""

    def __init__(
        self, config: WebConfig, resolver: Callable[[str], Awaitable[Sequence[str]]] = resolve
    ) -> None:
        self._config = config
        self._resolver = resolver
        self._downloaders: dict[WebConfig, Downloader] = {}

    async def search(self, query: str, limit: int = 8) -> list[Hit]:
        query = " ".join(query.split())
        if not 0 < len(query) <= MAX_QUERY_CHARS:
            raise InputError(f"A query must have 1 to {MAX_QUERY_CHARS} characters.")
        if not 0 < limit <= MAX_HITS:
            raise InputError(f"A search gives 1 to {MAX_HITS} hits.")
        await _load("search")
        from gavel.agents.web.search import search_ddgs, search_searxng

        config = self._config
        if domains := config.allowed_domains:
            query += " " + " OR ".join(f"site:{domain}" for domain in domains)
        async with self._in_time("The search"):
            if config.searxng_url:
                # The user named the instance, which is usually on a private address.
                trusted = WebConfig(allowed_networks=("0.0.0.0/0", "::/0"), max_redirects=0)
                hits = await search_searxng(query, self._downloader(trusted), config)
            else:
                hits = await invoke(search_ddgs, query, MAX_HITS if domains else limit, config)
        return hits[:limit]

    async def fetch(self, url: str, *, whole: bool = False) -> Page:
        await _load("extraction")
        from gavel.agents.web.download import parse_url
        from gavel.agents.web.extraction import read_page

        target = parse_url(url)
        async with self._in_time(f"Fetching {target}"):
            download = await self._downloader(self._config).get(target)
            page: Page = await invoke(read_page, download, whole)
        return page

    async def close(self) -> None:
        while self._downloaders:
            await self._downloaders.popitem()[1].close()

    def _downloader(self, rules: WebConfig) -> "Downloader":
        from gavel.agents.web.download import Downloader

        if rules not in self._downloaders:
            self._downloaders[rules] = Downloader(rules, self._resolver)
        return self._downloaders[rules]

    @asynccontextmanager
    async def _in_time(self, what: str) -> AsyncIterator[None]:
        seconds = self._config.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise UnavailableError(
                f"{what} took longer than web.timeout_seconds = {seconds:g}."
            ) from None


async def _load(module: str) -> None:
    """Import off the loop, which has heartbeats to send."""
    await asyncio.to_thread(importlib.import_module, f"gavel.agents.web.{module}")
