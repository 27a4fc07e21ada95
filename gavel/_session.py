"""A hold on a home's stack, and what can be done to goals through it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from gavel._batches import each
from gavel._goal_file import Written, check_against
from gavel._preparation import Prepared, admitted
from gavel._service import Service
from gavel._settings import Settings, check_priced
from gavel._standings import Market, market_of, roll_call
from gavel._submission import Submission, new_id, stored_inputs
from gavel.cluster.embedded.stack import Stack, Workers, attach
from gavel.cluster.goals import Goals
from gavel.coordinator.state import GoalState
from gavel.protocols import messages as msg
from gavel.protocols import subjects
from gavel.protocols.commands import Answer, Cancel, Pause, Resume
from gavel.protocols.config.users import OPERATOR
from gavel.protocols.errors import (
    BadMessageError,
    GavelError,
    InputError,
    StorageFullError,
    UnavailableError,
)
from gavel.protocols.events import Commanded, Event
from gavel.protocols.files import Blob
from gavel.protocols.goal import Budget, GoalSpec

if TYPE_CHECKING:
    from gavel._findings import Findings, Forget
    from gavel.cluster.connection import Link

T = TypeVar("T")

_PATIENCE_SECONDS = 60.0
_PAUSE_SECONDS = 5.0
_ROLL_CALL_SECONDS = 2.0
_QUIET_SECONDS = 10.0


class Session(Service):
    """The home's own Gavel, reached over NATS."""

    user = OPERATOR

    def __init__(
        self, settings: Settings, stack: Stack, link: "Link", announce: Callable[[str], None]
    ) -> None:
        self.settings = settings
        self.stack = stack
        self.link = link
        self.announce = announce
        self._goals = Goals(link.journal, link.files, time.time)
        self._starting = asyncio.Lock()
        self._working = False
        self._served: set[str] = set()

    @property
    def goals(self) -> Goals:
        return self._goals

    @property
    def has_workers(self) -> bool:
        return self.stack.has_workers

    @property
    def stays_up(self) -> bool:
        return self.stack.pinned

    @property
    def _borrows_config(self) -> bool:
        return self.settings.is_default and self.has_workers

    async def start_workers(self, *, pin: bool = False) -> None:
        """Have agents running with these settings, and say which models they use."""
        async with self._starting:
            if self._working and not pin:
                return
            if self._borrows_config and not pin:
                models = ", ".join(await self._live_models())
                self.announce(f"Models: {models} (the running stack's own config)")
            else:
                workers = await self._workers()
                if not self.has_workers:
                    self.announce("Starting the agents.")
                if pin:
                    await self.stack.open_front(workers)
                await self.stack.start_workers(workers, pin=pin)
            self._working = True

    async def _workers(self) -> Workers:
        from gavel.agents.tools.tool import invoke

        settings = self.settings
        catalog = await invoke(lambda: settings.catalog)
        config, names, local = settings.config, tuple(catalog.specialists), None
        if config.models:
            models = (n if n == m.model else f"{n} ({m.model})" for n, m in config.models.items())
            self.announce(f"Models: {', '.join(models)}")
        else:
            from gavel.cluster.embedded.local_model import describe, fetch_local_model

            local = await invoke(fetch_local_model, settings.cache, self.announce)
            self.announce(describe(local))
        return Workers(config, names, settings.environ, settings.fingerprint, local)

    async def roll_call(self) -> list[msg.Heartbeat]:
        """The live agents."""
        if not self.has_workers:
            return []
        expected = sum(process.role == "agent" for process in await self.stack.processes())
        return await roll_call(self.link.bus, _ROLL_CALL_SECONDS, expected)

    async def market(self) -> Market:
        return market_of(await self.goals.track_record(), await self.roll_call())

    async def file(self, state: GoalState, name: str, blob: Blob) -> bytes:
        return await self.link.files.get(state.id, blob)

    async def inputs(self, state: GoalState) -> dict[str, Blob]:
        return await stored_inputs(self.goals, state)

    async def findings(self, space: str | None, query: str, limit: int) -> "Findings":
        from gavel._findings import newest
        from gavel._home_memory import open_index, search

        if not query:
            return await newest(self.link.journal, space or OPERATOR, limit)
        async with open_index(self.settings, self.link.journal) as index:
            return await search(index, space or OPERATOR, query, limit, self.announce)

    async def forget(self, space: str | None, which: "Forget") -> int:
        from gavel._findings import forget
        from gavel._home_memory import open_index

        async with open_index(self.settings, self.link.journal) as index:
            done = await forget(self.link.journal, index, space or OPERATOR, which)
        if done.warning:
            self.announce(f"Warning: {done.warning}")
        return done.forgotten

    async def _live_models(self) -> list[str]:
        return sorted({o.model for agent in await self.roll_call() for o in agent.profile.offers})

    async def _admit(self, written: Written) -> GoalSpec:
        """Against the config that will really run the goal."""
        if not self._borrows_config:
            return (await asyncio.to_thread(admitted, self.settings, written)).spec
        if profiles := [agent.profile for agent in await self.roll_call()]:
            from gavel.agents.specialists.built_in import BUILT_IN

            offers = {offer.model: offer for profile in profiles for offer in profile.offers}
            skills = {skill for p in profiles for skill in p.skills if not skill.startswith("@")}
            check_against(written, skills.union(*(s.skills for s in BUILT_IN)), offers)
            check_priced(written.spec.budget, {name: o.price for name, o in offers.items()})
        return written.spec

    async def submit(self, prepared: Prepared, parent: str | None, *, start: bool) -> str:
        if self.settings.is_default:
            await self._admit(prepared.written)
        async with self._submission() as submission:
            if parent:
                state, _ = await self.goals.load(parent)
                await submission.upload(await self.named_like(state, prepared))
                await submission.revise(state)
            else:
                await submission.upload(prepared.gathered)
            if start:
                await self.start_workers()
            await submission.send(prepared.written.spec, prepared.gathered.skipped)
        return submission.id

    async def fork(
        self, parent: str, task: str, *, do: str | None, model: str | None, budget: Budget
    ) -> str:
        state, _ = await self.goals.load(parent)
        async with self._submission() as submission:
            spec = await submission.fork(state, task, do=do, model=model)
            spec = spec.model_copy(update={"budget": spec.budget.updated(budget)})
            spec = await self._admit(Written(spec, "fork"))
            await self.start_workers()
            await submission.send(spec, state.submit.skipped)
        return submission.id

    @asynccontextmanager
    async def _submission(self) -> AsyncIterator[Submission]:
        submission = Submission(self.goals, new_id(), OPERATOR)
        try:
            yield submission
        except (GavelError, asyncio.CancelledError):
            with suppress(GavelError, TimeoutError):
                await asyncio.wait_for(self._withdraw(submission), _PAUSE_SECONDS)
            raise
        if self._working:
            self._served.add(submission.id)

    async def _withdraw(self, submission: Submission) -> None:
        """Nobody has been told this id, so nothing may be left to run or to take up room."""
        try:
            await self.cancel(submission.id)
        except InputError:
            await submission.discard()

    async def resume(self, id: str, budget: Budget) -> None:
        state, waiting = await self.goals.load(id)
        if state.status not in ("running", "paused"):
            return
        if not self._borrows_config and Cancel() not in waiting:
            self.settings.config.limits.check(budget)
            self.settings.check_budget(state.budget.updated(budget))
        await self.start_workers()
        self._served.add(id)
        await self.goals.command(id, Resume(budget=budget))

    async def serve(self, id: str) -> None:
        if id not in self._served and not self.stays_up and (await self.goals.load(id)).is_due:
            await self.resume(id, Budget())

    async def is_served(self, id: str) -> bool:
        """Workers that another command started take up only that command's goal."""
        if self.stays_up or not self.has_workers:
            return self.stays_up
        before, deadline = await self.goals.last_change(id), time.monotonic() + _QUIET_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            if await self.goals.last_change(id) != before:
                return True
        return not (await self.goals.load(id)).is_due

    async def pause(self, id: str) -> None:
        if id in self._served:
            with suppress(GavelError, TimeoutError):
                async with asyncio.timeout(_PAUSE_SECONDS):
                    await self.goals.command(id, Pause())
                    await self.at_rest(id)

    async def cancel(self, id: str) -> bool:
        if (await self.goals.load(id)).state.status not in ("running", "paused"):
            return False
        await self.goals.command(id, Cancel())
        if self.has_workers:
            await self.at_rest(id)
        return True

    async def answer(self, id: str, questions: Sequence[str], *, approved: bool) -> None:
        # From another folder, a key in the environment is no wish to drop the stack's plugins.
        if self.has_workers and self.settings.config_file:
            await self.start_workers()
        seq = 0
        for question in questions:
            seq = await self.goals.command(id, Answer(question=question, approved=approved))

        async def obeyed() -> None:
            async with aclosing(self.goals.follow(GoalState(id))) as events:
                async for event in events:
                    if isinstance(event, Commanded) and event.seq >= seq:
                        return

        if self.has_workers:
            await self.watched(obeyed())

    async def delete(self, ids: Sequence[str]) -> None:
        for id in ids:
            await self.goals.check_deletable(id, agents_alive=self.has_workers)
        await each(ids, lambda id: self.goals.delete(id, agents_alive=self.has_workers))

    async def follow(
        self,
        state: GoalState,
        hear: Callable[[Event], None],
        show: Callable[[msg.Activity], None] = lambda activity: None,
    ) -> None:

        def receive(body: bytes) -> None:
            with suppress(BadMessageError):
                show(msg.ACTIVITY.decode(body))

        async def fold() -> None:
            async for event in self.goals.follow(state):
                hear(event)
            if self.has_workers:
                await self.goals.filed(state)

        unsubscribe = await self.link.bus.subscribe(subjects.live(state.id), receive)
        try:
            await self.watched(fold())
        finally:
            await unsubscribe()

    async def watched(self, waiting: Awaitable[T]) -> T:
        """Await, but give up with a clear error if the stack goes or its disk is full."""
        full: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        unsubscribe = await self.link.bus.subscribe(
            subjects.TROUBLE, lambda text: None if full.done() else full.set_result(text)
        )
        work, lost = asyncio.ensure_future(waiting), asyncio.create_task(self.stack.lost())
        try:
            ends: list[asyncio.Future[Any]] = [work, lost, full]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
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
    # Imported late, so that a mistake in a goal is reported without the wait for it.
    from gavel.cluster.connection import connect

    async with (
        attach(settings.home, settings.cache, announce) as stack,
        connect(stack.access, "client", patience_seconds=_PATIENCE_SECONDS) as link,
    ):
        yield Session(settings, stack, link, announce)
