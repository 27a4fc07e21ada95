"""A process's board replicas, joined to the bus and the journal.

The simulator runs this too, so it has no threads, no randomness and no order taken from a set.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from gavel.agents.logs import log
from gavel.blackboard.replica import CATCH_UP_SECONDS, Replica
from gavel.protocols import subjects
from gavel.protocols.board import Delta, Dot, Entry, Incident, Write
from gavel.protocols.errors import BadMessageError, NewerFormatError, UnavailableError
from gavel.protocols.gossip import GOSSIP, Fetch, Goodbye, Gossip, Push
from gavel.protocols.ports import Bus, Clock

TICK_SECONDS = 0.25
# A push wakes every replica, so a busy writer gathers them. Whoever needs an entry sooner asks.
PUSH_GAP_SECONDS = 0.05
IN_FLIGHT_SECONDS = 0.002
FIRST_FETCH_SECONDS = 0.1
LONGEST_FETCH_SECONDS = 2.0
LOG_READ_SECONDS = 30.0
# Past this many writers, one read of all the goal's step logs is cheaper than one each.
MAX_SINGLE_LOG_READS = 16


@dataclass(eq=False, repr=False)
class Board:
    """One goal's replica: a `SharedBoard`."""

    _goal: str
    replica: Replica
    _bus: Bus
    _clock: Clock
    _read_deltas: Callable[[str], Awaitable[list[Delta]]]
    _on_incident: Callable[[Incident], None]

    def __post_init__(self) -> None:
        self._everyone = subjects.board(self._goal)
        self._unsent: list[Entry] = []
        self._pushed_at = -PUSH_GAP_SECONDS
        self._last_sent = b""
        self._waiters: dict[asyncio.Event, Callable[[], bool]] = {}
        self._log_reads: dict[tuple[str, int | None], asyncio.Task[None]] = {}
        self._unsubscribes: list[Callable[[], Awaitable[None]]] = []
        self._closed = False

    def read(self, key: str) -> list[bytes]:
        values = self.replica.read(key, self._clock())
        self._act()
        return values

    def draft(self, first: Dot, writes: Sequence[Write]) -> Delta:
        return self.replica.store.kernel.draft(first, writes)

    def merge(self, delta: Delta) -> None:
        """Take in a delta from a step log, without broadcasting it."""
        self.replica.merge(delta.entries, self._clock())
        self._advance()

    def publish(self, delta: Delta) -> None:
        self.merge(delta)
        if not self._unsent:
            loop = asyncio.get_running_loop()
            loop.call_at(max(self._pushed_at + PUSH_GAP_SECONDS, loop.time()), self._broadcast)
        self._unsent += delta.entries

    async def wait_for(self, dots: Sequence[Dot]) -> None:
        """Keeps asking until it is cancelled or the board is left."""
        asked, seconds = 0, IN_FLIGHT_SECONDS
        while missing := self.replica.missing(dots, self._clock()):
            if self._closed:
                raise UnavailableError(f"The board of goal {self._goal} has closed.")
            self._act()
            if asked > 0:
                self._send(None, Fetch(sender=self.replica.holder, dots=tuple(missing)))
            if asked > 1:
                writers = list(dict.fromkeys(dot.writer for dot in missing))
                for writer in writers if len(writers) <= MAX_SINGLE_LOG_READS else [subjects.ANY]:
                    self._read_log(writer)
            await self._until(partial(self._arrived, missing), seconds)
            asked += 1
            seconds = min(max(2 * seconds, FIRST_FETCH_SECONDS), LONGEST_FETCH_SECONDS)
        self._act()

    async def open(self) -> None:
        try:
            for subject in (self._everyone, subjects.board(self._goal, self.replica.holder)):
                self._unsubscribes.append(await self._bus.subscribe(subject, self._receive))
        except BaseException:
            await self.close()
            raise
        self.replica.greet(self._clock())
        self._act()
        await self._until(lambda: self.replica.caught_up, CATCH_UP_SECONDS)

    def tick(self, now: float) -> None:
        self.replica.tick(now)
        self._advance()

    async def close(self) -> None:
        self._broadcast()
        self._send(None, Goodbye(sender=self.replica.holder))
        self._closed = True
        for woken in self._waiters:
            woken.set()
        for reading in self._log_reads.values():
            reading.cancel()
        while self._unsubscribes:
            await self._unsubscribes.pop()()

    def _arrived(self, missing: list[Dot]) -> bool:
        """Shortens the list as it goes, so that a long wait looks at each dot once."""
        while missing and missing[-1] in self.replica.store.kernel.entries:
            missing.pop()
        return not missing

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        if self._closed or condition():
            return
        woken = asyncio.Event()
        self._waiters[woken] = condition
        timer = asyncio.get_running_loop().call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()
            del self._waiters[woken]

    def _broadcast(self) -> None:
        entries, self._unsent = tuple(self._unsent), []
        if entries:
            self._pushed_at = asyncio.get_running_loop().time()
            self._send(None, Push(sender=self.replica.holder, entries=entries))

    def _send(self, to: str | None, message: Gossip) -> None:
        if not self._closed:
            subject = self._everyone if to is None else subjects.board(self._goal, to)
            self._last_sent = GOSSIP.encode(message)
            self._bus.publish(subject, self._last_sent)

    def _receive(self, body: bytes) -> None:
        # The bus echoes our own broadcasts, which are not worth decoding.
        if body == self._last_sent:
            return
        try:
            message = GOSSIP.decode(body)
        except (BadMessageError, NewerFormatError):
            log.warning("board message dropped", goal=self._goal, size_bytes=len(body))
            return
        self.replica.receive(message, self._clock())
        self._advance()

    def _advance(self) -> None:
        self._act()
        for woken, condition in self._waiters.items():
            if condition():
                woken.set()

    def _act(self) -> None:
        effects = self.replica.take_effects()
        if effects is None:
            return
        for to, message in effects.sends:
            self._send(to, message)
        if effects.rebuild is not None:
            self._read_log(subjects.ANY, effects.rebuild)
        for incident in effects.incidents:
            self._on_incident(incident)

    def _read_log(self, writer: str, repair: int | None = None) -> None:
        """In the background, so that a journal that hangs never holds up help from peers."""
        if not self._closed and (writer, repair) not in self._log_reads:
            self._log_reads[writer, repair] = asyncio.create_task(self._take_log(writer, repair))

    async def _take_log(self, writer: str, repair: int | None) -> None:
        try:
            async with asyncio.timeout(LOG_READ_SECONDS):
                deltas = await self._read_deltas(writer)
        except Exception as error:
            # Whoever wanted the log asks again on its own timer.
            log.warning("step logs not read", goal=self._goal, error=repr(error))
            return
        finally:
            del self._log_reads[writer, repair]
        if repair is None:
            self.replica.merge([e for delta in deltas for e in delta.entries], self._clock())
        else:
            self.replica.rebuild(repair, deltas, self._clock())
        self._advance()


@dataclass(eq=False, repr=False)
class Boards:
    """`_read_deltas(goal, writer)` reads one step log, or with `subjects.ANY` all of a goal's."""

    _holder: str
    _bus: Bus
    _clock: Clock
    _read_deltas: Callable[[str, str], Awaitable[list[Delta]]]
    _on_incident: Callable[[str, Incident], None]

    def __post_init__(self) -> None:
        self._boards: dict[str, tuple[Board, asyncio.Task[None]]] = {}
        self._joined = asyncio.Event()

    @property
    def goals(self) -> list[str]:
        return list(self._boards)

    def get(self, goal: str) -> Board | None:
        return self._boards[goal][0] if goal in self._boards else None

    async def join(self, goal: str, *, catch_up: bool) -> Board:
        """With `catch_up`, a first join waits a moment for what a peer already holds."""
        if goal not in self._boards:
            replica = Replica(self._holder, self._clock(), catch_up=catch_up)
            read, report = partial(self._read_deltas, goal), partial(self._on_incident, goal)
            board = Board(goal, replica, self._bus, self._clock, read, report)
            self._boards[goal] = board, asyncio.create_task(self._open(goal, board))
            self._joined.set()
        board, opening = self._boards[goal]
        # One caller's cancellation must not undo a join that others share.
        await asyncio.shield(opening)
        return board

    async def _open(self, goal: str, board: Board) -> None:
        try:
            await board.open()
        except BaseException:
            if self.get(goal) is board:
                del self._boards[goal]
            raise

    async def leave(self, goal: str) -> None:
        if goal in self._boards:
            board, opening = self._boards.pop(goal)
            # A failure to open is raised to those who joined.
            with suppress(Exception):
                await asyncio.shield(opening)
            await board.close()

    async def run(self) -> None:
        while True:
            if not self._boards:
                self._joined.clear()
                await self._joined.wait()
            await asyncio.sleep(TICK_SECONDS)
            now = self._clock()
            for board, _ in list(self._boards.values()):
                board.tick(now)
