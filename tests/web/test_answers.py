"""Of the answers that race for one question, one counts and the others are told so."""

import asyncio

import pytest

from gavel import InputError, tool
from gavel.cluster.goals.answers import answer
from support.api import api, finished, one_task, serving
from support.endpoint import calls
from support.office import named
from support.solo import worker


@tool(approval=True)
def pay() -> str:
    return "Paid."


@pytest.fixture
async def web(link, tmp_path, endpoint):
    endpoint.handler = lambda request: "".join(request.tool_results) or calls(("pay", {}))
    async with api(link, tmp_path, endpoint, worker(pay)) as web:
        yield web


@pytest.mark.parametrize("has_coordinator", [True, False])
@pytest.mark.parametrize("verbs", [("approve", "deny"), ("deny", "approve"), ("approve",) * 2])
async def test_one_answer_wins_across_servers(web, link, verbs, has_coordinator):
    gavel = web.market
    id = (await finished(web.ann, one_task(skill="work")))["id"]
    if not has_coordinator:
        await gavel.stop(*named(gavel, "coordinator"))
    async with serving(link, gavel.config, gavel.environ, host="127.0.0.1", port=0) as other:
        sent = [(url, verb) for url in (web.url, other) for verb in verbs]
        posts = (web.ann.post(f"{url}/v1/goals/{id}/{verb}") for url, verb in sent)
        codes = [reply.status_code for reply in await asyncio.gather(*posts)]
    if not has_coordinator:
        await gavel.start()
    result = await gavel.result(id)

    assert sorted(codes) == [202, 409, 409, 409]
    assert (result.answer == "Paid.") == (sent[codes.index(202)][1] == "approve")


async def test_an_answer_that_was_held_up_until_the_goal_ended_loses(web):
    goal = await finished(web.ann, one_task(skill="work"))
    id, question = goal["id"], goal["questions"][0]["id"]
    await web.ann.post(f"/goals/{id}/approve")
    await finished(web.ann, id)

    for approved in (True, False):
        with pytest.raises(InputError, match=f"Question {question} was already approved"):
            await answer(web.market.goals, id, [question], approved=approved)
