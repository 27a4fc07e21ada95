import asyncio
import time

import msgpack
import pytest
from structlog.testing import capture_logs

from gavel.cluster.nodes.boards import Boards
from gavel.protocols import subjects
from gavel.protocols.board import Dot, Write
from gavel.protocols.errors import UnavailableError
from gavel.protocols.gossip import GOSSIP, Push
from support.boards import damage, digest, is_sound

GOAL = "goal"


class Stage:
    """Holders of one board on the real bus, with step logs that a test can make hang or fail."""

    def __init__(self, bus):
        self.bus = bus
        self.holders, self.timers = {}, []
        self.logged, self.log_reads, self.journal = [], [], "works"
        self.incidents = asyncio.Queue()

    def holder(self, name):
        boards = Boards(name, self.bus, time.time, self.read_deltas, self.report)
        self.holders[name] = boards
        self.timers.append(asyncio.create_task(boards.run()))
        return boards

    async def join(self, names):
        return [
            await self.holder(name).join(GOAL, catch_up=bool(i)) for i, name in enumerate(names)
        ]

    def report(self, goal, incident):
        self.incidents.put_nowait((goal, incident))

    async def read_deltas(self, goal, writer):
        self.log_reads.append((goal, writer))
        if self.journal == "hangs":
            await asyncio.Event().wait()
        if self.journal == "fails":
            raise UnavailableError("no journal")
        return [delta for delta in self.logged if writer in (subjects.ANY, delta.dots[0].writer)]

    def log(self, board, note):
        delta = board.draft(Dot(f"award{len(self.logged)}", 1), [Write("add", "notes", note)])
        self.logged.append(delta)
        return delta

    async def share(self, boards, count):
        for number in range(count):
            boards[0].publish(self.log(boards[0], b"%d" % number))
        for board in boards:
            await board.wait_for([delta.dots[0] for delta in self.logged])
        self.log_reads.clear()

    async def log_read(self):
        while not self.log_reads:
            await asyncio.sleep(0.01)

    async def incident(self):
        goal, incident = await asyncio.wait_for(self.incidents.get(), 20)
        assert goal == GOAL
        return incident


@pytest.fixture
async def stage(link):
    stage = Stage(link.bus)
    yield stage
    for boards in stage.holders.values():
        await boards.leave(GOAL)
    for timer in stage.timers:
        assert timer.cancel(), timer.exception()


async def test_the_deltas_of_one_loop_turn_travel_as_one_message(stage):
    a, b = await stage.join("ab")
    heard = asyncio.Queue()
    await stage.bus.subscribe(subjects.board(GOAL), heard.put_nowait)
    await stage.share([a, b], 3)
    while not isinstance(message := GOSSIP.decode(await heard.get()), Push):
        pass
    assert len(message.entries) == 3
    assert b.read("notes") == [b"0", b"1", b"2"] and digest(a) == digest(b)


async def test_concurrent_joins_share_a_replica_that_has_the_earlier_notes(stage, monkeypatch):
    for module in ("cluster.nodes.boards", "blackboard.replica"):
        monkeypatch.setattr(f"gavel.{module}.CATCH_UP_SECONDS", 60)
    await stage.share(await stage.join("a"), 2)
    late = stage.holder("late")
    joins = [asyncio.create_task(late.join(GOAL, catch_up=True)) for _ in range(3)]
    await asyncio.sleep(0)
    joins[0].cancel()
    first, second = await asyncio.wait_for(asyncio.gather(*joins[1:]), 20)
    assert first is second is late.get(GOAL) and late.goals == [GOAL]
    assert first.read("notes") == [b"0", b"1"]


async def test_a_lone_joiner_stops_waiting_and_has_nothing_to_damage(stage):
    boards = stage.holder("a")
    assert (await boards.join(GOAL, catch_up=True)).read("notes") == []
    assert not damage(boards, GOAL, checkpoint=True)


async def test_a_delta_that_was_never_broadcast_is_fetched_from_a_peer(stage):
    a, b = await stage.join("ab")
    stage.journal = "hangs"
    delta = stage.log(a, b"found in a log")
    a.merge(delta)
    await b.wait_for(delta.dots)
    assert b.read("notes") == [b"found in a log"]


async def test_a_delta_that_no_peer_has_is_read_from_its_writers_log(stage):
    a, b = await stage.join("ab")
    await b.wait_for(stage.log(a, b"the writer died").dots)
    assert b.read("notes") == [b"the writer died"]
    assert stage.log_reads == [(GOAL, "award0")]


@pytest.mark.parametrize("journal", ["hangs", "fails"])
async def test_a_majority_mends_a_replica_and_its_checkpoint_without_the_journal(
    stage, journal, monkeypatch
):
    a, b, c = await stage.join("abc")
    await stage.share([a, b, c], 5)
    stage.journal = journal
    assert damage(stage.holders["a"], GOAL, checkpoint=True)
    assert not is_sound(a)
    with monkeypatch.context() as partition:
        partition.setattr(stage.bus, "publish", lambda subject, body: None)
        a.read("notes")
        await stage.log_read()
    incident = await stage.incident()
    assert (incident.holder, incident.repaired_by, incident.voters) == ("a", "quorum", ("b", "c"))
    assert (incident.rolled_back_to, incident.bad_checkpoints) == (2, 1)
    assert is_sound(a) and digest(a) == digest(b) and a.read("notes") == b.read("notes")


async def test_with_no_majority_the_journal_mends_it_after_a_failed_read(stage):
    a, b = await stage.join("ab")
    await stage.share([a, b], 3)
    stage.journal = "fails"
    damage(stage.holders["a"], GOAL, checkpoint=False)
    assert a.read("notes") == [b"0", b"1"]
    await stage.log_read()
    stage.journal = "works"
    assert (await stage.incident()).repaired_by == "journal"
    assert is_sound(a) and a.read("notes") == [b"0", b"1", b"2"]


async def test_waiting_for_a_damaged_dot_returns_once_it_is_whole(stage):
    a, b, c = await stage.join("abc")
    await stage.share([a, b, c], 1)
    damage(stage.holders["b"], GOAL, checkpoint=True)
    await b.wait_for(stage.logged[0].dots)
    assert b.read("notes") == [b"0"]


async def test_leaving_ends_a_wait(stage):
    (a,) = await stage.join("a")
    waiting = asyncio.create_task(a.wait_for([Dot("nobody", 1)]))
    await asyncio.sleep(0)
    await stage.holders["a"].leave(GOAL)
    with pytest.raises(UnavailableError, match="closed"):
        await waiting
    assert stage.holders["a"].get(GOAL) is None


async def test_messages_that_do_not_decode_are_dropped(stage):
    a, b = await stage.join("ab")
    bad_sender = msgpack.packb([1, {"kind": "hello", "sender": "not.a.token"}])
    bodies = (b"", b"\xc1", msgpack.packb([99, {}]), msgpack.packb([1, {}]), bad_sender)
    with capture_logs() as logs:
        for body in bodies:
            stage.bus.publish(subjects.board(GOAL), body)
        await stage.share([a, b], 1)
    assert b.read("notes") == [b"0"]
    assert {line["event"] for line in logs} == {"board message dropped"}
