"""A real MCP server's tools in a whole goal, configured in gavel.toml."""

import json
import shutil
import sys

import pytest

from gavel.intake.settings import Settings
from gavel.protocols.commands import Answer
from support import mcp_server
from support.endpoint import calls, in_turn
from support.solo import solo

CONFIG = f"""
[mcp.shop]
command = {json.dumps(sys.executable)}
args = ["server.py"]
env = ["SHOP_PASSWORD"]

[specialists.shopper]
skills = ["shop"]
instructions = "You use the shop."
mcp = ["shop"]
"""


@pytest.fixture
def config(tmp_path):
    shutil.copy(mcp_server.__file__, tmp_path / "server.py")
    (tmp_path / "gavel.toml").write_text(CONFIG)
    written = Settings(tmp_path / "gavel.toml").written.model_dump(include={"mcp", "specialists"})
    return {**written, "environ": {"SHOP_PASSWORD": "open-sesame"}}


async def test_calls_are_validated_redacted_and_never_repeated_unasked(stage, config):
    handler = in_turn(
        calls(("shop_add", {"a": "two"}), ("shop_variable", {"name": "SHOP_PASSWORD"})),
        calls(("shop_crash", {})),
        calls(("shop_add", {"a": 2, "b": 3})),
        "Five.",
    )
    async with stage(handler, **config) as (gavel, endpoint):
        paused = await gavel.run("Add", **solo("shop"))
        (question,) = paused.questions
        assert (paused.status, len(endpoint.requests)) == ("paused", 2)
        assert "shop_crash({}) began, and its outcome is unknown" in question.text
        await gavel.goals.command(paused.id, Answer(question=question.id, approved=False))
        result = await gavel.result(paused.id)

    invalid, secret, crashed, added = endpoint.requests[-1].tool_results
    assert invalid.startswith("Not run: bad arguments")
    assert "may or may not" in crashed
    assert (secret, added, result.answer) == ("[redacted]", "5", "Five.")
