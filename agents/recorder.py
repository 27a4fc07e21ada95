"""Reserves, records and replays an award's steps. Pure: the world comes in through ports.

The rules: nothing is paid for or done before the log says so, and what a predecessor's log holds
is returned rather than done again.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from hashlib import sha256
from typing import Protocol, TypeVar

from gavel.protocols import steps, subjects
from gavel.protocols.award import Asking, Award, Outcome, Question, Short, Tally
from gavel.protocols.board import Dot, Write
from gavel.protocols.chat import Message, ModelFaultError, Reply, Request
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.ports import Folder, Journal, SharedBoard
from gavel.protocols.steps import (
    Claimed,
    Ended,
    Entry,
    Noted,
    Posted,
    Replied,
    Reserved,
    Settled,
    ToolBegan,
    ToolEnded,
    ToolResult,
)

T = TypeVar("T")


class Stop(BaseException):
    """Ends the award with this outcome. Not an `Exception`, so that no tool swallows it."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Escrow(Protocol):
    async def top_up(self, total: Cost) -> Cost:
        """Ask for a new total allowance; returns the one that now holds."""


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]


class Recorder:
    def __init__(
        self, award: Award, journal: Journal, escrow: Escrow, board: SharedBoard, folder: Folder
    ) -> None:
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
        self._prompt: tuple[Message, ...] = ()
        self._replies: dict[str, Reply] = {}
        self._results: dict[str, ToolEnded] = {}
        self._begun: Counter[tuple[str, str]] = Counter()
        self._unknown: set[tuple[str, str]] = set()
        self.done_earlier: dict[tuple[str, str], ToolEnded] = {}
        """Earlier attempts' `once` calls, by tool and arguments."""

    async def open(self, terms: Claimed) -> Claimed:
        """Read the predecessors' logs. Returns the terms on which the attempt began."""
        brief = self._award.brief
        for began, entry in self._effects(await self._read(brief.earlier)):
            if began:
                self.done_earlier[entry.tool, entry.arguments] = entry
        log = await self._read(brief.resumes)
        self._results = {entry.step: entry for _, entry in self._effects(log)}
        self._replies = {e.step: e.reply for e in log if isinstance(e, Replied)}
        terms = next((entry for entry in log if isinstance(entry, Claimed)), terms)
        self._log.append(terms)
        return terms

    async def _read(self, awards: Iterable[str]) -> list[Entry]:
        log = []
        for award in awards:
            log += steps.entries(await self._journal.read(subjects.steps(self._award.goal, award)))
        return log

    def _effects(self, log: Iterable[Entry]) -> list[tuple[bool, ToolEnded]]:
        """Note the `once` calls left open. Lists the ended calls, each with whether it was one."""
        ended = []
        for entry in log:
            if isinstance(entry, ToolBegan):
                self._begun[entry.tool, entry.arguments] += 1
                self._unknown.add((entry.tool, entry.arguments))
            elif isinstance(entry, ToolEnded):
                call = (entry.tool, entry.arguments)
                ended.append((call in self._unknown, entry))
                self._unknown.discard(call)
        return ended

    async def flush(self) -> None:
        """Store what is pending as one record, then tell the board. Raises `FencedError`."""
        pending = tuple(self._log[self._stored :])
        if not pending:
            return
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

    def note(self, text: str) -> None:
        self._log.append(Noted(text=text))

    async def close(self, outcome: Outcome) -> Tally:
        self._log.append(Ended(outcome=outcome))
        await self.flush()
        tally = steps.tally(self._log)
        assert tally is not None
        return tally

    async def _reserve(self, entry: Reserved) -> None:
        total = self.spent.plus(entry.worst)
        if not total.within(self._allowance):
            if self._stored:
                await self.flush()
            self._allowance = await self._escrow.top_up(total)
            if not total.within(self._allowance):
                raise Stop(Short(needs=entry.worst))
        self._log.append(entry)
        self.spent = total
        await self.flush()

    def _settle(self, entry: Replied | Settled, worst: Cost, cost: Cost | None) -> None:
        self._log.append(entry)
        if cost is not None:
            self.spent = self.spent.minus(worst).plus(cost)

    def replayed(self, step: str) -> Reply | None:
        return self._replies.get(step)

    async def model_call(
        self, request: Request, worst: Cost, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """The reply is stored with whatever comes next, which is always before the next action."""
        pairs = enumerate(zip(self._prompt, request.messages, strict=False))
        shortest = min(len(self._prompt), len(request.messages))
        shared = next((index for index, (old, new) in pairs if old != new), shortest)
        await self._reserve(
            Reserved(
                step=request.step,
                worst=worst,
                shared=shared,
                messages=request.messages[shared:],
                tools=tuple(tool.name for tool in request.tools),
            )
        )
        self._prompt = request.messages
        try:
            reply = await send()
        except ModelFaultError as fault:
            settled = Settled(step=request.step, cost=fault.cost, fault=str(fault))
            self._settle(settled, worst, fault.cost)
            raise
        self._settle(Replied(step=request.step, reply=reply), worst, reply.cost)
        if not reply.cost.within(worst):
            self.note(
                f"The model {self._award.model} billed a call at more than its worst case, so the "
                "budget may not hold. Its endpoint ignores the output cap, or adds to the prompt."
            )
        return reply

    async def pay(self, what: str, worst: Cost, call: Callable[[], Awaitable[tuple[T, Cost]]]) -> T:
        await self._reserve(Reserved(step=what, worst=worst))
        value, cost = await call()
        self._settle(Settled(step=what, cost=cost), worst, cost)
        return value

    async def tool_call(
        self,
        step: str,
        call: tuple[str, str],
        run: Callable[[], Awaitable[ToolResult | None]],
        *,
        once: bool,
        approval: bool,
    ) -> ToolResult:
        """`call` is the tool's name and canonical arguments; `run` gives None if it timed out."""
        if recorded := self._results.get(step):
            self._folder.restore(recorded.changes)
            return recorded.result
        name, arguments = call
        result, changes = self._permit(step, call, once, approval), {}
        if once and (earlier := self.done_earlier.get(call)):
            changes = earlier.changes
            self._folder.restore(changes)
        if result is None:
            if once:
                self._log.append(ToolBegan(step=step, tool=name, arguments=arguments))
                self._begun[call] += 1
            await self.flush()
            if once:
                await self._journal.sync()
            result = await run()
            if result is None:
                raise Stop(Asking(question=self._unknown_question(call)))
            changes = await self._folder.collect()
        self._unknown.discard(call)
        self._log.append(
            ToolEnded(step=step, tool=name, arguments=arguments, result=result, changes=changes)
        )
        await self.flush()
        return result

    def _permit(
        self, step: str, call: tuple[str, str], once: bool, approval: bool
    ) -> ToolResult | None:
        """None if the call may run; otherwise what stands in for its result."""
        name, arguments = call
        key = f"{self._award.brief.attempt}-{digest(step, call)}"
        again = self._unknown_question(call)
        # A no stands, however often the model asks for the same call.
        if once and (call in self._unknown or self._award.brief.answers.get(again.key) is False):
            if self._answer(again):
                return None
            return ToolResult(
                text="This call was interrupted and may or may not have taken effect. "
                "The user chose not to run it again: go on without it.",
                failed=True,
            )
        if once and call in self.done_earlier:
            return self.done_earlier[call].result
        if once and any(tool == name for tool, _ in (*self.done_earlier, *self._unknown)):
            text = f"An earlier attempt already called {name}. Also run {name}({arguments})?"
            question = Question(key=key, why="repeat", text=text)
        elif approval:
            question = Question(key=key, why="approval", text=f"Run {name}({arguments})?")
        else:
            return None
        if self._answer(question):
            return None
        return ToolResult(text="The user denied this call. Go on without it.", failed=True)

    def _unknown_question(self, call: tuple[str, str]) -> Question:
        return Question(
            key=f"{self._begun[call]}x{digest(call)}",
            why="unknown",
            text=f"{call[0]}({call[1]}) began, and its outcome is unknown. Run it again?",
        )

    def _answer(self, question: Question) -> bool:
        answer = self._award.brief.answers.get(question.key)
        if answer is None:
            raise Stop(Asking(question=question))
        return answer
