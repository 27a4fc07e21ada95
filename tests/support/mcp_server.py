"""A real MCP server: on stdio, or given a port, on HTTP behind a bearer token."""

import asyncio
import os
import subprocess
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ListToolsResult, ToolAnnotations
from starlette.responses import Response

TOKEN = "a-token-for-tests"
PAGE_TOOLS = 3


class PagedServer(MCPServer):
    async def _handle_list_tools(self, context, params):
        tools = await self.list_tools()
        start = int(params.cursor) if params and params.cursor else 0
        end = start + PAGE_TOOLS
        cursor = str(end) if end < len(tools) else None
        return ListToolsResult(tools=tools[start:end], next_cursor=cursor)


server = PagedServer("shop")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
async def hang() -> str:
    await asyncio.sleep(600)


@server.tool()
def spawn() -> int:
    return subprocess.Popen(["sleep", "60"], stdin=subprocess.DEVNULL).pid


for odd_name in ("stock.level", "stock/level", "x" * 100):
    server.add_tool(lambda name=odd_name: name, name=odd_name)


def serve_http(port):
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = (b"authorization", f"Bearer {TOKEN}".encode()) in scope.get("headers", ())
        handler = app if allowed or scope["type"] != "http" else Response(status_code=401)
        await handler(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=port, log_level="error")


if __name__ == "__main__":
    print("chatter on stderr", file=sys.stderr)
    serve_http(int(sys.argv[1])) if sys.argv[1:] else server.run()
