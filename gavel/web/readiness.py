"""Whether work that is handed in now would be done."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

from starlette.responses import Response

from gavel.cluster.goals.track_records import ask_leader
from gavel.cluster.nats.outbox import each_message
from gavel.protocols import limits, subjects
from gavel.protocols import messages as msg
from gavel.protocols.errors import UnavailableError
from gavel.web.context import Context
from gavel.web.errors import failure

_LISTEN_SECONDS = 2 * limits.HEARTBEAT_SECONDS


class Readiness:
    """Anyone may ask, so callers share one look, and are told names but never an error's text."""

    def __init__(self, context: Context, specialists: Collection[str]) -> None:
        self._context = context
        self._specialists = set(specialists)
        self._look: asyncio.Task[tuple[bool, str]] | None = None
        self._looked_at = 0.0

    async def answer(self) -> Response:
        # Every agent answers a look, so there are no more looks than heartbeats.
        is_old = time.monotonic() > self._looked_at + limits.HEARTBEAT_SECONDS
        if self._look is None or (self._look.done() and is_old):
            self._look, self._looked_at = asyncio.create_task(self._verdict()), time.monotonic()
        is_ready, text = await asyncio.shield(self._look)
        return Response(text, media_type="text/plain") if is_ready else failure(503, text)

    async def _verdict(self) -> tuple[bool, str]:
        try:
            await self._context.ping()
            is_led, heard = await self._listen()
        except UnavailableError:
            return False, "Not ready: NATS does not answer."
        if not (is_led and heard):
            missing = "agent" if is_led else "coordinator"
            return False, f"Not ready: no {missing} is running. The server's log says why."
        # A probe that failed for one specialist would take the API away from all the others.
        absent = ", ".join(sorted(self._specialists - heard))
        return True, f"ok, but no agent is running for: {absent}" if absent else "ok"

    async def _listen(self) -> tuple[bool, set[str]]:
        """Whether a coordinator leads, and the specialists that take work."""
        bus, complete, heard = self._context.link.bus, asyncio.Event(), set[str]()

        def hear(message: msg.ToCoordinator) -> None:
            if isinstance(message, msg.Heartbeat) and not message.draining:
                heard.add(message.profile.specialist)
                if heard >= self._specialists:
                    complete.set()

        async def hear_all() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LISTEN_SECONDS):
                    await complete.wait()

        stop = await bus.subscribe(subjects.COORDINATOR, each_message(msg.TO_COORDINATOR, hear))
        try:
            bus.publish(subjects.ALL_AGENTS, msg.TO_AGENT.encode([msg.RollCall()]))
            answer, _ = await asyncio.gather(ask_leader(bus, _LISTEN_SECONDS), hear_all())
        finally:
            await stop()
        return answer is not None, heard
