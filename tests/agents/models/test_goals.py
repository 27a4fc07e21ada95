"""A whole goal in each wire format."""

import pytest

from support.endpoint import in_turn
from support.market import market
from support.samples import FORMATS, SIGNATURE, reply
from support.solo import solo


@pytest.mark.parametrize("api", FORMATS)
async def test_the_loop_sends_all_its_signatures_back(link, tmp_path, endpoint, api):
    reads = [reply(api, "Reading.", call={"path": name}) for name in ("a.txt", "b.txt")]
    endpoint.handler = in_turn(*reads, reply(api, "It is 42."))
    (path := tmp_path / "a.txt").write_text("42")
    async with market(link, tmp_path, endpoint, models={"m": {"api": api}}) as gavel:
        result = await gavel.run("Which number?", inputs=[str(path)], **solo("write"))

    assert (result.answer, result.tokens, result.cached_tokens) == ("It is 42.", 3150, 1800)
    assert [str(seen.body).count(SIGNATURE) for seen in endpoint.requests] == [0, 1, 2]
