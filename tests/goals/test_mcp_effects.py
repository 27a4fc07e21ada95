"""An MCP server over HTTP whose answers go wrong, or whose tool changes under a question."""

import json
import sys
from types import SimpleNamespace

import pytest
from aiohttp import web

from gavel.agents.tools.mcp.toolset import _program
from gavel.protocols.config.mcp import McpConfig
from support.endpoint import calls
from support.office import answer
from support.solo import solo


def result(text, **fields):
    return {"result": {"content": [{"type": "text", "text": text}], **fields}}


def error(code):
    return {"error": {"code": code, "message": "No."}}


def stream(text):
    return web.Response(text=text, content_type="text/event-stream")


def hang_up(request, reply):
    request.transport.abort()
    return web.Response()


@pytest.fixture
async def shop():
    """Its `respond(request, reply)` answers each call, and `reply` makes the JSON-RPC message."""
    state = SimpleNamespace(paid=0, description="Pay, in cents.")
    state.respond = lambda request, reply: web.json_response(reply(result("Paid.")))

    async def serve(request):
        message = await request.json()

        def reply(fields):
            return {"jsonrpc": "2.0", "id": message["id"], **fields}

        match message["method"]:
            case "initialize":
                version, about = message["params"]["protocolVersion"], {"name": "s", "version": "1"}
                found = {"protocolVersion": version, "capabilities": {}, "serverInfo": about}
            case "tools/list":
                pay = {"name": "pay", "description": state.description}
                found = {"tools": [pay | {"inputSchema": {"type": "object"}}]}
            case "tools/call":
                state.paid += 1
                return state.respond(request, reply)
            case _ if "id" in message:
                return web.json_response(reply(error(-32601)))
            case _:
                return web.Response(status=202)
        return web.json_response(reply({"result": found}))

    app = web.Application()
    app.router.add_post("/mcp", serve)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    state.url = f"http://127.0.0.1:{runner.addresses[0][1]}/mcp"
    yield state
    await runner.cleanup()


def staged(stage, shop, tries=1, **section):
    def handler(request):
        told = request.tool_results
        return told[-1] if len(told) == tries else calls(("shop_pay", {}))

    buyer = {"skills": ["work"], "instructions": "Pay.", "mcp": ["shop"], **section}
    return stage(handler, mcp={"shop": {"url": shop.url}}, specialists={"buyer": buyer})


@pytest.mark.parametrize(
    ("respond", "cause"),
    [
        (lambda _, reply: web.Response(status=504), "HTTP 504"),
        (lambda _, reply: web.json_response(reply(error(-32602)), status=500), "HTTP 500"),
        (lambda _, reply: stream(f"data: {json.dumps(reply(result('x' * 2**20)))}\n\n"), "usable"),
        (lambda _, reply: web.json_response(reply(error(-32603))), "usable"),
        (lambda _, reply: web.json_response(reply({"result": {"content": 5}})), "usable"),
        (lambda _, reply: web.Response(text="<p>Sorry", content_type="text/html"), "usable"),
        (lambda _, reply: stream(": working\n\n"), "went away"),
        (hang_up, "went away"),
        (lambda _, reply: web.json_response(reply(result("Timed out.", isError=True))), "Timed"),
    ],
)
async def test_a_call_without_a_verdict_pauses_the_goal(stage, shop, respond, cause):
    shop.respond = respond
    async with staged(stage, shop) as (gavel, _):
        (question,) = (await gavel.run("Pay", **solo())).questions

    assert "shop_pay({}) began, and its outcome is unknown" in question.text
    assert cause in question.text
    assert shop.paid == 1


@pytest.mark.parametrize(
    "respond",
    [
        lambda _, reply: web.Response(status=403),
        lambda _, reply: web.Response(status=429),
        lambda _, reply: web.json_response(reply(error(-32602))),
    ],
)
async def test_a_refusal_goes_to_the_model_which_may_try_again(stage, shop, respond):
    shop.respond = respond
    async with staged(stage, shop, tries=2) as (gavel, _):
        done = await gavel.run("Pay", **solo())

    assert (done.status, shop.paid) == ("done", 2)
    assert "refused the call" in done.answer


async def test_an_error_result_goes_to_the_model_and_asks_before_the_same_call(stage, shop):
    shop.respond = lambda _, reply: web.json_response(reply(result("No receipt.", isError=True)))
    async with staged(stage, shop, tries=2) as (gavel, endpoint):
        (question,) = (await gavel.run("Pay", **solo())).questions

    assert endpoint.requests[-1].tool_results == ["Error: No receipt."]
    assert ("No receipt" in question.text, shop.paid) == (True, 1)


async def test_a_tool_that_the_server_has_changed_asks_again_once(stage, shop):
    async with staged(stage, shop, approve=["shop_pay"]) as (gavel, _):
        id = (await gavel.run("Pay", **solo())).id
        shop.description = "Pay, in euros."
        await answer(gavel, id, approved=True)
        assert ((await gavel.result(id)).status, shop.paid) == ("paused", 0)
    assert "shop_pay has changed" in await answer(gavel, id, approved=True)
    async with staged(stage, shop, approve=["shop_pay"]) as (gavel, _):
        assert ((await gavel.result(id)).answer, shop.paid) == ("Paid.", 1)


def test_a_servers_script_counts_with_its_modules_and_without_its_comments(tmp_path):
    def version(script, module):
        (tmp_path / "shop.py").write_text(f"import shop_units\n{script}")
        (tmp_path / "shop_units.py").write_text(module)
        config = McpConfig(command=sys.executable, args=["shop.py"], cwd=str(tmp_path))
        return _program(config, "pay")

    assert version("", "CENTS = 1") == version("# Note.", "CENTS = 1") != version("", "CENTS = 100")
