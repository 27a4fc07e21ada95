"""The route /mcp. The SDK is slow to import and large, so it waits for the first request."""

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from gavel.agents.imports import import_in_thread
from gavel.web.errors import RefusedError


class McpRoute:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        # The protocol demands this. What keeps a page out is that it has no token.
        origin = request.headers.get("origin", "")
        if origin.startswith("http") and origin.partition("://")[2] != request.headers.get("host"):
            raise RefusedError(403, "A page of another origin may not call /mcp.")
        await (await import_in_thread("gavel.mcp.http")).serve(request, send)
