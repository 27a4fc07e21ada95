"""Specialists at work on one goal with no coordinator: the test hands out the awards."""

import uuid
from contextlib import asynccontextmanager
from time import time
from types import SimpleNamespace

from gavel.agents.runtime.agent import open_agent
from gavel.agents.runtime.attempt import work_on
from gavel.agents.runtime.resources import Resources
from gavel.cluster.embedded.nats_binary import default_cache
from gavel.cluster.nodes.boards import Boards
from gavel.protocols import steps, subjects
from gavel.protocols.award import Award, Brief
from gavel.protocols.config import Config
from gavel.protocols.cost import Cost
from gavel.protocols.files import MANIFEST


def config_for(endpoint, *, guided=False, model=(), **sections):
    """Search is by keywords, unless `memory` is given."""
    mode = "json" if guided else "native"
    fields = {"base_url": endpoint.url, "model": "fake", "tool_mode": mode, "guided": guided}
    models = {"m": fields | dict(model)}
    return Config.model_validate({"models": models, "memory": {"embeddings": "none"}, **sections})


class Team:
    def __init__(self, link, home, config, goal, board, manifest, environ):
        self._link, self._home, self._config, self._environ = link, home, config, environ
        self._goal, self._board, self._manifest = goal, board, manifest
        self._awards = 0

    async def do(self, specialist, do, *, needs=(), previous=None, **brief):
        """The outcome. `needs` and `previous` are earlier ones."""
        link, self._awards = self._link, self._awards + 1
        fields = {"task": f"t{self._awards}", "goal": do, "space": "tests", **brief}
        award = Award(
            goal=self._goal,
            id=f"a{self._awards}",
            model=next(iter(self._config.models)),
            allowance=Cost(10**12, 10**9),
            expires_at=0,
            brief=Brief(
                skill=specialist.skills[0],
                do=do,
                inputs=self._manifest,
                needs={f"need{n}": need.dot for n, need in enumerate(needs)},
                previous=previous and previous.dot,
                **fields,
            ),
        )
        resources = Resources(
            self._config, self._environ, self._home, default_cache(), link.journal, link.files, time
        )
        line = SimpleNamespace(
            said=(), rest_seconds=lambda model: 0, show=lambda *what: None, new_call=lambda: len
        )
        async with open_agent(specialist, resources, ()) as agent:
            return (await work_on(agent, award, line, self._board)).outcome

    async def log(self, award):
        return steps.entries(await self._link.journal.read(subjects.steps(self._goal, award)))

    async def file(self, outcome, path):
        return (await self._link.files.get(self._goal, outcome.product.files[path])).decode()


@asynccontextmanager
async def open_team(link, home, config, inputs=(), environ=()):
    goal = uuid.uuid4().hex

    async def read_deltas(goal, writer):
        return steps.deltas(steps.entries(await link.journal.read(subjects.steps(goal, writer))))

    listing = {
        path: await link.files.put(goal, content.encode() if isinstance(content, str) else content)
        for path, content in dict(inputs).items()
    }
    manifest = await link.files.put(goal, MANIFEST.encode(listing)) if listing else None
    boards = Boards("test", link.bus, time, read_deltas, lambda *incident: None)
    board = await boards.join(goal, catch_up=False)
    try:
        yield Team(link, home, config, goal, board, manifest, dict(environ))
    finally:
        await boards.leave(goal)
