"""The tools of MCP servers, as an agent's own."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from gavel.agents.imports import import_in_thread
from gavel.agents.tools.tool import Tool
from gavel.protocols.config.mcp import McpConfig


@asynccontextmanager
async def mcp_tools(
    servers: Mapping[str, McpConfig], environ: Mapping[str, str]
) -> AsyncIterator[list[Tool]]:
    """Connect to the servers for as long as the block lasts. Tools are named `SERVER_TOOL`."""
    if not servers:
        yield []
        return
    await import_in_thread("gavel.agents.tools.mcp.catalog")
    from gavel.agents.tools.mcp.catalog import as_tools
    from gavel.agents.tools.mcp.server import McpServer

    connected = [McpServer(name, config, environ) for name, config in sorted(servers.items())]
    listings = [asyncio.create_task(server.list_tools()) for server in connected]
    try:
        listed = await asyncio.gather(*listings)
        yield await asyncio.to_thread(as_tools, dict(zip(connected, listed, strict=True)))
    finally:
        for listing in listings:
            listing.cancel()
        await asyncio.gather(*listings, return_exceptions=True)
        await asyncio.gather(*(server.close() for server in connected))
