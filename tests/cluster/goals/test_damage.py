"""A record that cannot be read harms only its own goal."""

import time

import nats
import pytest

from gavel.cluster.goals.client import DamagedError, Goals
from gavel.cluster.goals.expiry import expire
from gavel.coordinator.state import GoalState
from gavel.protocols import subjects
from gavel.protocols.commands import Submit
from gavel.protocols.goal import GoalSpec
from gavel.protocols.limits import MAX_INLINE_BYTES
from support.office import Office, submit
from support.track_record import stored_record


@pytest.fixture
async def two(link, tmp_path, endpoint):
    """Finished goals, and a client for which they are two days old."""
    async with Office(endpoint).market(link, tmp_path) as gavel:
        ids = [await submit(gavel) for _ in range(2)]
        for id in ids:
            await gavel.goals.filed(await gavel.state(id))
    return Goals(link.journal, link.files, lambda: time.time() + 2 * 86_400), *ids


async def listed(goals):
    return {entry.id: entry async for entry in goals.summaries()}


async def test_a_bad_summary_is_made_anew_from_the_events(link, two):
    goals, bad, _ = two
    before = await listed(goals)
    await link.journal.append(subjects.summary(bad), b"noise", after=None)

    assert await listed(goals) == before
    await expire(goals, days=1)
    assert await listed(goals) == {}


@pytest.mark.parametrize("harm", ["summary and events", "command", "lost body", "lost events"])
async def test_a_damaged_goal_is_listed_as_such_and_can_be_deleted(link, nats_server, two, harm):
    goals, bad, good = two
    if harm == "summary and events":
        for subject in (subjects.summary(bad), subjects.events(bad)):
            await link.journal.append(subject, b"noise", after=None)
    elif harm == "command":
        await link.journal.append(subjects.inbox(bad), b"noise", after=None)
    elif harm == "lost body":
        await link.journal.append(subjects.inbox(bad), bytes(2 * MAX_INLINE_BYTES), after=None)
        access = nats_server.access
        async with await nats.connect(access.servers[0], token=access.token) as client:
            await client.jetstream().purge_stream("GAVEL_BODIES")
    else:
        await link.journal.append(subjects.summary(bad), b"noise", after=None)
        await link.journal.purge(subjects.events(bad))

    found = await listed(goals)
    assert (found[good].status, found[bad].status) == ("done", "failed")
    assert f"gavel delete {bad}" in found[bad].reason
    assert (await stored_record(goals)).bidders
    with pytest.raises(DamagedError):
        await goals.load(bad)
    if "events" in harm:
        with pytest.raises(DamagedError):
            [event async for event in goals.follow(GoalState(bad))]
    await goals.delete(bad, agents_alive=True)
    assert list(await listed(goals)) == [good]


async def test_a_bad_track_record_stops_neither_standings_nor_deletion(link):
    goals = Goals(link.journal, link.files, time.time)
    await goals.command("g", Submit(at=1, spec=GoalSpec(goal="Wait.")))
    await link.journal.append(subjects.RECORD, b"noise", after=None)

    assert not (await stored_record(goals)).bidders
    await goals.delete("g", agents_alive=False)
    assert await listed(goals) == {}
