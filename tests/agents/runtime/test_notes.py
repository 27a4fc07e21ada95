from types import SimpleNamespace

import pytest

from gavel.agents.runtime import notes
from gavel.blackboard.kernel import Kernel
from gavel.protocols.board import Dot


@pytest.mark.parametrize(
    ("texts", "is_conflict"),
    [
        (["The café", "The café"], False),
        (["The café", "The  cafe\u0301\n"], False),
        (["5", "5", "6"], True),
        (["5 (from task x)", "5 (from task y)"], True),
    ],
)
def test_a_model_is_told_of_a_conflict_only_if_the_words_differ(texts, is_conflict):
    kernel = Kernel(
        entry
        for n, text in enumerate(texts)
        for entry in Kernel().draft(Dot(f"a{n}", 1), notes.writes(f"t{n}", text, "best")).entries
    )
    board = SimpleNamespace(read=lambda key: [entry.value for entry in kernel.live(key)])
    (line,) = notes.read(board)
    assert line.startswith("- best (CONFLICT): " if is_conflict else "- best: ")
