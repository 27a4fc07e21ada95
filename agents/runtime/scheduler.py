"""Lets a routine's steps run side by side, and lets it meet them in the same order each time.

A routine never sees its award end. A step that ends it just does not return, the steps that have
begun are finished and recorded, and the routine is then cancelled.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from gavel.agents.runtime.recorder import Recorder, Stop
from gavel.protocols.award import Asking, Delegating, Outcome
from gavel.protocols.errors import FencedError, InputError, UnavailableError
from gavel.protocols.steps import Abandoned

T = TypeVar("T")

MAX_STEPS_AT_ONCE = 64
_PATIENCE_SECONDS = 1.0
"""How long steps wait for the routine to come to one that was recorded before them."""
_PASSES = 16
"""Passes of the event loop, in which a result makes its way up through nested tasks."""
_IN_STEP = ContextVar("in_step", default=False)


class _NotBegunError(Exception):
    """The award began to end while the step waited."""


class Scheduler:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._began = asyncio.get_running_loop().time()
        self._abandoned = {e.step: e.seconds for e in recorder.resumed if isinstance(e, Abandoned)}
        self.unreached = dict.fromkeys(recorder.recorded)
        """The recorded steps that this run of the routine has not come to, oldest first."""
        self._waiting: dict[str, asyncio.Event] = {}
        self._arrival = asyncio.Event()
        self._replay: asyncio.Task[None] | None = None
        self._has_caught_up = not self.unreached
        self._slots = asyncio.Semaphore(MAX_STEPS_AT_ONCE)
        self._running: set[asyncio.Task[Any]] = set()
        self._stops: list[BaseException] = []
        self._ending = asyncio.Event()
        self._is_closed = False

    async def run(self, routine: Coroutine[Any, Any, T]) -> T:
        """Raises what ended the award, if a step did."""
        task = asyncio.create_task(routine)
        task.add_done_callback(self._on_routine_ended)
        try:
            await self._ending.wait()
            while self._running or not task.done():
                await asyncio.gather(*self._running, return_exceptions=True)
                # Other branches may be about to delegate, and their jobs should go out together.
                await _settle()
                if not self._running:
                    break
        finally:
            self._is_closed = True
            left = [t for t in (task, self._replay, *self._running) if t and not t.done()]
            for each in left:
                each.cancel()
            if left:
                # A routine that ignores this can take no further step.
                await asyncio.wait(left, timeout=_PATIENCE_SECONDS)
        if self._stops:
            raise _weightiest(self._stops)
        return task.result()

    def _on_routine_ended(self, task: asyncio.Task[Any]) -> None:
        self._ending.set()
        # The award may end otherwise, and asyncio logs an error that nobody has read.
        if not task.cancelled():
            task.exception()

    async def step(self, name: str, take: Callable[[], Awaitable[T]]) -> T:
        """Once begun, a step is finished, even if the routine has stopped waiting for it."""
        if _IN_STEP.get():
            raise InputError("A tool cannot take steps. Take them in the routine itself.")
        if self._is_closed:
            raise asyncio.CancelledError
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._take(name, take, result))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            if name in self._abandoned:
                # So that a timeout, or a race that it lost, comes out as it did.
                await asyncio.sleep(self._abandoned[name] + _PATIENCE_SECONDS)
            return await result
        except asyncio.CancelledError:
            result.cancel()
            if not self._ending.is_set() and not self._is_closed:
                self._recorder.abandon(name, result.get_loop().time() - self._began)
            raise

    async def end(self, outcome: Outcome) -> NoReturn:
        """End the award from between two steps."""
        self._stops.append(Stop(outcome))
        self._ending.set()
        while True:
            await asyncio.Future()

    def go_on(self) -> None:
        """Call this before anything that costs money or has an effect."""
        if self._ending.is_set():
            raise _NotBegunError

    async def _take(
        self, name: str, take: Callable[[], Awaitable[T]], result: asyncio.Future[T]
    ) -> None:
        _IN_STEP.set(True)
        with suppress(_NotBegunError, asyncio.InvalidStateError):
            try:
                await self._turn(name)
                async with self._slots:
                    value = await take()
            except (Stop, FencedError, UnavailableError) as stop:
                self._stops.append(stop)
                self._ending.set()
            except _NotBegunError:
                raise
            except Exception as error:
                result.set_exception(error)
            else:
                result.set_result(value)

    async def _turn(self, name: str) -> None:
        if not self._has_caught_up:
            turn = self._waiting.setdefault(name, asyncio.Event())
            self._arrival.set()
            self._replay = self._replay or asyncio.create_task(self._in_recorded_order())
            await turn.wait()
        self.unreached.pop(name, None)

    async def _in_recorded_order(self) -> None:
        """So what a routine gathers as results arrive is the same as before. New steps go last."""
        has_strayed = False
        for name in list(self.unreached):
            while name not in self._waiting and not has_strayed:
                self._arrival.clear()
                try:
                    async with asyncio.timeout(_PATIENCE_SECONDS if self._waiting else None):
                        await self._arrival.wait()
                except TimeoutError:
                    has_strayed = not self._arrival.is_set()
            if turn := self._waiting.pop(name, None):
                has_strayed = False
                turn.set()
                await _settle()
        self._has_caught_up = True
        for turn in self._waiting.values():
            turn.set()


async def _settle() -> None:
    for _ in range(_PASSES):
        await asyncio.sleep(0)


def _weightiest(stops: list[BaseException]) -> BaseException:
    """An award has one outcome. The next holder comes to the others again."""

    def weight(stop: BaseException) -> int:
        match stop:
            case Stop(outcome=Delegating()):
                return 0
            case Stop(outcome=Asking(question=question)):
                return 2 if question.why == "unknown" else 1
        return 4 if isinstance(stop, FencedError) else 3

    return max(stops, key=weight)
