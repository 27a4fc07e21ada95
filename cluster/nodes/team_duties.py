"""What a leading coordinator does for a team: it follows the users, expires questions, writes the
audit trail and sends webhooks."""

import asyncio
import os
from collections.abc import Iterable

from gavel.cluster.goals import audit, webhooks
from gavel.cluster.goals.questions import Questions
from gavel.coordinator.core import Coordinator
from gavel.protocols import limits, subjects
from gavel.protocols.audit import TRAIL, Entry
from gavel.protocols.config.users import USERS
from gavel.protocols.deployment import Deployment
from gavel.protocols.ports import Clock, Journal, Stored, readable
from gavel.protocols.project import token


class TeamDuties:
    def __init__(
        self, core: Coordinator, deployment: Deployment, journal: Journal, clock: Clock
    ) -> None:
        self._core, self._deployment, self._journal, self._clock = core, deployment, journal, clock
        self._config, self._market = deployment.config, token(deployment.project.folder)
        self.questions = Questions(journal, deployment.project, clock)
        self._trails: dict[str, tuple[set[str], int]] = {}
        """By goal in hand: the ids of the entries that it had when adopted, and its fence."""

    async def run(self) -> None:
        config, journal, project = self._config, self._journal, self._deployment.project
        async with asyncio.TaskGroup() as tasks:
            if config.webhooks:
                sending = webhooks.deliver(journal, self._market, config.webhooks, os.environ)
                tasks.create_task(sending)
            if days := config.server.audit_days:
                tasks.create_task(audit.keep_for(days, journal, project, self._clock))
            # A stack that runs only the goals that it is given leaves the others alone.
            if not self._deployment.since:
                await self.questions.recall()
            while True:
                await asyncio.sleep(limits.HEARTBEAT_SECONDS)
                await self.questions.expire()
                if self._core.goals:
                    await self.follow_users()

    async def follow_users(self) -> None:
        """The API may be ahead of our config. What it said under another config does not count."""
        if self._config.users:
            subject = subjects.in_market(subjects.USERS, self._market)
            said, ledger = readable(USERS, await self._journal.last(subject)), self._core.ledger
            if said and self._config.users in said:
                ledger.team = ledger.team._replace(users=said[1])

    def adopt(self, goal: str, trail: list[Stored]) -> None:
        self._trails[goal] = (audit.ids(trail), trail[-1].seq if trail else 0)

    async def record(self, goal: str, entries: Iterable[Entry]) -> None:
        """Webhooks first: a successor takes an entry in the trail to mean that both are stored."""
        known, fence = self._trails[goal]
        if new := [entry for entry in entries if entry.id not in known]:
            await webhooks.post(self._journal, self._market, self._config.webhooks, new)
            body = TRAIL.encode(tuple(new))
            fence = await self._journal.append(subjects.audit(goal), body, after=fence)
            self._trails[goal] = (known, fence)

    def forget(self, goal: str) -> None:
        del self._trails[goal]
