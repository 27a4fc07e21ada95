"""A small model's answers, texts and comparisons, on a fake endpoint."""

import re
from pathlib import Path

import pytest

from gavel.agents.specialists.researcher import researcher
from gavel.agents.specialists.writer import writer
from gavel.protocols.goal import Check
from support.endpoint import Says

OFFERS = {
    p.name: p.read_text() for p in (Path(__file__).parents[4] / "scenarios/offers/offers").iterdir()
}
STOKER = {
    "a.txt": "Dracula is by Bram Stoker. It is a novel.",
    "b.txt": "Bram Stoker was born in Clontarf in 1847. He wrote twelve novels.",
}


@pytest.mark.parametrize(
    ("question", "reply", "quoted"),
    [
        ("Where was the author of Dracula born?", "Clontarf", "born in Clontarf"),
        ("How many novels did Stoker write?", "12", "twelve novels"),
        ("Is Dracula a novel or a play?", "a novel", "It is a novel"),
        ("Was Bram Stoker born in Paris?", "No", "born in Clontarf"),
    ],
)
async def test_the_first_answer_stands_and_code_quotes_for_it(
    team, endpoint, question, reply, quoted
):
    async with team(STOKER, {"answer": reply}) as team:
        done = await team.do(researcher, question, final=True)
    (request,) = endpoint.requests
    assert request.text.endswith(f"\n\nQuestion: {question}")
    answer, _, quotes = done.product.answer.partition("\n\n")
    assert (answer, done.failures) == (f"{reply} [1]", ())
    assert quoted in quotes


@pytest.mark.parametrize("reply", ["Dublin", "In 1850", "Bram Stoker was born in Dublin", ""])
async def test_an_answer_in_no_passage_fails_and_is_not_guessed_again(team, endpoint, reply):
    question = "Where and when was Bram Stoker born?"
    async with team(STOKER, {"answer": reply}, {"answer": "Dracula"}) as team:
        first = await team.do(researcher, question, final=True)
        second = await team.do(researcher, question, final=True, previous=first, attempt=2)
    assert first.product.answer.startswith(reply)
    assert first.failures == second.failures == ("The passages that were read do not say this.",)
    assert (second.product.answer, len(endpoint.requests)) == (first.product.answer, 1)


async def test_an_answer_that_runs_on_is_read_as_far_as_it_goes(team):
    async with team(STOKER, Says('{"answer": "Clontarf, Clontarf', cut_off=True)) as team:
        done = await team.do(researcher, "Where was Stoker born?")
    assert done.product.answer.startswith("Clontarf, Clontarf [1]")


async def test_a_question_is_told_what_earlier_tasks_found(team, endpoint):
    async with team(STOKER, {"answer": "Bram Stoker"}, {"answer": "Clontarf"}) as team:
        first = await team.do(researcher, "Who wrote Dracula?")
        await team.do(researcher, "Where was he born?", needs=[first])
    assert "Answer of need0:\nBram Stoker" in endpoint.requests[1].text


@pytest.mark.parametrize(("limit", "mark"), [(50, " [1]"), (13, "")])
async def test_only_what_a_passage_bears_out_is_cited(team, limit, mark):
    text = "Dear Dracula!\n\nStoker was born in 1847{}. He kept 30 geese. Enjoy yourself."
    async with team(STOKER, text.format("")) as team:
        checks = (Check(max_words=limit), Check(file="note.md"))
        done = await team.do(writer, "Write about Stoker.", checks=checks)
        saved = await team.file(done, "note.md")
    assert (done.product.answer, done.failures) == (text.format(mark), ())
    assert saved.startswith(text.format(mark))
    assert re.search(r"no source: .*30", " ".join(done.product.warnings))


@pytest.mark.parametrize(("kind", "read"), [("summarise", 8), ("write", 5)])
async def test_only_a_summary_reads_every_passage(team, endpoint, kind, read):
    inputs = {f"{n}.txt": f"Ship {n} sailed." for n in range(8)}
    async with team(inputs, {"skill": kind}, "Ships sailed.") as team:
        await team.do(writer, "Tell of each ship.")
    assert endpoint.requests[-1].text.count("sailed.") == read


async def test_a_schema_check_shapes_the_one_call(team, endpoint):
    schema = {"type": "object", "properties": {"born": {"type": "integer"}}}
    async with team(STOKER, {"born": 1847}) as team:
        done = await team.do(researcher, "When was Stoker born?", checks=(Check(schema=schema),))
    assert [request.schema for request in endpoint.requests] == [schema]
    assert ("1847" in done.product.answer, done.failures) == (True, ())


def reader(wants="lowest", superlative="cheapest", price=None):
    """Copies values, as a small model can, but takes any delivery time for 45 days."""

    def reply(request):
        asked = request.text.rpartition("Question: ")[2]
        match next(iter(request.schema["properties"])):
            case "skill":
                return {"skill": "compare"}
            case "superlative":
                return {"superlative": superlative}
            case "look_up":
                return {"look_up": ["delivery", "price"], "wants": wants, "of": "the price"}
        patterns = {"What is the name?": r"(?<=# )\w+", "What is the price?": r"EUR [\d,.]*\d"}
        found = re.search(patterns.get(asked, r"\A$"), request.text)
        return {"answer": price or found[0] if found else "45 days"}

    return reply


@pytest.mark.parametrize(
    ("price", "wants", "opening"),
    [
        ("13,800", "lowest", "Birchline has the lowest price: EUR 10,950 [1]."),
        ("13,800", "highest", "Cedar has the highest price: EUR 13,800 [1]."),
        ("9.800,50", "lowest", "Cedar has the lowest price: EUR 9.800,50 [1]."),
        ("10,950", "lowest", "- Alder: delivery not found; price EUR 12,400 [1]."),
        ("900 per month", "lowest", "- Alder: delivery not found; price EUR 12,400 [1]."),
    ],
)
async def test_code_ranks_figures_that_differ_and_are_of_one_unit(team, price, wants, opening):
    inputs = {name: text.replace("13,800", price) for name, text in OFFERS.items()}
    inputs["cedar.md"] += "Postage is EUR 5."
    async with team(inputs, reader(wants)) as team:
        done = await team.do(researcher, "Compare the offers, and pick one.")
    assert (done.product.answer.partition("\n")[0], done.failures) == (opening, ())
    assert any("not ranked" in said for said in done.product.warnings) == opening.startswith("-")


@pytest.mark.parametrize(
    ("question", "model"),
    [
        ("Is Cedar cheaper than Alder?", reader()),
        ("What does the offer with oak tops cost?", reader(superlative="none")),
        ("Which is the cheapest?", reader(price="EUR 77")),
    ],
)
async def test_what_is_no_ranking_of_all_gets_the_one_call(team, endpoint, question, model):
    async with team(OFFERS, model) as team:
        done = await team.do(researcher, question)
    assert endpoint.requests[-1].text.endswith(f"Question: {question}")
    assert done.product.answer.startswith("45 days")


@pytest.mark.parametrize(
    ("passage", "answer", "is_borne_out"),
    [
        ("公司的总部位于上海市。", "上海", True),
        ("It is at No. 5 Oak Road.", "No. 77 Elm Street", False),
    ],
)
async def test_an_answer_is_looked_for_in_any_script(team, passage, answer, is_borne_out):
    async with team({"a.txt": passage}, {"answer": answer}) as team:
        done = await team.do(researcher, "Where is it?", final=True)
    assert (not done.failures) == is_borne_out


async def test_an_index_is_not_taken_for_a_citation(team):
    async with team({"a.txt": "The list holds the orders."}, "Use `orders[0]`.") as team:
        assert (await team.do(writer, "Explain it.")).product.answer == "Use `orders[0]`."
