"""Claims through whole goals: the judge, files that code builds, and what is remembered."""

import re

import pytest

from gavel.coordinator.deliverable import deliverable, verified_findings
from support.endpoint import calls, in_turn
from support.solo import asks_for, solo

QUOTE = "Birchline asks EUR 10,950 for 30 desks."
APPROVED = {"approved": True}


@pytest.fixture
def offer(tmp_path):
    (path := tmp_path / "offer.md").write_text(f"{QUOTE} Alder delivers them.\n")
    return path


def reviewing(author, ruling):
    def model(request):
        if asks_for(request, "rulings"):
            claims = re.findall(r"(?m)^Claim (\d+), .*?: (.*)", request.text)
            return {"rulings": [{"claim": n, **ruling(text)} for n, text in claims]}
        return APPROVED if asks_for(request, "approved") else author(request)

    return model


def research(**fields):
    return solo("research") | {"strategy": "reviewed", **fields}


async def test_another_model_judges_and_only_supported_claims_are_remembered(stage, offer):
    def ruling(text):
        if text.startswith("Birchline delivers"):
            return {"verdict": "contradicted", "against": ["Alder delivers them"]}
        return {"verdict": "supported", "quotes": [QUOTE if "cost" in text else "A fine choice."]}

    right = "The desks cost EUR 10,950 [1]. Birchline is a fine choice [1]."
    author = in_turn(f"{right} Birchline delivers them [1].", right)
    cast = (reviewing(author, ruling), "researcher", "critic")
    async with stage(*cast, models={"one": {}, "two": {}}) as (gavel, seen):
        result = await gavel.run("What do they cost?", inputs=[offer], **research())
        state, awards = await gavel.state(result.id), await gavel.events(result.id, "awarded")
    assert (result.status, result.tasks[0].attempts) == ("done", 2)
    assert any("says “Alder delivers them.”" in request.text for request in seen.requests)
    assert awards[0].model != awards[1].model and awards[2].model != awards[3].model
    verdicts = [(claim.verdict, claim.by) for claim in result.claims]
    assert verdicts == [("supported", awards[3].model), ("unjudged", "code")]
    assert [f.claim for f in verified_findings(state)] == ["The desks cost EUR 10,950."]


async def test_a_critics_yes_does_not_outweigh_the_judge(stage, offer):
    model = reviewing(lambda _: "Alder makes the desks [1].", lambda _: {"verdict": "not_stated"})
    async with stage(model, "researcher", "critic") as (gavel, _):
        result = await gavel.run("Who makes them?", inputs=[offer], **research(attempts=1))
    assert (result.status, result.claims[0].verdict) == ("partial", "unsupported")


async def test_a_solo_goal_with_no_sources_costs_one_call(stage):
    async with stage(lambda _: "Water boils at 100 degrees.", "writer") as (gavel, seen):
        result = await gavel.run("When does water boil?", **solo("write"))
    assert (result.status, len(seen.requests), seen.requests[0].tools) == ("done", 1, ["give_up"])
    assert [claim.verdict for claim in result.claims] == ["unjudged"]


async def test_calculate_traces_its_operands_and_its_result_needs_no_working(stage, offer):
    tries = (calls(("calculate", {"expression": f"{total} / 30"})) for total in ("9,900", "10,950"))
    model = in_turn(*tries, "A desk costs EUR 365 [1].")
    async with stage(model, "researcher") as (gavel, seen):
        result = await gavel.run("What does one cost?", inputs=[offer], **solo("research"))
    refused, worked = seen.requests[-1].tool_results
    assert "9,900 is in no source" in refused and worked.endswith("10,950 / 30 = 365")
    assert (result.status, result.claims[0].evidence[0].quote) == ("done", "10,950 / 30 = 365")


async def test_a_second_attempt_keeps_what_the_first_calculated(stage, offer):
    worked = calls(("calculate", {"expression": "10,950 / 30"}))
    model = in_turn(worked, "A desk costs EUR 365, or 99% [1].", "A desk costs EUR 365 [1].")
    async with stage(model, "researcher") as (gavel, _):
        result = await gavel.run("What does one cost?", inputs=[offer], **solo("research"))
    assert (result.status, result.tasks[0].attempts) == ("done", 2)


async def test_what_the_model_wrote_and_read_back_is_no_source(stage, offer):
    said = "Birchline asks EUR 9,150 for the desks"
    write = calls(("write_file", {"path": "draft.log", "content": f"{said}."}))
    model = in_turn(write, calls(("read_file", {"path": "draft.log"})), f"{said} [3].")
    async with stage(model, "writer") as (gavel, _):
        result = await gavel.run("The price?", inputs=[offer], attempts=1, **solo("write"))
    assert (result.status, result.claims[0].verdict) == ("partial", "unsupported")


COMPUTED = "print('each', int(open('offer.md').read().split()[3].replace(',', '')) // 30)"


@pytest.mark.parametrize(
    ("code", "status"), [("print('each', 365)", "partial"), (COMPUTED, "done")]
)
async def test_a_figure_that_the_code_merely_prints_does_not_pass(stage, offer, code, status):
    model = in_turn(calls(("run_python", {"code": code})), "Each costs EUR 365.")
    async with stage(model, "coder") as (gavel, _):
        result = await gavel.run("What does one cost?", inputs=[offer], attempts=1, **solo("code"))
    assert result.status == status
    assert ("own code" in result.claims[0].reason) == (status == "partial")


BUILD = """import docx
table = (document := docx.Document()).add_table(3, 2)
rows = ["Supplier", "Price", "Birchline", "EUR {}", "Birchline, each", f"EUR {{10950 // 30}}"]
for cell, text in zip(table._cells, rows):
    cell.text = text
document.save("report.docx")"""


@pytest.mark.parametrize(("price", "status"), [("9,150", "partial"), ("10,950", "done")])
async def test_a_false_figure_in_a_word_table_that_code_built_fails(stage, offer, price, status):
    # The second attempt leaves the file as it is.
    model = in_turn(calls(("run_python", {"code": BUILD.format(price)})), "Done.", "Done.")
    async with stage(model, "coder") as (gavel, _):
        result = await gavel.run("Tabulate it", inputs=[offer], attempts=2, **solo("code"))
    assert result.status == status
    assert ("9,150" in (result.reason or "")) == (status == "partial")
    assert result.claims[0].file == "report.docx"


async def test_the_deliverable_gives_the_winner_and_shows_the_dissent(stage, tmp_path):
    for name, metres, more in (("audit", 420, "We measured."), ("forum", 450, "So I hear, mate.")):
        (tmp_path / f"{name}.md").write_text(f"The Orla bridge is {metres} metres long. {more}")

    def model(request):
        name, metres = ("audit", 420) if "rejected" in request.text else ("forum", 450)
        mark = re.search(rf"(\[\d\]) {name}", request.text)[1]
        return f"# Orla\n\nThe Orla bridge spans {metres} metres {mark}.\n"

    inputs, weights = [tmp_path / "audit.md", tmp_path / "forum.md"], {"audit.md": 3}
    async with stage(model, "researcher") as (gavel, seen):
        fields = {"inputs": inputs, "source_weights": weights, "deliver": ["orla.md"]}
        result = await gavel.run("How long is it?", **fields, **solo("research"))
        blob = deliverable(await gavel.state(result.id)).files["orla.md"]
        saved = (await gavel.link.files.get(result.id, blob)).decode()
    assert "audit.md 3" in seen.requests[0].text and "by 1 to 3" in seen.requests[1].text
    for text in (result.answer, saved):
        assert "420 metres [1]" in text
        assert text.count("forum.md says: “The Orla bridge is 450 metres long.”") == 1


@pytest.mark.parametrize(("verdict", "status"), [("no_fact", "done"), ("supported", "partial")])
async def test_only_a_judge_can_tell_a_proposal_from_a_false_figure(stage, offer, verdict, status):
    ruling = {"verdict": verdict, "quotes": [QUOTE]}
    model = reviewing(lambda _: "We offer Birchline EUR 9,500 for the desks.", lambda _: ruling)
    async with stage(model, "researcher", "critic") as (gavel, _):
        result = await gavel.run("Make a counter-offer", inputs=[offer], **research(attempts=1))
    assert result.status == status


def written(path, content):
    return calls(("write_file", {"path": path, "content": content}))


@pytest.mark.parametrize(
    ("skill", "replies"),
    [
        ("write", [written("r.md", "| What | Sum |\n|---|---|\n| In all | 9,150 |"), "Done."]),
        (
            "code",
            [written("r.html", "<table><tr><td>Birchline</td><td>9150</td></table>"), "Done."],
        ),
        ("write", ['{"supplier": "Birchline", "desks": 9150}']),
    ],
)
async def test_a_false_figure_fails_in_any_form(stage, offer, skill, replies):
    deliver = [f"r.{suffix}" for suffix in ("md", "html") if f"r.{suffix}" in str(replies)]
    async with stage(in_turn(*replies), "writer", "coder") as (gavel, _):
        fields = {"inputs": [offer], "attempts": 1, "deliver": deliver}
        result = await gavel.run("Sum it up", **fields, **solo(skill))
    assert result.status == "partial"
    assert re.search("figure 9,?150", result.reason)


async def test_a_programmer_may_tell_of_the_numbers_in_its_program(stage, tmp_path):
    (path := tmp_path / "app.py").write_text("TIMEOUT = 5\n")
    shown = calls(("run_python", {"code": "import app; print(app.TIMEOUT)"}))
    model = in_turn(written("app.py", "TIMEOUT = 300\n"), shown, "The timeout is now 300 seconds.")
    async with stage(model, "coder") as (gavel, _):
        result = await gavel.run("Raise it", inputs=[path], attempts=1, **solo("code"))
    assert (result.status, result.warnings) == ("done", [])


async def test_a_revision_may_keep_a_figure_that_the_earlier_goal_gave(stage, offer):
    report = "# Desks\n\nOur budget for the Birchline desks is EUR 12,500.\n"
    model = in_turn(
        written("r.md", f"{report}\nIt is ample.\n"), "Done.", written("r.md", report), "Done."
    )
    async with stage(model, "writer") as (gavel, _):
        first = await gavel.run("We have EUR 12,500", inputs=[offer], **solo("write"))
        second = await gavel.run("Shorten it", revises=first.id, attempts=1, **solo("write"))
    assert (first.status, second.status) == ("done", "done")
