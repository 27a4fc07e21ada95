import pytest

from gavel.blackboard.kernel import Kernel, intact
from gavel.protocols.award import Delivered, result_key
from gavel.protocols.board import Dot, Write
from gavel.protocols.chat import Message, Reply
from gavel.protocols.codec import packed, unpacked
from gavel.protocols.cost import Cost
from gavel.protocols.errors import BadMessageError
from gavel.protocols.product import PRODUCT, Product
from gavel.protocols.steps import ENTRIES, Ended, Posted, Replied, Reserved, Settled, charged

ANSWER = "Zürich, by a nose."


def delivery(said, answer=ANSWER, posted=None):
    dot, product = Dot("a1", 1), Product(answer=answer)
    write = Write("assign", result_key("a1"), PRODUCT.encode(posted or product))
    reply = Reply(message=Message(role="assistant", content=said), cost=Cost(0, 5))
    return (
        Replied(step="1", reply=reply),
        Posted(delta=Kernel().draft(dot, [write])),
        Ended(outcome=Delivered(product=product, dot=dot)),
    )


@pytest.mark.parametrize("said", [ANSWER, f"\n{ANSWER}  ", "Something else.", ""])
def test_a_record_holds_its_answer_once(said):
    body = ENTRIES.encode(delivery(said))
    assert body.count(ANSWER.encode()) == 1
    assert ENTRIES.decode(body) == delivery(said)
    assert intact(ENTRIES.decode(body)[1].delta.entries[0])


@pytest.mark.parametrize(
    "record", [delivery("", ""), delivery(ANSWER, posted=Product(answer="No.")), delivery("")[2:]]
)
def test_a_product_that_no_entry_holds_is_stored_whole(record):
    assert ENTRIES.decode(ENTRIES.encode(record)) == record


def test_a_record_that_has_lost_its_answer_is_damaged():
    replied, posted, ended = unpacked(ENTRIES.encode(delivery(ANSWER)))
    for broken in ([replied, ended], [{"kind": "replied"}, posted, ended], [posted, 7], {"a": 1}):
        with pytest.raises(BadMessageError):
            ENTRIES.decode(packed(broken))


def test_a_settlement_is_of_the_reservation_that_it_names():
    log = [
        Reserved(step="small", worst=Cost(0, 10)),
        Reserved(step="large", worst=Cost(0, 1000)),
        Settled(step="small", cost=Cost(0, 5)),
    ]
    assert charged(log) == (Cost(0, 1005), True)
    assert charged([*log, Settled(step="large", cost=Cost(0, 7))]) == (Cost(0, 12), False)
