"""What the routes share, and the one way in which a route gets at a goal: as its user may."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection
from typing import Annotated

from fastapi import Depends, Request

from gavel._standings import roll_call
from gavel._story import Story, story_of
from gavel.agents.redaction import Redactor
from gavel.cluster.connection import Link
from gavel.cluster.goals import Goals, Loaded, unknown_goal
from gavel.coordinator.state import GoalState
from gavel.protocols import subjects
from gavel.protocols.config import Config
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.messages import Heartbeat
from gavel.web.errors import RefusedError
from gavel.web.users import User

_ANSWER_SECONDS = 3.0
_ROLL_CALL_SECONDS = 0.3


class Desk:
    def __init__(
        self, link: Link, config: Config, skills: Collection[str], redactor: Redactor
    ) -> None:
        self.link = link
        self.config = config
        self.skills = skills
        self.redactor = redactor
        self.goals = Goals(link.journal, link.files, time.time)
        self.closing = asyncio.Event()
        self.streams: Counter[str] = Counter()
        """Open event streams, by user."""
        self.arriving: dict[str, asyncio.Event] = {}
        """The goals whose submission is being stored."""
        self.deleting: dict[str, asyncio.Task[None]] = {}

    async def load(self, user: User, id: str) -> Loaded:
        """Another user's goal looks just like one that does not exist."""
        try:
            goal = await self.goals.load(id)
        except InputError:
            raise no_goal(id) from None
        self._admit(user, goal.state)
        return goal

    async def story(self, user: User, id: str) -> Story:
        """Like `load`, with the awards from the same reading of the journal, so that they agree."""
        try:
            story = story_of(id, await self.goals.history(id), {})
        except InputError:
            raise no_goal(id) from None
        if not story.state.opened:
            return Story((await self.load(user, id)).state)
        self._admit(user, story.state)
        return story

    def _admit(self, user: User, state: GoalState) -> None:
        if state.deleted or not user.may_see(state.submit.owner) or state.id in self.deleting:
            raise no_goal(state.id)

    async def live_agents(self) -> list[Heartbeat]:
        return await roll_call(self.link.bus, _ROLL_CALL_SECONDS)

    async def ping(self) -> None:
        """The link waits out an outage, and a request must not."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await self.link.journal.last(subjects.LEASE)
        except TimeoutError:
            raise UnavailableError(
                "NATS does not answer. Nothing is lost; try again shortly."
            ) from None


def no_goal(id: str) -> RefusedError:
    return RefusedError(404, str(unknown_goal(id)))


async def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    await desk.ping()
    return desk


async def _user(request: Request) -> User:
    user: User = request.scope["user"]
    return user


TheDesk = Annotated[Desk, Depends(_desk)]
TheUser = Annotated[User, Depends(_user)]


async def _goal(id: str, desk: TheDesk, user: TheUser) -> Loaded:
    return await desk.load(user, id)


TheGoal = Annotated[Loaded, Depends(_goal)]
