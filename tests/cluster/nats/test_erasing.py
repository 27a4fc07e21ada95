"""What is purged or replaced must be gone from the server's files, and the rest must stay."""

import nats
import pytest

from gavel.cluster.nats.connection import connect
from gavel.protocols import subjects
from gavel.protocols.limits import MAX_INLINE_BYTES
from support.nats import running_server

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
