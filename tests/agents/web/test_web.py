"""Every name resolves to a server of these tests, so a broken guard could reach nothing else."""

import asyncio
import gzip
import socket
from contextlib import asynccontextmanager

import pytest
from aiohttp import web as http
from aiohttp.test_utils import TestServer as Server
from pydantic import ValidationError
from yarl import URL

from gavel.agents.web.addresses import in_domains, may_connect
from gavel.agents.web.timing import FLOOR_SECONDS, Timing
from gavel.agents.web.web import Web
from gavel.protocols.config.web import WebConfig
from gavel.protocols.errors import GavelError, InputError, UnavailableError
from support.documents import pdf

ARTICLE = f"""<!doctype html><html><head><title>Bridge</title><script>track()</script></head><body>
<nav><a href="/">Home</a> <a href="/shop">Subscribe now</a></nav>
<article><h1>The bridge</h1><p>The bridge at Sète is 412 metres long.</p>
<p>{"Its piers stand on rock, and were built over three summers. " * 8}</p>
<table><tr><th>Vehicle</th><th>Toll</th></tr><tr><td>Car</td><td>4.50</td></tr></table></article>
<footer>Cookie settings</footer></body></html>"""
SHOP = f"""<html><head><meta charset="koi8-r"><style>.was{{text-decoration:line-through}}</style>
</head><body><div class="menu"><a href="/a">Offers</a> <a href="/b">Basket</a></div>
<main><h1>Seed trays</h1><div class="price"><span class="was">24 €</span> 19 €</div>
<p>{"They are pressed from wood fibre, and last for three seasons. " * 8}</p>
<p>We sold 450<sup>1</sup> in May. See <a href="terms">our rules</a>.</p>
<table><tr><th rowspan=2>Size<th colspan=2>Cells<tr><th>Wide<th>Deep<tr><td>S<td>4<td>6</table>
<div id="comments"><p>Mine broke on the first day.</p></div></main>
<div class="footer">Cookie settings</div></body></html>"""
FILES = {
    "shop": (SHOP.encode("cp1252"), "text/html; charset=iso-8859-1"),
    "article": (ARTICLE.encode("cp1252"), "text/html; charset=windows-1252"),
    "short": (b"<p>Open until 6.</p>", "text/html"),
    "report": (pdf("Contents", "The toll is 4 euros."), "text/html"),
    "notes": ("Мост: 412".encode("koi8-r"), "text/plain; charset=koi8-r"),
    "photo": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png"),
    "shell": (b"<html><body><script>render()</script></body></html>", "text/html"),
}
RESULTS = [
    {"title": "A\nbridge", "url": "https://www.site.test/a", "content": "412 metres"},
    {"title": "Again", "url": "https://www.site.test/a#top"},
    {"title": "Script", "url": "javascript:alert(1)"},
    {"title": "Elsewhere", "url": "https://other.test/", "content": None},
]


async def respond(request):
    match name := request.match_info["name"]:
        case "go":
            raise http.HTTPFound(request.query.get("to", "/go"))
        case "bomb":
            body = gzip.compress(b"a" * 20_000_000)
            return http.Response(body=body, headers={"Content-Encoding": "gzip"})
        case "garbled":
            return http.Response(body=b"not gzip", headers={"Content-Encoding": "gzip"})
        case "drip":
            response = http.StreamResponse()
            await response.prepare(request)
            while True:
                await response.write(b"a")
                await asyncio.sleep(0.02)
        case "search" if request.query["format"] == "json":
            return http.json_response({"results": RESULTS})
    if name not in FILES:
        raise http.HTTPNotFound
    return http.Response(body=FILES[name][0], headers={"Content-Type": FILES[name][1]})


@pytest.fixture
async def site():
    requests, hangs = [], []

    async def handle(request):
        requests.append(request.rel_url)
        if hangs:
            await hangs.pop().wait()
        return await respond(request)

    app = http.Application()
    app.router.add_get("/{name}", handle)
    async with Server(app, host="127.0.0.1") as server:
        server.requests, server.base = requests, f"http://site.test:{server.port}"
        server.hangs = hangs
        yield server


@pytest.fixture(autouse=True)
def names(monkeypatch):
    numeric = socket.getaddrinfo

    def resolve(host, port, *_, **__):
        if host == "nowhere.test":
            raise socket.gaierror("not found")
        addresses = ["::1"] * 2 if host == "inner.test" else ["127.0.0.1"]
        return [numeric(address, port, type=socket.SOCK_STREAM)[0] for address in addresses]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


@asynccontextmanager
async def open_web(**fields):
    web = Web(WebConfig(**{"allowed_networks": ["127.0.0.1"], **fields}))
    try:
        yield web
    finally:
        await web.close()


async def test_a_page_gives_its_main_text_under_its_final_url(site):
    async with open_web() as web:
        passages = await web.fetch(f"{site.base}/go?to=/article#top")
    text = "\n".join(passage.text for passage in passages)
    assert "The bridge at Sète is 412 metres long." in text and "4.50" in text
    assert not any(clutter in text for clutter in ("Subscribe", "Cookie", "track()"))
    assert {p.origin for p in passages} == {f"{site.base}/article"}


async def test_a_fetched_page_reads_as_a_saved_one(site):
    async with open_web() as web:
        main, whole = [
            "\n".join(each.text for each in await web.fetch(f"{site.base}/shop", whole=whole))
            for whole in (False, True)
        ]
    link = f"our rules <{site.base}/terms>"
    for words in ("~~24 €~~ 19 €", "450¹ in May", "Cells Wide: 4 | Cells Deep: 6", link):
        assert words in main and words in whole
    for words in ("Basket", "Mine broke", "Cookie"):
        assert words not in main and words in whole


async def test_documents_and_plain_text_are_read_too(site):
    async with open_web() as web:
        report, notes, short = [
            (await web.fetch(f"{site.base}/{name}"))[-1] for name in ("report", "notes", "short")
        ]
    assert (report.place, report.text) == ("page 2", "The toll is 4 euros.")
    assert (notes.text, short.text) == ("Мост: 412", "Open until 6.")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("{}/missing", "HTTP 404"),
        ("{}/photo", "cannot be read"),
        ("{}/shell", "holds no text"),
        ("{}/garbled", "Cannot fetch"),
        ("{}/bomb", "max_page_bytes = 10,000,000"),
        ("{}/go", "max_redirects = 5"),
        ("{}/go?to=ftp://site.test/", "not a whole http"),
        ("http://nowhere.test/", "nowhere.test was not found"),
        ("file:///no/such/file", "not a whole http"),
        ("site.test/article", "not a whole http"),
        ("http://[site.test", "not a whole http"),
        ("http://site.test:99999/", "not a whole http"),
    ],
)
async def test_a_failure_says_why(site, url, words):
    async with open_web() as web:
        with pytest.raises(GavelError, match=words):
            await web.fetch(url.format(site.base))


def test_the_timeout_is_learnt_between_its_floor_and_the_configured_one():
    def learnt(*seen):
        timing = Timing(30)
        for seconds in seen:
            timing.note(seconds)
        return timing.learnt_seconds

    assert learnt(0.1, 0.1) == 30
    assert learnt(*[0.1] * 5) == FLOOR_SECONDS
    assert learnt(2, 2, 4, 6, 6) == 4 + 3 * 2
    assert learnt(1, 1, 1, 1, 29) == 30


@pytest.mark.parametrize("name", ["article", "search"])
async def test_a_request_past_the_learnt_timeout_is_tried_again(site, monkeypatch, name):
    monkeypatch.setattr("gavel.agents.web.timing.FLOOR_SECONDS", 0.2)
    async with open_web(searxng_url=site.base, timeout_seconds=600) as web:

        def ask():
            return web.search("bridge") if name == "search" else web.fetch(f"{site.base}/{name}")

        usual = [await ask() for _ in range(5)]
        site.requests.clear()
        site.hangs.append(asyncio.Event())
        assert await ask() == usual[0]
    assert [url.name for url in site.requests] == [name, name]


async def test_the_second_try_has_the_whole_configured_time():
    timing, deadlines = Timing(1000), []
    for _ in range(5):
        timing.note(0)

    async def request():
        deadlines.append(full.when() - asyncio.get_running_loop().time())
        if len(deadlines) == 1:
            raise TimeoutError

    async with asyncio.timeout(100) as full:
        await timing.run(request, full)
    assert deadlines[0] <= 100 < deadlines[1] <= 1000


async def test_the_time_limit_covers_a_page_that_keeps_dripping(site):
    async with open_web(timeout_seconds=0.2) as web:
        with pytest.raises(UnavailableError, match=r"timeout_seconds = 0\.2"):
            await web.fetch(f"{site.base}/drip")


@pytest.mark.parametrize(
    "host", ["site.test", "127.0.0.1", "127.1", "2130706433", "0x7f000001", "[::ffff:127.0.0.1]"]
)
async def test_loopback_is_refused_however_it_is_spelt(site, host):
    async with open_web(allowed_networks=[]) as web:
        with pytest.raises(InputError, match=r"not a public address|not a valid host"):
            await web.fetch(f"http://{host}:{site.port}/article")
    assert site.requests == []


async def test_a_redirect_is_checked_like_the_first_request(site):
    try:
        inner = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("needs a second loopback address")
    with inner:
        inner.setblocking(False)
        url = f"{site.base}/go?to=http://inner.test:{inner.getsockname()[1]}/"
        async with open_web() as web:
            with pytest.raises(InputError, match=r"inner\.test is not a public address"):
                await web.fetch(url)
        async with open_web(allowed_domains=["site.test"]) as web:
            with pytest.raises(InputError, match=r"inner\.test is outside web\.allowed_domains"):
                await web.fetch(url)
        with pytest.raises(BlockingIOError):
            inner.accept()


def test_only_public_or_allowed_addresses_pass():
    refused = """0.0.0.0 127.8.9.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.9
        198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1
        ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1
        010.0.0.1 site.test"""
    assert [address for address in refused.split() if may_connect(address, [])] == []
    public = ("93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822")
    assert all(may_connect(address, []) for address in public)
    assert may_connect("::ffff:10.1.2.3", ["10.1.0.0/16"])
    assert not may_connect("10.2.2.3", ["10.1.0.0/16", "fd00::/8"])


def test_a_domain_covers_its_subdomains_and_no_lookalike():
    domains = WebConfig(allowed_domains=["*.Site.test", "bücher.test"]).allowed_domains
    inside = ["site.test", "a.b.SITE.test.", "xn--bcher-kva.test"]
    outside = ["mysite.test", "site.test.other.test", "site.test@other.test"]
    assert [h for h in inside + outside if in_domains(URL(f"http://{h}/"), domains)] == inside
    with pytest.raises(ValidationError, match="no scheme"):
        WebConfig(allowed_domains=["https://site.test/"])


async def test_searxng_may_be_private_without_opening_private_pages(site):
    async with open_web(searxng_url=site.base, allowed_networks=[]) as web:
        assert [hit.title for hit in await web.search("a&format=csv #1")] == [
            "A bridge",
            "Elsewhere",
        ]
        assert site.requests[0].query["q"] == "a&format=csv #1"
        with pytest.raises(InputError, match="not a public address"):
            await web.fetch(f"{site.base}/article")
    async with open_web(searxng_url=f"{site.base}/wrong") as web:
        with pytest.raises(UnavailableError, match=r"HTTP 404.*searxng_url"):
            await web.search("bridge")
