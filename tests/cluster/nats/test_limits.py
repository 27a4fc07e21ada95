"""The limits of a server, a cluster and an account."""

import asyncio
import json
import random
import time
from contextlib import aclosing, contextmanager, suppress

import pytest

from gavel.cluster.embedded.nats_server import NatsCluster, NatsServer
from gavel.cluster.goals.client import Goals
from gavel.cluster.nats.connection import connect
from gavel.protocols import subjects
from gavel.protocols.commands import Submit
from gavel.protocols.errors import InputError, StorageFullError, UnavailableError
from gavel.protocols.events import RECORD, Noticed, Opened, Record, Stopped
from gavel.protocols.goal import GoalSpec
from support.nats import (
    nats_binary,
    recent_nats_binary,
    running_cluster,
    running_server,
    stream_info,
)

MIB = 2**20
NOISE = random.Random(0)


@contextmanager
def account(folder, **limits):
    class Server(NatsServer):
        def _config(self):
            config = json.loads(super()._config())
            del config["authorization"]
            team = {"jetstream": limits, "users": [{"user": "me", "password": "secret"}]}
            return json.dumps(config | {"accounts": {"team": team}}, indent=2)

    server = Server(recent_nats_binary(), folder)
    try:
        yield server.start().model_copy(update={"token": None, "user": "me", "password": "secret"})
    finally:
        server.kill()


async def fill(link, id):
    """With one cancelled goal, until not even the smallest record has room."""

    def record(*events):
        return RECORD.encode(Record(at=1, events=events))

    opened = Opened(submit=Submit(at=1, spec=GoalSpec(goal="Fill it.")))
    first = record(opened, Stopped(status="cancelled", reason=None))
    await link.journal.append(subjects.events(id), first, after=0)
    writes = (
        lambda size: link.files.put(id, NOISE.randbytes(size)),
        lambda size: link.journal.append(subjects.steps(id, "a1"), bytes(size), after=None),
        lambda size: link.journal.append(
            subjects.events(id), record(Noticed(text="x" * size)), after=None
        ),
    )
    for write in writes:
        for size in (200_000, 10_000, 500, 8):
            with suppress(StorageFullError):
                while True:
                    await write(size)


async def deleting_makes_room(link, id):
    goals = Goals(link.journal, link.files, time.time)
    with pytest.raises(StorageFullError, match="gavel delete"):
        await link.files.put("new", bytes(200_000))
    assert (await goals.load(id)).state.status == "cancelled"

    await goals.delete(id, agents_alive=True)

    with pytest.raises(InputError, match="no goal"):
        await goals.load(id)
    assert await link.files.get("new", await link.files.put("new", b"room")) == b"room"
    for subject in (subjects.events("new"), subjects.steps("new", "a1")):
        assert await link.journal.append(subject, bytes(50_000), after=0)


async def test_a_full_cluster_can_be_read_and_emptied_also_after_a_restart(tmp_path):
    with running_cluster(tmp_path, max_store_bytes=6 * MIB) as cluster:
        async with connect(cluster.start(), "test", patience_seconds=30) as link:
            await fill(link, "g")
        await asyncio.gather(*(asyncio.to_thread(node.stop) for node in cluster.nodes))
        async with connect(cluster.start(), "test", patience_seconds=30) as link:
            await deleting_makes_room(link, "g")


async def test_a_goal_can_be_deleted_from_a_full_server(tmp_path):
    with running_server(tmp_path, max_store_bytes=2 * MIB) as server:
        async with connect(server.access, "test", patience_seconds=5) as link:
            await fill(link, "g")
            await deleting_makes_room(link, "g")


@pytest.mark.parametrize(
    "limits",
    [{}, {"max_bytes_required": True}, {"max_bytes_required": True, "disk_max_stream_bytes": MIB}],
)
async def test_a_goal_can_be_deleted_from_a_full_account(tmp_path, limits):
    with account(tmp_path, max_file=4 * MIB, **limits) as access:
        async with connect(access, "test", patience_seconds=5) as link:
            await fill(link, "g")
            await deleting_makes_room(link, "g")


async def test_a_chosen_size_applies_to_old_streams_and_drops_nothing(tmp_path):
    def sized(mib):
        return connect(server.access.model_copy(update={"store_gb": mib / 1024}), "test")

    content = NOISE.randbytes(2 * MIB)
    with running_server(tmp_path, max_store_bytes=32 * MIB) as server:
        async with connect(server.access, "test") as link:
            blob = await link.files.put("old", content)
        async with sized(2) as link:
            with pytest.raises(StorageFullError, match="store_gb"):
                await link.files.put("new", content)
        async with sized(16) as link:
            await link.files.put("new", content)
        # More than there is must not lock anyone out of what is stored.
        async with sized(1024) as link:
            assert await link.files.get("old", blob) == content
        assert (await stream_info(server.access, "GAVEL_FILES")).config.max_bytes < 16 * MIB


async def test_a_size_that_does_not_fit_and_a_limit_on_streams_are_named(tmp_path):
    with account(tmp_path, max_file=4 * MIB, max_streams=3) as access:
        for fields, fix in (({"store_gb": 1}, "Lower store_gb"), ({}, "max_streams")):
            with pytest.raises(UnavailableError, match=fix):
                async with connect(access.model_copy(update=fields), "test", patience_seconds=1):
                    pass


async def test_logs_are_read_and_followed_past_the_limit_on_consumers(tmp_path):
    log = subjects.events("g")
    with account(tmp_path, max_consumers=1) as access:
        async with connect(access, "test", patience_seconds=1) as link:
            seqs = [await link.journal.append(log, b"", after=None) for _ in range(20)]
            first, second = link.journal.follow(log), link.journal.follow(log, after=seqs[-1])
            async with aclosing(first), aclosing(second):
                await anext(first)
                waiting = asyncio.ensure_future(anext(second))
                assert [stored.seq for stored in await link.journal.read(log)] == seqs
                assert await link.journal.append(log, b"", after=None) == (await waiting).seq


async def test_a_cluster_of_old_servers_is_refused(tmp_path):
    if nats_binary() == recent_nats_binary():
        pytest.skip("This system has no nats-server 2.9.")
    cluster = NatsCluster(nats_binary(), tmp_path)
    try:
        with pytest.raises(UnavailableError, match=r"2\.10 or later"):
            async with connect(cluster.start(), "test"):
                pass
    finally:
        for node in cluster.nodes:
            node.kill()
