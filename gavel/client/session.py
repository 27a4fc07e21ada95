"""A hold on a home's stack, and what can be done to goals through it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from gavel.client.service import Service
from gavel.client.workers import project_of, request_for
from gavel.cluster.embedded.control import StartWorkers
from gavel.cluster.embedded.stack import Stack, attach, reload_changed
from gavel.cluster.goals.answers import answer
from gavel.cluster.goals.client import Goals, Loaded
from gavel.coordinator.state import GoalState
from gavel.intake.batches import each
from gavel.intake.inputs import gather
from gavel.intake.preparation import Prepared
from gavel.intake.settings import PathLike, Settings
from gavel.intake.submission import Submission, new_id, stored_inputs
from gavel.protocols import messages as msg
from gavel.protocols import subjects
from gavel.protocols.commands import Cancel, Pause, Resume
from gavel.protocols.config.users import OPERATOR
from gavel.protocols.errors import (
    BadMessageError,
    GavelError,
    InputError,
    StorageFullError,
    UnavailableError,
)
from gavel.protocols.events import Commanded, Event, Summary
from gavel.protocols.files import Blob
from gavel.protocols.goal import Budget, GoalSpec
from gavel.protocols.project import Project
from gavel.views.standings import Market, market_of, roll_call

if TYPE_CHECKING:
    from gavel.cluster.nats.connection import Link
    from gavel.views.findings import Findings, Forget

T = TypeVar("T")

_PATIENCE_SECONDS = 60.0
_PAUSE_SECONDS = 5.0
_ROLL_CALL_SECONDS = 2.0
_QUIET_SECONDS = 10.0
_LOOK_SECONDS = 1.0
# Each holds a connection to the daemon.
_HAND_INS_AT_ONCE = 32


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
        self._handing_in = asyncio.Semaphore(_HAND_INS_AT_ONCE)
        self._asked: tuple[Settings, StartWorkers] | None = None
        self._served: set[str] = set()

    @property
    def goals(self) -> Goals:
        return self._goals

    @property
    def has_workers(self) -> bool:
        return self.stack.running is not None

    def workers_of(self, project: str) -> Literal["none", "held", "pinned"]:
        pinned = self.stack.pinned.get(project)
        return "none" if pinned is None else "pinned" if pinned else "held"

    def is_own(self, goal: Summary) -> bool:
        return (goal.owner, goal.project) == (self.user, self.settings.project)

    async def _renew(self, *, borrow: bool = True) -> Settings:
        """A client may outlast a change to its variables, its config or its code."""
        if self.settings.borrows:
            await self.stack.look()
        running = self.stack.running if borrow else None
        self.settings = self.settings.current(running.launch if running else None)
        return self.settings

    @asynccontextmanager
    async def workers(
        self, *, pin: bool = False, goal: str | None = None, reloads_api: bool = True
    ) -> AsyncIterator[Project]:
        """Inside the block, the project has agents with these settings. Yields it as they are."""
        async with self._handing_in:
            async with self._starting:
                request = await self._request(await self._renew(borrow=not pin))
            wishes = {"pin": pin, "goal": goal, "reloads_api": reloads_api}
            request = request.model_copy(update=wishes)
            if pin:
                await self.stack.open_api(request)
            async with self.stack.workers(request):
                assert self.stack.running
                yield self.stack.running.project

    async def _request(self, settings: Settings) -> StartWorkers:
        from gavel.agents.tools.tool import invoke

        if self._asked and self._asked[0] is settings:
            return self._asked[1]
        await invoke(lambda: settings.catalog)
        models, local = settings.config.models, None
        said = ", ".join(n if n == m.model else f"{n} ({m.model})" for n, m in models.items())
        if models:
            said = f"Models: {said}"
        else:
            from gavel.cluster.embedded.local_model.fetching import describe, fetch_local_model

            local = await invoke(fetch_local_model, settings.cache, self.announce)
            said = describe(local)
        if not self._asked or self._asked[1].config.models != models:
            self.announce(said)
        if not self.has_workers and not self._asked:
            self.announce("Starting the agents.")
        self._asked = (settings, await invoke(request_for, settings, local))
        return self._asked[1]

    async def _load_own(self, id: str) -> Loaded:
        """A goal whose inputs may go to this project's agents."""
        goal, settings = await self.goals.load(id), await self._renew()
        folder, config = settings.folder_of(goal.project.folder), goal.project.config
        own_config = settings.config_file.name if settings.config_file else ""
        if goal.project.folder not in ("", settings.project):
            if folder.exists():
                raise InputError(
                    f"Goal {id} belongs to the project in {folder}, and runs only with that "
                    "project's config and keys. Run the command in that folder."
                )
            if not settings.names_config:
                raise InputError(
                    f"Goal {id} belongs to the project in {folder}, which is gone. To go on with "
                    "it elsewhere, name the config that it should use with --config."
                )
        elif config not in ("", own_config) and not settings.names_config:
            raise InputError(
                f"Goal {id} ran with the config {folder / config}. "
                "Name that, or the one that it should use now, with --config."
            )
        return goal

    async def roll_call(self) -> list[msg.Heartbeat]:
        """The live agents."""
        if not self.has_workers:
            return []
        expected = sum(process.role == "agent" for process in await self.stack.processes())
        return await roll_call(self.link.bus, _ROLL_CALL_SECONDS, expected)

    async def market(self) -> Market:
        return market_of(
            await self.goals.track_record(self.settings.project), await self.roll_call()
        )

    async def file(self, state: GoalState, name: str, blob: Blob) -> bytes:
        return await self.link.files.get(state.id, blob)

    async def inputs(self, state: GoalState) -> dict[str, Blob]:
        return await stored_inputs(self.goals, state)

    async def findings(self, space: str | None, query: str, limit: int) -> "Findings":
        from gavel.client.home_memory import open_index, search
        from gavel.views.findings import newest, reach

        spaces = reach(space, OPERATOR, self.settings.project)
        if not query:
            return await newest(self.link.journal, spaces, limit)
        async with open_index(self.settings, self.link.journal) as index:
            return await search(index, spaces, query, limit, self.announce)

    async def forget(self, space: str | None, which: "Forget") -> int:
        from gavel.client.home_memory import open_index
        from gavel.views.findings import forget, reach

        spaces = reach(space, OPERATOR, self.settings.project)
        async with open_index(self.settings, self.link.journal) as index:
            done = await forget(self.link.journal, index, spaces, which)
        await self._sweep()
        if done.warning:
            self.announce(f"Warning: {done.warning}")
        return done.forgotten

    async def prepare(self, goal: PathLike, fields: Mapping[str, Any]) -> Prepared:
        await self._renew()
        return await super().prepare(goal, fields)

    async def _admit(self, spec: GoalSpec, origin: str) -> GoalSpec:
        settings = await self._renew()
        return await asyncio.to_thread(lambda: settings.admission.admit(spec, origin))

    async def submit(self, prepared: Prepared, parent: str | None, *, start: bool) -> str:
        spec, settings = await self._admit(prepared.spec, prepared.origin), self.settings
        if settings.borrows and self.has_workers:
            # Only now are the secrets of the running agents' config known.
            how = (settings.cwd, [settings.home], settings.admission.secrets)
            prepared = prepared._replace(
                gathered=await asyncio.to_thread(gather, spec.inputs, *how)
            )
        skipped = prepared.gathered.skipped
        async with self._submission() as submission:
            if parent:
                state, _ = await self._load_own(parent)
                await submission.upload(await self.named_like(state, prepared))
                await submission.revise(state)
            else:
                await submission.upload(prepared.gathered)
            if start:
                async with self.workers() as project:
                    await submission.send(spec, skipped, project)
            else:
                await submission.send(spec, skipped, project_of(self.settings))
        return submission.id

    async def fork(
        self, parent: str, task: str, *, do: str | None, model: str | None, budget: Budget
    ) -> str:
        state, _ = await self._load_own(parent)
        async with self._submission() as submission:
            spec = await submission.fork(state, task, do=do, model=model)
            admission = await asyncio.to_thread(lambda: self.settings.admission)
            spec = await self._admit(admission.fork_budget(spec, budget), "fork")
            async with self.workers() as project:
                await submission.send(spec, state.submit.skipped, project)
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
        if self._asked:
            self._served.add(submission.id)

    async def _withdraw(self, submission: Submission) -> None:
        """Nobody has been told this id, so nothing may be left to run or to take up room."""
        try:
            await self.cancel(submission.id)
        except InputError:
            await submission.discard()

    async def changes_since(self, id: str) -> list[str]:
        began = (await self._load_own(id)).project
        now = await asyncio.to_thread(project_of, self.settings)
        return now.changes_since(began.model_copy(update={"config": ""}))

    async def resume(self, id: str, budget: Budget) -> None:
        if (await self.goals.load(id)).state.status not in ("running", "paused"):
            return
        goal = await self._load_own(id)
        await asyncio.to_thread(lambda: self.settings.admission.check_resume(goal, budget))
        async with self.workers(goal=id) as project:
            if changes := project.changes_since(goal.project):
                self.announce(f"Goal {id} goes on with a change in {', '.join(changes)}.")
            self._served.add(id)
            await self.goals.command(id, Resume(budget=budget, project=project))

    async def serve(self, id: str) -> None:
        if id not in self._served and (goal := await self.goals.load(id)).is_due:
            await self.stack.look()
            workers = self.workers_of(goal.project.folder)
            is_foreign = goal.project.folder != self.settings.project
            if workers != "pinned" and not (is_foreign and await self.is_served(id)):
                await self.resume(id, Budget())

    async def is_served(self, id: str) -> bool:
        """Workers that another command started take up only that command's goal."""
        workers = self.workers_of((await self.goals.load(id)).project.folder)
        if workers != "held":
            return workers == "pinned"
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
        if await self._reaches_workers(id):
            await self.at_rest(id)
        return True

    async def _reaches_workers(self, id: str) -> bool:
        """After a command to a goal. One that has no project is given to this one's workers."""
        goal = await self.goals.load(id)
        await self.stack.look()
        if not goal.project.folder and goal.is_due and (running := self.stack.running):
            await self.goals.command(id, Resume(project=running.project))
            return True
        return self.workers_of(goal.project.folder) != "none"

    async def answer(self, id: str, questions: Sequence[str], *, approved: bool) -> None:
        await self._follow_changes((await self.goals.load(id)).project.folder)
        seq = await answer(self.goals, id, questions, approved=approved)
        state = GoalState(id)

        async def obeyed() -> None:
            async with aclosing(self.goals.follow(state)) as events:
                async for event in events:
                    if isinstance(event, Commanded) and event.seq >= seq:
                        return

        if await self._reaches_workers(id):
            await self.watched(obeyed(), state)

    async def _follow_changes(self, project: str) -> None:
        """An answer keeps the agents' variables, but must not act on replaced code."""
        try:
            await reload_changed(self.settings.home, project)
        except UnavailableError as error:
            self.announce(f"Warning: the agents keep their earlier config and code. {error}")

    async def delete(self, ids: Sequence[str]) -> None:
        await self.stack.look()
        alive = {id: await self._has_agents(id) for id in ids}
        for id in ids:
            await self.goals.check_deletable(id, agents_alive=alive[id])
        free_at = await each(ids, lambda id: self.goals.erase(id, agents_alive=alive[id]))
        await self._sweep()
        await each(ids, lambda id: self.goals.free(id, free_at[id]))

    async def _has_agents(self, id: str) -> bool:
        with suppress(InputError, BadMessageError):
            return self.workers_of((await self.goals.load(id)).project.folder) != "none"
        # It is damaged or half deleted, so whose it is cannot be told.
        return bool(self.stack.pinned)

    async def _sweep(self) -> None:
        from gavel.agents.memory.sweeping import sweep

        await sweep(self.settings.home / "index", self.link.journal)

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
            if self.workers_of(state.project.folder) != "none":
                await self.goals.filed(state)

        unsubscribe = await self.link.bus.subscribe(subjects.live(state.id), receive)
        try:
            await self.watched(fold(), state)
        finally:
            await unsubscribe()

    async def watched(self, waiting: Awaitable[T], goal: GoalState) -> T:
        """Await, but give up with a clear error if the goal's workers go or the disk is full."""
        full: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        unsubscribe = await self.link.bus.subscribe(
            subjects.TROUBLE, lambda text: None if full.done() else full.set_result(text)
        )
        work, lost = asyncio.ensure_future(waiting), asyncio.create_task(self._lost(goal))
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

    async def _lost(self, goal: GoalState) -> None:
        """This session holds its own project's workers, but another project's may stop."""
        with suppress(UnavailableError):
            while not await self.stack.is_lost_within(_LOOK_SECONDS):
                folder = goal.project.folder
                if folder not in ("", self.settings.project) and goal.id not in self._served:
                    await self.stack.look()
                    if self.workers_of(folder) == "none":
                        return


@asynccontextmanager
async def open_session(
    settings: Settings, announce: Callable[[str], None] = lambda _: None
) -> AsyncIterator[Session]:
    # Imported late, so that a mistake in a goal is reported without the wait for it.
    from gavel.cluster.nats.connection import connect

    async with (
        attach(settings.home, settings.cache, announce, settings.project) as stack,
        connect(stack.access, "client", patience_seconds=_PATIENCE_SECONDS) as link,
    ):
        yield Session(settings, stack, link, announce)
