"""Documents, memory and the web through whole goals, with a model that repeats what it is shown."""

import asyncio
import re
import socket
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from support.documents import SCANNED, pdf
from support.endpoint import Says, calls

FACT = r"The code of depot \w+ is ZQ\d+X"
ZANZIBAR = "The code of depot Zanzibar is ZQ77X"
QUESTION = "What is the code of depot Zanzibar?"
FIND = {"id": "find", "skill": "research", "do": "Look it up, and answer briefly."}
WRITE = {"id": "write", "skill": "write", "do": "Write it up.", "needs": ["find"]}
PLAN = {"strategy": "solo", "tasks": [FIND, WRITE]}
CAST = ("researcher", "writer")


def repeating(request):
    """Each fact with the citation that follows it, or else the number of its passage."""
    text, facts = request.text, {}
    for match in re.finditer(rf"({FACT})(?: (\[\d+\]))?", text):
        facts[match[1]] = match[2] or re.findall(r"^\[\d+\]", text[: match.start()], re.M)[-1]
    reply = "\n".join(f"{fact} {number}." for fact, number in facts.items()) or "NONE"
    return Says(reply[: 4 * request.cap], cut_off=len(reply) > 4 * request.cap)


@pytest.fixture
def depot(tmp_path):
    folder = tmp_path / "depots"
    folder.mkdir()
    (folder / "depot.pdf").write_bytes(pdf("Contents", f"{ZANZIBAR}."))
    return folder


@pytest.mark.parametrize(
    "model", [{}, {"context_tokens": 4096}, {"max_output_tokens": 256}], ids=str
)
async def test_a_fact_from_each_of_60_pdfs_reaches_the_writer(stage, tmp_path, model):
    folder = tmp_path / "depots"
    folder.mkdir()
    facts = [f"The code of depot n{n} is ZQ{1000 + n}X" for n in range(60)]
    for n, fact in enumerate(facts):
        (folder / f"{n:02}.pdf").write_bytes(pdf("The yard was swept as usual. " * 40, f"{fact}."))
    async with stage(repeating, *CAST, models={"m": model}) as (gavel, endpoint):
        result = await gavel.run("Report the code of every depot.", inputs=[folder], **PLAN)
    shown = "\n".join(request.text for request in endpoint.requests if WRITE["do"] in request.text)
    assert set(re.findall(FACT, shown)) == set(facts)
    assert re.findall(FACT, result.answer) == facts
    assert [(s.source, s.place) for s in result.sources] == [
        (f"{n:02}.pdf", "page 2") for n in range(60)
    ]


async def test_the_result_accounts_for_every_file(stage, depot):
    (depot / ".env").write_text("KEY=hunter2")
    (depot / "scan.pdf").write_bytes(pdf(SCANNED))
    (depot / "cats.txt").write_text("Cats sleep.")
    async with stage(repeating, *CAST) as (gavel, endpoint):
        documents = (await gavel.run(QUESTION, inputs=[depot], **PLAN)).documents
    assert (documents.used, documents.unused) == (["depot.pdf"], ["cats.txt"])
    assert ([*documents.unreadable], [*documents.skipped]) == (["scan.pdf"], [".env"])
    assert not any("hunter2" in request.text for request in endpoint.requests)


async def test_a_quotation_that_the_writer_invents_is_not_done(stage, depot):
    def handler(request):
        invented = 'It says "the depot has no code at all" [1].'
        return invented if WRITE["do"] in request.text else repeating(request)

    async with stage(handler, *CAST) as (gavel, _):
        result = await gavel.run(QUESTION, inputs=[depot], **PLAN)
    assert result.status == "partial"
    assert "is not in the cited passage of depot.pdf, page 2" in result.reason


async def test_a_later_goal_recalls_a_finding_with_its_source(stage, depot):
    async with stage(repeating, *CAST) as (gavel, _):
        await gavel.run(QUESTION, inputs=[depot], **PLAN)
        later = await gavel.run(QUESTION, **PLAN)
        unrelated = await gavel.run("How long do cats sleep?", **PLAN)
    assert later.answer.startswith(f"{ZANZIBAR} [1].\n\nSources:\n[1] depot.pdf, page 2, recalled")
    assert not unrelated.sources


async def test_goals_go_on_while_the_index_is_down(stage, depot):
    with socket.socket() as http, socket.socket() as grpc:
        for deaf in (http, grpc):
            deaf.bind(("127.0.0.1", 0))
        memory = {
            "embeddings": "none",
            "index": "weaviate",
            "weaviate_url": f"http://127.0.0.1:{http.getsockname()[1]}",
            "weaviate_grpc": f"127.0.0.1:{grpc.getsockname()[1]}",
        }
        async with stage(repeating, *CAST, memory=memory) as (gavel, _):
            await gavel.run(QUESTION, inputs=[depot], **PLAN)
            result = await gavel.run(QUESTION, inputs=[depot], **PLAN)
    assert (result.status, result.documents.used) == ("done", ["depot.pdf"])
    assert result.warnings[0].startswith("Long-term memory was not searched.")


@asynccontextmanager
async def site():
    """A SearXNG with one hit, which is slow to load."""
    listener, fetched = socket.create_server(("127.0.0.1", 0)), []
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"

    async def respond(request):
        if request.path == "/search":
            return web.json_response({"results": [{"url": f"{url}/page", "title": "Depots"}]})
        fetched.append(request.path)
        await asyncio.sleep(0.5)
        html = f"<html><body><nav>Menu</nav><p>{ZANZIBAR}.</p><footer>Legal</footer></body></html>"
        return web.Response(text=html, content_type="text/html")

    runner = web.ServerRunner(web.Server(respond))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    try:
        yield url, fetched
    finally:
        await runner.cleanup()


def browsing(request):
    match request.tool_results:
        case [] if "search_web" in request.tools:
            return calls(("search_web", {"query": "depot"}))
        case [hits]:
            return calls(("fetch_page", {"url": re.search(r"http://\S+", hits)[0]}))
    return repeating(request)


@pytest.mark.parametrize("allowed", [["127.0.0.1"], []], ids=["allowed", "refused"])
async def test_two_agents_fetch_a_private_page_once_or_not_at_all(stage, allowed):
    tasks = [FIND, {**FIND, "id": "too"}, {**WRITE, "needs": ["find", "too"]}]
    async with site() as (url, fetched):
        config = {
            "web": {"searxng_url": url, "allowed_networks": allowed},
            "specialists": {"researcher": {"replicas": 2, "slots": 1}},
        }
        async with stage(browsing, *CAST, **config) as (gavel, _):
            result = await gavel.run(QUESTION, web=True, strategy="solo", tasks=tasks)
    assert (result.status, fetched) == ("done", ["/page"] if allowed else [])
    expected = [(f"{url}/page", f"{ZANZIBAR}.")] if allowed else []
    assert [(source.source, source.passage) for source in result.sources] == expected
