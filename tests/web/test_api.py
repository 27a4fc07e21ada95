"""The HTTP API in front of real nodes, used as its clients use it."""

import asyncio
import json
import threading

import pytest

from gavel import Specialist, connect, tool
from gavel.agents.memory.store import remember
from gavel.agents.runtime import notes
from gavel.blackboard.kernel import Kernel
from gavel.cluster.goals.client import is_tombstone
from gavel.protocols import steps, subjects
from gavel.protocols.board import Dot
from gavel.protocols.config import Config
from gavel.protocols.errors import InputError
from gavel.protocols.product import Finding, Source
from support.api import TOKENS, api, finished, one_task, serving
from support.endpoint import calls
from support.waiting import until

PAGE = "<script>alert(1)</script>"


@tool(approval=True)
def pay(euros: int) -> str:
    """Pay a bill."""
    return "Paid."


CLERK = Specialist(name="clerk", skills=["clerk"], instructions="Work.", tools=[pay])


def message(response, status):
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]


def frames(text):
    blocks = [block for block in text.split("\n\n") if block and not block.startswith(":")]
    return [dict(line.split(": ", 1) for line in block.split("\n")) for block in blocks]


def with_files(client, *names, content=b"text", **more):
    files = [("files", (name, content)) for name in names]
    return client.post("/goals", data={"goal": json.dumps(one_task())}, files=files, **more)


async def test_a_goal_with_files_is_run_followed_and_fetched(link, tmp_path, endpoint):
    def handler(request):
        if request.tool_results:
            return "Copied."
        return calls(
            ("read_file", {"path": 'in/a "é".txt'}),
            ("write_file", {"path": "out/é page.html", "content": PAGE}),
        )

    endpoint.handler = handler
    goal = one_task("Copy.", "clerk", checks=[{"file": "out/é page.html"}])
    files = [("files", ('in/a "é".txt', b"The rent is 950."))]
    section = {"skills": ["clerk"], "instructions": "Work.", "tools": ["read_file", "write_file"]}
    async with api(link, tmp_path, endpoint, specialists={"clerk": section}) as web:
        sent = await web.ann.post("/goals", data={"goal": json.dumps(goal)}, files=files)
        path = sent.headers["location"].removeprefix("/v1")
        events = frames((await web.ann.get(f"{path}/events")).text)
        told = [event for event in events if event["event"] == "event"]
        later = await web.ann.get(f"{path}/events", headers={"last-event-id": told[1]["id"]})
        file = await web.ann.get(f"{path}/files/out/é page.html")
        graph, task, board = [
            (await web.ann.get(f"{path}/{part}")).json() for part in ("tasks", "tasks/a", "board")
        ]
        bidders = (await web.bob.get("/agents")).json()["bidders"]
        fork = await web.ann.post(f"{path}/fork", json={"task": "a", "do": "Copy again."})
        assert (await finished(web.ann, fork.json()["id"]))["parent"] == sent.json()["id"]

    assert json.loads(events[-1]["data"]) == {"status": "done", "reason": None}
    assert frames(later.text) == [*told[2:], events[-1]]
    assert file.text == PAGE
    assert file.headers["content-type"] == "application/octet-stream"
    assert file.headers["content-disposition"].startswith("attachment;")
    assert "sandbox" in file.headers["content-security-policy"]
    (award,) = graph["tasks"][0]["attempts"][0]["awards"]
    assert award["at"] < award["ended_at"]
    assert "Copied." not in json.dumps(graph)
    (full,) = task["attempts"][0]["awards"]
    asked, read, wrote, answered, posted = full["steps"]
    assert (read["name"], wrote["changed"]) == ("read_file", ["out/é page.html"])
    assert "The rent is 950." in read["output"]
    assert "Copy." in asked["input"] and "Copy." not in answered["input"]
    assert asked["spent"]["tokens"] + answered["spent"]["tokens"] == task["spent"]["tokens"] > 0
    assert posted["kind"] == "board"
    assert [bid["won"] for bid in full["bids"]] == [True]
    assert [(r["task"], r["answer"]) for r in board["results"]] == [("a", "Copied.")]
    assert [b["specialist"] for b in bidders if b["attempts"]] == ["clerk"]


async def test_every_route_needs_a_token_and_hides_another_users_goal(link, tmp_path, endpoint):
    endpoint.handler = lambda r: "Paid." if r.tool_results else calls(("pay", {"euros": 5}))
    async with api(link, tmp_path, endpoint, CLERK) as web:
        goal = await finished(web.ann, one_task("Pay.", "clerk"))
        id, absent = goal["id"], "g0000000000"
        schema = (await web.nobody.get(f"{web.url}/openapi.json")).json()
        routes = [(m, p[3:]) for p, ms in schema["paths"].items() for m in ms if p[:3] == "/v1"]
        private = ("tasks", "tasks/a", "board")
        routes += [("get", f"/goals/{{id}}/{part}") for part in private]
        assert len(routes) > 15
        for method, route in routes:
            path = route.format(id=id, name="x")
            for shown in ("", "Bearer wrong", f"Basic {TOKENS['ann']}", f"Bearer {TOKENS['ann']}x"):
                query, headers = {"token": TOKENS["ann"]}, {"authorization": shown}
                refused = await web.nobody.request(method, path, params=query, headers=headers)
                assert "GAVEL_TOKEN" in message(refused, 401)
            if "{id}" in route:
                bodies = {"fork": {}, "answer": {"answer": "a"}, "tell": {"message": "a"}}
                body = bodies.get(route.rpartition("/")[2])
                theirs = await web.bob.request(method, path, json=body)
                unknown = await web.bob.request(method, path.replace(id, absent), json=body)
                assert message(theirs, 404) == message(unknown, 404).replace(absent, id)
        assert id in message(await web.bob.post("/goals", json=one_task(**{"from": id})), 404)
        assert (await web.bob.get("/goals", params={"owner": "ann"})).json()["goals"] == []
        assert [g["owner"] for g in (await web.admin.get("/goals")).json()["goals"]] == ["ann"]
        assert await finished(web.admin, id) == goal

        stale = await web.ann.post(f"/goals/{id}/approve", json={"question": "old"})
        assert goal["questions"][0]["id"] in message(stale, 409)
        assert (await web.ann.post(f"/goals/{id}/approve")).status_code == 202
        assert (await finished(web.ann, id))["answer"] == "Paid."
        assert (await web.ann.delete(f"/goals/{id}")).status_code == 204
        for path in (f"/goals/{id}", f"/goals/{id}/tasks"):
            assert (await web.admin.get(path)).status_code == 404
        assert (await web.admin.get("/goals")).json()["goals"] == []


async def test_a_key_makes_one_goal_under_a_race_between_servers(link, tmp_path, endpoint):
    key = {"idempotency-key": "monday"}
    async with (
        api(link, tmp_path, endpoint) as web,
        serving(link, web.market.config, web.market.environ, host="127.0.0.1", port=0) as other,
    ):
        sends = [
            web.ann.post(f"{url}/v1/goals", json=one_task(do), headers=key)
            for do in ("One.", "Two.")
            for url in (web.url, other, web.url, other)
        ]
        replies = await asyncio.gather(*sends)
        accepted = [reply.is_success for reply in replies]
        assert accepted in ([True] * 4 + [False] * 4, [False] * 4 + [True] * 4)
        assert {reply.status_code for reply in replies if not reply.is_success} == {409}
        (id,) = {reply.json()["id"] for reply in replies if reply.is_success}
        await finished(web.ann, id)
        same = one_task("One." if accepted[0] else "Two.")
        again = await web.ann.post("/goals", json=same, headers=key)
        assert (again.status_code, again.json()["status"]) == (200, "done")
        assert len(endpoint.requests) == 1

        bobs = await with_files(web.bob, "a.txt", headers=key)
        assert (bobs.status_code, bobs.json()["owner"]) == (201, "bob")
        assert (await with_files(web.bob, "a.txt", headers=key)).status_code == 200
        changed = await with_files(web.bob, "a.txt", content=b"other", headers=key)
        assert "different request" in message(changed, 409)

        fork, key = f"/goals/{id}/fork", {"idempotency-key": "tuesday"}
        forks = [await web.ann.post(fork, json={"task": "a"}, headers=key) for _ in range(2)]
        assert [reply.status_code for reply in forks] == [201, 200]
        assert forks[0].json()["id"] == forks[1].json()["id"] != id
        changed = await web.ann.post(fork, json={"task": "a", "do": "Three."}, headers=key)
        assert "different request" in message(changed, 409)


async def test_mistakes_are_refused_at_once_and_leave_nothing(
    link, tmp_path, endpoint, monkeypatch
):
    (tmp_path / "index.html").write_text("<title>Gavel</title>")
    monkeypatch.setattr("gavel.web.app._PAGE", tmp_path)
    as_json = {"content-type": "application/json"}
    async with api(link, tmp_path, endpoint, server={"max_body_mb": 0.1}) as web:
        for goal, said in [
            (one_task(inputs=[str(tmp_path)]), "no path on the server"),
            (one_task(skill="writ"), "did you mean 'write'"),
            (one_task(budget={"usd": 1}), "no known price"),
            (one_task(checks=[{"file": "../x"}]), "relative path"),
            (one_task(checks=[{"schema": {"maximum": 10**30}}]), "64 bits"),
            (
                one_task(checks=[{"schema": json.loads('{"not":' * 300 + "{}" + "}" * 300)}]),
                "nested",
            ),
            (one_task(checks=[{"matches": "a{99999999999}"}]), "regular expression"),
            (one_task(checks=[{"matches": "(" * 3000 + ")" * 3000}]), "regular expression"),
            (one_task(checks=[{"schema": {"pattern": "a{99999999999}"}}]), "regular expression"),
            (one_task(checks=[{"schema": {"$id": "http://[", "$ref": "a"}}]), "be followed"),
            (one_task(checks=[{"schema": {"allOf": [{}], "$ref": "#/allOf/x"}}]), "$ref"),
            (one_task(budgte={}), "Did you mean 'budget'"),
            (
                {"goal": "x", "tasks": [{"id": "a", "skill": "write", "do": "x", "needs": ["a"]}]},
                "cycle",
            ),
            ({"goal": "\ud800"}, "Unicode"),
            ([], "named fields"),
        ]:
            sent = await web.ann.post("/goals", content=json.dumps(goal), headers=as_json)
            assert said in message(sent, 400)
        for names in (["../a"], ["/a"], ["a/./b"], ["a", "a"], ["a", "a/b"], ["x" * 300]):
            assert names[0][:50] in message(await with_files(web.ann, *names), 400)
        form = web.ann.build_request("POST", "/goals", data={"goal": "x"}, files={"files": b"text"})
        as_form = {"content-type": form.headers["content-type"]}
        cut = await web.ann.post("/goals", content=form.read()[:-20], headers=as_form)
        assert "closing boundary" in message(cut, 400)
        assert "JSON" in message(await web.ann.post("/goals", content="{", headers=as_json), 400)
        assert "application/json" in message(await web.ann.post("/goals", content="x"), 415)
        assert "limit" in message(await web.ann.get("/goals?limit=0"), 400)
        assert "openapi" in message(await web.ann.get("/nothing"), 404)
        assert "max_body_mb" in message(await with_files(web.ann, "a", content=b"x" * 2**17), 413)

        async def chunked():
            for _ in range(2):
                yield b" " * 2**16

        for path in ("/goals", "/memory/forget"):
            assert "0.1 MiB" in message(
                await web.ann.post(path, content=chunked(), headers=as_json), 413
            )
        assert (await web.admin.get("/goals")).json()["goals"] == []

        page = await web.nobody.get(web.url)
        assert "script-src 'self';" in page.headers["content-security-policy"]
        for path, status in {"": 200, "healthz": 200, "readyz": 200, "docs": 404}.items():
            assert (await web.nobody.get(f"{web.url}/{path}")).status_code == status


async def test_a_running_goal_is_live_holds_its_place_and_can_be_steered(
    link, tmp_path, endpoint, monkeypatch
):
    monkeypatch.setattr("gavel.web.routes.events._KEEP_ALIVE_SECONDS", 0.01)
    monkeypatch.setattr("gavel.web.routes.events._LOOK_SECONDS", 0.05)
    watching, release = threading.Event(), threading.Event()

    def handler(request):
        if "post_note" in request.tools and not request.tool_results:
            watching.wait(30)
            price = "5" if "First." in request.text else "6"
            return calls(("post_note", {"topic": "price", "text": price}))
        release.wait(30)
        return "Done."

    endpoint.handler = handler
    goal = one_task()
    goal["tasks"] = [{"id": do, "skill": "clerk", "do": do} for do in ("First.", "Second.")]
    async with api(link, tmp_path, endpoint, CLERK, server={"max_queued_goals": 1}) as web:
        replies = await asyncio.gather(*(web.ann.post("/goals", json=goal) for _ in range(3)))
        assert sorted(reply.status_code for reply in replies) == [201, 429, 429]
        (path,) = (f"/goals/{reply.json()['id']}" for reply in replies if reply.is_success)
        async with web.ann.stream("GET", f"{path}/events") as events:
            async for line in events.aiter_lines():
                if line == ": ping" and len(endpoint.requests) == 2:
                    watching.set()
                if line == "event: activity" and watching.is_set():
                    break
        assert "still running" in message(await web.ann.delete(path), 409)
        await web.ann.post(f"{path}/pause")
        assert (await web.ann.get(f"{path}?wait=30")).json()["status"] == "paused"
        release.set()
        await web.ann.post(f"{path}/resume", json={"budget": {"tokens": 50_000}})
        result = (await web.ann.get(f"{path}?wait=30")).json()
        assert (result["status"], result["budget"]["tokens"]) == ("done", 50_000)
        me = (await web.ann.get("/me")).json()
        assert (result["budget"]["usd"], me["default_budget"]["usd"]) == (None, None)


async def test_a_user_who_fills_their_queue_and_watchers_holds_up_no_other(
    link, tmp_path, endpoint, monkeypatch
):
    monkeypatch.setattr("gavel.web.context.MAX_WATCHERS_PER_USER", 1)
    release = threading.Event()
    endpoint.handler = lambda request: release.wait(30) and "Done."
    async with api(link, tmp_path, endpoint, server={"max_queued_goals": 1}) as web:
        anns, bobs = [
            f"/goals/{(await user.post('/goals', json=one_task())).json()['id']}"
            for user in (web.ann, web.bob)
        ]
        assert "queued goals" in message(await web.ann.post("/goals", json=one_task()), 429)

        async def may_wait(user, path):
            return (await user.get(f"{path}?wait=0.001")).is_success

        async def is_refused():
            return not await may_wait(web.ann, anns)

        async def wait_long():
            while not (await web.ann.get(f"{anns}?wait=600")).is_success:
                pass

        waiting = asyncio.create_task(wait_long())
        await until(is_refused)
        assert "waiting requests" in message(await web.ann.get(f"{anns}/events"), 429)
        assert await may_wait(web.bob, bobs)
        waiting.cancel()
        await until(lambda: may_wait(web.ann, anns), 20)
        release.set()


async def test_a_damaged_goal_is_named_and_can_be_deleted(link, tmp_path, endpoint, monkeypatch):
    await link.journal.append(subjects.events("g1"), b"noise", after=None)
    async with api(link, tmp_path, endpoint) as web:
        id = (await finished(web.ann, one_task()))["id"]
        monkeypatch.setattr("gavel.protocols.limits.AWARD_EXPIRY_SECONDS", 0)
        await link.journal.append(subjects.events(id), b"noise", after=None)
        for part in ("", "/tasks", "/tasks/a", "/board"):
            assert f"gavel delete {id}" in message(await web.ann.get(f"/goals/{id}{part}"), 409)
            assert "no goal" in message(await web.bob.get(f"/goals/{id}{part}"), 404)
        for path in (f"/goals/{id}", "/goals/g1"):
            assert message(await web.bob.get(path), 404) == message(await web.bob.delete(path), 404)
        for name, owner in ((id, "ann"), ("g1", "admin")):
            async with connect(web.url, token=TOKENS[owner]) as client:
                await client.goal(name).delete()

        left = await link.journal.read(subjects.events(subjects.ANY))
        assert [is_tombstone(stored) for stored in left] == [True, True]
        assert message(await web.admin.delete(f"/goals/{id}"), 404)
        assert (await web.admin.get("/goals")).json()["goals"] == []


async def test_the_board_shows_both_sides_of_a_conflict(link, tmp_path, endpoint):
    async with api(link, tmp_path, endpoint) as web:
        id = (await finished(web.ann, one_task()))["id"]
        for award, price in (("a8", "5"), ("a9", "6")):
            writes = [*notes.writes("a", price, "price"), *notes.writes("a", "Seen.", "")]
            writes += notes.writes(award, "Alder", "seller")
            posted = steps.Posted(delta=Kernel().draft(Dot(award, 1), writes))
            body = steps.ENTRIES.encode((posted,))
            await link.journal.append(subjects.steps(id, award), body, after=0)
        board = (await web.ann.get(f"/goals/{id}/board")).json()
    topic, agreed = sorted(board["topics"], key=lambda topic: topic["name"])
    assert (agreed["conflict"], len(agreed["values"])) == (False, 2)
    assert (topic["name"], topic["conflict"], len(board["notes"])) == ("price", True, 2)
    assert [value["text"][0] for value in topic["values"]] == ["5", "6"]


async def test_no_space_reaches_another_users_memory(link, tmp_path, endpoint):
    secret = Finding(claim="The rent is 950.", source=Source(origin="lease", text="Rent: 950."))
    async with api(link, tmp_path, endpoint) as web:

        async def claims(client, **query):
            found = (await client.get("/memory", params=query)).json()["findings"]
            return [finding["claim"] for finding in found]

        for space in ("ann", "ann/flat"):
            await remember(link.journal, web.market.config.memory, space, [secret], "g1", 0)
        assert await claims(web.ann, q="rent") == await claims(web.ann, space="flat") != []
        assert await claims(web.admin, owner="ann", space="flat") == [secret.claim]
        for space in ("ann", "ann/flat", "../ann"):
            assert await claims(web.bob, space=space) == []
            await web.bob.post("/memory/forget", params={"space": space}, json={"everything": True})
        assert "admin" in message(await web.bob.get("/memory?owner=ann"), 403)

        goal = await finished(web.bob, one_task(space="ann"))
        forks = [
            (await user.post(f"/goals/{goal['id']}/fork", json={"task": "a"})).json()
            for user in (web.bob, web.admin)
        ]
        spaces = [(await web.market.state(g["id"])).spec.space for g in (goal, *forks)]
        assert spaces == ["bob/ann", "bob/ann", None]
        forgotten = await web.ann.post("/memory/forget", json={"goal": "g1"})
        assert (forgotten.json()["forgotten"], await claims(web.ann, q="rent")) == (1, [])


@pytest.mark.parametrize(
    ("environ", "users", "said"),
    [
        ({}, {}, "set GAVEL_TOKEN"),
        ({"GAVEL_TOKEN": "short"}, {}, "16 to"),
        ({"GAVEL_TOKEN": "x" * 16}, {"ann": {"token_env": "ANN"}}, "set ANN"),
        ({"GAVEL_TOKEN": "x" * 16, "ANN": "x" * 16}, {"ann": {"token_env": "ANN"}}, "same token"),
    ],
)
async def test_the_server_does_not_start_without_sound_tokens(link, environ, users, said):
    config = Config.model_validate({"users": users})
    with pytest.raises(InputError, match=said):
        async with serving(link, config, environ, host="127.0.0.1", port=0):
            pass
