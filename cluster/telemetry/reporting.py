"""A node's side of a scrape."""

import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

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
