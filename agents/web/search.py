"""The two ways to search: ddgs, and a SearXNG instance."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gavel.agents.web.addresses import in_domains
from gavel.agents.web.download import Downloader, parse_url
from gavel.protocols.config.web import WebConfig
from gavel.protocols.errors import GavelError, InputError, UnavailableError


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str


def search_ddgs(query: str, count: int, config: WebConfig) -> list[Hit]:
    """Blocks."""
    import ddgs
    from ddgs.exceptions import DDGSException

    # It asks one engine after another, and gives each this long.
    engine_seconds = max(1, int(config.timeout_seconds / 4))
    try:
        rows = ddgs.DDGS(timeout=engine_seconds).text(query, max_results=count)
    except DDGSException as error:
        if "no results" in str(error).lower():
            return []
        raise UnavailableError(f"The web search failed: {str(error)[:200]}") from None
    return _hits(rows, "href", "body", config)


async def search_searxng(query: str, downloader: Downloader, config: WebConfig) -> list[Hit]:
    base = parse_url(str(config.searxng_url))
    path = base.path.rstrip("/").removesuffix("/search") + "/search"
    url = base.with_path(path, keep_query=True).update_query(q=query, format="json")
    try:
        reply = json.loads((await downloader.get(url)).body)
        return _hits(reply["results"], "url", "content", config)
    except (GavelError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = error if isinstance(error, GavelError) else "Its reply is not a list of results."
        raise UnavailableError(
            f"The search through SearXNG failed. {cause} Check web.searxng_url, and that "
            "`search.formats` in the instance's settings includes json."
        ) from None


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
