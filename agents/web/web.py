"""An agent's access to the web: the hits of a search, and the passages of a page."""

import asyncio
import json
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

from lxml import etree

from gavel.agents.documents.charsets import as_unicode
from gavel.agents.documents.html.pages import parse
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.passages import Reading, is_picture, read_passages
from gavel.agents.documents.text import UnreadableError, decode
from gavel.agents.tools.tool import invoke
from gavel.agents.web.addresses import in_domains
from gavel.agents.web.download import Download, Downloader, StatusError, parse_url
from gavel.agents.web.main_text import hide_margins
from gavel.agents.web.timing import Timing
from gavel.protocols.config.web import WebConfig
from gavel.protocols.errors import GavelError, InputError, UnavailableError
from gavel.protocols.product import Source

MAX_QUERY_CHARS = 500
_HITS = 8
# Engines may ignore `site:`, so more are asked for where some will be left out.
_HITS_TO_FILTER = 30
# The user named the instance, which is usually on a private address.
_SEARXNG_RULES = WebConfig(allowed_networks=("0.0.0.0/0", "::/0"), max_redirects=0)
_PASS_IP = "Add this machine's address to botdetection.ip_lists.pass_ip in its limiter.toml."
_SEARXNG_SAYS = {
    302: f"It redirects. Give web.searxng_url its final address, or if that is right: {_PASS_IP}",
    403: "It answered HTTP 403. Add json to search.formats in its settings.yml.",
    429: f"It answered HTTP 429: its limiter allows four searches an hour. {_PASS_IP}",
}
# They look up a title, and still answer when every engine that searches the web is blocked.
_LOOKUPS = {"wikipedia", "wikidata", "grokipedia"}
_SURE_QUERY = "weather"
_HTML = ("text/html", "application/xhtml+xml")
_NAMES = {"text/csv": "page.csv", "text/markdown": "page.md", "application/json": "page.json"}


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str


class Web:
    """Every failure is a `GavelError` whose text can be shown to a model."""

    def __init__(self, config: WebConfig) -> None:
        self._config = config
        self._pages = Downloader(config)
        # Its limiter turns away a request that names no language.
        self._searxng = Downloader(_SEARXNG_RULES, {"Accept-Language": "en"})
        self._searches = Timing(config.timeout_seconds)
        self._fetches = Timing(config.timeout_seconds)

    async def search(self, query: str) -> list[Hit]:
        query = " ".join(query.split())
        if not 0 < len(query) <= MAX_QUERY_CHARS:
            raise InputError(f"A query must have 1 to {MAX_QUERY_CHARS} characters.")
        config = self._config
        if domains := config.allowed_domains:
            query += " " + " OR ".join(f"site:{domain}" for domain in domains)
        if config.searxng_url:
            search = partial(_search_searxng, query, self._searxng, config)
        else:
            count = _HITS_TO_FILTER if domains else _HITS
            search = partial(invoke, _search_ddgs, query, count, config)
        async with self._in_time("The search") as limit:
            hits = await self._searches.run(search, limit)
        return hits[:_HITS]

    async def fetch(self, url: str, *, whole: bool = False) -> list[Source]:
        """Of an HTML page only the main text is read, unless it is wanted `whole`."""
        target = parse_url(url)
        async with self._in_time(f"Fetching {target}") as limit:
            download = await self._fetches.run(partial(self._pages.get, target), limit)
            passages: list[Source] = await invoke(_read_page, download, whole)
        return passages

    async def close(self) -> None:
        await self._pages.close()
        await self._searxng.close()

    @asynccontextmanager
    async def _in_time(self, what: str) -> AsyncIterator[asyncio.Timeout]:
        seconds = self._config.timeout_seconds
        try:
            async with asyncio.timeout(seconds) as limit:
                yield limit
        except TimeoutError:
            raise UnavailableError(
                f"{what} took longer than web.timeout_seconds = {seconds:g}."
            ) from None


def _search_ddgs(query: str, count: int, config: WebConfig) -> list[Hit]:
    """Blocks."""
    import ddgs
    from ddgs.engines import ENGINES
    from ddgs.exceptions import DDGSException

    # It asks one engine after another, and gives each this long.
    client = ddgs.DDGS(timeout=max(1, int(config.timeout_seconds / 4)))
    engines = ",".join(sorted(ENGINES["text"].keys() - _LOOKUPS))
    cause = "They refuse this machine, or find nothing for any query."
    # It takes a refusal or a captcha for a page of no results, so a second query tells them apart.
    for asked in (query, _SURE_QUERY):
        try:
            rows = client.text(asked, max_results=count, backend=engines)
            return _hits(rows, "href", "body", config) if asked == query else []
        except DDGSException as error:
            if "no results" not in str(error).lower():
                cause = _line(str(error).partition(" for url")[0], 200)
                break
    raise UnavailableError(
        f"The public search engines are blocked or out of reach. Set web.searxng_url. {cause}"
    )


async def _search_searxng(query: str, downloader: Downloader, config: WebConfig) -> list[Hit]:
    base = parse_url(str(config.searxng_url))
    path = base.path.rstrip("/").removesuffix("/search") + "/search"
    url = base.with_path(path, keep_query=True).update_query(q=query, format="json")
    try:
        reply = json.loads((await downloader.get(url)).body)
        rows = reply["results"]
        down = sorted(": ".join(map(str, each)) for each in reply.get("unresponsive_engines") or ())
        if not down or any(
            set(row.get("engines") or [row.get("engine")]) - _LOOKUPS for row in rows
        ):
            return _hits(rows, "url", "content", config)
        cause = f"It found nothing, with these engines out: {_line(', '.join(down), 300)}."
    except GavelError as error:
        said = str(error).replace(str(url), str(base.origin())).rstrip(".")
        cause = _SEARXNG_SAYS.get(error.status, "") if isinstance(error, StatusError) else ""
        cause = cause or f"{said}. Check web.searxng_url."
    except (ValueError, LookupError, TypeError, AttributeError):
        cause = "Its reply is not a list of results. Check web.searxng_url."
    raise UnavailableError(f"SearXNG could not search. {cause}")


def _hits(
    rows: Iterable[Mapping[str, Any]], url_key: str, snippet_key: str, config: WebConfig
) -> list[Hit]:
    hits: dict[str, Hit] = {}
    for row in rows:
        try:
            url = parse_url(str(row.get(url_key)))
        except InputError:
            continue
        if in_domains(url, config.allowed_domains):
            title, snippet = _line(row.get("title"), 200), _line(row.get(snippet_key), 500)
            hits.setdefault(str(url), Hit(title, str(url), snippet))
    return list(hits.values())


def _line(value: object, max_chars: int) -> str:
    return " ".join(str(value or "").split())[:max_chars]


def _read_page(download: Download, whole: bool) -> list[Source]:
    """Blocks. Each passage's origin is the address after redirects."""
    url = str(download.url)
    warnings: list[str] = []
    try:
        passages = _passages(download, whole, warnings.append)
    except UnreadableError as error:
        raise InputError(f"{url} cannot be read: {error}.") from None
    notes = Reading([], "", tuple(dict.fromkeys(warnings))).notes
    first = [Source(origin=url, place="warnings", text=notes)] if notes else []
    return first + [passage.model_copy(update={"origin": url}) for passage in passages]


def _passages(download: Download, whole: bool, warn: Warn) -> list[Source]:
    body, kind = download.body, download.media_type
    # Servers often give a wrong type, so the first bytes have their say.
    if body.startswith((b"%PDF-", b"PK\x03\x04")) or is_picture(body):
        return read_passages("document", body, warn)
    body = as_unicode(body, download.charset)
    start = body[:200].removeprefix(BOM_UTF8).lstrip().lower()
    if kind not in _HTML and not start.startswith((b"<!doctype html", b"<html")):
        return read_passages(_NAMES.get(kind, download.url.name), body, warn)
    root = parse(decode(body, is_page=True))
    if not whole:
        hide_margins(root)
    if root.find(".//base[@href]") is None:
        etree.SubElement(root, "base", href=str(download.url))
    page = etree.tostring(root, method="html", encoding="unicode")
    # Nearly every page hides something and links a style sheet, so its warnings would be noise.
    return read_passages("page.html", page.encode("utf-8-sig"))
