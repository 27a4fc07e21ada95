"""The SDK's real client in front of Gavel's MCP server, as an assistant would hold it."""

import json
import sys
from contextlib import asynccontextmanager
from functools import partial

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from gavel.intake.settings import Settings
from gavel.mcp.host import Host, open_server
from gavel.mcp.server import server_for
from support.api import TOKENS


class Assistant:
    def __init__(self, client):
        self.client = client
        self.progress = []

    async def raw(self, tool, **arguments):
        async def hear(number, total, message):
            self.progress.append((number, message))

        return await self.client.call_tool(tool, arguments, progress_callback=hear)

    async def __call__(self, tool, **arguments):
        reply = await self.raw(tool, **arguments)
        assert not reply.is_error, reply.content[0].text
        assert json.loads(reply.content[0].text) == reply.structured_content
        return reply.structured_content

    async def refused(self, tool, **arguments):
        reply = await self.raw(tool, **arguments)
        assert reply.is_error and "bug in Gavel" not in reply.content[0].text, reply.content[0].text
        return reply.content[0].text

    async def rest(self, reply, part):
        """The pages that a reply's `more` leads to."""
        for line in reply.get("more", ()):
            if line.startswith(f"{part}:"):
                page = await self("goal_result", **json.loads(line[line.index("{") :]))
                return [page[part], *await self.rest(page, part)]
        return []


class Person:
    """Answers the client's forms with these in turn: a bool, or an action such as "decline"."""

    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def __call__(self, context, form):
        self.asked.append(form.message)
        if isinstance(answer := self.answers.pop(0), str):
            return types.ElicitResult(action=answer)
        return types.ElicitResult(action="accept", content={"approve": answer})


@asynccontextmanager
async def _connected(server, person=None, roots=None, mode="auto"):
    async def list_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=root.as_uri()) for root in roots])

    callbacks = {"elicitation_callback": person, "list_roots_callback": roots and list_roots}
    async with Client(server, mode=mode, **callbacks) as client:
        yield Assistant(client)


@asynccontextmanager
async def over_http(url, user, headers=(), **client):
    headers = {"authorization": f"Bearer {TOKENS[user]}", **dict(headers)}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False) as http,
        _connected(streamable_http_client(f"{url}/mcp", http_client=http), **client) as assistant,
    ):
        yield assistant


def beside(url, home, *folders, **client):
    """What `gavel mcp --url URL FOLDER...` serves, in this process."""
    settings = Settings(home=home, url=url, token=TOKENS["admin"])
    host = Host(settings, partial(open_server, settings, None), "gavel {}".format, folders)
    return _connected(server_for(host), **client)


def over_stdio(gavel, *words, **client):
    """`gavel` is a `support.cli.Gavel`."""
    command = ["-P", "-m", "gavel", "mcp", *map(str, words)]
    server = StdioServerParameters(
        command=sys.executable, args=command, env=gavel.environ, cwd=gavel.folder
    )
    return _connected(server, **client)
