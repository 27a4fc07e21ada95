"""An agent's access to the web. It opens nothing until it is used."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gavel.agents.tools.tool import invoke
from gavel.agents.web.download import Downloader, parse_url
from gavel.agents.web.extraction import read_page
from gavel.agents.web.search import Hit, search_ddgs, search_searxng
from gavel.protocols.config.web import WebConfig
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.product import Source

MAX_QUERY_CHARS = 500
_HITS = 8
# Engines may ignore `site:`, so more are asked for where some will be left out.
_HITS_TO_FILTER = 30


class Web:
    """Every failure is a `GavelError` whose text can be shown to a model."""

    def __init__(self, config: WebConfig) -> None:
        self._config = config
        self._downloaders: dict[WebConfig, Downloader] = {}

    async def search(self, query: str) -> list[Hit]:
        query = " ".join(query.split())
        if not 0 < len(query) <= MAX_QUERY_CHARS:
            raise InputError(f"A query must have 1 to {MAX_QUERY_CHARS} characters.")
        config = self._config
        if domains := config.allowed_domains:
            query += " " + " OR ".join(f"site:{domain}" for domain in domains)
        async with self._in_time("The search"):
            if config.searxng_url:
                # The user named the instance, which is usually on a private address.
                trusted = WebConfig(allowed_networks=("0.0.0.0/0", "::/0"), max_redirects=0)
                hits = await search_searxng(query, self._downloader(trusted), config)
            else:
                count = _HITS_TO_FILTER if domains else _HITS
                hits = await invoke(search_ddgs, query, count, config)
        return hits[:_HITS]

    async def fetch(self, url: str, *, whole: bool = False) -> list[Source]:
        """Of an HTML page only the main text is read, unless it is wanted `whole`."""
        target = parse_url(url)
        async with self._in_time(f"Fetching {target}"):
            download = await self._downloader(self._config).get(target)
            passages: list[Source] = await invoke(read_page, download, whole)
        return passages

    async def close(self) -> None:
        while self._downloaders:
            await self._downloaders.popitem()[1].close()

    def _downloader(self, rules: WebConfig) -> Downloader:
        if rules not in self._downloaders:
            self._downloaders[rules] = Downloader(rules)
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
