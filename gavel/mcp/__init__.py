"""Gavel as an MCP server: `gavel mcp` on stdio, and /mcp beside the HTTP API."""
