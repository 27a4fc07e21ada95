"""Talking to a goal over HTTP, through Python's client, and at /mcp."""

import pytest

import gavel
from support.api import TOKENS, api, finished, one_task
from support.assistant import over_http
from support.endpoint import calls
from support.solo import BUILT_IN, worker

GOAL = one_task(skill="work", ask=True)


def asking(request):
    if "The user answered" in request.text or request.tool_results:
        return "Brief." if "Be brief" in request.text else "Long."
    return calls(("ask_user", {"question": "Which year?", "choices": ["2024", "2025"]}))


@pytest.fixture
async def web(link, tmp_path, endpoint):
    endpoint.handler = asking
    sections = {name: {"replicas": 0} for name in BUILT_IN} | {"writer": {"approvers": ["bob"]}}
    async with api(link, tmp_path, endpoint, worker(), specialists=sections) as web:
        yield web


async def test_only_the_owner_talks_to_a_goal_and_only_while_it_is_open(web, endpoint):
    path = f"/goals/{(await finished(web.ann, one_task(ask=True)))['id']}"

    async def codes(client, *posts):
        return [(await client.post(path + route, json=body)).status_code for route, body in posts]

    answer, tell = ("/answer", {"answer": "2025"}), ("/tell", {"message": "Be brief"})
    assert (await web.bob.get("/questions")).json() == {"questions": []}
    assert await codes(web.bob, answer, tell) == [404, 404]
    blank, long = ("/answer", {"answer": " "}), ("/tell", {"message": "x" * 10_001})
    assert await codes(web.ann, blank, long, ("/approve", {})) == [400, 400, 409]

    secret = ("/tell", {"message": f"Sign in with {TOKENS['ann']}"})
    assert await codes(web.ann, tell, secret) == [202, 202]
    assert (await web.ann.get(path)).json()["status"] == "paused"
    assert await codes(web.ann, answer) == [202]
    goal = await finished(web.ann, path.rpartition("/")[2])

    assert (goal["status"], goal["answer"], goal["may_revise"]) == ("done", "Brief.", True)
    assert [said["question"] for said in goal["conversation"]] == [None, None, "Which year?"]
    assert TOKENS["ann"] not in str(goal) + endpoint.requests[-1].text
    assert await codes(web.ann, answer, tell) == [409, 409]
    trail = (await web.admin.get("/audit")).json()["entries"]
    assert {"asked", "told", "answered"} <= {entry["action"] for entry in trail}
    assert "Be brief" not in str(trail) and "Which year" not in str(trail)


async def test_python_answers_tells_and_runs_a_goal_again(web, endpoint):
    async with gavel.connect(web.url, token=TOKENS["ann"]) as client:
        goal = await client.submit(**GOAL)
        assert (await goal.result()).questions[0].choices == ["2024", "2025"]
        await goal.tell("Be brief")
        await goal.answer("2025")
        assert (await goal.result()).answer == "Brief."
        with pytest.raises(gavel.InputError, match="has ended"):
            await goal.tell("More")
        with pytest.raises(gavel.InputError, match="Name the task"):
            await goal.fork(do="Else.")
        again = await (await goal.fork()).result()

    assert (again.status, again.answer, len(endpoint.requests)) == ("done", "Brief.", 3)


async def test_an_assistant_answers_tells_and_revises(web, endpoint):
    async with over_http(web.url, "ann") as ann:
        paused = await ann("submit_goal", **GOAL)
        id = paused["id"]
        assert paused["questions"][0]["kind"] == "ask" and "`answer`" in paused["next"]
        assert "asks for words" in await ann.refused("answer_question", id=id, approve=True)
        await ann("tell_goal", id=id, message="Be brief")
        await ann("answer_question", id=id, answer="2025")
        assert (await ann("goal_result", id=id))["answer"] == "Brief."
        assert "has ended" in await ann.refused("tell_goal", id=id, message="More")
        revised = await ann("submit_goal", **GOAL | {"goal": "In German."}, from_goal=id)

    assert revised["answer"] == "Brief." and "Request 1: Greet." in endpoint.requests[-1].text
