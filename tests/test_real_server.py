"""Streams with tool calls on a real server: by default the bundled one, with SmolLM3.

For another: `SERVER_URL=http://127.0.0.1:8080/v1 pytest -m model tests/test_real_server.py`.
SERVER_MODEL names its model, and SERVER_API its wire format.
"""

import json
import os
import secrets
import shutil
import time
from pathlib import Path

import pytest

from gavel.agents.models import receiving
from gavel.agents.models.endpoint import EndpointModel
from gavel.cluster.embedded.local_model.fetching import fetch_local_model
from gavel.cluster.embedded.local_model.server import LocalModelServer
from gavel.protocols.chat import Message, Request, ToolSchema
from gavel.protocols.config.models import ModelConfig
from support.cli import Gavel
from support.nats import default_cache

pytestmark = [pytest.mark.model, pytest.mark.timeout(1800)]

SCENARIO = Path(__file__).parents[1] / "scenarios/specialist"
PAUSE_SECONDS = 3.0
TRACK = ToolSchema(
    name="track_parcel",
    description="Say where a parcel is.",
    parameters={"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its config, and the variables that hold its key."""
    api = os.environ.get("SERVER_API", "chat")
    if url := os.environ.get("SERVER_URL"):
        model = os.environ.get("SERVER_MODEL", "smollm3")
        options = {"api": api, "tool_mode": "native", "max_output_tokens": 200}
        yield ModelConfig(base_url=url, model=model, **options), {}
        return
    path = fetch_local_model(default_cache(), print, "local:smollm3")
    bundled = LocalModelServer(path, tmp_path_factory.mktemp("server") / "log")
    try:
        config, variables = bundled.start()
        yield config.model_copy(update={"api": api}), variables
    finally:
        bundled.stop()


@pytest.fixture
async def model(server):
    model = EndpointModel("real", *server)
    yield model
    await model.close()


async def ask(model, messages, tools=()):
    pieces = []
    request = Request(step=f"s{len(messages)}", messages=messages, tools=tools, temperature=0)
    reply = await model.send(await model.prepare(request), pieces.append)
    print(pieces, repr(reply))
    assert "".join(pieces).strip() == reply.message.content.strip()
    assert not reply.estimated and not reply.cut_off
    return reply, pieces


async def test_a_call_arrives_whole_and_the_answer_in_pieces(model):
    question = Message(role="user", content="Where is parcel KX-4821?")
    first, _ = await ask(model, (question,), (TRACK,))
    (call,) = first.message.tool_calls
    assert (call.name, json.loads(call.arguments)) == (TRACK.name, {"code": "KX-4821"})
    result = Message(role="tool", content="It is in Utrecht.", tool_call_id=call.id)
    second, pieces = await ask(model, (question, first.message, result), (TRACK,))
    assert "Utrecht" in second.message.content and len(pieces) > 1
    assert 100 < first.cost.tokens < second.cost.tokens < 400
    # Not every server counts them.
    assert second.cached_tokens == 0 or 100 < second.cached_tokens <= first.cost.tokens


async def test_reading_a_prompt_is_not_taken_for_a_stall(model, monkeypatch):
    """A server may open its stream before it reads, and only a pause among words is timed short."""
    monkeypatch.setattr(receiving, "WRITING_SECONDS", PAUSE_SECONDS)
    uncached = Message(role="user", content=f"{secrets.token_hex(100)}\n\nSay only: yes")
    began = time.monotonic()
    await ask(model, (uncached,))
    if time.monotonic() - began < 1.5 * PAUSE_SECONDS:
        pytest.skip("This server reads too quickly to tell.")


def test_a_goal_with_a_call_ends_done(server, tmp_path):
    config, variables = server
    folder = shutil.copytree(SCENARIO, tmp_path / "project")
    fields = config.model_dump(exclude_defaults=True).items()
    section = "".join(f"{name} = {json.dumps(value)}\n" for name, value in fields)
    gavel = Gavel(folder, **variables)
    gavel.write("gavel.toml", f'plugins = ["stock.py"]\n[models.real]\n{section}')
    ran = gavel("run", "goal.yaml", "--json", seconds=1200)
    print(ran.err, ran.out)
    assert (ran.code, ran.json["status"]) == (0, "done")
