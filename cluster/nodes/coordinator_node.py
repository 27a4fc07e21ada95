"""A coordinator on the bus: it stands by or leads, feeds the core and carries out its turns."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import structlog

from gavel.agents.memory.store import remember
from gavel.cluster.goals.client import last_track_record, open_goals, project_of, record_subject
from gavel.cluster.nats.lease import Lease
from gavel.cluster.nats.outbox import Outbox, each_message
from gavel.cluster.nats.step_logs import inspect, read_deltas
from gavel.cluster.nodes.boards import Boards
from gavel.coordinator.briefs import space
from gavel.coordinator.core import Coordinator, Inspect, Turn
from gavel.coordinator.deliverable import summary, verified_findings
from gavel.coordinator.market.track_record import TRACK_RECORD, TrackRecord
from gavel.coordinator.state import GoalState
from gavel.protocols import limits, steps, subjects
from gavel.protocols import messages as msg
from gavel.protocols.board import Incident
from gavel.protocols.commands import COMMAND
from gavel.protocols.cost import FREE
from gavel.protocols.deployment import Deployment
from gavel.protocols.errors import BadMessageError, FencedError, NewerFormatError, UnavailableError
from gavel.protocols.events import RECORD, SUMMARY
from gavel.protocols.ports import Bus, Clock, Journal
from gavel.protocols.project import token

log = structlog.get_logger()

_TICK_SECONDS = 0.25
# An auction held before every agent has been heard would miss bidders.
_ROLL_CALL_SECONDS = 3.0


class CoordinatorNode:
    def __init__(
        self, name: str, deployment: Deployment, bus: Bus, journal: Journal, clock: Clock
    ) -> None:
        self.name = name
        self.deployment = deployment
        self.bus = bus
        self.journal = journal
        self.clock = clock
        self.term: Term | None = None
        self.on_turn: Callable[[Coordinator, Turn], None] = lambda core, turn: None
        """Sees each turn once its records are stored."""

    async def run(self, ready: asyncio.Event) -> None:
        """Lead whenever the lease can be had, until cancelled."""
        subject = subjects.in_market(subjects.LEASE, token(self.deployment.project.folder))
        lease = Lease(self.name, self.journal, subject)
        while True:
            await lease.acquire(ready)
            log.info("leading", coordinator=self.name)
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(lease.keep())
                    self.term = Term(self, *await self._track_record(), tasks)
                    await self.term.run(ready)
            except* FencedError:
                log.warning("fenced out", coordinator=self.name)
            finally:
                # Outside the group, so that no task of the term can interrupt or undo this.
                term, self.term = self.term, None
                if term:
                    await term.close()
                await lease.release()

    async def _track_record(self) -> tuple[TrackRecord, int]:
        """The last snapshot, and its sequence."""
        record, seq = await last_track_record(self.journal, self.deployment.project.folder)
        for goal in list(record.counted):
            # A goal that has been filed has the count in its summary.
            if await self.journal.last(subjects.inbox(goal)) is None:
                del record.counted[goal]
        return record, seq


class Term:
    """One spell as leader. Nothing in it outlives the lease: the next starts from the journal."""

    def __init__(
        self, node: CoordinatorNode, record: TrackRecord, record_seq: int, tasks: asyncio.TaskGroup
    ) -> None:
        self._node = node
        self._journal = node.journal
        self._clock = node.clock
        self._tasks = tasks
        self._project = project = node.deployment.project
        self._record_subject = record_subject(project.folder)
        self.core = Coordinator(node.name, node.deployment.config, record, node.clock(), project)
        self.core.roster.replacement_seconds = node.deployment.replacement_seconds
        settings = node.deployment.config.specialists
        self.core.roster.expect(
            name
            for name in node.deployment.specialists
            if name not in settings or settings[name].replicas
        )
        self.boards = Boards(
            node.name, node.bus, node.clock, partial(read_deltas, node.journal), self._mended
        )
        self._outbox = Outbox(node.bus, msg.TO_AGENT)
        self._due = asyncio.Event()
        self._fences = {self._record_subject: record_seq}
        """By subject. Every write has one, so a deposed leader can overwrite nothing."""
        self._filing: dict[str, asyncio.Event] = {}
        self._unsubscribe: Callable[[], Awaitable[None]] | None = None

    async def run(self, ready: asyncio.Event) -> None:
        receive = each_message(msg.TO_COORDINATOR, self._receive)
        self._unsubscribe = await self._node.bus.subscribe(subjects.COORDINATOR, receive)
        self._outbox.send(subjects.ALL_AGENTS, msg.RollCall())
        for job in (self._tick(), self.boards.run(), self._read_inbox()):
            self._tasks.create_task(job)
        ready.set()
        while True:
            await self._due.wait()
            self._due.clear()
            await self._carry_out(self.core.turn(self._clock()))

    async def close(self) -> None:
        if self._unsubscribe:
            await self._unsubscribe()
        for goal in self.boards.goals:
            await self.boards.leave(goal)

    def _receive(self, message: msg.ToCoordinator) -> None:
        self.core.receive(message, self._clock())
        if not isinstance(message, msg.Heartbeat):
            self._due.set()

    def _mended(self, goal: str, incident: Incident) -> None:
        self._receive(msg.Mended(goal=goal, incident=incident))

    async def _tick(self) -> None:
        pulse = msg.TO_COORDINATOR.encode([msg.Pulse(coordinator=self._node.name)])
        while True:
            self._node.bus.publish(subjects.COORDINATOR, pulse)
            for _ in range(round(limits.HEARTBEAT_SECONDS / _TICK_SECONDS)):
                await asyncio.sleep(_TICK_SECONDS)
                if self.core.goals:
                    self.core.tick()
                    self._due.set()

    async def _read_inbox(self) -> None:
        expected = set(self._node.deployment.specialists)
        with suppress(TimeoutError):
            async with asyncio.timeout(_ROLL_CALL_SECONDS):
                while expected - {s.profile.specialist for s in self.core.roster.seats.values()}:
                    await asyncio.sleep(_TICK_SECONDS / 5)
        if self.core.ledger.limits.is_daily:
            await self._fill_ledger()
        inbox = self._journal.follow(
            subjects.inbox(subjects.ANY), after=self._node.deployment.since
        )
        async for stored in inbox:
            goal = subjects.last_token(stored.subject)
            # Its writer may not have synced it yet, and it must be on disk before it is obeyed.
            await self._journal.sync()
            try:
                if goal in self.core.goals:
                    self.core.command(goal, stored.seq, COMMAND.decode(stored.body), self._clock())
                else:
                    await self._adopt(goal)
            except (BadMessageError, NewerFormatError) as error:
                log.error("goal left untouched", goal=goal, error=str(error)[:300])
            self._due.set()

    async def _fill_ledger(self) -> None:
        """Goals are adopted one by one, but the first award must already know of them all."""
        ledger = self.core.ledger
        async for state, filed, commanded_at in open_goals(self._journal, self._project):
            ledger.take_up(state, filed.spent if filed else FREE, self._clock())
            if commanded_at <= self._node.deployment.since:
                ledger.write_off(state, self._clock())

    async def _adopt(self, goal: str) -> None:
        if filing := self._filing.get(goal):
            await filing.wait()
        # The summary first, so that its fence is never newer than the events that we would file.
        filed = await self._journal.last(subjects.summary(goal))
        inbox, records = await asyncio.gather(
            self._journal.read(subjects.inbox(goal)), self._journal.read(subjects.events(goal))
        )
        commands = [(stored.seq, COMMAND.decode(stored.body)) for stored in inbox]
        if not commands:
            return
        state = GoalState(goal)
        state.replay(records)
        if not self._project.covers(project_of(state, (c for _, c in commands)).folder):
            return
        await self.boards.join(goal, catch_up=False)
        self._fences[subjects.events(goal)] = records[-1].seq if records else 0
        self._fences[subjects.summary(goal)] = filed.seq if filed else 0
        self.core.adopt(state, SUMMARY.decode(filed.body) if filed else None, self._clock())
        for seq, command in commands:
            self.core.command(goal, seq, command, self._clock())

    async def _carry_out(self, turn: Turn) -> None:
        for state in turn.rested:
            self._filing[state.id] = asyncio.Event()
        for subject, message in turn.calls:
            self._outbox.send(subject, message)
        records = {subjects.events(goal): RECORD.encode(r) for goal, r in turn.records.items()}
        if len(records) == 1:
            await self._append(*records.popitem())
        elif records:
            async with asyncio.TaskGroup() as appends:
                for subject, body in records.items():
                    appends.create_task(self._append(subject, body))
        for subject, message in turn.sends:
            self._outbox.send(subject, message)
        # Before the next turn's calls, or a bid would count the slots that these awards take.
        self._outbox.flush()
        self._node.on_turn(self.core, turn)
        for order in turn.inspects:
            self._tasks.create_task(self._inspect(order))
        if turn.rested:
            # Here, between turns, the track record counts no verdict that the journal lacks.
            await self._append(self._record_subject, TRACK_RECORD.encode(self.core.record))
        for state in turn.rested:
            self._tasks.create_task(self._file(state))

    async def _append(self, subject: str, body: bytes) -> None:
        after = self._fences[subject]
        self._fences[subject] = await self._journal.append(subject, body, after=after)

    async def _inspect(self, order: Inspect) -> None:
        try:
            entries = await inspect(self._journal, order.goal, order.award, seal=order.seal)
        except (BadMessageError, NewerFormatError, UnavailableError) as error:
            # What it spent and did is unknown, so the award stays open; other goals go on.
            log.error("step log left untouched", goal=order.goal, error=str(error)[:300])
            return
        if board := self.boards.get(order.goal):
            for delta in steps.deltas(entries):
                board.merge(delta)
        if tally := steps.tally(entries):
            self._receive(msg.Report(goal=order.goal, award=order.award, tally=tally))

    async def _file(self, state: GoalState) -> None:
        """Put a goal to rest. Its inbox goes last: until then a successor would do this again."""
        journal, now = self._journal, self._clock()
        for agent in state.agents:
            self._outbox.send(subjects.agent(agent), msg.Release(goal=state.id))
        await self.boards.leave(state.id)
        if state.opened and not state.deleted:
            if state.status != "paused" and (findings := verified_findings(state)):
                config = self._node.deployment.config.memory
                await remember(
                    journal, config, space(state), findings, state.id, now, state.read_at
                )
            await self._append(subjects.summary(state.id), SUMMARY.encode(summary(state, now)))
        await journal.purge(subjects.inbox(state.id), through=state.commanded)
        del self._fences[subjects.events(state.id)], self._fences[subjects.summary(state.id)]
        del self.core.record.counted[state.id]
        self.core.ledger.forget(state)
        self._filing.pop(state.id).set()
