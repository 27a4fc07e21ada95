from types import SimpleNamespace

from gavel.coordinator.state import GoalState
from gavel.protocols.events import Awarded
from gavel.protocols.messages import WORDS, Words
from gavel.views.live_text import MAX_WAITING_CHARS, Backlog, TextNarrator


def words(award, text, offset=0):
    return WORDS.encode(Words(award=award, call=1, offset=offset, text=text))


def narrated():
    state, told = GoalState("g"), []
    narrator = TextNarrator(state, told.append)

    def award(id):
        awarded = Awarded.model_construct(award=id, task=f"task of {id}")
        state.holdings[id] = SimpleNamespace(awarded=awarded)
        narrator.after(awarded)

    return state, narrator, award, told


def test_words_are_told_only_while_their_award_is_open():
    state, narrator, award, told = narrated()
    narrator.receive(words("a1", "Early, "))
    narrator.receive(b"noise")
    assert told == []
    award("a1")
    narrator.receive(words("a1", "in time", 7))
    state.holdings.clear()
    narrator.receive(words("a1", " and late.", 14))
    assert [(e.kind, e.task, e.call, e.offset, e.text) for e in told] == [
        ("text", "task of a1", "a1.1", 0, "Early, "),
        ("text", "task of a1", "a1.1", 7, "in time"),
    ]


def test_only_so_many_words_wait_for_their_awards():
    _, narrator, award, told = narrated()
    for number in range(10):
        narrator.receive(words(f"a{number}", "x" * (MAX_WAITING_CHARS // 4)))
    for number in range(10):
        award(f"a{number}")
    assert [event.call for event in told] == ["a7.1", "a8.1", "a9.1"]


async def test_a_slow_reader_loses_words_and_nothing_else():
    backlog = Backlog()
    for number in range(10):
        backlog.offer(number, MAX_WAITING_CHARS // 4)
    backlog.put("event")
    assert [await backlog.get() for _ in range(4)] == [0, 1, 2, "event"]
    backlog.offer("caught up", MAX_WAITING_CHARS // 4)
    assert await backlog.get() == "caught up"
