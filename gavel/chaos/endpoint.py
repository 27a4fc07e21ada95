"""A slow, scripted model and the service behind the drill's tools. Both count every request."""

import asyncio
import json
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import Random

from aiohttp import web

from gavel.chaos.ledger import STEPS, Ledger, PaidRequest

MAX_OUTPUT_TOKENS = 200
_MODEL_SECONDS = (0.2, 0.8)
_TOOL_SECONDS = (0.1, 0.5)
_JOB = re.compile(r"Your task: Do (\S+) of (\w+)\.(?: Step (\d)\.)?")


class Endpoint:
    def __init__(self, ledger: Ledger, chance: Random) -> None:
        self.url = ""
        self.in_flight = 0
        self.damage_due: list[bool] = []
        """Replicas to damage, each with whether its checkpoint is to be damaged too."""
        self._ledger = ledger
        self._chance = chance

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/tool", self._tool)
        app.router.add_post("/damaged", self._damaged)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            listener = socket.create_server(("127.0.0.1", 0))
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            await web.SockSite(runner, listener).start()
            yield
        finally:
            await runner.cleanup()

    async def _complete(self, request: web.Request) -> web.Response:
        body = await request.read()
        messages = json.loads(body)["messages"]
        job = _JOB.search(messages[1]["content"])
        if job is None:
            raise web.HTTPBadRequest(text="This endpoint knows only the drill's tasks.")
        task, goal, named = job.groups()
        step = int(named) if named else 2 * sum(message["role"] == "tool" for message in messages)
        # Close to the most that a call can cost, so that any hole in the budget shows.
        used = len(body), self._chance.randint(MAX_OUTPUT_TOKENS // 2, MAX_OUTPUT_TOKENS)
        receipt = self._ledger.enter(PaidRequest(goal, task, step, sum(used)))
        message: dict[str, object] = {"role": "assistant", "content": f"Done, {receipt}."}
        if not named and step + 1 < len(STEPS):
            function = {"name": STEPS[step + 1], "arguments": "{}"}
            message["tool_calls"] = [{"id": "call", "type": "function", "function": function}]
        await self._linger(_MODEL_SECONDS)
        usage = {"prompt_tokens": used[0], "completion_tokens": used[1]}
        return web.json_response({"choices": [{"message": message}], "usage": usage})

    async def _tool(self, request: web.Request) -> web.Response:
        call = PaidRequest(*await request.json())
        answer: dict[str, object] = {"receipt": self._ledger.enter(call)}
        if self.damage_due and request.query.get("board"):
            answer["checkpoint"] = self.damage_due.pop(0)
        await self._linger(_TOOL_SECONDS)
        return web.json_response(answer)

    async def _damaged(self, _: web.Request) -> web.Response:
        self._ledger.boards_damaged += 1
        return web.json_response({})

    async def _linger(self, seconds: tuple[float, float]) -> None:
        self.in_flight += 1
        try:
            await asyncio.sleep(self._chance.uniform(*seconds))
        finally:
            self.in_flight -= 1
