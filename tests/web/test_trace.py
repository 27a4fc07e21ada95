"""A goal's trace, as the API gives it."""

import asyncio
import time

import pytest

import gavel
from gavel.protocols import steps
from gavel.protocols.cost import FREE
from gavel.views.steps import steps_of
from support.api import api, finished, one_task
from support.endpoint import calls


async def test_a_trace_says_when_each_call_began_and_how_long_it_took(link, tmp_path, endpoint):
    @gavel.tool(effect="read")
    async def nap() -> str:
        """Rest."""
        await asyncio.sleep(0.2)
        return "Rested."

    clerk = gavel.Specialist(name="clerk", skills=["clerk"], instructions="Work.", tools=[nap])
    endpoint.handler = lambda r: (
        time.sleep(0.1) or ("Done." if r.tool_results else calls(("nap", {})))
    )
    async with api(link, tmp_path, endpoint, clerk) as web:
        path = f"/goals/{(await finished(web.ann, one_task('Rest.', 'clerk')))['id']}/trace"
        trace = (await web.ann.get(path, params={"prompts": False})).json()
        assert "It has: a." in (await web.ann.get(path, params={"task": "b"})).text
    (award,) = trace["tasks"][0]["attempts"][0]["awards"]
    first, tool, last = (step for step in award["steps"] if step["kind"] != "board")
    assert min(first["seconds"], last["seconds"]) >= 0.1 and tool["seconds"] >= 0.2
    moments = [at for s in (first, tool, last) for at in (s["at"], s["at"] + s["seconds"])]
    moments = [award["at"], *moments, award["ended_at"]]
    assert moments == pytest.approx(sorted(moments), abs=0.002, rel=0)
    assert first["prompt"] == []
    assert min(trace["time"]["model"], trace["time"]["tools"]) >= 0.199


def test_steps_that_were_recorded_without_times_show_none():
    log = [
        steps.Reserved(step="1", worst=FREE),
        steps.Settled(step="1", cost=FREE),
        steps.ToolEnded(step="2", tool="nap", arguments="{}", result=steps.ToolResult()),
    ]
    assert [(s.at, s.seconds) for s in steps_of(log, True, steps.Prompts())] == [(None, None)] * 2
