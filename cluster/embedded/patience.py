"""Waiting for a start for as long as it goes on, however slow the machine is."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

# As long as a specialist's setup may take. A plugin that waits for a server looks like a hung one.
PLUGIN_IDLE_SECONDS = 300
LONGEST_SECONDS = 1800
_REMIND_SECONDS = 20
_LOOK_SECONDS = 1.0
_BUSY_SHARE = 0.1


class Patience:
    """Is used up only while a process and all its descendants are idle."""

    def __init__(self, pid: Callable[[], int | None], idle_seconds: float) -> None:
        self._pid = pid
        self._idle_seconds = idle_seconds
        self._looks = self._idle_looks = 0
        self._looked_at = time.monotonic()
        self._cpu_seconds: dict[int, float] = {}

    def check(self) -> None:
        """Raises `TimeoutError` with the reason. Time counts by calls, so a sleep uses none."""
        if time.monotonic() < self._looked_at + _LOOK_SECONDS:
            return
        self._looks += 1
        self._idle_looks += not self._is_busy()
        self._looked_at = time.monotonic()
        if self._idle_looks * _LOOK_SECONDS >= self._idle_seconds:
            raise TimeoutError(f"it has been idle for {self._idle_seconds:g} s")
        if self._looks * _LOOK_SECONDS >= LONGEST_SECONDS:
            raise TimeoutError(f"it is still busy after {LONGEST_SECONDS:g} s")

    def _is_busy(self) -> bool:
        import psutil

        family, is_busy = [], False
        with suppress(psutil.Error):
            if pid := self._pid():
                family = [root := psutil.Process(pid), *root.children(recursive=True)]
        before, self._cpu_seconds = self._cpu_seconds, {}
        for process in (process for process in family if process.pid != os.getpid()):
            with suppress(psutil.Error):
                used = self._cpu_seconds[process.pid] = sum(process.cpu_times()[:2])
                is_busy |= used - before.get(process.pid, used) >= _BUSY_SHARE * _LOOK_SECONDS
                # On a crowded machine it mostly waits for a core or for the disk.
                is_busy |= process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        return is_busy


@asynccontextmanager
async def patiently(pid: Callable[[], int | None], idle_seconds: float) -> AsyncIterator[None]:
    """A timeout that ends when a `Patience` does, with its reason."""
    patience, reason = Patience(pid, idle_seconds), ""

    async def watch() -> None:
        nonlocal reason
        try:
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                patience.check()
        except TimeoutError as error:
            reason = str(error)
            limit.reschedule(0)

    watching = asyncio.create_task(watch())
    try:
        async with asyncio.timeout(None) as limit:
            yield
    except TimeoutError as error:
        raise TimeoutError(reason or str(error)) from None
    finally:
        watching.cancel()


@contextmanager
def waiting_for(what: Callable[[], str], announce: Callable[[str], None]) -> Iterator[None]:
    """If the block takes long, says now and then what it waits for."""
    loop = asyncio.get_running_loop()
    began = loop.time()
    timer: asyncio.TimerHandle

    def remind() -> None:
        nonlocal timer
        announce(f"Still waiting for {what()} ({loop.time() - began:.0f} s).")
        timer = loop.call_later(_REMIND_SECONDS, remind)

    timer = loop.call_later(_REMIND_SECONDS, remind)
    try:
        yield
    finally:
        timer.cancel()
