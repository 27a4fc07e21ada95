"""One task's surroundings with no cluster: files and step logs are kept in memory."""

from collections import defaultdict
from contextlib import asynccontextmanager
from hashlib import sha256
from time import time
from types import SimpleNamespace

from gavel.agents.runtime.agent import open_agent
from gavel.agents.runtime.recorder import Recorder
from gavel.agents.runtime.resources import Resources
from gavel.agents.runtime.work import Work
from gavel.agents.workspace.task_files import Workspace
from gavel.blackboard.kernel import Kernel
from gavel.protocols.award import Award, Brief
from gavel.protocols.cost import Cost
from gavel.protocols.files import Blob
from gavel.protocols.ports import Stored
from gavel.protocols.steps import Claimed


class Contents:
    def __init__(self):
        self.by_blob = {}

    def add(self, files):
        """Store these texts or bytes, and return their listing."""
        listing = {}
        for path, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            listing[path] = Blob(sha256(content).hexdigest(), len(content))
            self.by_blob[listing[path]] = content
        return listing

    async def put(self, goal, content, like=None):
        return self.add({"": content})[""]

    async def write(self, goal, blob, pieces, like=None):
        self.add({"": b"".join([piece async for piece in pieces])})

    async def read(self, goal, blob, name=""):
        yield await self.get(goal, blob)

    async def get(self, goal, blob, name=""):
        return self.by_blob[blob._replace(mode=None, markdown=None)]


class Logs:
    def __init__(self):
        self._records = defaultdict(list)

    async def append(self, subject, body, *, after):
        records = self._records[subject]
        records.append(Stored(subject, len(records) + 1, body))
        return len(records)

    async def read(self, subject):
        return self._records[subject]


class Bench:
    def __init__(self, home, config, inputs=(), environ=()):
        self.contents = Contents()
        self.inputs = self.contents.add(dict(inputs))
        kernel = Kernel()
        self.board = SimpleNamespace(
            read=lambda key: [entry.value for entry in kernel.live(key)],
            draft=kernel.draft,
            publish=lambda delta: kernel.merge(delta.entries),
        )
        self.resources = Resources(config, dict(environ), home, home, Logs(), self.contents, time)

    @asynccontextmanager
    async def work(self, specialist, do, award="a1", **brief):
        async with open_agent(specialist, self.resources, ()) as agent:
            name, model = next(iter(agent.models.items()))
            brief = Brief(task="t", skill=specialist.skills[0], goal=do, do=do, **brief)
            allowance = Cost(10**12, 10**9)
            award = Award(
                goal="g", id=award, model=name, allowance=allowance, expires_at=0, brief=brief
            )
            line = SimpleNamespace(
                said=(), rest_seconds=lambda model: 0, show=lambda *what: None, new_call=lambda: len
            )
            board, root = self.board, self.resources.home / "work"
            workspace = Workspace(self.contents, "g", root, self.inputs, brief.repository)
            recorder = Recorder(award, self.resources.journal, line, board, workspace, float)
            terms = await recorder.open(Claimed(guided=model.guided, room=model.room))
            try:
                yield Work(agent, award, line, board, workspace, recorder, terms)
            finally:
                await workspace.close()
