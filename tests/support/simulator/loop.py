"""An event loop with a virtual clock, on which a process can be frozen or killed."""

import asyncio
from collections import deque
from contextvars import Context, ContextVar, copy_context
from heapq import heappop, heappush
from itertools import count

PROCESS = ContextVar("process", default=None)


class Process:
    """Owns every task, timer and callback that starts in its context."""

    def __init__(self, loop, name):
        self.loop, self.name = loop, name
        self.context = Context()
        self.context.run(PROCESS.set, self)
        self.tasks = {}
        self.dead = self.frozen = False
        self.off_bus = self.off_journal = False
        self.parked = []

    def spawn(self, coroutine):
        return self.loop.create_task(coroutine, context=self.context.copy())

    def wake(self):
        self.frozen = False
        self.loop.ready.extend(self.parked)
        self.parked.clear()

    def kill(self):
        """Its tasks unwind now, so that the garbage collector never does; its ports are dead."""
        self.dead = True
        self.wake()
        for task in list(self.tasks):
            task.cancel()

    def must_live(self):
        if self.dead:
            raise asyncio.CancelledError


class _Task(asyncio.Task):
    """A task group cancels in the order of a set, so a hash must not depend on an address."""

    def __init__(self, number, coroutine, **options):
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self._number


class _Handle:
    __slots__ = ("args", "callback", "context", "off")

    def __init__(self, callback, args, context):
        self.callback, self.args, self.off = callback, args, False
        self.context = copy_context() if context is None else context

    def cancel(self):
        self.off = True


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now = 0.0
        self.ready = deque()
        self.errors = []
        """The first of these ends the run."""
        self._timers = []
        self._numbers = count()

    def time(self):
        return self.now

    def call_soon(self, callback, *args, context=None):
        handle = _Handle(callback, args, context)
        self.ready.append(handle)
        return handle

    def call_at(self, when, callback, *args, context=None):
        handle = _Handle(callback, args, context)
        heappush(self._timers, (when, next(self._numbers), handle))
        return handle

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.now + delay, callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        task = _Task(next(self._numbers), coro, loop=self, **options)
        if process := (options.get("context") or copy_context()).get(PROCESS):
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop)
        return task

    def run_in_executor(self, executor, function, *args):
        """There are no threads, so it takes no time."""
        done = self.create_future()
        done.set_result(function(*args))
        return done

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        if error := context.get("exception"):
            self.errors.append(error)

    def run_until(self, finished):
        asyncio._set_running_loop(self)
        try:
            while not finished():
                self._turn()
                if self.errors:
                    raise self.errors[0]
        finally:
            asyncio._set_running_loop(None)

    def _turn(self):
        ready = self.ready
        if not ready:
            when, _, handle = heappop(self._timers)
            self.now = max(when, self.now)
            ready.append(handle)
        # The bound lets a caller notice code that spins without the clock moving.
        for _ in range(100_000):
            if not ready:
                return
            handle = ready.popleft()
            if handle.off:
                continue
            process = handle.context.get(PROCESS)
            if process and process.frozen:
                process.parked.append(handle)
            else:
                handle.context.run(handle.callback, *handle.args)
        raise RuntimeError("Callbacks keep running while no time passes.")
