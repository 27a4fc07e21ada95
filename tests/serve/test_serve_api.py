"""The API across a reload and a stop, and what it says of its readiness."""

import asyncio
from contextlib import AsyncExitStack

import httpx2

from gavel.web.context import Site
from gavel.web.server import Api
from support.api import ENVIRON, TOKENS, one_task
from support.waiting import until


async def test_a_reload_drops_no_request_and_a_stop_says_so(stage, link, quick_leases, monkeypatch):
    monkeypatch.setattr("gavel.web.server._GRACE_SECONDS", 0.1)
    monkeypatch.setattr("gavel.web.readiness._LISTEN_SECONDS", 0.6)
    gate = asyncio.Event()

    async def answer(_):
        await until(gate.is_set)
        return "Hello."

    headers = {"authorization": f"Bearer {TOKENS['admin']}"}
    async with (
        stage(answer, "writer", "coder") as (gavel, _),
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Api(link) as api,
        AsyncExitStack() as listening,
    ):
        await api.switch_to(first := await api.prepare(gavel.config, ENVIRON, Site()))
        http.base_url = await listening.enter_async_context(api.listening("127.0.0.1", 0))

        async def wait_for_new_goal():
            id = (await http.post("/v1/goals", json=one_task())).json()["id"]
            waiting = asyncio.create_task(http.get(f"/v1/goals/{id}?wait=50"))
            await until(lambda: first.state.context._watchers.total())
            return waiting

        waiting = await wait_for_new_goal()
        server = gavel.config.server.model_copy(update={"max_body_mb": 0.001})
        smaller = gavel.config.model_copy(update={"server": server})
        await api.switch_to(await api.prepare(smaller, ENVIRON, Site()))
        assert (await http.post("/v1/goals", json=one_task("a" * 2000))).status_code == 413
        gate.set()
        assert (await waiting).json()["status"] == "done"

        async def readiness_without(kind):
            await gavel.stop(next(name for name in gavel._tasks if name.startswith(kind)))
            ready = await http.get("/readyz")
            return ready.status_code, ready.text

        assert await readiness_without("coder") == (200, "ok, but no agent is running for: coder")
        for kind, missing in (("writer", "agent"), ("coordinator", "coordinator")):
            status, text = await readiness_without(kind)
            assert (status, f"no {missing} is running" in text) == (503, True)

        waiting = await wait_for_new_goal()
        await listening.aclose()
        assert (await waiting).status_code == 503
        assert "stopping" in (await waiting).json()["error"]["message"]
