"""A node's side of a scrape, and of the logs that `gavel serve` prints."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager

from gavel.cluster.telemetry import logs
from gavel.cluster.telemetry.metrics import READING, Reading, Sample, Sheet
from gavel.protocols import subjects
from gavel.protocols.ports import Bus


@asynccontextmanager
async def reporting(
    bus: Bus, node: str, sheet: Sheet, gauges: Callable[[], Iterable[Sample]] = tuple
) -> AsyncIterator[None]:
    """Answer every scrape, and hand in the last counts on leaving."""
    born = time.monotonic()

    def send(samples: Iterable[Sample], *, last: bool) -> None:
        reading = Reading(
            node=node,
            age_seconds=time.monotonic() - born,
            gauges=tuple(samples),
            counts=sheet.samples(),
            last=last,
        )
        bus.publish(subjects.READINGS, READING.encode(reading))

    unsubscribe = await bus.subscribe(subjects.SCRAPE, lambda _: send(gauges(), last=False))
    try:
        yield
    finally:
        send((), last=True)
        await unsubscribe()


@contextmanager
def relaying_logs(bus: Bus) -> Iterator[None]:
    loop = asyncio.get_running_loop()

    def send(line: str) -> None:
        loop.call_soon_threadsafe(bus.publish, subjects.LOGS, line.encode())

    with logs.copied_to(send):
        yield
