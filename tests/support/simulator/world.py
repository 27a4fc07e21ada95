"""Coordinators and agents on one virtual loop, and the ways to harm them."""

import asyncio
import atexit
import json
from collections import Counter
from contextvars import Context
from functools import partial
from pathlib import Path
from random import Random
from shutil import rmtree
from tempfile import mkdtemp
from unittest.mock import patch

from structlog.testing import capture_logs

from gavel.agents.runtime.agent import Agent
from gavel.agents.runtime.resources import Resources
from gavel.cluster.nats.step_logs import PatientJournal
from gavel.cluster.nodes.agent_node import AgentNode
from gavel.cluster.nodes.coordinator_node import CoordinatorNode
from gavel.coordinator import batching
from gavel.coordinator.goal import Goal
from gavel.protocols import limits, subjects
from gavel.protocols.commands import COMMAND, Submit
from gavel.protocols.config import Config
from gavel.protocols.deployment import Deployment, NatsAccess
from gavel.protocols.errors import UnavailableError
from gavel.protocols.goal import GoalSpec
from gavel.protocols.rows import PAGE, Batch, Page, Row
from gavel.testing._memory import MemoryFileStore, MemoryJournal
from support.simulator.loop import Process, VirtualLoop
from support.simulator.model import AWARD, PRICES, Model
from support.simulator.network import Bus, Journal, Weather
from support.simulator.referee import Books, Referee, require
from support.simulator.specialists import SPECIALISTS

_HOME = Path(mkdtemp(prefix="gavel-simulator-"))
atexit.register(rmtree, _HOME)
# Longer than the coordinator waits for a specialist.
_ABSENCE_SECONDS = 45
_EPOCH = 1_800_000_000.0
_EXCUSES = {
    "goal stopped by an error": ("bug", "failed write"),
    "award abandoned": ("failed write",),
}


class _AgentNode(AgentNode):
    async def _work(self, award, line):
        """Tells the model whom it is billing."""
        AWARD.set(award)
        await super()._work(award, line)


class World:
    """`staff` has a role for each process: "coordinator" or a specialist's name."""

    def __init__(self, staff, *, seed=0, slots=4, concurrency=64, trace=None):
        self.random = Random(seed)
        self.loop = VirtualLoop()
        self.journal, self.files = MemoryJournal(), MemoryFileStore()
        self.referee = Referee(self)
        self.weather = Weather()
        self.slow_until = 0.0
        """When the last of the journal's slow calls is answered."""
        self.trace = trace
        self.pace_seconds = 0.3
        self.restart_seconds = 1.0
        self.model_gate = asyncio.Event()
        self.model_gate.set()
        self.plans, self.rows, self.listeners, self.nodes = {}, {}, {}, {}
        self.follows = []
        """Kept from the garbage collector, whose timing no seed decides."""
        self._roles, self._stops = {}, {}
        self.faults, self.published, self.delivered = Counter(), Counter(), Counter()
        specialists = tuple(dict.fromkeys(role for role in staff if role in SPECIALISTS))
        config = Config(
            models={name: {"model": name, "max_concurrency": concurrency} for name in PRICES},
            specialists={name: {"slots": slots} for name in specialists},
        )
        self._deployment = Deployment(
            config=config, nats=NatsAccess(servers=()), specialists=specialists, home="", cache=""
        )
        self.compared = 0
        """How many open boards, with entries and several replicas, were seen to agree."""
        self._staff = staff
        self._user = Process(self.loop, "user")
        self._wait = None
        self._ending = False
        self._clock_offset = 0.0
        self.excused = set()
        """Errors that a story expects in the log."""
        self.bug_at = lambda goal, event: self.strikes("bug")
        self.write_error = lambda subject: (
            self.strikes("failed_write") and UnavailableError(subject)
        )

    def clock(self):
        return _EPOCH + self.loop.now + self._clock_offset

    def step_clock(self, seconds):
        self.note("clock step", f"{seconds:.0f} s")
        self._clock_offset += seconds

    def _with_bugs(self):
        emit = Goal.emit

        def faulty(goal, event):
            emit(goal, event)
            if event.kind not in ("adopted", "commanded", "ticked") and self.bug_at(goal, event):
                self.tell("FAULT", "bug", f"{goal.state.id} {event.kind}")
                self.referee.goals[goal.state.id].spoilt += 1
                raise ZeroDivisionError("a bug")

        return patch.object(Goal, "emit", faulty)

    def run(self, story):
        """Start the staff and play `story(world)`. Whatever a node logs as an error fails it."""
        few_rows = patch.multiple(batching, _WAITING_ROWS=2, _KEPT_ROWS=0)
        with capture_logs() as self._logs, self._with_bugs(), few_rows:
            for role in self._staff:
                self.start(role)
            task = self._user.spawn(story(self))
            try:
                self.loop.run_until(lambda: task.done() or self._logged_error())
                require(not self._logged_error(), "no error is logged", self._logs[-1:])
                result = task.result()
            finally:
                self._end()
        is_open = any(follow.ag_frame for follow in self.follows)
        require(not is_open, "nothing is left behind", "the journal is still followed")
        return result

    def _logged_error(self):
        while self._logs and self._is_harmless(self._logs[-1]):
            self._logs.pop()
        return bool(self._logs)

    def _is_harmless(self, line):
        excused = any(self.faults[fault] for fault in _EXCUSES.get(line["event"], ()))
        return (
            line["log_level"] not in ("error", "exception")
            or excused
            or line["event"] in self.excused
        )

    def _end(self):
        self._ending, self.trace = True, None
        everyone = [*self._roles, self._user]
        for process in everyone:
            process.kill()
        while any(process.tasks for process in everyone):
            self.loop.errors.clear()
            try:
                self.loop.run_until(lambda: not any(process.tasks for process in everyone))
            except AssertionError:
                continue

    def start(self, role):
        if self._ending:
            return None
        process = Process(self.loop, f"{role}-{len(self._roles)}")
        self._roles[process] = role
        bus, journal, clock = Bus(self, process), Journal(self, process), self.clock
        journal = PatientJournal(journal, bus)
        if role == "coordinator":
            node = CoordinatorNode(process.name, self._deployment, bus, journal, clock)
            events = [asyncio.Event()]
        else:
            config = self._deployment.config
            resources = Resources(config, {}, _HOME, _HOME, journal, self.files, clock)
            sizes = (self.random.choice([200, 400]), self.random.choice([900, 100_000]))
            offered = ["large"] if role == "teller" else PRICES
            models = {n: Model(self, n, *(sizes if role == "reader" else ())) for n in offered}
            agent = Agent(SPECIALISTS[role], resources, models, setup=self)
            node, events = _AgentNode(process.name, agent, bus), [asyncio.Event(), asyncio.Event()]
        self.nodes[process] = node
        task = process.spawn(node.run(*events))
        task.add_done_callback(partial(self._exited, process))
        self._stops[process] = task.cancel if role == "coordinator" else events[1].set
        return process

    def _exited(self, process, task):
        self.nodes.pop(process, None)
        process.kill()
        if not task.cancelled() and task.exception():
            self.loop.errors.append(task.exception())

    def retire(self, process):
        """Stop a process in good order, as an upgrade does, and start its replacement."""
        if stop := self._stops.pop(process, None):
            self.note("orderly stop", process.name)
            stop()
            self.start(self._roles[process])

    def later(self, seconds, callback, *arguments):
        self.loop.call_later(seconds, callback, *arguments, context=Context())

    def crash(self, process, seconds=None):
        if self.nodes.pop(process, None):
            role = self._roles[process]
            self.note("coordinator crash" if role == "coordinator" else "agent crash", process.name)
            process.kill()
            if self._stops.pop(process, None):
                self.later(seconds or self.restart_seconds, self.start, role)

    def banish(self, role):
        self.note("long absence", role)
        for process in [each for each in self.nodes if self._roles[each] == role]:
            self.crash(process, _ABSENCE_SECONDS)

    def freeze(self, process, seconds):
        self.note("freeze", f"{process.name} for {seconds:.1f} s")
        process.frozen = True
        self.later(seconds, process.wake)

    def cut_off(self, process, seconds, links=("off_bus", "off_journal")):
        self.note("partition", f"{process.name} {' '.join(links)} for {seconds:.1f} s")
        for link in links:
            setattr(process, link, True)
            self.later(seconds, setattr, process, link, False)

    def make_zombie(self, process):
        """Frozen for long enough to be given up, it hears nothing of that when it wakes."""
        seconds = limits.LEASE_SECONDS + self.random.uniform(1, 3)
        self.freeze(process, seconds)
        self.cut_off(process, seconds + 1, ["off_bus"])

    def strike(self, process):
        """Harm a process within a moment, which may be in the middle of a write."""
        seconds = self.random.uniform(0.5, 9)
        harms = [
            partial(self.crash, process),
            partial(self.freeze, process, seconds),
            partial(self.make_zombie, process),
            partial(self.cut_off, process, seconds, ["off_journal"]),
        ]
        self.later(self.random.uniform(0, 0.003), self.random.choice(harms))

    def strikes(self, fault):
        chance = getattr(self.weather, fault)
        if chance and self.random.random() < chance:
            self.faults[fault.replace("_", " ")] += 1
            return True
        return False

    def work_seconds(self):
        return self.pace_seconds * self.random.uniform(0.1, 1.9)

    def note(self, fault, detail):
        self.faults[fault] += 1
        self.tell("FAULT", fault, detail)

    def tell(self, who, about, what):
        if self.trace is not None:
            self.trace.append((self.loop.now, who, about, what))

    def write(self, writer, subject, body, after):
        seq = self.journal.write(subject, body, after=after)
        self.referee.stored(writer, subject, body)
        if self._wait and self._wait[0](subject, body):
            (_, action), self._wait = self._wait, None
            action(next(process for process in self._roles if process.name == writer))
        return seq

    def at_write(self, part, action, holding=b""):
        """Call `action(writer)` as the next such record lands, before its writer hears of it."""
        self._wait = (lambda subject, body: part in subject and holding in body, action)

    async def store_rows(self, goal, scripts):
        self.rows[goal], pages = scripts, []
        for first in range(1, len(scripts) + 1, 3):
            rows = [Row("", json.dumps(script)) for script in scripts[first - 1 : first + 2]]
            pages.append(Page(first, await self.files.put(goal, PAGE.encode(rows))))
        return Batch(count=len(scripts), pages=pages, columns=(), row_bytes=20)

    def submit(self, goal, *, plan=None, batch=None, **spec):
        """Returns the goal's state, which follows the journal."""
        submit = Submit(at=self.clock(), spec=GoalSpec(goal=goal, **spec), batch=batch)
        self.plans[goal] = plan
        self.referee.goals[goal] = Books(goal, submit.spec.budget)
        self.command(goal, submit)
        return self.referee.goals[goal].state

    def command(self, goal, command):
        self.tell("user", goal, command)
        return self.journal.write(subjects.inbox(goal), COMMAND.encode(command), after=None)

    def at_rest(self, goal):
        return not self.journal.records(subjects.inbox(goal))

    async def until(self, condition, seconds=60.0, promise="it happens in time"):
        deadline = self.loop.now + seconds
        while not condition():
            require(self.loop.now < deadline, promise, f"not within {seconds:g} s")
            await asyncio.sleep(0.1)

    def leftovers(self):
        """The subscriptions that live processes should not have once every goal has ended."""
        return [
            (listener.process.name, subject)
            for subject, listeners in self.listeners.items()
            for place, listener in enumerate(each for each in listeners if not each.process.dead)
            if ".board." in subject or (subject == subjects.COORDINATOR and place)
        ]

    def leader(self):
        return next((p for p, node in self.nodes.items() if getattr(node, "term", None)), None)

    def boards(self):
        holders = {p.name: getattr(node, "term", node) for p, node in self.nodes.items()}
        return {name: holder.boards for name, holder in holders.items() if holder}

    def replicas(self):
        """By open goal and holder."""
        holders = self.boards()
        return {
            goal: {name: board for name, each in holders.items() if (board := each.get(goal))}
            for goal, books in self.referee.goals.items()
            if books.state.status == "running"
        }
