"""One MCP server, connected to again whenever its connection has ended."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from operator import methodcaller
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from gavel.agents.tools.mcp.connection import STATUSES, Connection
from gavel.protocols.config.mcp import McpConfig
from gavel.protocols.errors import GavelError, InputError, OutcomeUnknownError, UnavailableError

T = TypeVar("T")

MAX_TOOLS = 1000
_SHOWN_CHARS = 150
_NOT_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout)
_REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
# What the package makes up for a reply that it cannot use, and a server sends when it crashes.
_NO_VERDICT = (
    types.PARSE_ERROR,
    types.INVALID_REQUEST,
    types.INTERNAL_ERROR,
    types.CONNECTION_CLOSED,
    types.REQUEST_TIMEOUT,
    0,
)


class McpServer:
    def __init__(self, name: str, config: McpConfig, environ: Mapping[str, str]) -> None:
        self.name = name
        self.title = f"MCP server {name!r}"
        self.config = config
        if missing := [variable for variable in config.secrets if not environ.get(variable)]:
            raise InputError(f"{self.title} needs {', '.join(missing)} set in the environment.")
        self._environ = environ
        self._connection: Connection | None = None
        self._reconnecting = asyncio.Lock()

    async def list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        # Connecting has a time limit and an error of its own.
        await (await self._current()).client()
        try:
            async with asyncio.timeout(self.config.start_seconds):
                while len(tools) <= MAX_TOOLS:
                    page = await self._request(methodcaller("list_tools", cursor=cursor))
                    tools += page.tools
                    if not (cursor := page.next_cursor) and len(tools) <= MAX_TOOLS:
                        return tools
        except (MCPError, ValueError, TimeoutError) as error:
            cause = str(error) or f"no answer within start_seconds = {self.config.start_seconds:g}"
            raise UnavailableError(f"{self.title} did not list its tools: {cause}") from None
        raise InputError(f"{self.title} lists more than the limit of {MAX_TOOLS:,} tools.")

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Raises `OutcomeUnknownError` unless the server answered, or never got the call."""
        statuses: list[int] = []

        async def send(client: Client) -> types.CallToolResult:
            statuses.clear()
            # Only now, or a new connection's task would inherit it.
            token = STATUSES.set(statuses)
            try:
                return await client.call_tool(tool, arguments)
            finally:
                STATUSES.reset(token)

        try:
            return await self._request(send)
        except GavelError:
            raise
        except Exception as error:
            raise self._failure(error, statuses[-1] if statuses else None) from None

    def _failure(self, error: Exception, status: int | None) -> GavelError:
        """The mcp package reports a gateway's 504 and a broken stream as if a server said no."""
        if status is None and isinstance(error.__cause__, _NOT_CONNECTED):
            return UnavailableError(f"{self.title} cannot be reached; nothing ran.")
        if status and 300 <= status < 500:
            return InputError(f"{self.title} refused the call with HTTP {status}: {error}")
        if status and status >= 500:
            what = f"answered HTTP {status}"
        elif isinstance(error, ConnectionClosedError):
            what = "went away"
        elif not isinstance(error, MCPError) or error.code in _NO_VERDICT:
            what = f"gave no usable result ({' '.join(str(error).split())[:_SHOWN_CHARS]})"
        elif error.code in _REFUSALS:
            return InputError(f"{self.title} refused the call: {error}")
        else:
            return GavelError(f"{self.title} answered with an error: {error}")
        return OutcomeUnknownError(
            f"{self.title} {what} during the call, which may or may not have taken effect."
        )

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def _request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        try:
            return await self._send(send)
        except SessionNotFoundError:
            # It has restarted and refused the request unread, so a repeat is safe.
            return await self._send(send)

    async def _send(self, send: Callable[[Client], Awaitable[T]]) -> T:
        connection = await self._current()
        try:
            return await send(await connection.client())
        except (SessionNotFoundError, ConnectionClosedError) as error:
            # Over HTTP each call has its own request, and the others may still be answered.
            if self.config.command or isinstance(error, SessionNotFoundError):
                connection.end()
            raise

    async def _current(self) -> Connection:
        async with self._reconnecting:
            if self._connection is None or self._connection.ended:
                await self.close()
                self._connection = Connection(self.title, self.config, self._environ)
            return self._connection
