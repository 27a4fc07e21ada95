"""One MCP server, connected to again whenever its connection has ended."""

import asyncio
from collections.abc import Mapping
from typing import Any

import httpx2
from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from gavel.agents.tools.mcp_connection import Connection
from gavel.protocols.config.mcp import McpConfig
from gavel.protocols.errors import GavelError, InputError, OutcomeUnknownError, UnavailableError

MAX_TOOLS = 1000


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
        client = await (await self._current()).client()
        tools: list[types.Tool] = []
        cursor = None
        try:
            async with asyncio.timeout(self.config.start_seconds):
                while len(tools) <= MAX_TOOLS:
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor) and len(tools) <= MAX_TOOLS:
                        return tools
        except (MCPError, ValueError, TimeoutError) as error:
            cause = str(error) or f"no answer within start_seconds = {self.config.start_seconds:g}"
            raise UnavailableError(f"{self.title} did not list its tools: {cause}") from None
        raise InputError(f"{self.title} lists more than the limit of {MAX_TOOLS:,} tools.")

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            try:
                return await self._call(tool, arguments)
            except SessionNotFoundError:
                # It has restarted and refused the call unread, so a repeat is safe.
                return await self._call(tool, arguments)
        except MCPError as error:
            raise GavelError(f"{self.title} refused the call: {error}") from None

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        connection = await self._current()
        client = await connection.client()
        try:
            return await client.call_tool(tool, arguments)
        except SessionNotFoundError:
            connection.end()
            raise
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise UnavailableError(f"{self.title} cannot be reached; nothing ran.") from None
            # Over HTTP each call has its own request, and the others may still be answered.
            if self.config.command:
                connection.end()
            raise OutcomeUnknownError(
                f"{self.title} went away during the call, which may or may not have taken effect."
            ) from None

    async def _current(self) -> Connection:
        async with self._reconnecting:
            if self._connection is None or self._connection.ended:
                await self.close()
                self._connection = Connection(self.title, self.config, self._environ)
            return self._connection
