"""Files that only the goal's sentence asks for."""

import pytest

from support.endpoint import calls, in_turn
from support.goals import task
from support.solo import asks_for, solo, worker

DOCUMENT = "# Offers\n\nThe second is better."


def reading(files, otherwise):
    """A model that takes the goal to ask for these files."""

    async def handler(request):
        return {"files": files} if asks_for(request, "files") else await otherwise(request)

    return handler


@pytest.mark.parametrize(
    ("skill", "name"), [("work", "totals.csv"), ("code", "Fib.PY"), ("research", "slides.pptx")]
)
async def test_a_goal_is_not_done_without_the_file_that_it_asks_for(stage, skill, name):
    model = reading([name], in_turn("Here you are."))
    async with stage(model, worker(), "coder", "researcher") as (gavel, endpoint):
        result = await gavel.run(f"Could you make {name}?", **solo(skill, attempts=2))
    assert result.status == "partial" and f"must deliver {name}" in result.reason
    assert sum(asks_for(request, "files") for request in endpoint.requests) == 1


async def test_a_plan_that_drops_the_name_still_owes_the_file(stage):
    plan = {"tasks": [{"id": "a", "skill": "code", "do": "Add up."}]}
    write = calls(("write_file", {"path": "totals.csv", "content": "total\n7\n"}))
    model = reading(["totals.csv"], in_turn(plan, "It is 7.", write, "Done."))
    async with stage(model, "planner", "coder") as (gavel, _):
        result = await gavel.run("Save 3 + 4 as totals.csv", strategy="solo")
    assert (result.status, list(result.files)) == ("done", ["totals.csv"])


async def test_an_answer_that_is_the_document_is_saved_and_follows_a_second_attempt(stage):
    model = reading(["offers.md"], in_turn("# Offers\n\nNeither.", DOCUMENT))
    async with stage(model, worker()) as (gavel, _):
        result = await gavel.run("Compare in offers.md", **solo(checks=[{"contains": "second"}]))
        files = (await gavel.state(result.id)).finals["a"].delivered.product.files
        saved = await gavel.link.files.get(result.id, files["offers.md"])
    assert (result.status, saved.decode().strip()) == ("done", DOCUMENT)


@pytest.mark.parametrize(("asked", "status"), [(["offers.md"], "partial"), ([], "done")])
async def test_several_final_tasks_owe_it_together(stage, asked, status):
    async with stage(reading(asked, in_turn("Fine.")), worker()) as (gavel, _):
        fields = {"strategy": "solo", "tasks": [task("a"), task("b")]}
        result = await gavel.run("Something about offers.md", **fields)
    assert result.status == status


async def test_a_mention_costs_no_attempt_and_makes_no_file(stage):
    async with stage(reading([], in_turn(DOCUMENT)), worker()) as (gavel, _):
        result = await gavel.run("Explain AGENTS.md, and delete old.csv", **solo(attempts=1))
    assert (result.status, list(result.files)) == ("done", [])


async def test_where_the_model_gives_no_list_the_form_of_the_goal_decides(stage, tmp_path):
    (notes := tmp_path / "notes.md").write_text("Tea.")
    goals = {
        "Create slides.pptx from notes.md": ("partial", True),
        "Create notes2.md from notes.md": ("partial", True),
        "Summarise ntoes.md": ("done", True),
        "What is README.md for?": ("done", True),
        "Explain package.json": ("done", True),
        "Summarise notes.md": ("done", False),
        "Read https://site.test/a.pdf and site.test/b.pdf on Node.js": ("done", False),
    }
    async with stage(in_turn("Fine."), worker()) as (gavel, endpoint):
        for goal, expected in goals.items():
            endpoint.requests.clear()
            result = await gavel.run(goal, inputs=[notes], **solo(attempts=1))
            was_asked = len(endpoint.requests) > 1
            assert (result.status, was_asked) == expected, goal
