"""What happens to a tool call of each effect after a crash, and in a later attempt."""

import pytest

from support.endpoint import Endpoint, calls
from support.office import TASK, Office, answer, replace, shorten_leases, submit


@pytest.fixture
def endpoint(monkeypatch):
    shorten_leases(monkeypatch)
    with Endpoint() as endpoint:
        yield endpoint


async def crash_during(gavel, office, name):
    office.hold(name)
    id = await submit(gavel)
    await office.reached(name)
    await replace(gavel, "clerk")
    return id


async def test_a_read_runs_again_unasked(link, tmp_path, endpoint):
    office = Office(endpoint, "look")
    async with office.market(link, tmp_path) as gavel:
        result = await gavel.result(await crash_during(gavel, office, "look"))

    assert (result.status, result.answer) == ("done", "look ok")
    assert office.done == ["turn 0", "look", "look", "turn 1"]


async def test_an_idempotent_call_runs_again_with_its_key_and_another_has_its_own(
    link, tmp_path, endpoint
):
    office = Office(endpoint, "store", "store")
    async with office.market(link, tmp_path) as gavel:
        result = await gavel.result(await crash_during(gavel, office, "store"))
        await gavel.result(await submit(gavel))

    assert result.status == "done"
    interrupted, again, *others = office.keys
    assert interrupted == again
    assert len({again, *others}) == 4


@pytest.mark.parametrize(
    ("approved", "sent", "told"), [(True, 2, "send Ann ok"), (False, 1, "may or may not")]
)
async def test_an_unknown_outcome_asks(link, tmp_path, endpoint, approved, sent, told):
    office = Office(endpoint, "send Ann")
    async with office.market(link, tmp_path) as gavel:
        id = await crash_during(gavel, office, "send Ann")
        await gavel.result(id)
        assert office.done == ["turn 0", "send Ann"]
        question = await answer(gavel, id, approved=approved)
        result = await gavel.result(id)

    assert 'send({"to": "Ann"})' in question
    assert "unknown" in question
    assert (result.status, office.done.count("send Ann")) == ("done", sent)
    assert told in result.answer


async def test_an_approval_to_run_again_covers_one_run(link, tmp_path, endpoint):
    office = Office(endpoint, "send Ann")
    async with office.market(link, tmp_path) as gavel:
        id = await crash_during(gavel, office, "send Ann")
        office.hold("send Ann")
        await answer(gavel, id, approved=True)
        await office.reached("send Ann")
        await replace(gavel, "clerk")
        await answer(gavel, id, approved=False)
        result = await gavel.result(id)

    assert (result.status, office.done.count("send Ann")) == ("done", 2)


async def test_a_model_cannot_make_again_the_call_that_the_user_would_not(link, tmp_path, endpoint):
    office = Office(endpoint, "send Ann", "send Ann")
    async with office.market(link, tmp_path) as gavel:
        id = await crash_during(gavel, office, "send Ann")
        await answer(gavel, id, approved=False)
        result = await gavel.result(id)

    assert (result.status, office.done.count("send Ann")) == ("done", 1)


def second_attempt_sends_to(name):
    def handler(request):
        is_second = "Check 1 (matches) failed" in request.text
        if request.tool_results:
            return f"FILED: {request.tool_results[-1]}" if is_second else "A first draft."
        return calls(("send", {"to": name if is_second else "Ann"}))

    return handler


async def submit_failing_once(gavel):
    return await submit(gavel, tasks=[{**TASK, "checks": [{"matches": "^FILED"}]}])


async def test_a_later_attempt_is_given_the_result_of_the_same_once_call(link, tmp_path, endpoint):
    office = Office(endpoint)
    endpoint.handler = second_attempt_sends_to("Ann")
    async with office.market(link, tmp_path) as gavel:
        result = await gavel.result(await submit_failing_once(gavel))

    assert (result.answer, result.tasks[0].attempts) == ("FILED: send Ann ok", 2)
    assert office.done == ["send Ann"]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_later_attempt_asks_before_a_different_once_call(
    link, tmp_path, endpoint, approved
):
    office = Office(endpoint)
    endpoint.handler = second_attempt_sends_to("Bob")
    async with office.market(link, tmp_path) as gavel:
        id = await submit_failing_once(gavel)
        question = await answer(gavel, id, approved=approved)
        result = await gavel.result(id)

    assert "earlier attempt already called send" in question
    assert result.status == "done"
    assert office.done == ["send Ann", "send Bob"][: 1 + approved]
