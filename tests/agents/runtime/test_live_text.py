import asyncio

import pytest

from gavel.agents.credentials import MARK
from gavel.agents.redaction import Redactor
from gavel.agents.runtime.live_text import LiveText

REDACT = Redactor(["sk-12345678"], {})


async def test_chunks_are_passed_on_in_batches_and_the_held_end_at_last():
    said = asyncio.Queue()
    with LiveText(REDACT, said.put_nowait) as live:
        for character in "The key is sk-1234":
            live.add(character)
        assert await said.get() == "The key is "
        live.add("5678, not sk-12")
        live.finish("The key is sk-12345678, not sk-12")
    assert (said.get_nowait(), said.empty()) == (f"{MARK}, not sk-12", True)


async def test_a_stream_that_breaks_off_never_shows_the_start_of_a_secret():
    said = []
    with pytest.raises(ConnectionError), LiveText(REDACT, said.append) as live:
        live.add("The key is sk-1234567")
        raise ConnectionError
    assert said == ["The key is "]


async def test_a_reply_of_which_nothing_was_handed_over_is_passed_on_whole():
    said = []
    with LiveText(REDACT, said.append) as live:
        live.finish("It is sk-12345678.")
    assert said == [f"It is {MARK}."]
