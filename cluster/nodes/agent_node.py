"""An agent on the bus: it bids, works on its awards, reports, and sends heartbeats."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import count

import structlog
from structlog.contextvars import bind_contextvars

from gavel.agents.runtime.agent import Agent
from gavel.agents.runtime.attempt import work_on
from gavel.cluster.goals.validation import Validations
from gavel.cluster.nats.outbox import Outbox, each_message
from gavel.cluster.nats.step_logs import is_sealed, read_deltas
from gavel.cluster.nodes.boards import Boards
from gavel.cluster.nodes.row_board import RowBoard
from gavel.protocols import limits, subjects
from gavel.protocols import messages as msg
from gavel.protocols.award import Award, Deferred
from gavel.protocols.board import Incident
from gavel.protocols.conversation import Said
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.errors import FencedError
from gavel.protocols.ports import Bus, SharedBoard

log = structlog.get_logger()

_TOP_UP_RETRY_SECONDS = 1.0
_TOP_UP_TRIES = 10
_SHOW_AFTER_SECONDS = 0.2
# A reply's last words then go out with the report, and do not hold up its record.
_SAY_AFTER_SECONDS = 0.02
_MAX_WORDS_CHARS = 16_000


class _AwardLine:
    def __init__(self, node: "AgentNode", award: Award) -> None:
        self._node = node
        self._award = award
        self._asked: tuple[Cost, asyncio.Future[Cost]] | None = None
        self._activity: tuple[str, Cost, int, int] = ("", FREE, 0, 0)
        self._timer: asyncio.TimerHandle | None = None
        self._calls = count(1)
        self._unsaid: list[msg.Words] = []
        self._saying: asyncio.TimerHandle | None = None
        self.spent = FREE
        self.said: tuple[Said, ...] = ()

    async def top_up(self, total: Cost) -> Cost:
        award = self._award
        answer: asyncio.Future[Cost] = asyncio.get_running_loop().create_future()
        self._asked = (total, answer)
        for _ in range(_TOP_UP_TRIES):
            self._node.tell(msg.TopUp(goal=award.goal, award=award.id, total=total))
            await asyncio.wait([answer], timeout=_TOP_UP_RETRY_SECONDS)
            if answer.done():
                return answer.result()
        return award.allowance

    def allow(self, allowance: msg.Allowance) -> None:
        if self._asked and self._asked[0] == allowance.asked and not self._asked[1].done():
            self._asked[1].set_result(allowance.total)

    def rest_seconds(self, model: str) -> float:
        return max(self._node.resting_until.get(model, 0) - asyncio.get_running_loop().time(), 0)

    async def validate(self, answer: str) -> str | None:
        return await self._node.validations.ask(self._award.goal, self._award.id, answer)

    def show(self, text: str, done: int = 0, total: int = 0) -> None:
        """Only what lasts is sent, so quick tasks cost no message."""
        self._activity = (text, self.spent, done, total)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SHOW_AFTER_SECONDS, self._publish)

    def _publish(self) -> None:
        self._timer = None
        text, spent, done, total = self._activity
        activity = msg.Activity(
            award=self._award.id, text=text, spent=spent, done=done, total=total
        )
        self._node.bus.publish(subjects.live(self._award.goal), msg.ACTIVITY.encode(activity))

    def new_call(self) -> Callable[[str], None]:
        award, call, offset = self._award, next(self._calls), 0

        def say(text: str) -> None:
            nonlocal offset
            for start in range(0, len(text), _MAX_WORDS_CHARS):
                piece = text[start : start + _MAX_WORDS_CHARS]
                self._unsaid.append(msg.Words(award=award.id, call=call, offset=offset, text=piece))
                offset += len(piece)
            if self._saying is None:
                self._saying = asyncio.get_running_loop().call_later(_SAY_AFTER_SECONDS, self._say)

        return say

    def _say(self) -> None:
        if self._saying:
            self._saying.cancel()
        unsaid, self._unsaid, self._saying = self._unsaid, [], None
        for words in unsaid:
            self._node.bus.publish(subjects.text(self._award.goal), msg.WORDS.encode(words))

    def close(self) -> None:
        self._say()
        if self._timer:
            self._timer.cancel()


class AgentNode:
    def __init__(
        self,
        name: str,
        agent: Agent,
        bus: Bus,
        leave_spare: Callable[[msg.Heartbeat, float], None] | None = None,
    ) -> None:
        """`leave_spare` has a heartbeat repeated for some seconds, while this process cannot."""
        self.name = name
        self.bus = bus
        self.clock = agent.resources.clock
        self.resting_until: dict[str, float] = {}
        self.boards = Boards(
            name, bus, self.clock, partial(read_deltas, agent.resources.journal), self._mended
        )
        self.validations = Validations(bus)
        self._agent = agent
        self._profile = agent.profile()
        self._outbox = Outbox(bus, msg.TO_COORDINATOR)
        self._held: dict[tuple[str, str], tuple[asyncio.Task[None], _AwardLine]] = {}
        self._leaving: set[str] = set()
        self._draining = False
        self._leave_spare = leave_spare
        self._has_spare = False
        agent.on_call = self._renew_spare

    async def run(self, ready: asyncio.Event, drain: asyncio.Event) -> None:
        """Returns once `drain` is set and the awards held have ended."""
        # The subscriptions end first, since a group that is shutting down takes no new task.
        async with asyncio.TaskGroup() as self._tasks, AsyncExitStack() as stack:
            receive = each_message(msg.TO_AGENT, self._receive)
            for subject in (subjects.agent(self.name), subjects.ALL_AGENTS):
                stack.push_async_callback(await self.bus.subscribe(subject, receive))
            timers = [self._tasks.create_task(job) for job in (self._beat(), self.boards.run())]
            ready.set()
            await drain.wait()
            self._draining = True
            self._heartbeat()
            # An award may still be on its way from an auction that we bid in.
            await asyncio.sleep(limits.HEARTBEAT_SECONDS)
            while self._held:
                await asyncio.wait([task for task, _ in self._held.values()])
            self._outbox.flush()
            for timer in timers:
                timer.cancel()

    def tell(self, message: msg.ToCoordinator) -> None:
        self._outbox.send(subjects.COORDINATOR, message)

    def _mended(self, goal: str, incident: Incident) -> None:
        self.tell(msg.Mended(goal=goal, incident=incident))

    async def _beat(self) -> None:
        while True:
            self._heartbeat()
            await asyncio.sleep(limits.HEARTBEAT_SECONDS)

    def _heartbeat(self) -> None:
        self.tell(self._state(boards=tuple(self.boards.goals)))
        self._renew_spare()

    def _state(self, boards: tuple[str, ...] = ()) -> msg.Heartbeat:
        return msg.Heartbeat(
            agent=self.name,
            profile=self._profile,
            awards=tuple(self._held),
            boards=boards,
            draining=self._draining,
        )

    def _renew_spare(self) -> None:
        seconds = max(self._agent.calls, default=0)
        if self._leave_spare and (seconds or self._has_spare):
            self._has_spare = bool(seconds)
            self._leave_spare(self._state(), seconds)

    def _receive(self, message: msg.ToAgent) -> None:
        match message:
            case msg.CallForBids(auction=auction):
                free = 0 if self._draining else self._profile.slots - len(self._held)
                self.tell(msg.Bid(auction=auction, agent=self.name, free_slots=free))
            case Award():
                self._take(message)
            case msg.Allowance() if held := self._held.get((message.goal, message.award)):
                held[1].allow(message)
            case msg.Relay() if held := self._held.get((message.goal, message.award)):
                held[1].said = max(held[1].said, message.said, key=len)
            case msg.Revoke() if held := self._held.get((message.goal, message.award)):
                held[0].cancel()
            case msg.Release(goal=goal) if self.boards.get(goal) and goal not in self._leaving:
                self._leaving.add(goal)
                self._tasks.create_task(self._leave(goal))
            case msg.Rest(model=model, seconds=seconds):
                self._rest(model, seconds)
            case msg.Validated():
                self.validations.hear(message)
            case msg.RollCall():
                self._heartbeat()

    def _rest(self, model: str, seconds: float) -> None:
        until = asyncio.get_running_loop().time() + seconds
        self.resting_until[model] = max(self.resting_until.get(model, 0), until) if seconds else 0

    async def _leave(self, goal: str) -> None:
        """A `Revoke` may have been lost, or the coordinator may be new: the step logs know."""
        journal = self._agent.resources.journal
        for key, (task, _) in list(self._held.items()):
            if key[0] == goal and await is_sealed(journal, *key):
                task.cancel()
                await asyncio.wait([task])
        self._leaving.remove(goal)
        if all(held != goal for held, _ in self._held):
            self.validations.unheard.discard(goal)
            await self.boards.leave(goal)
            await self._agent.resources.release(goal)

    def _take(self, award: Award) -> None:
        key = (award.goal, award.id)
        if key in self._held or self.clock() > award.expires_at:
            return
        line = _AwardLine(self, award)
        task = self._tasks.create_task(self._work(award, line))
        self._held[key] = (task, line)
        task.add_done_callback(lambda _: self._let_go(key, task))
        self._renew_spare()

    def _let_go(self, key: tuple[str, str], task: asyncio.Task[None]) -> None:
        if key in self._held and self._held[key][0] is task:
            self._held.pop(key)[1].close()

    async def _work(self, award: Award, line: _AwardLine) -> None:
        """Without a report the award falls silent, and the coordinator seals and reauctions it."""
        bind_contextvars(goal=award.goal, task=award.brief.task, award=award.id)
        try:
            with suppress(FencedError):
                # A batch's stays empty, but tells the coordinator that we hold something of it.
                catch_up = not (award.first or award.brief.row)
                board: SharedBoard = await self.boards.join(award.goal, catch_up=catch_up)
                if award.brief.row:
                    board = RowBoard(self._agent.resources.journal, award.goal)
                tally = await work_on(self._agent, award, line, board)
                if isinstance(tally.outcome, Deferred) and tally.outcome.wait_seconds:
                    self._rest(award.model, tally.outcome.wait_seconds)
                # The slot is free before the report goes, so that the next bid counts it.
                del self._held[award.goal, award.id]
                self.tell(msg.Report(goal=award.goal, award=award.id, tally=tally))
                line.close()
        except Exception:
            log.exception("award abandoned", goal=award.goal, task=award.brief.task)
