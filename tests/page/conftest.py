"""The page in real Chromium, in front of the real API and nodes, which share one NATS server."""

import pytest

from support.api import TOKENS, api
from support.browser import open_tab


@pytest.fixture
async def tab():
    """No script may fail, no request go to another host, and no token stand in an address."""
    async with open_tab() as tab:
        yield tab
    assert tab.errors == []
    sent = [url.partition("#")[0] for url in tab.urls if not url.startswith(("data:", "blob:"))]
    assert len({url.split("/")[2] for url in sent}) == 1
    assert not [url for url in sent if "planted" in url or any(t in url for t in TOKENS.values())]


@pytest.fixture
async def web(link, tmp_path, endpoint):
    endpoint.handler = lambda request: "Hello."
    async with api(link, tmp_path, endpoint) as web:
        yield web
