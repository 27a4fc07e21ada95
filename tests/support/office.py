"""A specialist with a tool of each effect, and a model that calls them in a given order."""

import asyncio
import re

from gavel import Specialist, ToolContext, tool
from gavel.protocols import limits
from gavel.protocols.commands import Answer
from support.endpoint import calls
from support.market import market
from support.solo import BUILT_IN

TASK = {"id": "a", "skill": "file", "do": "File it."}
OTHERS_OFF = {name: {"replicas": 0} for name in BUILT_IN}


def shorten_leases(monkeypatch):
    monkeypatch.setattr(limits, "HEARTBEAT_SECONDS", 0.25)
    monkeypatch.setattr(limits, "LEASE_SECONDS", 1.0)
    monkeypatch.setattr("gavel.cluster.nats.lease._EXPIRY_SECONDS", 1.0)


class Office:
    """`done` lists the model's turns and the tools' runs. `hold(name)` stalls the next of one."""

    def __init__(self, endpoint, *script):
        self.endpoint = endpoint
        self.script = script
        self.done = []
        self.keys = []
        self._held = {}
        endpoint.handler = self.reply

    def hold(self, name):
        self._held[name] = "waiting"

    def release(self, name):
        del self._held[name]

    async def reached(self, name):
        async with asyncio.timeout(60):
            while self._held[name] != "reached":
                await asyncio.sleep(0.01)

    async def _do(self, name):
        self.done.append(name)
        if self._held.get(name) == "waiting":
            self._held[name] = "reached"
            while name in self._held:
                await asyncio.sleep(0.01)
        return f"{name} ok"

    async def reply(self, request):
        turn = len(request.tool_results)
        await self._do(f"turn {turn}")
        if turn == len(self.script):
            return " / ".join(request.tool_results) or "Nothing to do."
        name, _, to = self.script[turn].partition(" ")
        return calls((name, {"to": to} if to else {}))

    def clerk(self):
        @tool(effect="read")
        async def look() -> str:
            """Look."""
            return await self._do("look")

        @tool(effect="idempotent")
        async def store(context: ToolContext) -> str:
            """Store."""
            self.keys.append(context.idempotency_key)
            (context.folder / "stored.txt").write_text("kept")
            return await self._do("store")

        @tool(effect="read")
        async def check(context: ToolContext) -> str:
            """Read what was stored."""
            return (context.folder / "stored.txt").read_text()

        @tool(effect="once")
        async def send(to: str) -> str:
            """Send."""
            return await self._do(f"send {to}")

        tools = [look, store, check, send]
        return Specialist(name="clerk", skills=["file"], instructions="File.", tools=tools)

    def market(self, link, home, model=(), **section):
        """`section` is the clerk's in gavel.toml."""
        return market(
            link,
            home,
            self.endpoint,
            self.clerk(),
            models={"fake": {"tool_mode": "native", **dict(model)}},
            specialists=OTHERS_OFF | {"clerk": section},
            memory={"embeddings": "none"},
        )


async def submit(gavel, **fields):
    return await gavel.submit("Paperwork", **{"strategy": "solo", "tasks": [TASK], **fields})


def named(gavel, role):
    return [name for name in gavel.nodes if re.fullmatch(rf"{role}-\d+", name)]


async def replace(gavel, role):
    """Stop every node of a role abruptly, and start a new one."""
    for name in named(gavel, role):
        await gavel.stop(name)
    return await gavel.start(None if role == "coordinator" else role)


async def answer(gavel, id, *, approved):
    """Answer the paused goal's one question. Returns its text."""
    paused = await gavel.result(id)
    assert paused.status == "paused"
    (question,) = paused.questions
    await gavel.goals.command(id, Answer(question=question.id, approved=approved))
    return question.text
