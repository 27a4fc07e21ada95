"""Grows and shrinks each specialist with the work that waits for it."""

import asyncio
import time
from collections import deque
from math import ceil
from typing import TYPE_CHECKING

from gavel.cluster.telemetry.logs import log
from gavel.protocols import subjects
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import GavelError

if TYPE_CHECKING:
    from gavel.cluster.nodes.supervisor import Supervisor

# An agent may take seconds to start, so a shorter burst is over before it could help.
GROW_AFTER_SECONDS = 2.0
SHRINK_AFTER_SECONDS = 30.0
_GAP_SECONDS = 5.0
_CHECK_SECONDS = 1.0


class Need:
    """One specialist's recent need for agents."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, int]] = deque()

    def size(self, current: int, wanted: int, now: float) -> int:
        """The size to have: what was wanted throughout the last while."""
        readings = self._readings
        # With no coordinator nothing is known, which is not the same as no work.
        if readings and now - readings[-1][0] > _GAP_SECONDS:
            readings.clear()
        readings.append((now, wanted))
        while len(readings) > 1 and readings[1][0] <= now - SHRINK_AFTER_SECONDS:
            readings.popleft()
        known_seconds = now - readings[0][0]
        if known_seconds >= GROW_AFTER_SECONDS:
            least = min(count for at, count in readings if at >= now - GROW_AFTER_SECONDS)
            if least > current:
                return least
        if known_seconds >= SHRINK_AFTER_SECONDS:
            return min(current, max(count for _, count in readings))
        return current


async def follow_demand(supervisor: "Supervisor") -> None:
    """Runs until cancelled. It joins NATS only once a cluster spec can scale."""
    while True:
        if (spec := supervisor.spec) and any(low < high for low, high in spec.sizes().values()):
            try:
                await _follow(supervisor, spec.deployment.nats)
            except GavelError as error:
                log.warning("scaling is interrupted", cause=str(error))
        await asyncio.sleep(_CHECK_SECONDS)


async def _follow(supervisor: "Supervisor", access: NatsAccess) -> None:
    from gavel.cluster.nats.connection import connect
    from gavel.cluster.nodes.demand import DEMAND

    needs: dict[str, Need] = {}
    latest: deque[dict[str, int]] = deque(maxlen=1)
    arrived = asyncio.Event()

    def receive(body: bytes) -> None:
        latest.append(DEMAND.decode(body))
        arrived.set()

    async with connect(access, "supervisor") as link:
        await link.bus.subscribe(subjects.DEMAND, receive)
        while await arrived.wait() and (spec := supervisor.spec):
            arrived.clear()
            for name, slots in latest.pop().items():
                fewest, most = spec.sizes().get(name, (0, 0))
                wanted = min(max(ceil(slots / spec.settings(name).slots), fewest), most)
                current = supervisor.size(name)
                size = needs.setdefault(name, Need()).size(current, wanted, time.monotonic())
                if size != current and fewest < most:
                    log.info("scaling", specialist=name, agents=size, before=current)
                    await supervisor.scale(name, size)
