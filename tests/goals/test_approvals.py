"""Questions wait in the journal: they outlive every process, and hold no slot and no money."""

import pytest

from gavel.protocols.commands import Answer
from support.endpoint import Endpoint, calls
from support.market import market
from support.office import OTHERS_OFF, TASK, Office, answer, submit


@pytest.mark.parametrize(("approved", "told"), [(True, "send Ann ok"), (False, "denied")])
async def test_a_tools_approval_outlives_every_node(link, tmp_path, endpoint, approved, told):
    office = Office(endpoint, "look", "send Ann")
    async with office.market(link, tmp_path, approve=["send"]) as gavel:
        id = await submit(gavel)
        await gavel.result(id)
    assert office.done == ["turn 0", "look", "turn 1"]

    assert await answer(gavel, id, approved=approved) == 'Run send({"to": "Ann"})?'
    async with office.market(link, tmp_path, approve=["send"]) as gavel:
        result = await gavel.result(id)

    assert (result.status, result.tasks[0].attempts) == ("done", 1)
    assert told in result.answer
    assert office.done[3:] == ["send Ann"] * approved + ["turn 2"]


async def test_a_waiting_task_holds_no_slot_and_no_money(link, tmp_path, endpoint):
    office = Office(endpoint)
    endpoint.handler = lambda request: (
        calls(("send", {"to": "Ann"})) if "Your task: File it." in request.text else "Tidied."
    )
    tasks = [TASK, {"id": "b", "skill": "file", "do": "Tidy up."}]
    async with office.market(link, tmp_path, approve=["send"], slots=1) as gavel:
        id = await submit(gavel, tasks=tasks)
        state = await gavel.state(id)
        awards = await gavel.events(id, "awarded")
        other = await gavel.result(await submit(gavel, tasks=tasks[1:]))

    assert [award.task for award in awards] == ["a", "b"]
    assert (state.status, state.tasks["b"].status, other.status) == ("paused", "done", "done")
    assert state.escrow == (0, 0)


async def test_an_answer_given_twice_does_not_approve_the_next_call(link, tmp_path, endpoint):
    office = Office(endpoint, "send Ann", "send Bob")
    async with office.market(link, tmp_path, approve=["send"]) as gavel:
        id = await submit(gavel)
        yes = Answer(question=(await gavel.result(id)).questions[0].id, approved=True)
        for _ in range(2):
            await gavel.goals.command(id, yes)
            result = await gavel.result(id)

    assert [question.text for question in result.questions] == ['Run send({"to": "Bob"})?']
    assert office.done == ["turn 0", "send Ann", "turn 1"]


@pytest.mark.parametrize(("approved", "status"), [(True, "done"), (False, "cancelled")])
async def test_no_work_starts_before_the_plan_is_approved(
    link, tmp_path, endpoint, approved, status
):
    endpoint.handler = lambda request: {"tasks": [TASK]} if request.schema else "Filed."
    clerk, others = Office(Endpoint()).clerk(), OTHERS_OFF | {"planner": {}}
    async with market(link, tmp_path, endpoint, clerk, specialists=others) as gavel:
        id = await gavel.submit("Paperwork", strategy="solo", approve_plan=True)
        await gavel.result(id)
    assert len(endpoint.requests) == 1

    async with market(link, tmp_path, endpoint, clerk, specialists=others) as gavel:
        assert "File it." in await answer(gavel, id, approved=approved)
        result = await gavel.result(id)

    assert (result.status, len(endpoint.requests)) == (status, 1 + approved)
