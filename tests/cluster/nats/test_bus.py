import random

from gavel.cluster.nats.bus import _MAX_UNFINISHED, _Fragments
from gavel.cluster.nats.internals import DirectClient
from gavel.protocols import subjects
from support.waiting import until

SUBJECT = subjects.live("g")


async def test_messages_of_any_size_arrive_in_order(link):
    sizes = [0, 1, 2**20 - 4096, 2**20 - 4095, 2**20, 5, 5 * 2**20, *range(1000)]
    sent, received = [random.Random(size).randbytes(size) for size in sizes], []
    await link.bus.subscribe(subjects.live(subjects.ANY), received.append)
    for body in sent:
        link.bus.publish(SUBJECT, body)
    await until(lambda: len(received) == len(sent))
    assert received == sent


async def test_a_subscription_outlives_its_handlers_error_but_not_its_end(link):
    quotients, witness = [], []
    end = await link.bus.subscribe(SUBJECT, lambda body: quotients.append(6 // int(body)))
    await link.bus.subscribe(SUBJECT, witness.append)
    link.bus.publish(SUBJECT, b"0")
    link.bus.publish(SUBJECT, b"2")
    await until(lambda: quotients)
    await end()
    link.bus.publish(SUBJECT, b"3")
    await until(lambda: len(witness) == 3)
    assert quotients == [3]


def test_a_lost_fragment_loses_its_message_only():
    fragments = _Fragments()
    arrivals = [("a 0 3", b"a"), ("b 0 2", b"b"), ("a 2 3", b"a"), ("b 1 2", b"B"), ("c 1 2", b"c")]
    assert [fragments.add(*each) for each in arrivals] == [None, None, None, b"bB", None]


def test_the_oldest_unfinished_message_gives_way():
    fragments = _Fragments()
    for name in range(_MAX_UNFINISHED + 1):
        fragments.add(f"{name} 0 2", b"x")
    assert fragments.add("0 1 2", b"y") is None
    assert fragments.add("1 1 2", b"y") == b"xy"


async def test_messages_are_read_wherever_the_stream_is_cut():
    wire = (
        b"PING\r\nMSG a 1 6\r\nPING\r\n\r\nMSG gone 2 1\r\nx\r\nMSG b 1 back 0\r\n\r\n"
        b"HMSG c 1 back 22 24\r\nNATS/1.0\r\nKey: a:b\r\n\r\nhi\r\n"
        b"HMSG d 1 24 24\r\nNATS/1.0 408 Timeout\r\n\r\n\r\n-ERR 'Stale Connection'\r\n"
    )
    for size in range(1, len(wire) + 1):
        client, messages, others = DirectClient(), [], []
        client._handlers[1] = messages.append
        for start in range(0, len(wire), size):
            client._receive(others.append, wire[start : start + size])
        assert others == [b"PING\r\n", b"-ERR 'Stale Connection'\r\n"]
        assert [(m.subject, m.reply, m.data, m.headers) for m in messages] == [
            ("a", "", b"PING\r\n", None),
            ("b", "back", b"", None),
            ("c", "back", b"hi", {"Key": "a:b"}),
            ("d", "", b"", {"Status": "408"}),
        ]
