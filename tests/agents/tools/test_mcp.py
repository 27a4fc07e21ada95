import asyncio
import os
import re
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import pytest
from mcp import types
from pydantic import ValidationError

import gavel
from gavel.agents.runtime.agent import Agent
from gavel.agents.runtime.resources import Resources
from gavel.agents.tools.mcp.content import text_of
from gavel.agents.tools.mcp.server import McpServer
from gavel.agents.tools.mcp.toolset import as_tools, mcp_tools
from gavel.protocols.config import Config
from gavel.protocols.config.mcp import McpConfig
from gavel.protocols.errors import GavelError, InputError, OutcomeUnknownError, UnavailableError
from support import mcp_server
from support.solo import worker

SCRIPT = Path(mcp_server.__file__)


def stdio(**fields):
    # -P, or the support package's modules would shadow installed ones.
    args = ("-P", SCRIPT.name)
    return McpConfig(command=sys.executable, args=args, cwd=str(SCRIPT.parent), **fields)


@asynccontextmanager
async def shop(config, **variables):
    async with mcp_tools({"shop": config}, {**os.environ, **variables}) as tools:
        yield {tool.name.removeprefix("shop_"): tool for tool in tools}


async def gone(*pids):
    async with asyncio.timeout(20):
        for pid in pids:
            with suppress(psutil.NoSuchProcess):
                while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    await asyncio.sleep(0.05)


@asynccontextmanager
async def http_server(port):
    with subprocess.Popen([sys.executable, "-P", SCRIPT, str(port)]) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                await asyncio.sleep(0.05)
            yield process
        finally:
            process.kill()


async def test_a_stdio_servers_tools_work_and_leave_no_process(capfd):
    config = stdio(env=["SHOP_KEY"], set_env={"MODE": "test"}, effects={"pid": "read"})
    async with shop(config, SHOP_KEY="named", OTHER_KEY="not named") as tools:
        assert len(tools) == 10
        assert all(re.fullmatch(r"[\w-]{1,64}", tool.name, re.ASCII) for tool in tools.values())
        twins = {await tool() for name, tool in tools.items() if name.startswith("stock_level")}
        assert twins == {"stock.level", "stock/level"}
        effects = [tools[name].effect for name in ("add", "variable", "refuse", "pid")]
        assert effects == ["read", "idempotent", "once", "read"]
        assert await tools["add"](**tools["add"].validate({"a": 2, "b": 3})) == "5"
        with pytest.raises(ValueError, match=r"a: 'two' is not of type.*'b' is a required"):
            tools["add"].validate({"a": "two"})
        with pytest.raises(GavelError, match="out of stock"):
            await tools["refuse"]()
        seen = [await tools["variable"](name=name) for name in ("SHOP_KEY", "MODE", "OTHER_KEY")]
        assert seen == ["named", "test", "unset"]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(tools["hang"](), 0.1)
        pids = int(await tools["pid"]()), int(await tools["spawn"]())
    await gone(*pids)
    assert "chatter" not in capfd.readouterr().err


async def test_a_dead_stdio_server_is_started_again_at_the_next_call():
    async with shop(stdio(tools=["pid", "crash"])) as tools:
        assert set(tools) == {"pid", "crash"}
        first = await tools["pid"]()
        with pytest.raises(OutcomeUnknownError, match=r"'shop' went away.*may or may not"):
            await tools["crash"]()
        (second,) = set(await asyncio.gather(tools["pid"](), tools["pid"]()))
        reaper = psutil.Process(int(second)).ppid()
        psutil.Process(int(second)).kill()
        await gone(reaper)
        await asyncio.sleep(0.05)
        assert len({first, second, await tools["pid"]()}) == 3


async def test_a_server_that_ignores_its_stdin_ends_with_a_killed_agent(tmp_path):
    agent = (
        "import asyncio, os\n"
        "from gavel.agents.tools.mcp.toolset import McpConfig, mcp_tools\n"
        "config = McpConfig(command='sh', args=['-c', 'echo $$ > pid; exec sleep 60'])\n"
        "asyncio.run(mcp_tools({'deaf': config}, os.environ).__aenter__())"
    )
    note = tmp_path / "pid"
    with subprocess.Popen([sys.executable, "-c", agent], cwd=tmp_path) as process:
        while process.poll() is None and not (note.exists() and note.read_text()):
            await asyncio.sleep(0.05)
        process.kill()
    await gone(int(note.read_text()))


async def test_an_http_server_takes_a_token_and_may_restart():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    config = McpConfig(url=f"http://127.0.0.1:{port}/mcp", token_env="KEY")
    with pytest.raises(UnavailableError, match=r"'shop' did not start.*`url`"):
        await shop(config, KEY="any").__aenter__()
    async with http_server(port) as first:
        with pytest.raises(UnavailableError, match=r"HTTP 401.*`token_env`"):
            await shop(config, KEY="wrong").__aenter__()
        async with shop(config, KEY=mcp_server.TOKEN) as tools:
            assert len(tools) == 10
            with pytest.raises(OutcomeUnknownError, match="may or may not"):
                await tools["crash"]()
            # A dying process still accepts connections for a moment.
            await asyncio.to_thread(first.wait)
            with pytest.raises(UnavailableError, match="nothing ran"):
                await tools["add"](a=1, b=1)
            async with http_server(port):
                assert await tools["add"](a=20, b=22) == "42"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"command": "./missing"}, r"Cannot run \./missing.*No such file"),
        ({"command": "sh", "cwd": "/no/such/folder"}, "/no/such/folder"),
        ({"command": "sh", "args": ["-c", "echo bad $KEY >&2"], "env": ["KEY"]}, r"bad \[KEY\]"),
        ({"command": "sleep", "args": ["60"], "start_seconds": 0.2}, "start_seconds = 0.2"),
        ({"command": "sh", "env": ["NOT_SET_ANYWHERE"]}, "needs NOT_SET_ANYWHERE"),
    ],
)
async def test_a_server_that_cannot_start_is_named_with_the_cause(fields, words):
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(GavelError, match=f"(?s)'shop'.*{words}"):
        await shop(McpConfig(**fields), KEY="secret-value").__aenter__()
    assert set(psutil.Process().children(recursive=True)) <= before


def offered(schema, **fields):
    server = McpServer("shop", McpConfig(command="unused", **fields), {})
    return as_tools({server: [types.Tool(name="order", input_schema={"type": "object", **schema})]})


def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/schema"
        (tool,) = offered({"properties": {"item": {"$ref": url}}})
        with pytest.raises(ValueError, match="cannot be checked"):
            tool.validate({"item": 1})
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_odd_schemas_and_misspelt_tools():
    assert offered({"properties": {"item": {"type": "text"}}}) == []
    (tool,) = offered({"properties": {"item": {"pattern": r"\p{L}"}}})
    assert tool.validate({"item": "é"}) == {"item": "é"}
    with pytest.raises(InputError, match=r"no tool 'ordre'.*It has: order"):
        offered({}, tools=["ordre"])


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"command": "x", "url": "http://127.0.0.1/"},
        {"command": "x", "token_env": "KEY"},
        {"url": "127.0.0.1:80"},
        {"url": "http://me:password@127.0.0.1/"},
    ],
)
def test_a_mistaken_section_is_refused(fields):
    with pytest.raises(ValidationError):
        McpConfig(**fields)


def test_a_taken_name_gets_a_hash_and_approval_covers_all_that_it_fits():
    def listing(server, tool):
        listed = types.Tool(name=tool, input_schema={"type": "object"})
        return {McpServer(server, McpConfig(command="unused"), {}): [listed]}

    @gavel.tool
    def bank_card_block() -> str:
        return "Blocked."

    listings = listing("bank", "card_block") | listing("bank_card", "block")
    config = Config(specialists={"worker": {"approve": ["bank_card_block"]}})
    resources = Resources(config, {}, Path(), Path(), None, None, None)
    listed = as_tools(listings, taken=[bank_card_block.name])

    tools = Agent(worker(bank_card_block), resources, {}, listed).tools
    assert [tool.approval for tool in tools] == [True] * 3


@pytest.mark.parametrize(
    ("texts", "data", "shown"),
    [
        ([], {"seats": 4}, '{"seats": 4}'),
        ([" "], {"seats": 4}, '{"seats": 4}'),
        (["Row 14 is free."], {"seats": 4}, 'Row 14 is free.\n{"seats": 4}'),
        (['{"row":1,"seats":4}'], {"seats": 4, "row": 1}, '{"row":1,"seats":4}'),
        (['Free: {"seats":4}'], {"seats": 4}, 'Free: {"seats":4}'),
        (["4"], {"result": 4}, "4"),
        (["4"], {"result": "4"}, "4"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        ([], {"result": []}, '{"result": []}'),
        (["a\nb", "c"], None, "a\nb\n\n---\n\nc"),
    ],
)
def test_structured_data_is_shown_once(texts, data, shown):
    content = [types.TextContent(type="text", text=text) for text in texts]

    assert text_of(types.CallToolResult(content=content, structured_content=data)) == shown


def test_resources_are_shown_with_their_addresses():
    resources = [
        types.TextResourceContents(uri="file:///a.txt", text="one"),
        types.BlobResourceContents(uri="file:///b.txt", blob="dHdv"),
        types.BlobResourceContents(uri="file:///c.bin", blob="/wA="),
    ]
    content = [types.EmbeddedResource(type="resource", resource=each) for each in resources]

    assert text_of(types.CallToolResult(content=content)).split("\n\n---\n\n") == [
        "file:///a.txt:\none",
        "file:///b.txt:\ntwo",
        "file:///c.bin:\n(2 bytes of binary data)",
    ]
