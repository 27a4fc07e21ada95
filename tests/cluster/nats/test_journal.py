import asyncio
import random
from contextlib import aclosing

import pytest

from gavel.cluster.nats.connection import connect
from gavel.cluster.nats.cursor import Cursor
from gavel.cluster.nats.streams import Stream
from gavel.protocols import subjects
from gavel.protocols.errors import FencedError
from gavel.protocols.limits import MAX_INLINE_BYTES
from support.nats import Relay, stream_info, until_state

LOG = subjects.steps("g", "a")
ONLY_THE_MARKER = 1
LARGE = random.Random(0).randbytes(3 * MAX_INLINE_BYTES + 1)


async def bodies(link, subject, **options):
    return [stored.body for stored in await link.journal.read(subject, **options)]


@pytest.mark.parametrize("subject", [LOG, subjects.LEASE, subjects.summary("g")])
async def test_one_of_many_rivals_passes_the_fence(link, subject):
    after = 0
    for _ in range(2):
        tries = [link.journal.append(subject, bytes([n]), after=after) for n in range(10)]
        outcomes = await asyncio.gather(*tries, return_exceptions=True)
        [after] = [each for each in outcomes if not isinstance(each, FencedError)]
        assert await link.journal.last(subject) == (subject, after, bytes([outcomes.index(after)]))
    assert len(await link.journal.read(subject)) == (2 if subject == LOG else 1)


@pytest.mark.parametrize("count", [0, 1, 8, 9, 209, 700])
async def test_read_gives_all_that_matches_in_order(link, nats_server, count):
    written = []
    for n in range(count):
        subject, body = subjects.steps("g", str(n % 3)), str(n).encode()
        written.append((subject, await link.journal.append(subject, body, after=None), body))
        await link.journal.append(subjects.steps("other", "0"), b"", after=None)
    everything = subjects.steps("g", subjects.ANY)
    assert await link.journal.read(everything) == written
    assert await link.journal.read(subjects.steps("g", "1")) == written[1::3]
    if written:
        assert await link.journal.read(everything, after=written[0][1]) == written[1:]
        assert await link.journal.last(everything) == written[-1]
    await until_state(nats_server.access, "GAVEL_STEPS", consumer_count=0)


async def test_follow_gives_the_old_then_the_new_and_leaves_no_consumer(link, nats_server):
    first = await link.journal.append(LOG, b"skipped", after=0)
    await link.journal.append(LOG, b"old", after=first)
    async with aclosing(link.journal.follow(LOG, after=first)) as records:
        assert (await anext(records)).body == b"old"
        waiting = asyncio.ensure_future(anext(records))
        await asyncio.sleep(1.2)
        await link.journal.append(LOG, LARGE, after=None)
        assert (await waiting).body == LARGE
    await until_state(nats_server.access, "GAVEL_STEPS", consumer_count=0)


async def test_purge_takes_large_bodies_with_their_records_only(link, nats_server):
    other = subjects.steps("other", "a")
    await link.journal.append(other, b"kept", after=0)
    first = await link.journal.append(LOG, LARGE, after=0)
    await link.journal.append(LOG, LARGE[::-1], after=first)
    await link.journal.purge(LOG, through=0)
    assert await bodies(link, LOG) == [LARGE, LARGE[::-1]]
    await link.journal.purge(LOG, through=first)
    assert await bodies(link, LOG) == [LARGE[::-1]]
    await link.journal.purge(subjects.steps("g", subjects.ANY))
    assert await bodies(link, subjects.steps(subjects.ANY, subjects.ANY)) == [b"kept"]
    await until_state(nats_server.access, "GAVEL_BODIES", messages=ONLY_THE_MARKER)
    assert await link.journal.append(LOG, b"empty again", after=0)


async def test_replaced_fenced_and_cancelled_bodies_leave_nothing(link, nats_server):
    seq = await link.journal.append(subjects.RECORD, LARGE, after=0)
    await link.journal.append(subjects.RECORD, b"small", after=seq)
    with pytest.raises(FencedError):
        await link.journal.append(subjects.RECORD, LARGE, after=seq)
    before = (await stream_info(nats_server.access, "GAVEL_BODIES")).state.last_seq
    append = asyncio.create_task(link.journal.append(LOG, LARGE * 60, after=0))
    while (await stream_info(nats_server.access, "GAVEL_BODIES")).state.last_seq < before + 2:
        pass
    assert append.cancel()
    await until_state(nats_server.access, "GAVEL_BODIES", messages=ONLY_THE_MARKER)
    assert await bodies(link, LOG) == []


@pytest.mark.parametrize("after", [0, None])
async def test_a_lost_acknowledgement_is_found_behind_a_later_record(link, nats_server, after):
    async with Relay(nats_server.access) as relay, connect(relay.access, "writer") as writer:
        relay.deaf = True
        append = asyncio.create_task(writer.journal.append(LOG, b"step", after=after))
        while not (step := await link.journal.last(LOG)):
            pass
        await link.journal.append(LOG, b"seal", after=step.seq)
        relay.cut()
        assert await append == step.seq
    assert await bodies(link, LOG) == [b"step", b"seal"]


async def test_a_record_whose_body_is_lost_is_empty_and_not_a_gap(link, nats_server):
    import nats

    await link.journal.append(LOG, LARGE, after=0)
    async with await nats.connect(
        nats_server.access.servers[0], token=nats_server.access.token
    ) as nc:
        await nc.jetstream().purge_stream("GAVEL_BODIES")
    assert await bodies(link, LOG) == [b""]


@pytest.mark.parametrize("through_first", [True, False])
async def test_purging_one_inbox_hides_nothing_in_another_from_a_follower(link, through_first):
    journal, ours, theirs = link.journal, subjects.inbox("ours"), subjects.inbox("theirs")
    first = await journal.append(theirs, b"obeyed", after=None)
    async with aclosing(journal.follow(subjects.inbox(subjects.ANY))) as inbox:
        await anext(inbox)
        # The follower is busy until its request for more has run out.
        await asyncio.sleep(1.2)
        await journal.append(ours, b"submit", after=None)
        await journal.append(theirs, b"resume", after=None)
        await journal.purge(theirs, through=first if through_first else None)
        assert (await asyncio.wait_for(anext(inbox), 20)).body == b"submit"


async def test_a_busy_subject_is_followed_by_one_consumer_without_gap_or_repeat(link, monkeypatch):
    ended_pulls = []

    def as_a_recent_server_would(cursor, message, take=Cursor._on_message):
        if not message.reply:
            ended_pulls.append(message.subject)
            message.headers["Status"] = "404"
        take(cursor, message)

    monkeypatch.setattr(Cursor, "_on_message", as_a_recent_server_would)

    async def write():
        for number in range(500):
            await link.journal.append(LOG, b"%d" % number, after=None)
            await asyncio.sleep(0.001)

    writing = asyncio.create_task(write())
    async with aclosing(link.journal.follow(LOG)) as news:
        assert [int((await anext(news)).body) for _ in range(500)] == list(range(500))
    await writing
    assert len(set(ended_pulls)) <= 1


async def test_a_purge_spares_other_subjects_whatever_the_server_matches(link, monkeypatch):
    inboxes = [subjects.inbox(goal) for goal in "abc"]
    for inbox in inboxes:
        await link.journal.append(inbox, b"submit", after=None)

    async def unfiltered(self, request, get=Stream._get):
        return await get(self, request | {"next_by_subj": subjects.inbox(subjects.ANY)})

    with monkeypatch.context() as patch:
        patch.setattr(Stream, "_get", unfiltered)
        await link.journal.purge(inboxes[1])

    assert [await bodies(link, inbox) for inbox in inboxes] == [[b"submit"], [], [b"submit"]]
