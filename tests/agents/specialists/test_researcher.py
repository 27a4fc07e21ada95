"""The researcher and the writer, from award to product, on real NATS and a fake endpoint."""

import asyncio
import re
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import web as http
from aiohttp.test_utils import TestServer as Server

from gavel.agents.memory import store
from gavel.agents.specialists.researcher import researcher
from gavel.agents.specialists.writer import writer
from gavel.protocols.goal import Check
from support.documents import pdf
from support.endpoint import Endpoint, Says, calls, in_turn
from support.team import config_for, open_team

OFFERS = Path(__file__).parents[3] / "scenarios/offers/offers"
COMPARE = "Compare the offers on price and delivery time, and recommend the cheapest."
LEASE = {"lease.pdf": pdf("Terms of the lease.", "The notice period is 3 months.")}


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def team(link, tmp_path, endpoint):
    def team(inputs=(), handler=None, **settings):
        endpoint.handler = handler or endpoint.handler
        return open_team(link, tmp_path, config_for(endpoint, **settings), inputs)

    return team


def number_of(text, request):
    """The number of the passage that holds this text."""
    return re.findall(r"(?m)^\[(\d+)\] ", request.text.partition(text)[0])[-1]


@pytest.mark.parametrize("specialist", [researcher, writer])
async def test_a_bare_task_is_one_call_with_no_tools_and_no_other_step(team, endpoint, specialist):
    async with team(handler=in_turn("Paris")) as team:
        done = await team.do(specialist, "Name a city.", goal="Travel", constraints=("Be brief",))
        kinds = [entry.kind for entry in await team.log("a1")]
    assert kinds == ["claimed", "reserved", "replied", "posted", "ended"]
    (request,) = endpoint.requests
    assert all(part in request.text for part in ("Name a city.", "Travel", "Be brief"))
    assert (request.tools, done.product.answer, done.failures) == ([], "Paris", ())
    assert "no sources" in done.product.warnings[0]


@pytest.mark.parametrize("specialist", [researcher, writer])
async def test_one_call_cites_the_page_and_accounts_for_every_file(team, endpoint, specialist):
    inputs = {**LEASE, "menu.txt": "Soup.", "scan.png": b"\x89PNG\r\n"}
    async with team(inputs, lambda r: f"It is 3 months [{number_of('3 months', r)}].") as team:
        done = await team.do(specialist, "How long is the notice?")
    assert done.product.text == "It is 3 months [1].\n\nSources:\n[1] lease.pdf, page 2"
    coverage = done.product.coverage
    assert (coverage.used, coverage.unused) == (("lease.pdf",), ("menu.txt",))
    assert list(coverage.unreadable) == ["scan.png"]
    assert len(endpoint.requests) == 1


def repeat_the_codes(request):
    """Reads well, but has the output cap of a real model, and as a writer forgets one."""
    found = re.findall(r"\[(\d+)\] site.*\n.*code is (\d+)", request.text)
    found += [(n, code) for code, n in re.findall(r"Code (\d+) \[(\d+)\]", request.text)][:-1]
    text = "\n".join(f"Code {code} [{n}]." for n, code in found) or "NONE"
    return Says(text[: request.cap], cut_off=len(text) > request.cap)


@pytest.mark.parametrize("task", ["List all the codes.", "I need the door codes"])
@pytest.mark.parametrize("context_tokens", [700, 128_000])
async def test_sixty_facts_reach_the_writer(team, endpoint, task, context_tokens):
    codes = [str(7000 + 13 * n) for n in range(60)]
    inputs = {f"site{n}.pdf": pdf(f"The door code is {code}.") for n, code in enumerate(codes)}
    model = {"context_tokens": context_tokens, "max_output_tokens": 300}
    async with team(inputs, repeat_the_codes, model=model) as team:
        found = await team.do(researcher, task)
        endpoint.requests.clear()
        written = await team.do(writer, task, needs=[found])
    assert (found.failures, len(found.product.coverage.used)) == ((), 60)
    seen = "".join(request.text for request in endpoint.requests)
    assert all(code in seen for code in codes)
    if context_tokens == 700:
        assert all(code in written.product.answer for code in codes)


async def test_a_large_folder_is_searched_and_the_model_can_hop(team, endpoint):
    inputs = {f"{n}.txt": f"Filler number {n}." for n in range(300)}
    inputs |= {"a.txt": "The Walkman is made by Sony.", "b.txt": "Sony began in Tokyo."}

    def handler(request):
        if not request.tool_results:
            return calls(("search_documents", {"query": "Sony began"}))
        return f"Tokyo [{number_of('in Tokyo', request)}]."

    async with team(inputs, handler, model={"context_tokens": 4000}) as team:
        done = await team.do(researcher, "Where is the Walkman's maker from?")
    assert "made by Sony" in endpoint.requests[0].text
    assert "Filler" not in endpoint.requests[0].text
    assert done.product.coverage.used == ("b.txt",)


async def test_reading_asks_first_if_the_config_says_so(team, endpoint):
    async with team(LEASE, specialists={"researcher": {"approve": ["read_documents"]}}) as team:
        assert (await team.do(researcher, "How long is the notice?")).kind == "asking"
    assert not endpoint.requests


async def test_a_later_goal_recalls_unless_the_file_has_changed(team, endpoint, link):
    question = "How long is the notice period?"

    def handler(request):
        months = re.search(r"period is (\d) months", request.text)
        if not months:
            return "Unknown."
        return f"The notice period is {months[1]} months long [{number_of(months[0], request)}]."

    async with team(LEASE, handler) as first:
        found = (await first.do(researcher, question)).product.findings
    async with team() as early:
        await early.do(researcher, question)
        await store.remember(link.journal, config_for(endpoint).memory, "tests", found, "g", 0.0)
        assert (await early.do(researcher, question, resumes=("a1",))).product.answer == "Unknown."
        assert [entry.kind for entry in await early.log("a2")] == ["claimed", "posted", "ended"]
    async with team() as later:
        recalled = await later.do(researcher, question)
        assert not (await later.do(researcher, question, space="other")).product.sources
    assert recalled.product.text.endswith("lease.pdf, page 2, recalled, read on 1970-01-01")
    async with site() as (url, _):
        down = {"index": "weaviate", "weaviate_url": url, "weaviate_grpc": url.partition("//")[2]}
        async with team(memory={"embeddings": "none", **down}) as without:
            done = await without.do(researcher, question)
    assert "memory was not searched" in done.product.warnings[0]
    async with team({"lease.pdf": pdf("The notice period is 6 months.")}) as changed:
        await changed.do(researcher, question)
    assert "3 months" not in endpoint.requests[-1].text
    assert await store.records(link.journal, "tests") == []


@asynccontextmanager
async def site():
    fetched = []

    async def page(request):
        fetched.append(request.path)
        await asyncio.sleep(0.1)
        return http.Response(text="The bridge is 412 metres long.")

    async def search(request):
        hit = {"title": "Bridge", "url": str(request.url.with_path("/bridge"))}
        return http.json_response({"results": [hit]})

    async def thread(request):
        html = f"<html><body><article><p>{'A long bridge. ' * 40}</p></article><footer>Toll: 3"
        return http.Response(text=html, content_type="text/html")

    app = http.Application()
    app.router.add_get("/thread", thread)
    app.add_routes([http.get("/bridge", page), http.get("/search", search)])
    async with Server(app) as server:
        yield f"http://127.0.0.1:{server.port}", fetched


@pytest.mark.parametrize("guided", [False, True])
async def test_two_researchers_fetch_a_page_once(team, guided):
    def handler(request):
        match request.tool_results:
            case _ if guided:
                return {"answer": "412 metres"}
            case []:
                return calls(("search_web", {"query": "bridge"}))
            case [hits]:
                return calls(("fetch_page", {"url": hits.split()[1]}))
        return f"412 metres [{number_of('412', request)}]."

    async with site() as (url, fetched):
        web = {"searxng_url": url, "allowed_networks": ["127.0.0.1"]}
        async with team(handler=handler, web=web, guided=guided) as team:
            both = [team.do(researcher, "How long is the bridge?", web=True) for _ in range(2)]
            for done in await asyncio.gather(*both):
                assert [source.origin for source in done.product.sources] == [f"{url}/bridge"]
    assert fetched == ["/bridge"]


async def test_what_is_not_a_pages_main_text_can_be_read(team, endpoint):
    async with site() as (url, _):
        fetches = [("fetch_page", {"url": f"{url}/thread", "whole": w}) for w in (False, True)]
        web = {"allowed_networks": ["127.0.0.1"]}
        async with team(handler=in_turn(calls(*fetches), "Done."), web=web) as team:
            await team.do(researcher, "What is the toll?", web=True)
    assert ["Toll: 3" in page for page in endpoint.requests[1].tool_results] == [False, True]


async def test_a_bad_file_that_is_left_as_it_was_fails_again(team):
    write = calls(("write_file", {"path": "report.md", "content": "Notice is 8 months [2]."}))
    edit = calls(("edit_file", {"path": "report.md", "old": "8 months", "new": "3 months"}))
    async with team(LEASE, in_turn(write, "Done.", "Done.", edit, "Done.")) as team:
        first = await team.do(writer, "Write report.md.")
        second = await team.do(writer, "Write report.md.", previous=first)
        third = await team.do(writer, "Write report.md.", previous=second)
        text = await team.file(third, "report.md")
    assert "figure 8" in first.failures[0]
    assert (second.failures, third.failures) == (first.failures, ())
    assert text == "Notice is 3 months [1].\n\nSources:\n\n- [1] lease.pdf, page 2\n"


def small_model(request):
    """Copies values, as a small model can, and as a writer always backs the same offer."""
    fields = (request.schema or {}).get("properties", {})
    if "look_up" in fields:
        return {"look_up": ["price", "delivery time"]}
    if request.text.endswith("price?"):
        return {"answer": re.search(r"EUR [\d,.]*\d", request.text)[0]}
    if "answer" in fields:
        return {"answer": "30 days"}
    return "Alder Workspace is the cheapest, at EUR 10,950."


@pytest.mark.parametrize(
    ("price", "opening"),
    [
        ("13,800", "Birchline Furniture has the lowest price: EUR 10,950 [1]."),
        ("9.800,50", "Cedar Office Supply has the lowest price: EUR 9.800,50 [1]."),
        ("10.950", "Birchline Furniture and Cedar Office Supply share the lowest price"),
    ],
)
async def test_code_ranks_for_a_small_model_and_overrules_its_mistakes(team, price, opening):
    inputs = {p.name: p.read_text().replace("13,800", price) for p in OFFERS.iterdir()}
    async with team(inputs, small_model, guided=True) as team:
        found = await team.do(researcher, COMPARE)
        done = await team.do(writer, COMPARE, needs=[found], checks=(Check(file="offers.md"),))
        text = await team.file(done, "offers.md")
    assert done.product.answer.startswith(opening)
    assert all(f"delivery time {weeks} weeks" in text for weeks in (2, 3, 6))
    assert (found.failures, done.failures, done.product.warnings) == ((), (), ())


@pytest.mark.parametrize(
    ("task", "winner"),
    [
        ("Which offer is the most expensive?", "Cedar"),
        ("Compare the offers, and pick the one that delivers fastest.", "Cedar"),
        ("Compare the offers and recommend one.", "Birchline"),
        ("Find the cheapest offer that delivers within 21 days.", "Alder"),
        ("Find the cheapest offer that delivers in under 2 weeks.", "None"),
    ],
)
async def test_the_tasks_own_words_decide_who_wins(team, task, winner):
    inputs = {path.name: path.read_text() for path in OFFERS.iterdir()}
    async with team(inputs, small_model, guided=True) as team:
        done = await team.do(researcher, task)
    assert (done.product.answer.split()[0], done.failures) == (winner, ())


async def test_a_bare_comparison_looks_up_what_the_documents_share(team):
    inputs = {path.name: path.read_text() for path in OFFERS.iterdir()}
    async with team(inputs, in_turn({"look_up": ["offer"]}, {"answer": "x"}), guided=True) as team:
        answer = (await team.do(researcher, "Compare these three offers")).product.answer
    assert "Alder Workspace: price EUR 12,400 [1]; delivery 3 weeks [1]; warranty 5 years" in answer


async def test_prices_in_different_units_are_not_ranked(team):
    inputs = {"a.txt": "The price is EUR 90 per month.", "b.txt": "The price is EUR 800 per year."}
    async with team(inputs, small_model, guided=True) as team:
        answer = (await team.do(researcher, COMPARE)).product.answer
    assert "EUR 90 per month" in answer
    assert "lowest" not in answer


async def test_a_small_models_summary_keeps_only_what_the_passage_bears_out(team):
    reply = "Alder offers 20 desks for EUR 12,400. The warranty is 9 years. Pigs can fly."
    inputs = {"alder.md": (OFFERS / "alder.md").read_text()}
    async with team(inputs, in_turn(reply), guided=True) as team:
        done = await team.do(writer, "Summarise this offer.")
    assert done.product.answer == "- Alder offers 20 desks for EUR 12,400 [1]."


async def test_a_small_model_is_led_from_hop_to_hop(team, endpoint):
    inputs = {"a.txt": "Dracula is by Bram Stoker.", "b.txt": "Bram Stoker was born in Clontarf."}
    replies = in_turn({"answer": "Bram Stoker"}, {"answer": "Clontarf"})
    async with team(inputs, replies, guided=True) as team:
        done = await team.do(researcher, "Where was the author of Dracula born?")
    assert endpoint.requests[1].text.endswith("Where was Bram Stoker born?")
    assert done.product.answer.startswith("Clontarf [1]")
    assert (done.product.coverage.used, done.failures) == (("a.txt", "b.txt"), ())


DRACULA = {
    "a.txt": "Dracula is by Bram Stoker.",
    "b.txt": "Bram Stoker was born in Clontarf on 8 November 1847. Since then he moved.",
}


@pytest.mark.parametrize(("word", "answer"), [("Where", "Clontarf"), ("When", "8 November 1847")])
async def test_an_answer_that_repeats_the_question_becomes_a_choice(team, endpoint, word, answer):
    said = "The author of Dracula is Bram Stoker", "Bram Stoker", answer
    async with team(DRACULA, in_turn(*({"answer": each} for each in said)), guided=True) as team:
        done = await team.do(researcher, f"{word} was the author of Dracula born?")
    last = endpoint.requests[-1]
    assert last.text.endswith(f"{word} was Bram Stoker born?")
    choices = last.schema["properties"]["answer"]["enum"]
    assert {answer, "unknown"} <= set(choices)
    assert not {"Bram Stoker", "Since"} & set(choices)
    assert done.product.answer.startswith(f"{answer} [1]")


async def test_a_hop_reads_what_names_its_lead_and_no_near_miss(team, endpoint):
    inputs = {
        "a.txt": "# Wend\n\nThe Wend is a river in Arland, near the border of a larger country.",
        "b.txt": "# Waterfall\n\nThe name of a waterfall often holds the name of its country.",
        "c.txt": "# Grey Veil\n\nGrey Veil is a waterfall in Arland.",
    }
    replies = in_turn({"answer": "Arland"}, {"answer": "Grey Veil"})
    async with team(inputs, replies, guided=True) as team:
        question = "What is the name of the waterfall in the country where the Wend is found?"
        done = await team.do(researcher, question)
    shown = [[text in r.text for text in inputs.values()] for r in endpoint.requests]
    assert shown == [[True, False, False], [False, False, True]]
    assert done.product.answer.startswith("Grey Veil [1]")


async def test_a_passage_that_does_not_say_leads_on_by_its_names(team, endpoint):
    inputs = {
        "a.txt": "Ines Moll went to meet her side, Harbour Rovers.",
        "b.txt": "Harbour Rovers meet at Pier Park.",
        "c.txt": "Ines Moll will meet her side's fans.",
        "d.txt": "Ines Moll likes to meet the other side.",
    }
    replies = in_turn({"answer": "unknown"}, {"answer": "Pier Park"})
    async with team(inputs, replies, guided=True) as team:
        done = await team.do(researcher, "Where does Ines Moll meet her side?")
    assert inputs["b.txt"] not in endpoint.requests[0].text
    assert done.product.answer.startswith("Pier Park [1]")


async def test_the_searchs_first_hit_is_read_though_another_has_the_name(team, endpoint):
    inputs = {
        "a.txt": "The Tenant shall pay a deposit of 1,800 euros.",
        "b.txt": "Maria Lopez is the Tenant. The rent is 900 euros.",
    }
    async with team(inputs, in_turn({"answer": "1,800 euros"}), guided=True) as team:
        done = await team.do(researcher, "What deposit does Maria Lopez pay?")
    assert len(endpoint.requests) == 1
    assert done.product.answer.startswith("1,800 euros [1]")


@pytest.mark.parametrize(("asks", "answer"), [("When", "8 November 1847"), ("What year", "1847")])
async def test_a_year_is_widened_to_its_date_unless_it_was_asked_for(team, asks, answer):
    async with team(DRACULA, in_turn({"answer": "1847"}), guided=True) as team:
        done = await team.do(researcher, f"{asks} was Bram Stoker born?")
    assert done.product.answer.startswith(f"{answer} [1]")


async def test_how_many_becomes_a_choice_among_quantities_alone(team, endpoint):
    inputs = {"a.txt": "Arland has 35 shops, most of them in Port Wend."}
    replies = in_turn({"answer": "Arland"}, {"answer": "35 shops"})
    async with team(inputs, replies, guided=True) as team:
        await team.do(researcher, "How many shops has Arland?")
    assert endpoint.requests[1].schema["properties"]["answer"]["enum"] == ["35 shops", "unknown"]


async def test_a_superlative_about_an_acronym_is_one_question_and_no_comparison(team, endpoint):
    inputs = {**DRACULA, "c.txt": "The best known probe of NASA is Voyager."}
    async with team(inputs, in_turn({"answer": "Voyager"}), guided=True) as team:
        done = await team.do(researcher, "What is the best known probe of NASA?")
    assert done.product.answer.startswith("Voyager [1]")
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("3 months", "The sources disagree: 3 months [1] against 6 weeks [2]."),
        ("9 months", "The documents do not say."),
    ],
)
async def test_a_small_models_answer_is_held_against_the_documents(team, reply, answer):
    inputs = {**LEASE, "letter.txt": "Your notice period is 6 weeks."}
    async with team(inputs, in_turn({"answer": reply}), guided=True) as team:
        done = await team.do(researcher, "How long is the notice period?")
    assert done.product.answer.partition("\n")[0] == answer
