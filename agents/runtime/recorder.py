"""Reserves, records and replays an award's steps. The world comes in through ports.

The rules: nothing is paid for or done before the log says so, and what a predecessor's log holds
is returned rather than done again. Steps that run side by side share the one writer.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from hashlib import sha256
from typing import Protocol, TypeVar

from gavel.protocols import steps, subjects
from gavel.protocols.award import Award, Outcome, Short, Tally
from gavel.protocols.board import Dot, Write
from gavel.protocols.chat import Message, ModelFaultError, Reply, Request
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.errors import GavelError, InputError, OutcomeUnknownError
from gavel.protocols.ports import Clock, Folder, Journal, SharedBoard
from gavel.protocols.steps import (
    Abandoned,
    Amended,
    Call,
    Claimed,
    EffectBegan,
    Ended,
    Entry,
    Inherited,
    Noted,
    OnceCall,
    Posted,
    Replied,
    Reserved,
    Settled,
    ToolBegan,
    ToolEnded,
    ToolResult,
)

T = TypeVar("T")

LOST = "-lost"
"""Ends the name of the step that tells a model of lost files."""


class Stop(BaseException):
    """Ends the award with this outcome. Not an `Exception`, so that no tool swallows it."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Escrow(Protocol):
    async def top_up(self, total: Cost) -> Cost:
        """Ask for a new total allowance; returns the one that now holds."""


ToolWatch = Callable[[Call, ToolResult | None, float], None]
"""Is told of each run of a tool: the call, its result unless that is unknown, and its seconds."""


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]


def _lost_untold(log: Sequence[Entry]) -> list[str]:
    lost: list[str] = []
    held: Sequence[str] = ()
    for entry in log:
        if isinstance(entry, Claimed):
            lost, held = [*lost, *held], ()
        elif isinstance(entry, ToolEnded) and entry.seconds is not None:
            held = entry.unkept
        elif isinstance(entry, Amended) and entry.step.endswith(LOST):
            lost = []
    return list(dict.fromkeys((*lost, *held)))


class Recorder:
    def __init__(
        self,
        award: Award,
        journal: Journal,
        escrow: Escrow,
        board: SharedBoard,
        folder: Folder,
        clock: Clock,
        on_tool: ToolWatch | None = None,
    ) -> None:
        self._clock = clock
        self._on_tool = on_tool
        self._award = award
        self._journal = journal
        self._escrow = escrow
        self._board = board
        self._folder = folder
        self._allowance = award.allowance
        self.spent = FREE
        self._log: list[Entry] = []
        self._stored = 0
        self._seq = 0
        self._dots = 0
        self._prompts = steps.Prompts()
        self.amended: dict[str, Amended] = {}
        self._too_long: tuple[str, ...] = ()
        self._replies: dict[str, Reply] = {}
        self.rejected: dict[str, str] = {}
        self.unusable: set[str] = set()
        self._results: dict[str, ToolEnded] = {}
        self._earlier: list[Entry] = []
        self.lost: list[str] = []
        """What its predecessors' folders held besides the work, until a model has been told."""
        self._writing, self._reserving = asyncio.Lock(), asyncio.Lock()
        self._unsettled: dict[str, asyncio.Event] = {}
        self.making: defaultdict[Call, asyncio.Lock] = defaultdict(asyncio.Lock)
        """Held while a `once` call is being made."""
        self.resumed: list[Entry] = []
        """The logs of this attempt's closed awards."""
        self.done_earlier: dict[Call, list[ToolEnded]] = {}
        """The `once` calls that earlier attempts ended: the runs that succeeded, and the last."""
        self.met: set[Call] = set()
        """The calls that this run of the attempt has come to."""
        self.has_gaps = False
        """The store has lost the end of a predecessor's log."""

    async def open(self, terms: Claimed) -> Claimed:
        """Read the predecessors' logs. Returns the terms on which the attempt began."""
        brief = self._award.brief
        if not (brief.earlier or brief.resumes):
            self._log.append(terms)
            return terms
        self._earlier = await self.read(brief.earlier)
        for call, (*ends, last) in steps.once_runs(self._earlier).items():
            if last:
                self.done_earlier[call] = [*(e for e in ends if e and not e.result.failed), last]
        log = self.resumed = await self.read(brief.resumes)
        self._results = {e.step: e for e in log if isinstance(e, ToolEnded)}
        self._replies = {e.step: e.reply for e in log if isinstance(e, Replied)}
        self.rejected = {e.step: e.fault for e in log if isinstance(e, Settled) and e.is_final}
        self.unusable = {e.step for e in log if isinstance(e, Settled) and e.is_unusable}
        self.amended = {e.step: e for e in log if isinstance(e, Amended)}
        self.lost = _lost_untold(log)
        for entry in log:
            if isinstance(entry, Reserved):
                self._prompts.whole(entry)
        terms = next((entry for entry in log if isinstance(entry, Claimed)), terms)
        self._log.append(terms)
        ended = sum(isinstance(entry, Ended) for entry in (*self._earlier, *log))
        self.has_gaps = ended < len(brief.earlier) + len(brief.resumes)
        if self.has_gaps:
            self.note(f"The store has lost steps of task {brief.task}, so they are taken again.")
        return terms

    async def read(self, awards: Iterable[str]) -> list[Entry]:
        logs = (self._journal.read(subjects.steps(self._award.goal, award)) for award in awards)
        return [entry for log in await asyncio.gather(*logs) for entry in steps.entries(log)]

    @property
    def recorded(self) -> list[str]:
        """The steps that this attempt has finished, in that order, and then its other jobs."""
        ended = (
            entry.step
            for entry in self.resumed
            if isinstance(entry, Replied | ToolEnded)
            or (isinstance(entry, Settled) and entry.is_final)
        )
        return [*ended, *self._award.brief.jobs]

    @property
    def history(self) -> list[Entry]:
        """All that this award knows of its task, oldest first."""
        return [*self._earlier, *self.resumed, *self._log]

    async def _inherited(self) -> Inherited:
        return steps.inherited(await self.read([steps.INHERITED_LOG]), self._award.brief.parent)

    async def origin(self) -> str:
        """This goal, or the first of those that it is a fork of."""
        first = self._award.brief.parent and (await self._inherited()).origin
        return first or self._award.goal

    async def relatives(self) -> list[OnceCall]:
        """The `once` calls so far of the goals that this one comes from, and of their forks."""
        known = await self._inherited()
        self.has_gaps |= known.has_gaps
        calls = list(known.calls)
        for goal, seq in known.relatives.items():
            records = await self._journal.read(subjects.steps(goal, subjects.ANY), after=seq)
            # Without their results: those goals may be another user's.
            calls += [OnceCall(goal=goal, call=c) for c in steps.once_calls(steps.entries(records))]
        return calls

    async def flush(self) -> None:
        """Store what is pending as one record, then tell the board. Raises `FencedError`."""
        async with self._writing:
            if pending := tuple(self._log[self._stored :]):
                subject = subjects.steps(self._award.goal, self._award.id)
                body = steps.ENTRIES.encode(pending)
                self._seq = await self._journal.append(subject, body, after=self._seq)
                self._stored += len(pending)
                for delta in steps.deltas(pending):
                    self._board.publish(delta)

    def post(self, writes: Sequence[Write]) -> Dot:
        """Write to the board with the next record. Returns the first write's dot."""
        first = Dot(self._award.id, self._dots + 1)
        self._dots += len(writes)
        self._log.append(Posted(delta=self._board.draft(first, writes)))
        return first

    def abandon(self, step: str, seconds: float) -> None:
        self._log.append(Abandoned(step=step, seconds=seconds))

    def amend(self, entry: Amended) -> Amended:
        self._log.append(entry)
        return entry

    def note(self, text: str) -> None:
        self._log.append(Noted(text=text))

    async def close(self, outcome: Outcome) -> Tally:
        self._log.append(Ended(outcome=outcome))
        await self.flush()
        tally = steps.tally(self._log)
        assert tally is not None
        return tally

    @asynccontextmanager
    async def _reserved(
        self,
        step: str,
        worst: Cost,
        messages: tuple[Message, ...] = (),
        tools: tuple[str, ...] = (),
    ) -> AsyncIterator[None]:
        """One at a time, so that each top-up states the total with all the others in it."""
        async with self._reserving:
            if twin := self._unsettled.get(step):
                await twin.wait()
            await self._afford(worst)
            self._log.append(self._reservation(step, worst, messages, tools))
            self.spent = self.spent.plus(worst)
            self._unsettled[step] = asyncio.Event()
        try:
            await self.flush()
            yield
        finally:
            self._unsettled.pop(step).set()

    async def _afford(self, worst: Cost) -> None:
        """Calls in flight mostly cost less than their worst case, so a refusal waits for them."""
        while not (total := self.spent.plus(worst)).within(self._allowance):
            if self._stored:
                await self.flush()
            self._allowance = await self._escrow.top_up(total)
            if self.spent.plus(worst).within(self._allowance):
                continue
            if self._unsettled:
                await next(iter(self._unsettled.values())).wait()
            elif self.spent.plus(worst) == total:
                raise Stop(Short(needs=worst))

    def _reservation(
        self, step: str, worst: Cost, messages: tuple[Message, ...], tools: tuple[str, ...]
    ) -> Reserved:
        """Without the messages that the logs already hold."""
        shared = self._prompts.shared(step, messages)
        entry = Reserved(
            at=self._clock(),
            step=step,
            worst=worst,
            shared=shared,
            messages=messages[shared:],
            tools=tools,
            too_long=self._too_long if messages else (),
        )
        if messages:
            self._too_long = ()
            self._prompts.whole(entry)
        return entry

    def _settle(self, entry: Replied | Settled, worst: Cost, cost: Cost | None) -> None:
        self._log.append(entry)
        if cost is not None:
            self.spent = self.spent.minus(worst).plus(cost)

    def replayed(self, step: str) -> Reply | None:
        return self._replies.get(step)

    def note_too_long(self, step: str) -> None:
        """A successor with a larger window must go the same way, to find the recorded steps."""
        self._too_long += (step,)

    def was_too_long(self, step: str) -> bool:
        return any(step in entry.too_long for entry in self.resumed if isinstance(entry, Reserved))

    async def model_call(
        self, request: Request, worst: Cost, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """The reply is stored with whatever comes next, which is always before the next action."""
        step, tools = request.step, tuple(tool.name for tool in request.tools)
        async with self._reserved(step, worst, request.messages, tools):
            try:
                reply = await send()
            except ModelFaultError as fault:
                ended = Settled(
                    step=step,
                    cost=fault.cost,
                    fault=str(fault),
                    is_final=fault.kind == "rejected",
                    is_unusable=fault.kind == "unusable",
                    at=self._clock(),
                )
                self._settle(ended, worst, fault.cost)
                raise
            self._settle(Replied(step=step, reply=reply, at=self._clock()), worst, reply.cost)
        if not reply.cost.within(worst):
            self.note(
                f"The model {self._award.model} billed a call at more than its worst case, so the "
                "budget may not hold. Its endpoint ignores the output cap, adds to the prompt, or "
                "charges more than the price that Gavel knows."
            )
        return reply

    async def pay(self, what: str, worst: Cost, call: Callable[[], Awaitable[tuple[T, Cost]]]) -> T:
        async with self._reserved(what, worst):
            value, cost = await call()
            self._settle(Settled(step=what, cost=cost, at=self._clock()), worst, cost)
        return value

    def times_ended(self, call: Call) -> int:
        """In this attempt."""
        ends = (entry for entry in (*self.resumed, *self._log) if isinstance(entry, ToolEnded))
        return sum((end.tool, end.arguments) == call for end in ends)

    def replayed_call(self, step: str) -> ToolResult | None:
        if recorded := self._results.get(step):
            self._folder.restore(recorded.changes)
            return recorded.result
        return None

    def begin_effect(self, step: str, call: Call) -> None:
        self._log.append(EffectBegan(step=step, tool=call[0], arguments=call[1], at=self._clock()))

    async def tool_call(
        self,
        step: str,
        call: Call,
        run: Callable[[], Awaitable[ToolResult]],
        *,
        once: bool,
        has_files: bool,
    ) -> ToolResult:
        """Raises `OutcomeUnknownError` for a `once` call whose end cannot be recorded."""
        name, arguments = call
        if once:
            self._log.append(ToolBegan(step=step, tool=name, arguments=arguments, at=self._clock()))
        await self.flush()
        if once:
            await self._journal.sync()
        result, seconds = await self._timed(call, run)
        try:
            changes = await self._folder.collect() if has_files else {}
            if has_files and (refusal := self._folder.take_refusal()):
                if once:
                    raise InputError(refusal)
                result = ToolResult(text=f"{result.text}\nError: {refusal}".lstrip(), failed=True)
        except (GavelError, OSError) as error:
            if once:
                raise OutcomeUnknownError(f"it ran, but its files were not kept: {error}") from None
            raise
        ended = ToolEnded(
            step=step,
            tool=name,
            arguments=arguments,
            result=result,
            changes=changes,
            unkept=self._folder.unkept,
            seconds=seconds,
            at=self._clock(),
        )
        self._log.append(ended)
        await self.flush()
        return result

    async def _timed(
        self, call: Call, run: Callable[[], Awaitable[ToolResult]]
    ) -> tuple[ToolResult, float]:
        began = self._clock()

        def end(result: ToolResult | None) -> float:
            seconds = max(self._clock() - began, 0.0)
            if self._on_tool:
                self._on_tool(call, result, seconds)
            return seconds

        try:
            result = await run()
        except OutcomeUnknownError:
            end(None)
            raise
        return result, end(result)

    async def stand_in(self, ended: ToolEnded) -> ToolResult:
        """Record the end of a call that is not run."""
        self._folder.restore(ended.changes)
        self._log.append(ended.model_copy(update={"at": self._clock(), "seconds": None}))
        await self.flush()
        return ended.result
