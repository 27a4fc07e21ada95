"""A skill that the API's own config lacks is looked for among the live agents."""

import gavel
from gavel.web.context import Context
from support.api import api, one_task


async def test_one_missed_roll_call_refuses_no_goal(link, tmp_path, endpoint, monkeypatch):
    missed, ask = [[]], Context.live_agents

    async def live_agents(context):
        return missed.pop() if missed else await ask(context)

    monkeypatch.setattr(Context, "live_agents", live_agents)
    clerk = gavel.Specialist(name="clerk", skills=["clerk"], instructions="Work.")
    async with api(link, tmp_path, endpoint, clerk) as web:
        response = await web.ann.post("/goals", json=one_task("Rest.", "clerk"))

    assert (response.status_code, missed) == (201, [])
