"""A download's passages: a page's main text, or a document read as an input would be."""

import trafilatura

from gavel.agents.documents.passages import read_passages
from gavel.agents.documents.text import UnreadableError, declared_in_html, decode
from gavel.agents.web.download import Download
from gavel.protocols.errors import InputError
from gavel.protocols.product import Source

_HTML = ("text/html", "application/xhtml+xml")
_NAMES = {"text/csv": "page.csv", "text/markdown": "page.md", "application/json": "page.json"}


def read_page(download: Download, whole: bool) -> list[Source]:
    """Blocks. Each passage's origin is the address after redirects."""
    url = str(download.url)
    try:
        passages = _passages(download, whole)
    except UnreadableError as error:
        raise InputError(f"{url} cannot be read: {error}.") from None
    return [passage.model_copy(update={"origin": url}) for passage in passages]


def _passages(download: Download, whole: bool) -> list[Source]:
    body, kind = download.body, download.media_type
    # Servers often give a wrong type, so the first bytes have their say.
    if body.startswith((b"%PDF-", b"PK\x03\x04")):
        return read_passages("document", body)
    text = decode(body, download.charset or declared_in_html(body))
    if kind in _HTML or text[:200].lstrip().lower().startswith(("<!doctype html", "<html")):
        return read_passages("page.html", text.encode()) if whole else _main_text(text)
    return read_passages(_NAMES.get(kind, download.url.name), text.encode())


def _main_text(html: str) -> list[Source]:
    main = trafilatura.extract(
        html,
        output_format="markdown",
        include_comments=False,
        favor_recall=True,
        # On a short page it would fall back to all the text, menus included.
        prune_xpath=["//nav", "//body/footer"],
    )
    # It finds no main text in a very short page, where all that is visible is the point.
    return read_passages("page.md" if main else "page.html", (main or html).encode())
