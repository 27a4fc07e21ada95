"""The `[mcp.NAME]` section."""

from gavel.protocols.codec import Written


class McpConfig(Written):
    pass
