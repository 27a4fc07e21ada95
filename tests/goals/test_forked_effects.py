"""A fork or a revision never makes another goal's `once` call again unasked."""

import asyncio

import pytest

from gavel import ToolContext, tool
from gavel.agents.runtime.recorder import Recorder
from gavel.coordinator.deliverable import deliverable
from gavel.intake.goal_file import read_goal
from gavel.intake.submission import Submission, new_id
from support.endpoint import calls
from support.goals import task, task_of
from support.office import answer
from support.solo import solo, worker

PLAN = solo(tasks=[task("count"), task("bill", "count", do="bill 40"), task("thank", "bill")])


def handler(request):
    verb, _, euros = task_of(request).partition(" ")
    if verb == "bill" and not request.tool_results:
        return calls(("invoice", {"euros": int(euros)}))
    return "".join(request.tool_results) or "Done."


@pytest.fixture
def sent():
    return []


@pytest.fixture
async def gavel(stage, sent):
    @tool
    def invoice(euros: int, context: ToolContext) -> str:
        sent.append(euros)
        if euros == 13:
            raise TimeoutError
        (context.folder / "invoice.txt").write_text(f"{euros} euros")
        return f"INV-{len(sent)}"

    async with stage(handler, worker(invoice)) as (gavel, _):
        yield gavel


async def fork(gavel, parent, start, do=None):
    submission = Submission(gavel.goals, new_id(), "local")
    spec = await submission.fork(await gavel.state(parent.id), start, do=do, model=None)
    await submission.send(spec, {})
    return await gavel.result(submission.id)


async def revise(gavel, parent, do):
    submission = Submission(gavel.goals, new_id(), "local")
    await submission.revise(await gavel.state(parent.id))
    await submission.send(read_goal("Again", solo(tasks=[task("a", do=do)])).spec, {})
    return await gavel.result(submission.id)


@pytest.mark.parametrize("start", ["count", "bill"])
async def test_a_fork_is_given_the_result_and_the_files_of_the_same_call(gavel, sent, start):
    first = await gavel.run("Bill", **PLAN)
    second = await fork(gavel, first, start)
    blob = deliverable(await gavel.state(second.id)).files["invoice.txt"]

    assert (second.status, second.tasks[1].answer, sent) == ("done", "INV-1", [40])
    assert await gavel.link.files.get(second.id, blob) == b"40 euros"
    assert any("not run again" in said and first.id in said for said in second.warnings)


async def test_a_fork_of_a_fork_knows_the_calls_of_a_goal_that_is_deleted(gavel, sent):
    first = await gavel.run("Bill", **PLAN)
    second = await fork(gavel, first, "thank")
    await gavel.goals.filed(await gavel.state(first.id))
    await gavel.goals.delete(first.id, agents_alive=False)
    third = await fork(gavel, second, "count")

    assert (third.status, third.files, sent) == ("done", ["invoice.txt"], [40])


@pytest.mark.parametrize("approved", [True, False])
async def test_a_fork_asks_before_another_version_of_the_call(gavel, sent, approved):
    first = await gavel.run("Bill", **PLAN)
    second = await fork(gavel, first, "bill", do="bill 45")
    question = await answer(gavel, second.id, approved=approved)

    assert f'Goal {first.id} already called invoice({{"euros": 40}})' in question
    assert (await gavel.result(second.id)).status == "done"
    assert sent == [40, 45][: 1 + approved]


async def test_a_call_of_a_task_that_is_kept_holds_up_only_the_same_call(gavel, sent):
    first = await gavel.run("Bill", **PLAN)
    other = await fork(gavel, first, "thank", do="bill 7")
    same = await fork(gavel, first, "thank", do="bill 40")

    assert (other.status, same.status, sent) == ("done", "paused", [40, 7])


async def test_a_fork_asks_about_a_call_whose_outcome_is_unknown(gavel, sent):
    first = await gavel.run("Bill", **solo(tasks=[task("a", do="bill 13")]))
    (question,) = (await fork(gavel, first, "a")).questions

    assert f"Goal {first.id} has already made this call" in question.text
    assert sent == [13]


async def test_a_forks_call_is_not_repeated_by_a_second_fork_or_by_the_first_goal(gavel, sent):
    tasks = [task("count", do="bill 13"), task("bill", "count", do="bill 40")]
    first = await gavel.run("Bill", **solo(tasks=tasks))
    second = await fork(gavel, first, "count", do="count")
    await answer(gavel, second.id, approved=True)
    assert ((await gavel.result(second.id)).status, sent) == ("done", [13, 40])

    third = await fork(gavel, first, "count", do="count")
    await answer(gavel, first.id, approved=False)
    for paused in (third, await gavel.result(first.id)):
        assert f"Goal {second.id} has already made this call" in paused.questions[0].text
    assert sent == [13, 40]


async def test_two_forks_that_reach_a_call_together_do_not_both_make_it(gavel, sent, monkeypatch):
    first = await gavel.run("Bill", **solo(tasks=[task("a")]))
    both, record = asyncio.Barrier(2), Recorder.tool_call

    async def once_both_have_looked(*arguments, **options):
        await both.wait()
        return await record(*arguments, **options)

    monkeypatch.setattr(Recorder, "tool_call", once_both_have_looked)
    forks = await asyncio.gather(*(fork(gavel, first, "a", do="bill 40") for _ in range(2)))

    asked = [question.text for each in forks for question in each.questions]
    assert len(sent) <= 1
    assert ["at the same moment" in text for text in asked] == [True] * (2 - len(sent))


@pytest.mark.parametrize("approved", [True, False])
async def test_a_revision_asks_before_the_same_call_only(gavel, sent, approved):
    second = await revise(gavel, await gavel.run("Bill", **PLAN), "bill 7")
    third = await revise(gavel, second, "bill 40")
    question = await answer(gavel, third.id, approved=approved)
    result = await gavel.result(third.id)

    assert "already made this call, which gave: INV-1" in question
    assert result.answer.endswith("INV-3" if approved else "INV-1")
    assert sent == [40, 7, 40][: 2 + approved]


async def test_forks_share_idempotency_keys_and_a_revision_has_its_own(stage):
    keys = []

    @tool(effect="idempotent")
    def invoice(euros: int, context: ToolContext) -> str:
        keys.append(context.idempotency_key)
        return "Sent."

    async with stage(handler, worker(invoice)) as (gavel, _):
        first = await gavel.run("Bill", **solo(tasks=[task("a", do="bill 40")]))
        await revise(gavel, await fork(gavel, await fork(gavel, first, "a"), "a"), "bill 40")

    assert [key == keys[0] for key in keys] == [True, True, True, False]
