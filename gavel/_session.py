"""A hold on a home's stack, and everything that must be checked before work starts on it."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gavel._goal_file import Written, check_against, read_goal
from gavel._inputs import Gathered, gather
from gavel._settings import Settings
from gavel._submission import Submission, new_id
from gavel.cluster.connection import Link, connect
from gavel.cluster.embedded.stack import Stack, Workers, attach, is_up
from gavel.cluster.goals import Goals
from gavel.protocols import subjects
from gavel.protocols.commands import Resume
from gavel.protocols.errors import GavelError, InputError, StorageFullError, UnavailableError
from gavel.protocols.goal import Budget

T = TypeVar("T")

_PATIENCE_SECONDS = 60.0
_OWNER = "local"


class Prepared(NamedTuple):
    written: Written
    gathered: Gathered


def prepare(
    settings: Settings, goal: str | os.PathLike[str], fields: Mapping[str, Any]
) -> Prepared:
    """Find every mistake that can be found with nothing running."""
    from gavel.agents.checks import validate_checks

    written = read_goal(goal, fields)
    spec = written.spec
    try:
        validate_checks([*spec.checks, *(c for task in spec.tasks or () for c in task.checks)])
        gathered = gather(spec.inputs, Path.cwd(), exclude=[settings.home])
    except InputError as error:
        raise InputError(f"{written.origin}: {error}") from None
    check_runnable(settings, written)
    return Prepared(written, gathered)


def check_runnable(settings: Settings, written: Written) -> None:
    if settings.is_default and is_up(settings.home):
        # The running stack's own config decides.
        return
    skills = {skill for s in settings.catalog.specialists.values() for skill in s.skills}
    # A skill that is only switched off may come back, so its goal waits rather than fails.
    skills |= set(settings.catalog.dormant_skills)
    check_against(written, skills, list(settings.config.models) or ["local"])
    settings.check_budget(written.spec.budget)


class Session:
    def __init__(
        self, settings: Settings, stack: Stack, link: Link, announce: Callable[[str], None]
    ) -> None:
        self.settings = settings
        self.stack = stack
        self.link = link
        self.announce = announce
        self.goals = Goals(link.journal, link.files, time.time)
        self._starting = asyncio.Lock()
        self._working = False
        self._served: set[str] = set()

    async def start_workers(self, *, pin: bool = False) -> None:
        """Have agents running with these settings, and say which models they use."""
        async with self._starting:
            if self._working and not pin:
                return
            if self.settings.is_default and self.stack.has_workers and not pin:
                self.announce("Using the running stack with the config that it was started with.")
            else:
                await self.stack.start_workers(await self._workers(), pin=pin)
            self._working = True

    async def _workers(self) -> Workers:
        from gavel.agents.tools.tool import invoke
        from gavel.cluster.embedded.local_model import describe, fetch_local_model

        settings = self.settings
        config, names, local = settings.config, tuple(settings.catalog.specialists), None
        if config.models:
            models = (n if n == m.model else f"{n} ({m.model})" for n, m in config.models.items())
            self.announce(f"Models: {', '.join(models)}")
        else:
            local = await invoke(fetch_local_model, settings.cache, self.announce)
            self.announce(describe(local))
        return Workers(config, names, settings.environ, settings.fingerprint, local)

    async def submit(self, prepared: Prepared, parent: str | None = None) -> str:
        id = new_id()
        async with self._submission(id) as submission:
            if parent:
                await submission.revise((await self.goals.load(parent))[0])
            await submission.upload(prepared.gathered)
            await submission.send(prepared.written.spec, prepared.gathered.skipped)
        return id

    async def fork(self, parent: str, task: str, changes: Mapping[str, str], budget: Budget) -> str:
        id, (state, _) = new_id(), await self.goals.load(parent)
        async with self._submission(id) as submission:
            spec = await submission.fork(state, task, changes)
            spec = spec.model_copy(update={"budget": spec.budget.updated(budget)})
            check_runnable(self.settings, Written(spec, "fork"))
            await self.start_workers()
            await submission.send(spec, state.submit.skipped)
        return id

    @asynccontextmanager
    async def _submission(self, id: str) -> AsyncIterator[Submission]:
        try:
            yield Submission(self.goals, id, _OWNER)
        except (InputError, StorageFullError):
            with suppress(GavelError):
                await self.link.files.drop(id)
                await self.link.journal.purge(subjects.steps(id, subjects.ANY))
            raise
        if self._working:
            self._served.add(id)

    async def resume(self, id: str, budget: Budget) -> None:
        """Run the goal if it is unfinished. The totals in `budget` replace the goal's own."""
        state, _ = await self.goals.load(id)
        if state.status in ("running", "paused"):
            if not (self.settings.is_default and self.stack.has_workers):
                self.settings.check_budget(state.budget.updated(budget))
            await self.start_workers()
            await self.goals.command(id, Resume(budget=budget))
            self._served.add(id)

    async def serve(self, id: str) -> None:
        """See that a goal which should be running has a coordinator. A paused one stays paused."""
        if id in self._served or self.stack.pinned:
            return
        state, waiting = await self.goals.load(id)
        if state.status == "running" or (waiting and state.status == "paused"):
            await self.resume(id, Budget())

    async def watched(self, waiting: Awaitable[T]) -> T:
        """Await, but give up with a clear error if the stack goes or its disk is full."""
        full: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        unsubscribe = await self.link.bus.subscribe(
            subjects.TROUBLE, lambda text: None if full.done() else full.set_result(text)
        )
        work, lost = asyncio.ensure_future(waiting), asyncio.create_task(self.stack.lost())
        try:
            await asyncio.wait([work, lost, full], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                return work.result()
            if full.done():
                raise StorageFullError(f"{full.result().decode()} Then: gavel resume")
            raise UnavailableError("Gavel's stack was stopped. Nothing is lost: gavel resume")
        finally:
            work.cancel()
            lost.cancel()
            await asyncio.wait([work])
            await unsubscribe()


@asynccontextmanager
async def open_session(
    settings: Settings, announce: Callable[[str], None] = lambda _: None
) -> AsyncIterator[Session]:
    async with (
        attach(settings.home, settings.cache, announce) as stack,
        connect(stack.access, "client", patience_seconds=_PATIENCE_SECONDS) as link,
    ):
        yield Session(settings, stack, link, announce)
