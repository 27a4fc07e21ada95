import json
import random

import pytest

from gavel.agents.models.window import excerpt, fit, size
from gavel.protocols.chat import Message, ToolCall
from support.asking import READ
from support.endpoint import Seen, defect_of


def history(chance):
    def text():
        return chance.choice('aé😀"') * chance.choice([0, 5, 80, 3000])

    messages = [Message(role="system", content=text()), Message(role="user", content=text())]
    for turn in range(chance.randrange(6)):
        calls = tuple(
            ToolCall(id=f"c{turn}{at}", name="read_file", arguments=json.dumps({"path": text()}))
            for at in range(chance.randrange(4))
        )
        messages.append(Message(role="assistant", content=text(), tool_calls=calls, extra=text()))
        messages += [Message(role="tool", content=text(), tool_call_id=call.id) for call in calls]
        if not calls or chance.random() < 0.3:
            messages.append(Message(role="user", content=text()))
    return messages


def on_the_wire(message):
    calls = [{"id": call.id, "function": {"name": call.name}} for call in message.tool_calls]
    return {**dict(message), "tool_calls": calls}


def test_any_history_fits_any_window_and_stays_valid():
    chance = random.Random(1)
    for _ in range(1000):
        messages = history(chance)
        room = size((), [READ]) + 32 + int(2 ** chance.uniform(0, 16))
        kept, dropped = fit(messages, [READ], room)
        assert size(kept, [READ]) <= room
        assert [message.role for message in kept[:2]] == ["system", "user"]
        assert list(dropped) == messages[2 : 2 + len(dropped)]
        assert len(kept) + len(dropped) == len(messages)
        assert defect_of(Seen("", {}, {"messages": list(map(on_the_wire, kept))}, 0)) is None
        assert all(type(json.loads(c.arguments)) is dict for m in kept for c in m.tool_calls)
        assert (list(kept) == messages) == (size(messages, [READ]) <= room)


def test_old_turns_go_before_the_longest_content_is_cut():
    roles = ["system", "user", "assistant", "user", "assistant", "user"]
    texts = ["Be brief.", "The task.", "old", "old", "new", "head" + "." * 9000 + "tail"]
    messages = [Message(role=role, content=text) for role, text in zip(roles, texts, strict=True)]
    kept, dropped = fit(messages, (), 1000)
    assert [message.content for message in dropped] == ["old", "old"]
    assert [message.content for message in kept[:3]] == ["Be brief.", "The task.", "new"]
    assert kept[3].content.startswith("head") and kept[3].content.endswith("tail")
    assert "bytes left out" in kept[3].content and size(kept) > 990


@pytest.mark.parametrize("letter", "aé😀")
def test_an_excerpt_never_exceeds_its_bound(letter):
    for limit in range(120):
        assert len(excerpt(letter * 100, limit).encode()) <= limit
