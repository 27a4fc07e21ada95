"""What a model is shown of a task's files: their readings, their pictures, and what is missing."""

import io

import pytest
from PIL import Image, ImageDraw, ImageFont

from gavel import Specialist
from gavel.agents.memory import library
from gavel.agents.runtime.inputs import try_inputs
from gavel.agents.runtime.steps import take_steps
from gavel.agents.specialists.coder import coder
from gavel.agents.specialists.planner import planner
from gavel.agents.specialists.researcher import researcher
from gavel.agents.specialists.writer import writer
from gavel.protocols.config import Config
from gavel.protocols.repository import Repository
from support.bench import Bench
from support.documents import pdf
from support.endpoint import Endpoint, calls, in_turn

LOCKED = {"offer.pdf": pdf("x", encrypted=True), "notes.txt": "Tea costs 3."}
PAGE = "<p>It costs <s>24</s> 19 euros.</p>"


def png(colour="red", size=(40, 30), words=""):
    image = Image.new("RGB", size, colour)
    ImageDraw.Draw(image).text((10, 10), words, "black", ImageFont.load_default(32))
    image.save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


def colours(request):
    return [Image.open(io.BytesIO(data)).getpixel((0, 0)) for data in request.pictures]


@pytest.fixture
def run(tmp_path):
    async def run(specialist, inputs, *replies, environ=(), **settings):
        with Endpoint(in_turn(*replies, "Done.")) as endpoint:
            config = Config(models={"m": {"base_url": endpoint.url, "model": "fake", **settings}})
            async with Bench(tmp_path, config, inputs, environ).work(specialist, "Do it.") as work:
                await work.scheduler.run(take_steps(work))
        assert endpoint.invalid == []
        return work, endpoint.requests

    return run


async def one_question(steps):
    return await steps.ask("What does it cost?", instructions="Be brief.")


PLUGIN = Specialist(name="buyer", skills=["buy"], instructions="Buy.")
ROUTINE = Specialist(name="asker", skills=["ask"], instructions="Ask.", routine=one_question)


@pytest.mark.parametrize("specialist", [researcher, writer, coder, planner, PLUGIN, ROUTINE])
async def test_every_specialist_and_the_user_hear_what_could_not_be_read(run, specialist):
    work, (request,) = await run(specialist, LOCKED)
    assert request.text.count("offer.pdf: it is encrypted; save a copy with no password.") == 1
    assert list(work.coverage.unreadable) == ["offer.pdf"]


async def test_read_file_gives_the_reading_and_on_request_the_source(run):
    inputs = {"a.html": PAGE, "b.csv": "Stadt;Größe\nKöln;7\nMünchen;9\n".encode("cp1252")}
    asked = calls(
        ("read_file", {"path": "a.html"}),
        ("read_file", {"path": "a.html", "raw": True}),
        ("read_file", {"path": "b.csv", "first_line": 3}),
        ("edit_file", {"path": "a.html", "old": "19", "new": "18"}),
        ("read_file", {"path": "a.html", "lines": 1}),
    )
    work, requests = await run(coder, inputs, asked)
    seen, source, table, _, edited = requests[1].tool_results
    assert "It costs ~~24~~ 19 euros." in seen and "raw=true" in seen
    assert (source, edited) == (PAGE, PAGE.replace("19", "18"))
    assert table.startswith("[Warning: it is not UTF-8") and "Stadt: Köln | Größe: 7" in table
    assert work.warnings[0].startswith("b.csv: it is not UTF-8")


@pytest.mark.parametrize("pictures", [True, False])
async def test_a_picture_with_no_text_is_unreadable_only_to_a_model_that_cannot_see(run, pictures):
    work, (request,) = await run(researcher, {"photo.png": png()}, pictures=pictures)
    assert colours(request) == [(255, 0, 0)] * pictures
    assert list(work.coverage.unreadable) == ["photo.png"] * (not pictures)
    assert list(work.coverage.used) == ["photo.png"] * pictures


async def test_a_model_sees_its_own_chart_and_a_page_that_it_asks_for(run):
    draw = "from PIL import Image; Image.new('RGB', (4000, 3000), 'blue').save('chart.png')"
    page = ("read_file", {"path": "a.pdf", "picture": 2})
    missing = ("read_file", {"path": "a.pdf", "picture": 3})
    replies = calls(("run_python", {"code": draw})), calls(page, missing)
    _, (first, second, third) = await run(coder, {"a.pdf": pdf("one", "two")}, *replies)
    assert [colours(first), colours(second)] == [[], [(0, 0, 255)]]
    assert colours(third) == [(0, 0, 255), (255, 255, 255)]
    assert third.messages[: len(second.messages)] == second.messages
    assert max(Image.open(io.BytesIO(second.pictures[0])).size) < 1400
    assert third.tool_results[-1].startswith("Error: a.pdf:")


async def test_of_many_pictures_none_is_sent_unasked_and_old_ones_make_room(run):
    inputs = {f"{n}.png": png((n, 0, 0), (4, 4)) for n in range(24)}
    asked = [("read_file", {"path": path, "picture": 1}) for path in inputs]
    _, requests = await run(PLUGIN, inputs, calls(*asked[:12]), calls(*asked[12:]))
    assert [len(request.pictures) for request in requests] == [0, 12, 12]
    assert colours(requests[2])[0] == (12, 0, 0)


async def test_a_screenshot_of_a_secret_is_not_sent(run):
    secret = "tk48hard27rate93fact56"
    inputs = {"screen.png": png("white", (700, 70), f"Use {secret} here")}
    _, (request,) = await run(PLUGIN, inputs, environ={"SHOP_TOKEN": secret})
    assert request.pictures == [] and secret not in request.text
    assert "screen.png is not shown as a picture" in request.text


LARGE = {"sales.csv": "town;units\n" + "".join(f"Town {n};{n}\n" for n in range(130_000))}


@pytest.fixture
def reads(monkeypatch):
    """The paths of the files that are read as documents."""
    read, paths = library.read, []
    monkeypatch.setattr(library, "read", lambda path, data: paths.append(path) or read(path, data))
    return paths


@pytest.mark.parametrize("specialist", [coder, planner])
async def test_a_large_table_is_outlined_in_the_first_request_and_not_read(run, reads, specialist):
    work, (request,) = await run(specialist, LARGE)
    assert "130,000 rows and 2 columns; delimiter ';'" in request.text
    assert "town;units\nTown 0;0\n" in request.text and len(request.text) < 3000
    assert reads == [] and not list(work.agent.resources.work.glob("table-*"))


async def test_read_file_pages_the_rows_of_a_large_table(run):
    asked = ({}, {"first_line": 129_999, "lines": 5})
    reading = calls(*(("read_file", {"path": "sales.csv", **more}) for more in asked))
    _, (_, request) = await run(coder, LARGE, reading)
    start, end = request.tool_results
    assert "compute on it with code" in start and "130,000 rows" in start
    assert end.endswith("town;units\nTown 129998;129998\nTown 129999;129999")


async def test_a_table_of_middling_size_is_read_only_for_a_task_that_searches_it(run, reads):
    inputs = {"sales.csv": LARGE["sales.csv"][:120_000]}
    await run(coder, inputs)
    assert reads == []
    await run(researcher, inputs, context_tokens=400_000)
    assert reads == ["sales.csv"]


async def test_of_a_repository_only_what_is_named_is_read_ahead(tmp_path, reads):
    inputs = {"a.py": "x = 1", "logo.png": png(), "a.pdf": pdf("x"), "b.pdf": pdf("y"), **LARGE}
    bench = Bench(tmp_path, Config(models={"m": {"base_url": "http://m", "model": "m"}}), inputs)
    async with bench.work(coder, "Follow b.pdf.") as work:
        work.brief = work.brief.model_copy(update={"repository": Repository.model_construct()})
        await try_inputs(work)
    assert (reads, work.outlines) == (["b.pdf"], {})
