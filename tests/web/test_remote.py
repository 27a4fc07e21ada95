"""The real command and the Python client, aimed at a URL."""

import asyncio
import re
import signal
import socket
import threading
from urllib.parse import urlsplit

import pytest

import gavel
from support.api import TOKENS, api, one_task, serving
from support.cli import Gavel, finished
from support.endpoint import calls
from support.newer_server import newer_server

CLERK = {
    "skills": ["clerk"],
    "instructions": "Work.",
    "tools": ["read_file", "write_file"],
    "approve": ["write_file"],
}
NAME = "a b/é #1?.txt"


def copy(request):
    if not request.tool_results:
        return calls(("read_file", {"path": NAME}))
    if len(request.tool_results) == 1:
        return calls(
            ("write_file", {"path": f"copy of {NAME}", "content": request.tool_results[0]})
        )
    return "Copied."


async def test_the_command_does_the_same_on_a_newer_server(link, tmp_path, endpoint, monkeypatch):
    # The command runs in a process of its own, which would refuse any of these records.
    monkeypatch.setattr("gavel.protocols.codec.FORMAT_VERSION", 99)
    endpoint.handler = copy
    async with (
        api(link, tmp_path, endpoint, specialists={"clerk": CLERK}) as web,
        newer_server(web.url) as newer,
    ):
        command = Gavel(tmp_path / "laptop", GAVEL_TOKEN=TOKENS["ann"], GAVEL_CONFIG="missing")
        command.write(f"in/{NAME}", "The rent is 950.")
        command.write("in/.env", "KEY=1")
        command.write("goal.yaml", one_task("Copy.", "clerk", inputs=["in"]))

        def run(*words, **environ):
            return asyncio.to_thread(command, *words, "--url", newer.url, "--json", environ=environ)

        paused = await run("run", "goal.yaml")
        id = paused.json["id"]
        assert (paused.code, list(paused.json["documents"]["skipped"])) == (3, [".env"])
        assert "a: won by clerk" in paused.err
        assert f"gavel approve {id} --url {newer.url}" in paused.err
        assert (await run("approve", id)).code == 0
        done = await run("result", id, "--out", "out")
        assert (done.code, done.json) == (0, (await web.market.result(id)).model_dump())
        assert "The rent is 950." in (command.folder / "out" / f"copy of {NAME}").read_text()

        newer.renames = {("kind", "board"): "chalk", ("status", "done"): "archived"}
        trace, told, aged, theirs, up = await asyncio.gather(
            run("trace", id),
            asyncio.to_thread(command, "trace", id, "--url", newer.url),
            run("delete", "--older-than", 0),
            run("status", id, GAVEL_TOKEN=TOKENS["bob"]),
            run("up"),
        )
        steps = [
            step for a in trace.json["tasks"][0]["attempts"][0]["awards"] for step in a["steps"]
        ]
        assert [s["name"] for s in steps if s["kind"] == "tool"] == [
            "read_file",
            "write_file",
        ]
        assert re.search(r"\+[\d.]+s tool read_file \([\d.]+ s\)", told.out)
        assert re.search(r"\n  model fake +3 +[\d.]+ s", told.out)
        assert ("chalk" in told.out, aged.json) == (True, {"deleted": []})
        assert (theirs.code, "There is no goal" in theirs.err) == (2, True)
        assert (up.code, "takes no --url" in up.err) == (2, True)
        routes = (await web.nobody.get(f"{web.url}/openapi.json")).json()["paths"]
    public = [
        f"{method.upper()} {route.format(id='[^/]+', name='.+')}"
        for route in routes
        for method in routes[route]
    ]
    assert [r for r in newer.requests if not re.fullmatch("|".join(public), " ".join(r))] == []
    assert not command.home.exists()


async def test_an_interrupted_command_pauses_its_remote_goal(link, tmp_path, endpoint):
    release = threading.Event()
    endpoint.handler = lambda request: release.wait(60) and "Hello."
    async with api(link, tmp_path, endpoint) as web:
        command = Gavel(tmp_path, GAVEL_URL=web.url, GAVEL_TOKEN=TOKENS["ann"])
        process = command.start("run", command.write("goal.yaml", one_task()), "--json")
        while not endpoint.requests and process.poll() is None:
            await asyncio.sleep(0.02)
        process.send_signal(signal.SIGINT)
        ran = await asyncio.to_thread(finished, process)
        assert (ran.code, (await web.market.result(ran.json["id"])).status) == (130, "paused")
        release.set()


async def test_a_client_rides_out_a_restart_of_the_server(link, tmp_path, endpoint, monkeypatch):
    release = threading.Event()
    endpoint.handler = lambda request: release.wait(60) and "Hello."
    monkeypatch.chdir(tmp_path)
    fields = {"tasks": one_task()["tasks"], "strategy": "solo"}
    async with api(link, tmp_path, endpoint) as web:

        def server(port):
            return serving(link, web.market.config, web.market.environ, host="127.0.0.1", port=port)

        first = server(0)
        url = await first.__aenter__()
        async with gavel.connect(url, token=TOKENS["ann"]) as client:
            goal = await client.submit("Greet.", **fields)
            events = goal.events()
            kinds = [(await anext(events)).kind for _ in range(2)]
            await first.__aexit__(None, None, None)
            release.set()
            await web.market.result(goal.id)
            async with server(urlsplit(url).port):
                kinds += [event.kind async for event in events]
                assert kinds == ["opened", "awarded", "finished", "stopped"]
                fork = await goal.fork("a", do="Say it again.")
                assert (await fork.result()).answer == "Hello."
                await goal.delete()
                with pytest.raises(gavel.InputError, match="There is no goal"):
                    await goal.status()
                with pytest.raises(gavel.InputError, match="no known price"):
                    await client.submit("Greet.", budget={"usd": 1})

        link_with_token = f"{web.url}/#token={TOKENS['bob']}"
        result = await asyncio.to_thread(gavel.run, "Greet.", url=link_with_token, **fields)
        assert (await web.bob.get(f"/goals/{result.id}")).json()["answer"] == result.answer
        with pytest.raises(gavel.InputError, match="token is missing or wrong"):
            await asyncio.to_thread(gavel.run, "Greet.", url=web.url, token="wrong")


def test_a_bad_url_is_named_at_once(tmp_path):
    with pytest.raises(gavel.InputError, match="no user or query") as raised:
        gavel.run("Greet.", url="http://127.0.0.1/?token=hunter2")
    assert "hunter2" not in str(raised.value)
    with socket.socket() as closed, pytest.raises(gavel.GavelError, match="does not answer"):
        closed.bind(("127.0.0.1", 0))
        gavel.run("Greet.", url=f"http://127.0.0.1:{closed.getsockname()[1]}", token="x")
