"""A goal's `output`: the request, the check, the escalation and the track record."""

import json
import re

import pytest

from gavel.cluster.goals.track_records import replayed_track_record
from support.endpoint import in_turn
from support.solo import asks_for

OFFER = {
    "type": "object",
    "properties": {
        "total": {"type": "number", "description": "In euros, with tax."},
        "until": {"type": "string", "format": "date"},
    },
    "required": ["total", "until"],
}
RIGHT = {"total": 1200.5, "until": "2027-03-01"}
MODELS = {
    "cheap": {"input_usd_per_mtok": 0.1, "output_usd_per_mtok": 0.4},
    "strong": {"input_usd_per_mtok": 3, "output_usd_per_mtok": 15},
}
ONE_TASK = {"output": OFFER, "skill": "write", "strategy": "solo"}


async def test_a_value_is_taken_from_a_document_in_one_enforced_call(stage, tmp_path):
    (tmp_path / "offer.md").write_text("EUR 1,200.50 in all. Valid until 1 March 2027.")
    reply = f"Here it is:\n```json\n{json.dumps(RIGHT)}\n```"
    async with stage(in_turn(reply), "writer") as (gavel, endpoint):
        result = await gavel.run("Extract it.", inputs=[tmp_path / "offer.md"], **ONE_TASK)

    assert (result.status, result.output, json.loads(result.answer)) == ("done", RIGHT, RIGHT)
    assert (result.warnings, result.documents.used) == ([], ["offer.md"])
    (request,) = endpoint.requests
    assert (request.schema, request.tools) == (OFFER, [])
    assert "Valid until 1 March" in request.text
    assert request.text.count("In euros, with tax.") == 1


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ({"total": "a lot", "until": "2027-03-01"}, "at $.total, 'a lot' is not of type"),
        ({"total": 1, "until": "next week"}, "'next week' is not a 'date'"),
        ('{"total": 1e999, "until": "2027-03-01"}', "is not JSON"),
        ("About twelve hundred.", "is not JSON"),
    ],
)
async def test_a_misfit_is_told_why_and_escalates(stage, link, wrong, told):
    def model(request):
        return wrong if request.model == "cheap" else RIGHT

    async with stage(model, "writer", models=MODELS) as (gavel, endpoint):
        result = await gavel.run("Extract it.", **ONE_TASK)
        await gavel.goals.filed(await gavel.state(result.id))
        record = await replayed_track_record(link.journal, "", gavel.goals.clock())

    assert (result.output, result.tasks[0].attempts) == (RIGHT, 2)
    assert [request.model for request in endpoint.requests] == ["cheap", "strong"]
    assert told in endpoint.requests[1].text
    standings = record.bidders["write"]["writer"].items()
    assert {m: (r.passed, r.failed) for m, r in standings} == {"cheap": (0, 1), "strong": (0, 0)}


async def test_a_string_needs_no_quotation_marks(stage):
    async with stage(in_turn("billing\n"), "writer") as (gavel, _):
        queue = {"type": "string", "enum": ["billing", "other"]}
        assert (await gavel.run("Which?", **ONE_TASK | {"output": queue})).output == "billing"


async def test_what_never_fits_is_not_done_and_has_no_output(stage):
    async with stage(in_turn({"total": 3}), "writer") as (gavel, _):
        result = await gavel.run("Extract it.", attempts=2, **ONE_TASK)

    assert (result.status, result.output) == ("partial", None)
    assert "'until' is a required property" in result.reason


@pytest.mark.parametrize(
    ("check", "success"), [({"schema": OFFER}, None), ({"contains": "1200"}, True)]
)
async def test_only_a_check_of_more_than_the_shape_is_a_success(stage, check, success):
    async with stage(in_turn(RIGHT), "writer") as (gavel, _):
        id = (await gavel.run("Extract it.", checks=[check], **ONE_TASK)).id
        assert [verdict.success for verdict in await gavel.events(id, "judged")] == [success]


async def test_a_list_of_numbers_is_not_taken_for_citations(stage, tmp_path):
    (tmp_path / "a.md").write_text("Lots 1 and 7 were sold.")
    numbers = {"output": {"type": "array", "items": {"type": "integer"}}}
    async with stage(in_turn("[1, 7]"), "writer") as (gavel, _):
        result = await gavel.run("Which?", inputs=[tmp_path / "a.md"], **ONE_TASK | numbers)

    assert (result.answer, result.output) == ("[1, 7]", [1, 7])


async def test_a_plan_with_two_ends_gets_a_task_that_joins_them(stage, tmp_path):
    (tmp_path / "offer.md").write_text("The total is 1200.5.")

    def model(request):
        if asks_for(request, "tasks"):
            return {"tasks": [{"id": id, "skill": "write", "do": f"Find {id}."} for id in "ab"]}
        if asks_for(request, "approved"):
            return {"approved": True}
        return RIGHT if "In euros" in request.text else re.search(r"Find (\w)", request.text)[1] * 9

    async with stage(model, "planner", "writer", "critic") as (gavel, endpoint):
        result = await gavel.run("Extract it.", inputs=[tmp_path / "offer.md"], output=OFFER)

    plan, *_, joining, review = endpoint.requests
    assert (result.status, result.output) == ("done", RIGHT)
    assert "In euros, with tax." in plan.text
    assert "aaaaaaaaa" in joining.text and "bbbbbbbbb" in joining.text
    assert "The total is 1200.5." in review.text
