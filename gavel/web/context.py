"""What the routes share, and the one way in which a route gets at a goal: as its user may."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from gavel.agents.imports import import_in_thread
from gavel.agents.runtime.resources import Resources
from gavel.cluster.goals.client import DamagedError, Goals, Loaded, unknown_goal
from gavel.cluster.goals.directory import Directory
from gavel.cluster.nats.connection import Link
from gavel.cluster.telemetry.logs import log
from gavel.coordinator.state import GoalState
from gavel.coordinator.team import Team
from gavel.intake.admission import Admission
from gavel.intake.dollar_caps import unpriced
from gavel.protocols import subjects
from gavel.protocols.config.users import USERS, UserConfig
from gavel.protocols.errors import InputError, StorageFullError, UnavailableError
from gavel.protocols.messages import Heartbeat
from gavel.protocols.project import SERVER, Project, token
from gavel.views.standings import roll_call
from gavel.web.errors import RefusedError
from gavel.web.shared_goals import SharedGoal, SharedGoals
from gavel.web.users import Tokens, User

MAX_WATCHERS_PER_USER = 256
RETRY_LATER = {"retry-after": "1"}
_ANSWER_SECONDS = 3.0
_ROLL_CALL_SECONDS = 0.3


class Site(NamedTuple):
    """What the API serves, beyond the config as it was loaded."""

    config_file: Path | None = None
    project: Project = SERVER
    reload_changed: Callable[[], Awaitable[None]] | None = None
    """Has the agents follow the files on disk, where nothing watches those."""
    indexes: tuple[Path, ...] = ()
    """The folders of the indexes on this machine."""


@dataclass(eq=False, repr=False)
class Context:
    link: Link
    admission: Admission
    tokens: Tokens
    site: Site
    resources: Resources
    shared: SharedGoals
    directory: Directory

    def __post_init__(self) -> None:
        self.config = self.admission.config
        self.project = self.site.project.model_copy(
            update={"unpriced": tuple(unpriced(self.config))}
        )
        self.goals = Goals(self.link.journal, self.link.files, time.time)
        self.closing = asyncio.Event()
        self.arriving: dict[str, tuple[str, asyncio.Event]] = {}
        """The goals whose submission is being stored, each with its owner."""
        self.expected: list[str] = []
        """The goals whose submission with a key has begun, and has not been answered."""
        self.deleting: dict[str, asyncio.Task[None]] = {}
        self._watchers: Counter[str] = Counter()
        self._told_users: dict[str, UserConfig] | None = None
        for mistake in self.team.mistakes():
            log.error("a specialist names nobody", cause=mistake)

    @property
    def team(self) -> Team:
        return self.tokens.team(self.config)

    async def _share_users(self) -> None:
        """So that the coordinator follows them at once too, even if no reload succeeds."""
        if (users := dict(self.team.users)) != self._told_users and (users or self.config.users):
            subject = subjects.in_market(subjects.USERS, token(self.project.folder))
            with suppress(StorageFullError):
                body = USERS.encode((self.config.users, users))
                await self.link.journal.append(subject, body, after=None)
                self._told_users = users

    async def load(self, user: User, id: str) -> Loaded:
        """A replay of the caller's own, which stays as it is."""
        await self.share(user, id)
        try:
            return await self.goals.load(id)
        except InputError:
            raise no_goal(id) from None

    async def share(self, user: User, id: str) -> SharedGoal:
        """Another user's goal looks just like one that does not exist."""
        try:
            shared = await self.shared.get(id)
        except InputError:
            raise no_goal(id) from None
        except DamagedError as error:
            is_shown = self.shows(user, error.state)
            raise RefusedError(409, str(error)) if is_shown else no_goal(id) from None
        if not self.shows(user, shared.goal.state):
            raise no_goal(id)
        return shared

    def shows(self, user: User, state: GoalState) -> bool:
        is_allowed = user.may_see(owner_of(state)) and self.serves(state.project.folder)
        return is_allowed and self.tokens.admits(user) and state.id not in self.deleting

    def serves(self, project: str) -> bool:
        """Another project's goals are not here, but those that have no project are."""
        return not project or self.project.covers(project)

    async def sweep(self) -> None:
        sweeping = await import_in_thread("gavel.agents.memory.sweeping")
        for folder in (*self.site.indexes, self.resources.home / "index"):
            await sweeping.sweep(folder, self.link.journal)

    async def follow_changes(self, *, strictly: bool) -> None:
        """Before work starts. A goal that is under way may go on with what has loaded before."""
        try:
            if self.site.reload_changed:
                await self.site.reload_changed()
        except UnavailableError as error:
            if strictly:
                problem = f"The config or a plugin has changed, and does not load. {error}"
                raise RefusedError(409, problem) from None

    @contextmanager
    def watching(self, user: User) -> Iterator[None]:
        """Around a request that stays open to follow a goal."""
        if self._watchers[user.name] >= MAX_WATCHERS_PER_USER:
            raise RefusedError(
                429,
                f"The limit of {MAX_WATCHERS_PER_USER} event streams and waiting requests for "
                "each user is reached. There is room again when one of them ends.",
                RETRY_LATER,
            )
        self._watchers[user.name] += 1
        try:
            yield
        finally:
            self._watchers[user.name] -= 1

    async def live_agents(self) -> list[Heartbeat]:
        return await roll_call(self.link.bus, _ROLL_CALL_SECONDS)

    async def ping(self) -> None:
        """The link waits out an outage, and a request must not."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await self.link.journal.last(subjects.LEASE)
                await self._share_users()
        except TimeoutError:
            raise UnavailableError(
                "NATS does not answer. Nothing is lost; try again shortly."
            ) from None


def owner_of(state: GoalState) -> str | None:
    """None if not even its first record could be read."""
    return state.submit.owner if state.opened else None


def no_goal(id: str) -> RefusedError:
    return RefusedError(404, str(unknown_goal(id)))


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    await context.ping()
    return context


async def _user(request: Request) -> User:
    user: User = request.scope["user"]
    return user


TheContext = Annotated[Context, Depends(_context)]
TheUser = Annotated[User, Depends(_user)]


async def _shared(id: str, context: TheContext, user: TheUser) -> SharedGoal:
    return await context.share(user, id)


TheShared = Annotated[SharedGoal, Depends(_shared)]
