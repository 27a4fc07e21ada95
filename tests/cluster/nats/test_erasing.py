"""What is purged or replaced must be gone from the server's files, and the rest must stay."""

import nats
import pytest

from gavel.cluster.nats.connection import connect
from gavel.cluster.nats.streams import Stream
from gavel.protocols import subjects
from gavel.protocols.limits import MAX_INLINE_BYTES
from support.nats import nats_binary, recent_nats_binary, running_server

SECRET, KEPT = b"the rent is 4,410", b"the depot opens at nine"


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def server(tmp_path):
    with running_server(tmp_path) as server:
        yield server


@pytest.mark.parametrize("copies", [1, MAX_INLINE_BYTES // 8])
async def test_purged_and_replaced_records_leave_no_bytes(server, tmp_path, copies):
    kinds = (
        subjects.inbox,
        subjects.events,
        subjects.summary,
        lambda goal: subjects.steps(goal, "a1"),
        lambda goal: subjects.memory("space", goal),
    )
    async with connect(server.access, "test") as link:
        for kind in kinds:
            for goal, body in [("gone", SECRET * copies), ("stays", KEPT)] * 3:
                await link.journal.append(kind(goal), body, after=None)
                blob = await link.files.put(goal, body)
        assert SECRET in on_disk(tmp_path)
        for kind in kinds:
            await link.journal.purge(kind("gone"))
        await link.files.drop("gone")
    assert SECRET not in on_disk(tmp_path)

    server.kill()
    async with connect(server.start(), "test") as link:
        left = [[s.body for s in await link.journal.read(kind(subjects.ANY))] for kind in kinds]
        assert left == [[KEPT] * count for count in (3, 3, 1, 3, 1)]
        assert await link.files.get("stays", blob) == KEPT


async def test_a_stream_that_drops_replaced_records_is_changed_to_keep_them(server, tmp_path):
    async with await nats.connect(server.access.servers[0], token=server.access.token) as client:
        await client.jetstream().add_stream(
            name="GAVEL_SUMMARIES",
            subjects=["gavel.latest.summary.>", "gavel.marker.GAVEL_SUMMARIES"],
            max_msgs_per_subject=1,
            allow_rollup_hdrs=True,
            allow_direct=True,
        )
        await client.jetstream().publish(subjects.summary("other"), KEPT)
        await client.jetstream().publish(subjects.summary("g"), SECRET)
    async with connect(server.access, "test") as link:
        await link.journal.append(subjects.summary("g"), b"later", after=None)
    assert (SECRET in on_disk(tmp_path), KEPT in on_disk(tmp_path)) == (False, True)


@pytest.mark.parametrize("binary", [nats_binary, recent_nats_binary])
@pytest.mark.parametrize("kind", [subjects.inbox, subjects.events, subjects.summary])
async def test_a_kill_during_an_erasure_loses_no_other_record(tmp_path, monkeypatch, binary, kind):
    async def killed_after_erasing(self, what, *request, ask=Stream.ask):
        answer = await ask(self, what, *request)
        if what == "STREAM.MSG.DELETE":
            server.kill()
            raise InterruptedError
        return answer

    with running_server(tmp_path, binary()) as server:
        async with connect(server.access, "test") as link:
            for goal in ("first", "second", "stays", "other", "last"):
                await link.journal.append(kind(goal), goal.encode(), after=None)
        # The stop indexes every append, and the first erasure after a start is indexed at once.
        server.stop()
        async with connect(server.start(), "test") as link:
            await link.journal.purge(kind("other"))
            with monkeypatch.context() as patch, pytest.raises(InterruptedError):
                patch.setattr(Stream, "ask", killed_after_erasing)
                await link.journal.purge(kind("second"))
        async with connect(server.start(), "test") as link:
            await link.journal.purge(kind("first"))
            await link.journal.append(kind("new"), b"new", after=None)
            left = [stored.body for stored in await link.journal.read(kind(subjects.ANY))]
    assert left == [b"stays", b"last", b"new"]


async def test_an_erasure_never_empties_a_stream_and_ends_in_a_write(link, monkeypatch):
    asked = []

    async def noting(self, what, *request, ask=Stream.ask):
        answer = await ask(self, what, *request)
        if what == "STREAM.MSG.DELETE":
            asked.append((await ask(self, "STREAM.INFO", {}))["state"])
        return answer

    monkeypatch.setattr(Stream, "ask", noting)
    await link.journal.append(subjects.inbox("only"), b"submit", after=None)
    await link.journal.purge(subjects.inbox("only"))
    [state] = asked
    assert state["messages"]
    assert await link.journal.append(subjects.inbox("next"), b"", after=0) > state["last_seq"] + 1
