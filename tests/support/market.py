"""Gavel's coordinator and agents on real NATS, in this process: the whole way but for Ray.

async with market(link, tmp_path, endpoint, my_specialist) as gavel:
    result = await gavel.run("Goal", strategy="solo", tasks=[...])
"""

import asyncio
import os
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from gavel.agents.redaction import Redactor
from gavel.agents.runtime.agent import open_agent
from gavel.agents.runtime.resources import Resources
from gavel.agents.specialists.catalog import load_catalog
from gavel.cluster.goals.client import Goals
from gavel.cluster.nodes.agent_node import AgentNode
from gavel.cluster.nodes.coordinator_node import CoordinatorNode
from gavel.coordinator.state import GoalState
from gavel.intake.goal_file import read_goal
from gavel.intake.inheritance import continued
from gavel.intake.inputs import gather
from gavel.intake.repository.work_tree import read_repository
from gavel.intake.rows import gather_rows
from gavel.intake.submission import Submission, new_id
from gavel.protocols.config import Config
from gavel.protocols.deployment import Deployment, NatsAccess
from gavel.protocols.project import SERVER
from gavel.views.items import items_of
from gavel.views.result import result_of
from support.nats import default_cache


class Market:
    def __init__(self, link, home, config, specialists, environ):
        self.link = link
        self.home = home
        self.config = config
        self.environ = environ
        self.specialists = specialists
        self.goals = Goals(link.journal, link.files, time.time)
        self.nodes = {}
        self._tasks = {}
        self._started = 0

    async def start(self, specialist=None):
        """Start an agent, or with no specialist a coordinator. Returns its name."""
        self._started += 1
        name, ready = f"{specialist or 'coordinator'}-{self._started}", asyncio.Event()
        run = self._agent(name, specialist, ready) if specialist else self._coordinator(name, ready)
        task = self._tasks[name] = asyncio.create_task(run)
        waiting = asyncio.create_task(ready.wait())
        await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
        if task.done():
            self._tasks.pop(name).result()
        return name

    async def stop(self, name):
        """Abruptly: an agent reports nothing and drains nothing."""
        task, node = self._tasks.pop(name), self.nodes.pop(name, None)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        for goal in node.boards.goals if isinstance(node, AgentNode) else ():
            await node.boards.leave(goal)

    async def _agent(self, name, specialist, ready):
        link, declared = self.link, self.specialists[specialist]
        resources = Resources(
            self.config,
            self.environ,
            self.home,
            default_cache(),
            link.journal,
            link.files,
            time.time,
        )
        async with open_agent(declared, resources, declared.secrets) as agent:
            self.nodes[name] = AgentNode(name, agent, link.bus)
            await self.nodes[name].run(ready, asyncio.Event())

    async def _coordinator(self, name, ready):
        deployment = Deployment(
            config=self.config,
            nats=NatsAccess(servers=("unused",)),
            specialists=tuple(self.specialists),
            home=str(self.home),
            cache=str(default_cache()),
        )
        link = self.link
        self.nodes[name] = CoordinatorNode(name, deployment, link.bus, link.journal, time.time)
        await self.nodes[name].run(ready)

    async def submit(self, goal, project=SERVER, revises=None, **fields):
        spec, id = read_goal(goal, fields).spec, new_id()
        gathered = gather(spec.inputs, self.home)
        submission = Submission(self.goals, id, "local")
        if isinstance(spec.for_each, str):
            name, gathered = gather_rows(spec.for_each, gathered, [], [])
            spec = spec.model_copy(update={"for_each": name})
        await submission.upload(spec, gathered.files, Redactor((), self.environ))
        if spec.repo:
            checkout = read_repository(Path(spec.repo), [self.home])
            await submission.upload_repository(checkout.screened(Redactor((), self.environ)))
        if revises:
            spec = continued(spec, (earlier := await self.state(revises)).spec)
            await submission.revise(earlier)
        await submission.send(spec, gathered.skipped, project)
        return id

    async def state(self, id, seconds=60):
        """The goal once it has ended or paused. Raises what any node died of."""
        state = GoalState(id)

        async def follow():
            async for _ in self.goals.follow(state):
                pass

        following = asyncio.create_task(follow())
        done, _ = await asyncio.wait(
            [following, *self._tasks.values()], timeout=seconds, return_when="FIRST_COMPLETED"
        )
        following.cancel()
        for task in done:
            if not task.cancelled():
                task.result()
        if following not in done:
            assert done, f"goal {id} is still running after {seconds} s"
            return await self.state(id, seconds)
        return state

    async def result(self, id, seconds=60):
        return result_of(await self.state(id, seconds))

    async def items(self, id):
        state = await self.state(id)
        return await items_of(self.link.files, state, 0, state.submit.batch.count)

    async def run(self, goal, **fields):
        return await self.result(await self.submit(goal, **fields))

    async def events(self, id, kind):
        history = await self.goals.history(id)
        return [event for record in history for event in record.events if event.kind == kind]


@asynccontextmanager
async def market(link, home, endpoint, *extra, models=None, environ=None, **config):
    """`models` maps names to `[models.NAME]` fields; other keywords are gavel.toml's sections."""
    models = {
        name: {"base_url": endpoint.url, "model": name, **fields}
        for name, fields in (models or {"fake": {}}).items()
    }
    config = Config.model_validate({"models": models, **config})
    environ = {**os.environ, **(environ or {})}
    # The catalog knows only plugins' files, so it is not shown the sections of `extra`.
    own = {specialist.name: specialist for specialist in extra}
    sections = {name: section for name, section in config.specialists.items() if name not in own}
    known = load_catalog(config.model_copy(update={"specialists": sections}), environ).specialists
    running = Market(link, home, config, known | own, environ)
    try:
        for name in running.specialists:
            section = config.specialists.get(name)
            for _ in range(section.replicas if section else 1):
                await running.start(name)
        await running.start()
        yield running
    finally:
        for name in list(running._tasks):
            await running.stop(name)
