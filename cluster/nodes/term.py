"""A leading coordinator: it feeds the core, and carries out its turns."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import structlog

from gavel.agents.memory.store import remember, withdraw
from gavel.cluster.goals import audit
from gavel.cluster.goals.client import is_tombstone
from gavel.cluster.goals.track_records import open_goals, record_subject, tell_askers
from gavel.cluster.nats.outbox import Outbox, each_message
from gavel.cluster.nats.step_logs import inspect, lost_awards, read_deltas
from gavel.cluster.nodes.awarded_boards import AwardedBoards
from gavel.cluster.nodes.backlog import Backlog
from gavel.cluster.nodes.boards import Boards
from gavel.cluster.nodes.inboxes import Inboxes
from gavel.cluster.nodes.team_duties import TeamDuties
from gavel.coordinator.briefs import space
from gavel.coordinator.core import Coordinator, Inspect, Turn
from gavel.coordinator.deliverable import summary, verified_findings
from gavel.coordinator.market.track_record import TRACK_RECORD, TrackRecord
from gavel.coordinator.state import GoalState, project_of
from gavel.protocols import limits, steps, subjects
from gavel.protocols import messages as msg
from gavel.protocols.board import Incident
from gavel.protocols.cost import FREE
from gavel.protocols.deployment import Deployment
from gavel.protocols.errors import (
    FencedError,
    GavelError,
    UnavailableError,
)
from gavel.protocols.events import SUMMARY
from gavel.protocols.ports import Bus, Clock, Journal, paged, readable

log = structlog.get_logger()

_TICK_SECONDS = 0.25
# An auction held before every agent has been heard would miss bidders.
_ROLL_CALL_SECONDS = 3.0
RETRY_SECONDS = 1.0
_INSPECT_TRIES = 10
# A snapshot grows with the goals that are under way, so a large one is written less often.
_SNAPSHOT_BYTES_A_SECOND = 500_000


OnTurn = Callable[[Coordinator, Turn], None]


@contextmanager
def _logging(what: str, goal: str | None = None) -> Iterator[None]:
    """Keeps a fault in one goal from ending the term, which would stop them all."""
    try:
        yield
    except FencedError:
        raise
    except Exception:
        log.exception(what, goal=goal)


async def _together(jobs: list[Coroutine[Any, Any, None]]) -> None:
    if len(jobs) == 1:
        await jobs[0]
    elif jobs:
        async with asyncio.TaskGroup() as tasks:
            for job in jobs:
                tasks.create_task(job)


class Term:
    """One spell as leader. Nothing in it outlives the lease: the next starts from the journal."""

    def __init__(
        self,
        name: str,
        deployment: Deployment,
        bus: Bus,
        journal: Journal,
        clock: Clock,
        record: TrackRecord,
        record_seq: int | None,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._name = name
        self._deployment = deployment
        self._bus = bus
        self._journal = journal
        self._clock = clock
        self._tasks = tasks
        self._project = project = deployment.project
        self._record_subject = record_subject(project.folder)
        self.core = Coordinator(name, deployment.config, record, clock(), project)
        self.core.roster.replacement_seconds = deployment.replacement_seconds
        settings = deployment.config.specialists
        self.core.roster.expect(
            name
            for name in deployment.specialists
            if name not in settings or settings[name].replicas
        )
        self.boards = Boards(name, bus, clock, partial(read_deltas, journal), self._mended)
        self._outbox = Outbox(bus, msg.TO_AGENT)
        self._awarded_boards = AwardedBoards(self.boards, self._outbox, journal, tasks)
        self._due = asyncio.Event()
        self._fences = {} if record_seq is None else {self._record_subject: record_seq}
        """By subject. Every write has one, so a deposed leader can overwrite nothing."""
        self.duties = TeamDuties(self.core, deployment, journal, clock)
        self.questions = self.duties.questions
        self._busy: dict[str, asyncio.Event] = {}
        """The goals that are being adopted or filed."""
        self._inboxes = Inboxes(journal, self.duties.follow_users)
        self._resting: dict[str, tuple[GoalState, bool]] = {}
        """Until they are filed, each with whether it is spoilt."""
        self._unsnapped: list[GoalState] = []
        self._to_file = Backlog(self._let_go, tasks)
        self._is_snapping = False
        self._unsubscribes: list[Callable[[], Awaitable[None]]] = []
        self._knows_all = False
        """Whether its track record counts every open goal."""

    async def run(self, ready: asyncio.Event, on_turn: OnTurn) -> None:
        receive = each_message(msg.TO_COORDINATOR, self._receive)
        self._unsubscribes.append(await self._bus.subscribe(subjects.COORDINATOR, receive))
        self._unsubscribes.append(
            await tell_askers(self._bus, lambda: self.core.record if self._knows_all else None)
        )
        self._outbox.send(subjects.ALL_AGENTS, msg.RollCall())
        for job in (self._tick(), self.boards.run(), self._read_inbox()):
            self._tasks.create_task(job)
        ready.set()
        while True:
            await self._due.wait()
            self._due.clear()
            await self._carry_out(self.core.turn(self._clock()), on_turn)

    async def close(self) -> None:
        for unsubscribe in self._unsubscribes:
            await unsubscribe()
        for goal in self.boards.goals:
            await self.boards.leave(goal)

    def _receive(self, message: msg.ToCoordinator) -> None:
        self.core.receive(message, self._clock())
        if not isinstance(message, msg.Heartbeat):
            self._due.set()

    def _mended(self, goal: str, incident: Incident) -> None:
        self._receive(msg.Mended(goal=goal, incident=incident))

    async def _tick(self) -> None:
        pulse = msg.TO_COORDINATOR.encode([msg.Pulse(coordinator=self._name)])
        while True:
            self._bus.publish(subjects.COORDINATOR, pulse)
            for _ in range(round(limits.HEARTBEAT_SECONDS / _TICK_SECONDS)):
                await asyncio.sleep(_TICK_SECONDS)
                if self.core.goals:
                    self.core.tick()
                    self._due.set()

    async def _read_inbox(self) -> None:
        expected = set(self._deployment.specialists)
        with suppress(TimeoutError):
            async with asyncio.timeout(_ROLL_CALL_SECONDS):
                while expected - {s.profile.specialist for s in self.core.roster.seats.values()}:
                    await asyncio.sleep(_TICK_SECONDS / 5)
        if self.core.ledger.limits.is_daily or self._deployment.config.users:
            await self._fill_ledger()
        self._knows_all = not self._deployment.since
        self._tasks.create_task(self.duties.run())
        await self._inboxes.follow(self._deployment.since, self._attend, self._tasks)

    async def _attend(self, goal: str, after: asyncio.Event | None = None) -> None:
        if after:
            await after.wait()
        with _logging("goal left untouched", goal):
            await self._take_commands(goal)
        self._due.set()

    async def _take_commands(self, id: str) -> None:
        while True:
            if busy := self._busy.get(id):
                # Thousands may be filed before it, and other goals' commands must not wait too.
                self._tasks.create_task(self._attend(id, busy))
                return
            if (goal := self.core.goals.get(id)) is None:
                break
            commands = await self._inboxes.commands(id, after=goal.state.commanded)
            if self.core.goals.get(id) is goal:
                for seq, command in commands:
                    self.core.command(id, seq, command, self._clock())
                return
        self._busy[id] = asyncio.Event()
        try:
            await self._adopt(id)
        finally:
            self._busy.pop(id).set()

    async def _fill_ledger(self) -> None:
        """Goals are adopted one by one, but the first award must already know of them all."""
        ledger = self.core.ledger
        async for state, filed, commanded_at in open_goals(self._journal, self._project):
            ledger.take_up(state, filed.spent if filed else FREE, self._clock())
            if commanded_at <= self._deployment.since:
                ledger.write_off(state, self._clock())

    async def _adopt(self, goal: str) -> None:
        # The summary first, so that its fence is never newer than the events that we would file.
        filed = await self._journal.last(subjects.summary(goal))
        commands, audited = await asyncio.gather(
            self._inboxes.commands(goal), self._journal.read(subjects.audit(goal))
        )
        if not commands:
            return
        state, fence = GoalState(goal), 0
        async for page in paged(self._journal, subjects.events(goal)):
            state.replay(page)
            fence = page[-1].seq
        if not self._project.covers(project_of(state, (c for _, c in commands)).folder):
            return
        self._fences[subjects.events(goal)] = fence
        lost = (
            {}
            if state.deleted
            else await lost_awards(self._journal, goal, state.awards_made, fence)
        )
        self._fences[subjects.summary(goal)] = filed.seq if filed else 0
        self.duties.adopt(goal, audited)
        # A summary only repeats the events, so a damaged one is written anew.
        self.core.adopt(state, readable(SUMMARY, filed), lost, self._clock())
        for seq, command in commands:
            self.core.command(goal, seq, command, self._clock())

    async def _carry_out(self, turn: Turn, on_turn: OnTurn) -> None:
        for state in turn.rested:
            self._busy[state.id] = asyncio.Event()
        if turn.is_behind:
            self._due.set()
        for subject, message in turn.calls:
            self._outbox.send(subject, message)
        for goal, error in turn.errors.items():
            log.error("goal stopped by an error", goal=goal, exc_info=error)
        # First, so that whoever sees a goal's question finds it in the list of questions too.
        await _together([self.questions.note(goal, news) for goal, news in turn.news.items()])
        appends = [self._append(subjects.events(id), turn.bodies[id]) for id in turn.bodies]
        changed = (self.core.goals[id].state for id in turn.records if id in self.core.goals)
        await _together(appends + self._awarded_boards.follow(changed))
        for subject, message in turn.sends:
            self._outbox.send(subject, message)
        # Before the next turn's calls, or a bid would count the slots that these awards take.
        self._outbox.flush()
        # The bus writes in the loop's next pass, and the awards should not wait for the counting.
        await asyncio.sleep(0)
        with _logging("turn not counted"):
            on_turn(self.core, turn)
        await _together([self.duties.record(id, news.entries) for id, news in turn.news.items()])
        for order in turn.inspects:
            self._tasks.create_task(self._inspect(order))
        self._resting |= {state.id: (state, state.id in turn.spoilt) for state in turn.rested}
        self._unsnapped += turn.rested
        if self._unsnapped and not self._is_snapping:
            # Here, between turns, the track record counts no verdict that the journal lacks.
            resting, self._unsnapped, self._is_snapping = self._unsnapped, [], True
            self._tasks.create_task(self._snap(TRACK_RECORD.encode(self.core.record), resting))

    async def _snap(self, body: bytes, resting: list[GoalState]) -> None:
        """A goal is filed only once a snapshot counts it. Those that rest meanwhile share one."""
        if self._record_subject in self._fences:
            await self._append(self._record_subject, body)
        for state in resting:
            self._to_file.add(state.id, state.submit.owner if state.opened else "")
        await asyncio.sleep(len(body) / _SNAPSHOT_BYTES_A_SECOND)
        self._is_snapping = False
        if self._unsnapped:
            self._due.set()

    async def _append(self, subject: str, body: bytes) -> None:
        after = self._fences[subject]
        self._fences[subject] = await self._journal.append(subject, body, after=after)

    async def _inspect(self, order: Inspect) -> None:
        goal, award = order.goal, order.award
        try:
            entries = await self._read_log(order)
            tally = steps.tally(entries)
        except Exception as error:
            cause = error if isinstance(error, GavelError) else "A record in it is damaged."
            reason = f"The step log of award {award} cannot be read or closed. {cause}"
            self.core.fail(goal, UnavailableError(reason))
            self._due.set()
            return
        if board := self.boards.get(goal):
            for delta in steps.deltas(entries):
                board.merge(delta)
        if tally:
            self._receive(msg.Report(goal=goal, award=award, tally=tally))

    async def _read_log(self, order: Inspect) -> list[steps.Entry]:
        read = partial(inspect, self._journal, order.goal, order.award, seal=order.seal)
        for _ in range(_INSPECT_TRIES - 1):
            with suppress(UnavailableError):
                return await read()
            await asyncio.sleep(RETRY_SECONDS)
        return await read()

    async def _let_go(self, id: str) -> None:
        state, spoilt = self._resting.pop(id)
        await self._awarded_boards.leave(state)
        if spoilt:
            with _logging("goal left untouched", state.id):
                await self._adopt(state.id)
            self._due.set()
        else:
            await self._file(state)
        self._busy.pop(state.id).set()

    async def _file(self, state: GoalState) -> None:
        """Put a goal to rest. Its inbox goes last: until then a successor would do this again."""
        id = state.id
        if state.opened and not state.deleted:
            # An error has left these open, and no agent may work on while the goal rests.
            awards = (*state.holdings, *state.written_off)
            seals = (self._read_log(Inspect(id, award, seal=True)) for award in awards)
            await asyncio.gather(*seals, return_exceptions=True)
            if awards:
                await audit.complete(self._journal, state)
            mark = await self.questions.spent_mark(state)
            try:
                body = SUMMARY.encode(summary(state, self._clock()))
            except Exception:
                log.exception("goal not filed", goal=id)
                return
            storing = asyncio.create_task(self._store_results(state, body))
            # If the term has ended meanwhile, its error is of no more use to anyone.
            storing.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(storing)
            if mark:
                await self._journal.purge(mark.subject, through=mark.seq)
        await self._journal.purge(subjects.inbox(id), through=state.commanded)
        del self._fences[subjects.events(id)], self._fences[subjects.summary(id)]
        self.core.record.counted.pop(id, None)
        self.duties.forget(id)
        self.core.ledger.forget(state)

    async def _store_results(self, state: GoalState, summary: bytes) -> None:
        """Runs to its end even if the term does not, since it may have to take its writes back."""
        journal, id, config = self._journal, state.id, self._deployment.config.memory
        findings = [] if state.status == "paused" else verified_findings(state)
        if findings:
            with _logging("findings not remembered", id):
                now = self._clock()
                await remember(journal, config, space(state), findings, id, now, state.read_at)
        await self._append(subjects.summary(id), summary)
        if is_tombstone(await journal.last(subjects.events(id))):
            # It was deleted while we were frozen, and an empty subject has no fence.
            await journal.purge(subjects.summary(id))
            await withdraw(journal, space(state), findings, id)
