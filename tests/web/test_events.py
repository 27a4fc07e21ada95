"""The event streams, between the real server and Gavel's own client."""

import asyncio
import json
import threading
from collections import defaultdict

import gavel
from gavel.web.context import Site
from support.api import TOKENS, api, one_task, serving
from support.dictation import dictated
from support.endpoint import in_turn


async def test_an_event_of_megabytes_arrives_whole(link, tmp_path, endpoint):
    skipped = {f"{n}{'x' * 90_000}": "ignored" for n in range(12)}
    async with (
        api(link, tmp_path, endpoint) as web,
        gavel.connect(web.url, token=TOKENS["ann"]) as client,
        asyncio.timeout(30),
    ):
        sent = await web.ann.post("/goals", json=one_task(skipped=skipped))
        result = await client.goal(sent.json()["id"]).result()
    assert result.documents.skipped == skipped


async def test_a_removed_users_quiet_stream_ends(link, tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr("gavel.web.routes.events._LOOK_SECONDS", 0.05)
    monkeypatch.setattr("gavel.web.routes.events._KEEP_ALIVE_SECONDS", 0.2)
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


async def test_words_arrive_redacted_by_call_while_they_are_written(link, tmp_path, endpoint):
    key, long = TOKENS["bob"], "é😀 " * 10_000 + "The end."
    watching, heard = threading.Event(), threading.Event()
    endpoint.handler = in_turn(
        dictated(watching, f"Lost {key[:9]}", breaks=True),
        dictated(f"It is {key[:9]}", heard, f"{key[9:]}. ", long),
    )
    models = {"fake": {"api_key_env": "BOB"}}
    async with (
        api(link, tmp_path, endpoint, models=models) as web,
        gavel.connect(web.url, token=TOKENS["ann"]) as client,
        asyncio.timeout(60),
    ):
        goal = await client.submit("Greet.", strategy="solo", tasks=one_task()["tasks"])
        events = []
        async for event in goal.events(text=True):
            events.append(event)
            if event.kind == "awarded":
                watching.set()
            if event.text == "It is ":
                heard.set()
        plain, answer = [event async for event in goal.events()], (await goal.result()).answer
    calls = defaultdict(str)
    for event in (event for event in events if event.kind == "text"):
        assert (event.task, event.offset) == ("a", len(calls[event.call]))
        assert len(event.text) <= 16_000
        calls[event.call] += event.text
    assert list(calls.values()) == ["Lost ", answer]
    assert answer == f"It is [redacted]. {long}"
    assert [event for event in events if event.kind != "text"] == plain
    assert events[-1].text == "goal done"


async def test_text_is_sent_only_if_asked_for_and_has_no_id(link, tmp_path, endpoint):
    watching = threading.Event()
    endpoint.handler = lambda request: dictated(watching, "Hello.")
    async with api(link, tmp_path, endpoint) as web, asyncio.timeout(60):
        path = f"/goals/{(await web.ann.post('/goals', json=one_task())).json()['id']}/events"
        assert (await web.bob.get(f"{path}?text=true")).status_code == 404
        both_watch = asyncio.Barrier(2)

        async def blocks(query):
            body = ""
            async with web.ann.stream("GET", path + query, headers={"last-event-id": "1"}) as sent:
                async for line in sent.aiter_lines():
                    body += f"{line}\n"
                    if "won by" in line:
                        await both_watch.wait()
                        watching.set()
            return [block for block in body.split("\n\n") if "event: activity" not in block]

        plain, with_text = await asyncio.gather(blocks(""), blocks("?text=true"))
    (text,) = (block for block in with_text if block not in plain)
    name, data = text.split("\n")
    said = json.loads(data.removeprefix("data: "))
    assert (name, said["kind"], said["task"], said["text"]) == (
        "event: text",
        "text",
        "a",
        "Hello.",
    )
    assert [block for block in with_text if block != text] == plain
