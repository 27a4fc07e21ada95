"""A coordinator on the bus: it stands by or leads, feeds the core and carries out its turns."""

import asyncio
from contextlib import suppress
from functools import partial

import structlog

from gavel.agents.memory.store import remember
from gavel.cluster.boards import Boards
from gavel.cluster.lease import Lease
from gavel.cluster.post import Post, each_message
from gavel.cluster.step_logs import inspect, read_deltas
from gavel.coordinator.briefs import space
from gavel.coordinator.core import Coordinator, Inspect, Turn
from gavel.coordinator.deliverable import summary, verified_findings
from gavel.coordinator.record import TRACK_RECORD, TrackRecord
from gavel.coordinator.state import GoalState
from gavel.protocols import limits, steps, subjects
from gavel.protocols import messages as msg
from gavel.protocols.board import Incident
from gavel.protocols.commands import COMMAND
from gavel.protocols.deployment import Deployment
from gavel.protocols.errors import BadMessageError, FencedError, NewerFormatError
from gavel.protocols.events import RECORD, SUMMARY, Record
from gavel.protocols.ports import Bus, Clock, Journal

log = structlog.get_logger()

_TICK_SECONDS = 0.25
# A plan drawn before every agent has been heard would miss skills.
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

    async def run(self, ready: asyncio.Event) -> None:
        """Lead whenever the lease can be had, until cancelled."""
        lease = Lease(self.name, self.journal)
        while True:
            await lease.acquire(ready)
            log.info("leading", coordinator=self.name)
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(lease.keep())
                    stored = await self.journal.last(subjects.RECORD)
                    record = TRACK_RECORD.decode(stored.body) if stored else TrackRecord()
                    self.term = Term(self, record, tasks)
                    await self.term.run(ready)
            except* FencedError:
                log.warning("fenced out", coordinator=self.name)
            finally:
                self.term = None
                await lease.release()


class Term:
    """One spell as leader. Nothing in it outlives the lease: the next starts from the journal."""

    def __init__(
        self, node: CoordinatorNode, record: TrackRecord, tasks: asyncio.TaskGroup
    ) -> None:
        self._node = node
        self._journal = node.journal
        self._clock = node.clock
        self._tasks = tasks
        weights = node.deployment.config.market.weights
        self.core = Coordinator(node.name, weights, record, node.clock())
        self.boards = Boards(
            node.name, node.bus, node.clock, partial(read_deltas, node.journal), self._mended
        )
        self._post = Post(node.bus, msg.TO_AGENT)
        self._due = asyncio.Event()
        self._seqs: dict[str, int] = {}
        self._filing: dict[str, asyncio.Event] = {}
        self._stored = asyncio.Lock()
        """Held while the core is ahead of the journal."""

    async def run(self, ready: asyncio.Event) -> None:
        receive = each_message(msg.TO_COORDINATOR, self._receive)
        unsubscribe = await self._node.bus.subscribe(subjects.COORDINATOR, receive)
        try:
            self._post.send(subjects.ALL_AGENTS, msg.RollCall())
            for job in (self._tick(), self.boards.run(), self._read_inbox()):
                self._tasks.create_task(job)
            ready.set()
            while True:
                await self._due.wait()
                self._due.clear()
                async with self._stored:
                    await self._carry_out(self.core.turn(self._clock()))
        finally:
            await unsubscribe()
            for goal in list(self.boards.goals):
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
        inbox = self._journal.follow(
            subjects.inbox(subjects.ANY), after=self._node.deployment.since
        )
        async for stored in inbox:
            goal = subjects.last_token(stored.subject)
            try:
                if goal in self.core.goals:
                    self.core.command(goal, stored.seq, COMMAND.decode(stored.body), self._clock())
                else:
                    await self._adopt(goal)
            except (BadMessageError, NewerFormatError) as error:
                log.error("goal left untouched", goal=goal, error=str(error)[:300])
            self._due.set()

    async def _adopt(self, goal: str) -> None:
        if filing := self._filing.get(goal):
            await filing.wait()
        inbox, records, filed = await asyncio.gather(
            self._journal.read(subjects.inbox(goal)),
            self._journal.read(subjects.events(goal)),
            self._journal.last(subjects.summary(goal)),
        )
        commands = [(stored.seq, COMMAND.decode(stored.body)) for stored in inbox]
        if not commands:
            return
        state = GoalState(goal)
        state.replay(records)
        await self.boards.join(goal, catch_up=False)
        self._seqs[goal] = records[-1].seq if records else 0
        self.core.adopt(state, SUMMARY.decode(filed.body).scored if filed else 0, self._clock())
        for seq, command in commands:
            self.core.command(goal, seq, command, self._clock())

    async def _carry_out(self, turn: Turn) -> None:
        for state in turn.rested:
            self._filing[state.id] = asyncio.Event()
        for subject, message in turn.calls:
            self._post.send(subject, message)
        if len(turn.records) == 1:
            await self._append(*turn.records.popitem())
        elif turn.records:
            async with asyncio.TaskGroup() as appends:
                for goal, record in turn.records.items():
                    appends.create_task(self._append(goal, record))
        for subject, message in turn.sends:
            self._post.send(subject, message)
        # Before the next turn's calls, or a bid would count the slots that these awards take.
        self._post.flush()
        for order in turn.inspects:
            self._tasks.create_task(self._inspect(order))
        for state in turn.rested:
            self._tasks.create_task(self._file(state))

    async def _append(self, goal: str, record: Record) -> None:
        subject, body = subjects.events(goal), RECORD.encode(record)
        self._seqs[goal] = await self._journal.append(subject, body, after=self._seqs[goal])

    async def _inspect(self, order: Inspect) -> None:
        entries = await inspect(self._journal, order.goal, order.award, seal=order.seal)
        if board := self.boards.get(order.goal):
            for delta in steps.deltas(entries):
                board.merge(delta)
        if tally := steps.tally(entries):
            self._receive(msg.Report(goal=order.goal, award=order.award, tally=tally))

    async def _file(self, state: GoalState) -> None:
        """Put a goal to rest. Its inbox goes last: until then a successor would do this again."""
        journal, now = self._journal, self._clock()
        self._post.send(subjects.ALL_AGENTS, msg.Release(goal=state.id))
        await self.boards.leave(state.id)
        if state.opened and not state.deleted:
            if state.status != "paused" and (findings := verified_findings(state)):
                config = self._node.deployment.config.memory
                await remember(journal, config, space(state), findings, state.id, now)
            # Between turns, so that the snapshot counts no verdict that the journal lacks.
            async with self._stored:
                snapshot = TRACK_RECORD.encode(self.core.record)
            await journal.append(subjects.RECORD, snapshot, after=None)
            body = SUMMARY.encode(summary(state, now))
            await journal.append(subjects.summary(state.id), body, after=None)
        await journal.purge(subjects.inbox(state.id), through=state.commanded)
        del self.core.record.counted[state.id], self._seqs[state.id]
        self._filing.pop(state.id).set()
