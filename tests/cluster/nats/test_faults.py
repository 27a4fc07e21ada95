import asyncio
import random
import shutil
from contextlib import aclosing

import pytest

from gavel.cluster.nats.connection import connect
from gavel.protocols import subjects
from gavel.protocols.errors import FencedError, StorageFullError, UnavailableError
from support.nats import Relay, running_cluster, running_server, stream_info
from support.waiting import until

STEPS = subjects.steps("g", subjects.ANY)


class Load:
    """Fenced and unfenced writers, a follower and file traffic, all at once."""

    def __init__(self, link):
        self.link, self.acknowledged, self.followed, self.stopping = link, [], [], False

    async def __aenter__(self):
        self.follower = asyncio.create_task(self.follow())
        self.workers = asyncio.gather(*map(self.write, range(6)), self.copy_files())
        return self

    async def __aexit__(self, failure, *_):
        self.stopping = True
        try:
            if not failure:
                await asyncio.wait_for(self.workers, 60)
                expected = sorted(self.acknowledged, key=lambda record: record[1])
                assert await self.link.journal.read(STEPS) == expected
                await until(lambda: len(self.followed) >= len(expected))
                assert self.followed == expected
        finally:
            self.workers.cancel()
            self.follower.cancel()
            await asyncio.gather(self.workers, self.follower, return_exceptions=True)

    async def progress(self):
        target = len(self.acknowledged) + 100
        await until(lambda: len(self.followed) > target or self.workers.done(), 90)

    async def write(self, writer):
        subject, seq = subjects.steps("g", str(writer)), 0
        while not self.stopping:
            body = f"{writer} after {seq}".encode()
            seq = await self.link.journal.append(subject, body, after=seq if writer else None)
            self.acknowledged.append((subject, seq, body))
            if writer == 1:
                assert await self.link.journal.last(subject) == (subject, seq, body)

    async def follow(self):
        async with aclosing(self.link.journal.follow(STEPS)) as records:
            async for record in records:
                self.followed.append(record)

    async def copy_files(self):
        chance = random.Random(0)
        while not self.stopping:
            content = chance.randbytes(300_000)
            assert (
                await self.link.files.get("g", await self.link.files.put("g", content)) == content
            )
            await asyncio.sleep(0.02)


async def test_restarts_lose_and_repeat_nothing(tmp_path):
    with running_server(tmp_path) as server:
        async with connect(server.access, "test") as link, Load(link) as load:
            heard = []
            await link.bus.subscribe(subjects.COORDINATOR, heard.append)
            for end in (server.kill, server.stop, server.kill):
                await load.progress()
                await asyncio.to_thread(end)
                link.bus.publish(subjects.COORDINATOR, b"during")
                await asyncio.to_thread(server.start)
            await load.progress()
            link.bus.publish(subjects.COORDINATOR, b"after")
            await until(lambda: heard)
            assert heard == [b"after"]


async def test_a_cluster_that_loses_its_leader_loses_and_repeats_nothing(tmp_path):
    with running_cluster(tmp_path) as cluster:
        access = cluster.start()
        async with connect(access, "test") as link, Load(link) as load:
            await load.progress()
            leader = (await stream_info(access, "GAVEL_STEPS")).cluster.leader
            next(node for node in cluster.nodes if node.name == leader).kill()
            await load.progress()


async def test_in_a_cluster_one_of_several_simultaneous_writes_passes_a_fence(tmp_path):
    log, accepted = subjects.events("g"), []
    with running_cluster(tmp_path) as cluster:
        async with connect(cluster.start(), "test") as link:
            for _ in range(20):
                after = accepted[-1][1] if accepted else 0
                writes = (link.journal.append(log, bytes([n]), after=after) for n in range(3))
                ends = await asyncio.gather(*writes, return_exceptions=True)
                won = [(log, e, bytes([n])) for n, e in enumerate(ends) if isinstance(e, int)]
                assert (len(won), sum(isinstance(e, FencedError) for e in ends)) == (1, 2)
                accepted += won
            assert await link.journal.read(log) == accepted


async def test_the_watchdog_replaces_a_connection_that_has_gone_silent(nats_server, monkeypatch):
    monkeypatch.setattr("gavel.cluster.nats.channel._WATCHDOG_SECONDS", 0.1)
    async with Relay(nats_server.access) as relay, connect(relay.access, "test") as link:
        relay.deaf = True
        await until(lambda: relay.connections > 1)
        assert await link.journal.last(subjects.events("none")) is None


async def test_a_client_runs_out_of_patience_and_can_try_again(tmp_path):
    with running_server(tmp_path) as server:
        async with connect(server.access, "test", patience_seconds=0.5) as link:
            server.kill()
            with pytest.raises(UnavailableError, match=r"did not answer within 0\.5 s"):
                await link.journal.append(subjects.inbox("g"), b"never sent", after=0)
            server.start()
            await asyncio.sleep(0.5)
            assert await link.journal.read(subjects.inbox("g")) == []


async def test_a_full_store_refuses_cleanly_and_works_once_there_is_room(tmp_path):
    log, accepted = subjects.events("g"), []
    with running_server(tmp_path, max_store_bytes=2**21) as server:
        async with connect(server.access, "test") as link:
            await link.files.put("old", bytes(2**20))
            with pytest.raises(StorageFullError, match="gavel delete"):
                for n in range(100):
                    body, after = bytes([n]) * 50_000, accepted[-1][1] if accepted else 0
                    accepted.append((log, await link.journal.append(log, body, after=after), body))
            with pytest.raises(StorageFullError):
                await link.files.put("g", b"more")
            await link.files.drop("old")
            server.kill()
            server.start()
            assert await link.journal.read(log) == accepted
            assert await link.journal.append(log, b"room again", after=accepted[-1][1])


async def test_work_stops_short_of_a_full_disk_but_goals_can_be_deleted(link, monkeypatch):
    log, usage = subjects.steps("g", "a"), shutil.disk_usage(".")
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: usage._replace(free=2**23))
        with pytest.raises(StorageFullError, match="under 16 MiB free"):
            await link.journal.append(log, b"step", after=0)
        await link.journal.append(subjects.inbox("old"), b"delete", after=None)
        await link.files.drop("old")
    assert await link.journal.append(log, b"step", after=0)
