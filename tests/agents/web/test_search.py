"""The real ddgs package and Gavel's SearXNG client, with every request sent to a local server."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web as http
from aiohttp.test_utils import TestServer as Server
from ddgs.http_client import HttpClient
from yarl import URL

from gavel.agents.web.web import Hit, Web
from gavel.protocols.config.web import WebConfig
from gavel.protocols.errors import InputError, UnavailableError
from support.endpoint import calls, in_turn
from support.solo import solo

MOJEEK = """<ul class="results">
<li><h2><a href="https://site.test/a">A bridge</a></h2><p class="s">412 metres</p></li>
<li><h2><a href="https://other.test/">Elsewhere</a></h2></li></ul>"""
PAGE = {"title": "A bridge", "url": "https://site.test/a", "engines": ["brave", "wikipedia"]}
ARTICLE = {"title": "Bridge", "url": "https://wiki.test/Bridge", "engines": ["wikipedia"]}
DOWN = [["google", "Suspended: CAPTCHA"], ["duckduckgo", "timeout"]]


@asynccontextmanager
async def serving(respond):
    async def handle(request):
        return respond(request)

    app = http.Application()
    app.router.add_route("*", "/{name}", handle)
    async with Server(app, host="127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.port}"


@pytest.fixture
def engines(monkeypatch):
    """Searches through ddgs. A request's path is the host that it was meant for."""
    send = HttpClient.request

    async def search(respond, query, **config):
        async with serving(respond) as base, open_web(**config) as web:

            def redirected(client, method, url, **options):
                return send(client, method, f"{base}/{URL(url).host}", **options)

            monkeypatch.setattr(HttpClient, "request", redirected)
            return await web.search(query)

    return search


@asynccontextmanager
async def open_web(**config):
    web = Web(WebConfig(**config))
    try:
        yield web
    finally:
        await web.close()


def html(text, status=200):
    return http.Response(text=text, status=status, content_type="text/html")


def only_mojeek(request):
    if "mojeek" not in request.path:
        return html("<p>Slow down.</p>", 429)
    return html("<p>Nothing.</p>" if "zxqv" in request.query["q"] else MOJEEK)


async def test_one_engine_that_works_gives_hits_or_truly_none(engines):
    hit = Hit("A bridge", "https://site.test/a", "412 metres")
    assert await engines(only_mojeek, "bridge", allowed_domains=["site.test"]) == [hit]
    assert await engines(only_mojeek, "zxqv") == []
    with pytest.raises(InputError, match="1 to 500"):
        await engines(only_mojeek, " ")


@pytest.mark.parametrize("status", [200, 202, 429])
async def test_blocked_engines_are_no_empty_search_and_no_encyclopedia_stands_in(engines, status):
    hosts = set()

    def captcha(request):
        hosts.add(request.path)
        return html("<p>Are you a robot?</p>", status)

    with pytest.raises(UnavailableError, match=r"blocked.*searxng_url"):
        await engines(captcha, "bridge")
    assert len(hosts) > 2 and not any("pedia" in host for host in hosts)


async def test_engines_that_hang_up_are_a_failure(engines):
    def hang_up(request):
        request.transport.close()
        return html("")

    with pytest.raises(UnavailableError, match="out of reach") as raised:
        await engines(hang_up, "bridge")
    assert "bridge" not in str(raised.value)


def searxng(results=(), down=(), status=200):
    def respond(request):
        if not request.headers.get("Accept-Language"):
            return html("Too Many Requests", 429)
        reply = {"results": results, "unresponsive_engines": down}
        return http.json_response(reply, status=status, headers={"Location": "/"})

    return respond


@pytest.mark.parametrize(
    ("respond", "words"),
    [
        (searxng(status=429), r"429.*pass_ip"),
        (searxng(status=302), r"redirects.*pass_ip"),
        (searxng(status=403), r"403.*search\.formats"),
        (searxng(status=500), r"\d answered HTTP 500"),
        (searxng(down=DOWN), "google: Suspended: CAPTCHA"),
        (searxng([ARTICLE], DOWN), "duckduckgo: timeout"),
        (lambda request: html("<p>Sign in.</p>"), "not a list of results"),
    ],
)
async def test_searxng_says_why_it_could_not_search(respond, words):
    async with serving(respond) as url, open_web(searxng_url=url) as web:
        with pytest.raises(UnavailableError, match=words):
            await web.search("bridge")


@pytest.mark.parametrize(
    ("respond", "told", "warnings"),
    [
        (searxng(down=DOWN), "The search failed", 1),
        (searxng([PAGE], DOWN), "https://site.test/a", 0),
        (searxng(), "No hits.", 0),
    ],
)
async def test_the_model_and_the_user_learn_of_a_failed_search(stage, respond, told, warnings):
    model = in_turn(calls(*(("search_web", {"query": q}) for q in "ab")), "I cannot tell.")
    async with (
        serving(respond) as url,
        stage(model, "researcher", web={"searxng_url": url}) as (gavel, endpoint),
    ):
        result = await gavel.run("How long is the bridge?", web=True, **solo("research"))
    assert told in endpoint.requests[1].tool_results[0]
    assert sum("web search failed" in warning for warning in result.warnings) == warnings
