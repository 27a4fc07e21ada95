from rich.console import Console

from gavel import Event
from gavel.cli.live_text import Tails


def shown(*pieces, width=20):
    tails = Tails()
    for at, call, offset, text in pieces:
        tails.add(Event(at, "text", "a", text, call, offset))
    return [line.plain.rstrip() for line in tails.lines("a", Console(), width, 2)]


def test_the_last_lines_are_wrapped_and_harmless():
    pieces = (0, "1", 0, "One\nTwo\n\n[red]Th"), (0, "1", 16, "ree[/] and \x1b[2Jfour")
    assert shown(*pieces) == ["[red]Three[/] and", r"\x1b[2Jfour"]


def test_calls_side_by_side_are_not_mixed_and_a_gap_is_marked():
    both = (0, "1", 0, "Old "), (0, "2", 0, "New "), (0.1, "1", 4, "call"), (0.2, "2", 4, "words")
    assert shown(*both) == ["New words"]
    assert shown(*both, (5, "1", 8, " goes on")) == ["... goes on"]
