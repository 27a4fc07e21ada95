"""Reviewed work is `done` only when the critic has said yes."""

import pytest

from gavel.coordinator.clock import Clock
from gavel.coordinator.market.roster import Roster
from support.endpoint import Says, error
from support.goals import task, task_of, worker
from support.solo import asks_for

NO = {"approved": False, "reasons": ["It names no price."]}
SHORT = [{"max_words": 50}]


def reviewing(verdict):
    return lambda request: verdict if task_of(request) == "review" else "A draft."


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("I reject this: it names no price.", "it names no price"),
        ('No. I would say {"approved": true} if it named a price.', "if it named a price"),
        ('The form: {"approved": true, "score": 1}. Mine: {"approved": false}', "Mine"),
        ({"verdict": "fine"}, "fine"),
        ({"approved": None}, "null"),
        (Says('{"approved": tr', cut_off=True), "not approve"),
        (error(400, "This content is refused."), "This content is refused"),
    ],
)
async def test_what_is_no_verdict_is_no_approval(stage, reply, said):
    async with stage(reviewing(reply), "critic", worker) as (gavel, _):
        result = await gavel.run("Go", strategy="reviewed", tasks=[task("a")], checks=SHORT)
    assert (result.status, result.answer) == ("partial", "A draft.")
    assert result.tasks[0].status == "failed"
    assert said in result.reason


@pytest.mark.parametrize(
    "reply",
    [
        {"approved": True, "reasons": "All is there."},
        {"approved": True, "reasons": None, "score": "9/10"},
        'It is right. My verdict: {"approved": true} and that is all.',
        'It gives:\n```json\n{"item": "tea", "price": 9}\n```\nSo:\n{"approved": true}',
    ],
)
async def test_an_approval_need_not_be_in_perfect_form(stage, reply):
    async with stage(reviewing(reply), "critic", worker) as (gavel, _):
        assert (await gavel.run("Go", tasks=[task("a")])).status == "done"


async def test_a_critic_that_replies_in_prose_is_told_so(stage):
    def model(request):
        verdict = {"approved": True} if "is not a verdict" in request.text else "It looks good."
        return reviewing(verdict)(request)

    async with stage(model, "critic", worker) as (gavel, _):
        assert (await gavel.run("Go", tasks=[task("a")], attempts=1)).status == "done"


async def test_the_author_hears_a_rejection_in_prose(stage):
    def model(request):
        if task_of(request) == "review":
            return {"approved": True} if "9 EUR" in request.text else "No. Name the price."
        return "It is 9 EUR." if "Name the price." in request.text else "It is cheap."

    async with stage(model, "critic", worker) as (gavel, _):
        result = await gavel.run("Go", tasks=[task("a")])
    assert (result.status, result.answer) == ("done", "It is 9 EUR.")


@pytest.mark.parametrize("reply", ["This is wrong.", {"defect": "It is rude"}, {}, [1]])
async def test_a_small_critic_approves_only_by_naming_no_defect(stage, reply):
    def model(request):
        return reply if asks_for(request, "defect") or "You review" in request.text else "A draft."

    small = {"small": {"tool_mode": "json", "guided": True}}
    async with stage(model, "critic", worker, models=small) as (gavel, _):
        result = await gavel.run("Go", strategy="reviewed", tasks=[task("a")], attempts=1)
    assert (result.status, result.answer) == ("partial", "A draft.")


async def test_nothing_is_built_on_rejected_work(stage):
    tasks = [task("a", strategy="reviewed"), task("b", "a")]
    async with stage(reviewing(NO), "critic", worker) as (gavel, _):
        result = await gavel.run("Go", strategy="solo", tasks=tasks)
    assert (result.status, result.answer) == ("partial", "A draft.")
    assert [each.status for each in result.tasks] == ["failed", "skipped"]
    assert result.tasks[0].objections == NO["reasons"]


@pytest.mark.parametrize("check", [{"max_words": 50}, {"schema": {"type": "object"}}])
async def test_auto_reviews_work_of_which_only_the_form_was_checked(stage, check):
    def model(request):
        return NO if task_of(request) == "review" else "{}"

    async with stage(model, "critic", worker) as (gavel, _):
        result = await gavel.run("Go", tasks=[task("a")], checks=[check])
    assert result.status == "partial"
    assert "It names no price." in result.reason


def test_a_critic_that_is_still_starting_counts_as_one():
    roster = Roster(Clock(0), 60)
    roster.expect(["writer", "critic"])
    assert roster.reviewers() == {"critic"}
