"""The event streams, between the real server and Gavel's own client."""

import asyncio
import threading

import gavel
from gavel.client.http import open_api
from gavel.web.context import Site
from gavel.web.server import serving
from support.api import TOKENS, api, one_task


async def test_an_event_of_megabytes_arrives_whole(link, tmp_path, endpoint):
    tasks = [{"id": f"t{n}", "skill": "write", "do": "Greet. " * 14_000} for n in range(12)]
    async with api(link, tmp_path, endpoint) as web:
        async with gavel.connect(web.url, token=TOKENS["ann"]) as client:
            goal = await client.submit("Greet.", tasks=tasks)
            await goal.cancel()
        notes = []
        async with open_api(web.url, TOKENS["ann"], notes.append) as own:
            frames = own.frames(f"/goals/{goal.id}/journal/events")
            async with asyncio.timeout(20):
                sizes = [len(data) async for _, data in frames]
    assert (sizes[0] > 2**20, notes) == (True, [])


async def test_a_removed_users_quiet_stream_ends(link, tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr("gavel.web.routes.events._TOKEN_CHECK_SECONDS", 0.05)
    monkeypatch.setattr("fastapi.routing._PING_INTERVAL", 0.2)
    release, file = threading.Event(), tmp_path / "gavel.toml"
    endpoint.handler = lambda request: release.wait(60) and "Hello."
    file.write_text('[users.ann]\ntoken_env = "ANN"\n')
    async with api(link, tmp_path, endpoint) as web:
        config, environ = web.market.config, web.market.environ
        id = (await web.ann.post("/goals", json=one_task())).json()["id"]
        async with (
            serving(link, config, environ, host="127.0.0.1", port=0, site=Site(file)) as url,
            web.ann.stream("GET", f"{url}/v1/goals/{id}/events") as response,
            asyncio.timeout(20),
        ):
            lines = []
            async for line in response.aiter_lines():
                lines.append(line)
                if line == ": ping" and endpoint.requests and "event: event" in lines:
                    file.write_text("")
        release.set()
    assert "event: event" in lines
    assert "event: end" not in lines
