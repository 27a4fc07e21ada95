"""What the API keeps between requests is as fresh as the journal, on every server.

Nothing runs the goals here: the tests write what a coordinator would.
"""

import asyncio
import socket
import threading
import time
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import httpx2
import pytest

import gavel
from gavel.client.http import Api
from gavel.cluster.goals.client import Goals
from gavel.cluster.goals.questions import mark_asking
from gavel.coordinator.deliverable import summary
from gavel.protocols import events as ev
from gavel.protocols import subjects
from gavel.protocols.award import Question
from gavel.protocols.commands import Resume, Submit
from gavel.protocols.config import Config
from gavel.protocols.goal import GoalSpec
from gavel.views.events import Event
from gavel.views.live_text import MAX_WAITING_CHARS
from gavel.web.frames import Frames, Reader
from gavel.web.shared_goals import SharedGoals
from support.api import ENVIRON, TOKENS, USERS, one_task, serving
from support.cli import Gavel
from support.waiting import until


class Store:
    def __init__(self, link):
        self.journal, self.goals = link.journal, Goals(link.journal, link.files, time.time)

    async def submit(self, id, owner="ann", **fields):
        submit = Submit(at=time.time(), spec=GoalSpec(**one_task(**fields)), owner=owner)
        await self.goals.command(id, submit)

    async def write(self, id, *events):
        """After obeying what is in the inbox."""
        state, waiting = await self.goals.load(id)
        first = [] if await self.goals.last_change(id) else [ev.Opened(submit=state.submit)]
        if waiting:
            first.append(ev.Commanded(seq=(await self.journal.last(subjects.inbox(id))).seq))
        record = ev.Record(at=time.time(), events=(*first, *events))
        await self.journal.append(subjects.events(id), ev.RECORD.encode(record), after=None)

    async def file(self, id):
        state, _ = await self.goals.load(id)
        body = ev.SUMMARY.encode(summary(state, state.at))
        await self.journal.append(subjects.summary(id), body, after=None)
        await self.journal.purge(subjects.inbox(id))

    async def rest(self, id, status, *events):
        await self.write(id, *events, stopped(status))
        await self.file(id)

    async def resume(self, id):
        await self.goals.command(id, Resume())
        await self.write(id, ev.Resumed(budget=(await self.goals.load(id)).state.budget))


def stopped(status):
    return ev.Stopped(status=status, reason=None)


@pytest.fixture
def store(link):
    return Store(link)


@asynccontextmanager
async def server(link, port=0, **settings):
    models = {"fake": {"base_url": "http://127.0.0.1:1/v1", "model": "fake"}}
    config = Config.model_validate({"users": USERS, "models": models, "server": settings})
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        web = SimpleNamespace(
            url=await enter(serving(link, config, ENVIRON, host="127.0.0.1", port=port))
        )
        for name, token in TOKENS.items():
            options = {"headers": {"authorization": f"Bearer {token}"}, "trust_env": False}
            client = httpx2.AsyncClient(base_url=f"{web.url}/v1", verify=False, **options)
            setattr(web, name, await enter(client))
        yield web


async def listed(client, **query):
    page = (await client.get("/goals", params=query)).json()
    return [f"{goal['id']} {goal['status']}" for goal in page["goals"]]


async def test_lists_follow_what_others_write_and_delete(link, store):
    async with server(link) as web:
        for id, owner in (("b", "bob"), ("a1", "ann"), ("a2", "ann"), ("a3", "ann")):
            await store.submit(id, owner)
        assert (
            await listed(web.bob, limit=1) == await listed(web.admin, owner="bob") == ["b running"]
        )
        assert await listed(web.bob, owner="ann") == await listed(web.ann, status="done") == []

        await store.write("a1", stopped("done"))
        await store.rest("a2", "paused")
        assert await listed(web.ann, status="done") == ["a1 done"]
        assert await listed(web.ann, status="paused") == ["a2 paused"]
        await store.file("a1")
        await store.resume("a2")
        assert await listed(web.ann, status="running") == ["a3 running", "a2 running"]
        assert await store.goals.open_projects() == [""] * 3

        first = (await web.admin.get("/goals?limit=2")).json()
        assert await listed(web.admin, before=first["next"]) == ["a1 done", "b running"]
        for id in ("a1", "a3"):
            assert (await web.ann.get(f"/goals/{id}")).is_success
            await store.goals.delete(id, agents_alive=False)
            if id == "a3":
                # As a full store leaves it.
                await link.journal.purge(subjects.events(id))
            assert (await web.ann.get(f"/goals/{id}")).status_code == 404
        assert await listed(web.admin) == ["a2 running", "b running"]


async def test_a_search_finds_all_its_words_anywhere_in_the_callers_goals(link, store, monkeypatch):
    monkeypatch.setattr("gavel.cluster.goals.directory._SCANNED_AT_ONCE", 2)
    filler = " ".join(f"word{n}" for n in range(1000))
    texts = {
        "g1": "Rent of the Cafe\u0301 in der Straße, \u0130zmir",
        "g2": f"{filler[:400]} café rent",
        "g3": f"{filler} CAFÉ rent",
        "g4": "Is 50% of a.* <b>rent</b>?",
    }
    for id, text in texts.items():
        await store.submit(id, goal=text)
        await store.rest(id, "failed" if id == "g1" else "done")
    await store.submit("g5", "bob", goal=f"{filler} café rent")
    for n in range(5):
        await store.submit(f"other{n}")
    async with server(link) as web:

        async def found(q, client=web.ann, **query):
            return [each.split()[0] for each in await listed(client, q=q, **query)]

        for _ in ("read", "remembered"):
            assert await found(" \uff32ENT  café") == ["g3", "g2", "g1"]
        assert await found("STRASSE izmir") == await found("G1 rent") == ["g1"]
        assert await found("rent", status="failed") == ["g1"]
        assert await found("a.* 50% <b>") == await found(".*") == ["g4"]
        assert await found("rent tea") == await found("rent", owner="bob") == []
        assert await found("rent", web.bob) == await found("rent", web.admin, owner="bob") == ["g5"]
        assert await found(" ") == await found("")
        first = (await web.ann.get("/goals", params={"q": "café", "limit": 2})).json()
        assert await found("café", before=first["next"]) == ["g1"]
        await store.goals.delete("g2", agents_alive=False)
        assert await found("café") == ["g3", "g1"]
        assert (await web.ann.get("/goals", params={"q": "x" * 501})).status_code == 400


async def test_a_request_reads_nothing_of_the_goals_that_it_is_not_about(link, store, monkeypatch):
    await store.submit("own", "bob")
    for n in range(20):
        await store.submit(f"other{n}")
    await store.rest("other0", "paused", ev.Asked(question=Question(key="q", why="plan", text="?")))
    await mark_asking(link.journal, "other0")
    touched, read = [], link.journal.read

    async def noted(subject, *, after=0, **more):
        records = await read(subject, after=after, **more)
        touched.extend([subject, *(r.subject for r in records if "pending" not in r.subject)])
        return records

    async with server(link, max_queued_goals=5) as web:
        assert len((await web.ann.get("/questions")).json()["questions"]) == 1
        monkeypatch.setattr(link.journal, "read", noted)
        assert await listed(web.bob) == ["own running"]
        assert len((await web.ann.get("/questions")).json()["questions"]) == 1
        assert (await web.bob.post("/goals", json=one_task())).status_code == 201
        assert (await web.ann.post("/goals", json=one_task())).status_code == 429
        assert touched
        assert not [subject for subject in touched if "other" in subject]

        assert (await web.ann.post("/goals/other0/approve")).status_code == 202
        assert (await web.ann.get("/questions")).json()["questions"] == []


async def test_status_shows_the_priority_and_what_a_goal_waits_for(link, store, tmp_path):
    await store.submit("g", priority=7)
    await store.write("g", ev.Queued(reason="Waiting for a free slot."))
    command = Gavel(tmp_path, GAVEL_TOKEN=TOKENS["ann"])
    async with server(link) as web:
        asked = (asyncio.to_thread(command, "status", *id, "--url", web.url) for id in ([], ["g"]))
        every, one = await asyncio.gather(*asked)
    assert every.out.rstrip().endswith("Waiting for a free slot.")
    assert "Waiting for a free slot." in one.out
    assert "Priority: 7" in one.out


async def test_a_store_that_lost_its_last_records_is_read_anew(link, store, monkeypatch):
    async with server(link) as web:
        await store.submit("old")
        assert await listed(web.ann) == ["old running"]
        await store.submit("new")
        read, seen = link.journal.read, (await link.journal.last(subjects.inbox("new"))).seq

        async def renumbered(subject, *, after=0, **more):
            """As if the new submission had been given a sequence that was used before."""
            return [
                r for r in await read(subject, after=after, **more) if not after or r.seq != seen
            ]

        monkeypatch.setattr(link.journal, "read", renumbered)
        assert await listed(web.ann) == ["old running"]
        link.journal._channel.losses += 1
        assert await listed(web.ann) == ["new running", "old running"]


async def test_a_stream_closes_if_the_store_has_lost_what_it_sent(link, store, monkeypatch):
    monkeypatch.setattr("gavel.web.routes.events._KEEP_ALIVE_SECONDS", 0)
    monkeypatch.setattr("gavel.web.routes.events._LOOK_SECONDS", 0.01)
    await store.submit("g")
    await store.write("g")
    async with (
        server(link) as web,
        web.ann.stream("GET", "/goals/g/events") as stream,
        asyncio.timeout(30),
    ):
        lines = stream.aiter_lines()
        link.journal._channel.losses += 1
        # A lost connection alone does not end it.
        for _ in range(20):
            await anext(lines)
        await link.journal.purge(subjects.events("g"))
        assert "event: end" not in [line async for line in lines]


async def test_a_stream_that_dawdles_loses_no_event_and_ends_with_a_deletion(link, store):
    notices = [ev.Noticed(text=f"{n} {'x' * 3000}") for n in range(500)]
    await store.submit("g")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Or the kernel would take all of a stream off the server's hands.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16_384)
        async with server(link, listener) as web, web.ann.stream("GET", "/goals/g/events") as slow:
            await store.rest("g", "done", *notices)
            async with web.ann.stream("GET", "/goals/g/events") as slower:
                body = await slow.aread()
                await store.goals.delete("g", agents_alive=False)
                rest = await slower.aread()
    assert (body.count(b'"kind":"noticed"'), body.count(b"event: end")) == (500, 1)
    assert body.startswith(rest)
    assert b"499 x" not in rest


def test_live_frames_are_bounded_and_keep_their_place_among_the_events():
    frames = Frames()
    reader = Reader(frames, {"event", "text"}, after=1)
    for number in range(1, 101):
        frames.keep(number, Event(0, "awarded", "a", f"<e{number}>"))
        frames.add(Event(0, "text", "a", f"<t{number}>{'x' * 100_000}"))
    assert sum(len(frame.data) for frame in frames.live.values()) <= MAX_WAITING_CHARS

    body = b"".join(iter(lambda: reader.take(1000), b"")).decode()
    assert [n for n in range(1, 101) if f"<e{n}>" not in body] == [1]
    assert "<t1>" not in body
    assert body.index("<e99>") < body.index("<t99>") < body.index("<e100>") < body.index("<t100>")


async def test_only_so_many_goals_are_kept_but_all_that_are_followed(link, store, monkeypatch):
    monkeypatch.setattr("gavel.web.shared_goals.MAX_KEPT_BYTES", 7000)
    shared, first = SharedGoals(link.bus, link.journal, link.files), {}
    for id in "abcdefgh":
        await store.submit(id)
    async with (await shared.get("a")).followed():
        first = {id: await shared.get(id) for id in "abcdefgh"}
        assert [id for id in "ahb" if await shared.get(id) is first[id]] == ["a", "h"]


async def test_a_client_waits_for_room_says_why_and_can_be_stopped(
    link, store, monkeypatch, capsys
):
    monkeypatch.setattr("gavel.web.context.MAX_WATCHERS_PER_USER", 1)
    monkeypatch.setitem(gavel.web.context.RETRY_LATER, "retry-after", "0")
    monkeypatch.setattr("gavel.client.http._RETRY_SECONDS", 0.02)
    said = []

    def has_said(words):
        said.append(capsys.readouterr().err)
        return words in "".join(said)

    async with (
        server(link, max_queued_goals=2) as web,
        gavel.connect(web.url, token=TOKENS["ann"]) as client,
        asyncio.timeout(30),
    ):

        async def run():
            return await (await client.submit("Greet.", tasks=one_task()["tasks"])).result()

        runs = [asyncio.create_task(run()) for _ in range(5)]
        await until(lambda: has_said("queued goals") and has_said("event streams"))
        assert len(await store.goals.submissions()) == 2
        stopped_one = asyncio.create_task(run())
        await asyncio.sleep(0.1)
        stopped_one.cancel()
        await asyncio.wait([stopped_one])
        while not all(task.done() for task in runs):
            for id in await store.goals.submissions():
                await store.rest(id, "done")
            await asyncio.sleep(0.01)
        assert [task.result().status for task in runs] == ["done"] * 5
        assert len(await listed(web.ann)) == 5
    assert "".join(said).count("Ctrl-C stops") == 2


async def test_a_submission_that_is_cancelled_while_it_is_screened_leaves_no_goal_running(
    link, store, monkeypatch
):
    begun, go_on, screened = threading.Event(), threading.Event(), gavel.web.uploads.screened

    def slowly(*arguments):
        begun.set()
        go_on.wait(10)
        return screened(*arguments)

    async def is_cancelled():
        return [id for id in await store.goals.submissions() if (await load(id)).is_cancelled]

    load = store.goals.load
    monkeypatch.setattr("gavel.web.uploads.screened", slowly)
    monkeypatch.setattr("gavel.client.remote._PAUSE_SECONDS", 0.2)
    async with server(link) as web, gavel.connect(web.url, token=TOKENS["ann"]) as client:
        sending = asyncio.create_task(client.submit("Greet.", tasks=one_task()["tasks"]))
        await until(begun.is_set)
        sending.cancel()
        await asyncio.wait([sending])
        go_on.set()
        await until(is_cancelled)


async def test_a_wait_for_room_uses_up_no_patience_with_outages(monkeypatch):
    monkeypatch.setattr("gavel.client.http.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("gavel.client.http._RETRY_SECONDS", 0.001)
    statuses = iter([503, 429, 503, 200])
    answers = httpx2.MockTransport(
        lambda _: httpx2.Response(next(statuses), headers={"retry-after": "0"})
    )
    async with httpx2.AsyncClient(base_url="http://gavel.invalid", transport=answers) as client:
        assert (await Api("", client, lambda _: None).patiently("POST", "/goals")).is_success


async def test_an_outage_is_told_once_for_all_the_requests_that_meet_it(monkeypatch):
    monkeypatch.setattr("gavel.client.http._RETRY_SECONDS", 0.001)
    statuses, told = iter([503] * 20 + [200] * 20), []
    answers = httpx2.MockTransport(lambda _: httpx2.Response(next(statuses)))
    async with httpx2.AsyncClient(base_url="http://gavel.invalid", transport=answers) as client:
        remote = Api("", client, told.append)
        await asyncio.gather(*(remote.patiently("POST", "/goals") for _ in range(20)))
    assert len(told) == 1
