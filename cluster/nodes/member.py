"""One job, and the actor that does it. Ray restarts a dead actor; this replaces a stuck one."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError

from gavel.cluster.nodes.jobs import Job, JobId, Status
from gavel.cluster.ray.placement import Placement
from gavel.cluster.telemetry.logs import log
from gavel.protocols.errors import UnavailableError

START_SECONDS = 120
DYING_SECONDS = 8
FROZEN_SECONDS = 20
HAND_OVER_SECONDS = 5
PROBE_SECONDS = 5
EAGER_PROBE_SECONDS = 0.1


class Member:
    def __init__(self, id: JobId, job: Job | None, actor: Any, placement: Placement) -> None:
        self.id = id
        self.job = job
        """None for an actor that an earlier supervisor left, and that this spec has no job for."""
        self.status: Status | None = None
        self.placed = False
        """Whether Ray has found it a node."""
        self._actor = actor
        self._placement = placement
        self._watching: asyncio.Task[None] | None = None

    @property
    def started(self) -> bool:
        return self._watching is not None

    @property
    def ready(self) -> bool:
        return self.status is not None and self.status.ready

    async def await_answer(self, seconds: float) -> None:
        """Wait this long for the actor's first sign of life."""
        with suppress(TimeoutError):
            with suppress(RayError):
                self.status = await asyncio.wait_for(self._actor.status.remote(), seconds)
            self.placed = True

    def watch(self) -> None:
        """Look after it from now on, whether or not it is ready."""
        self._watching = asyncio.create_task(self._replace_if_stuck())

    async def start(self) -> None:
        """Return once the node is ready, or has had to queue for a place in a shared cluster."""
        if seconds := self._placement.patience_seconds:
            await self.await_answer(seconds)
            if self.status and self.status.failure:
                raise self._start_error(self.status.failure)
            if not self.placed:
                log.warning("waiting for room in the Ray cluster", job=self.id.label)
                return self.watch()
        first_death: float | None = None
        while True:
            try:
                self.status = status = await self._actor.status.remote()
            except ActorDiedError as error:
                raise self._start_error(str(error)) from error
            except RayError as error:
                # Deaths cannot be counted: several may pass between two answers from Ray.
                first_death = first_death or time.monotonic()
                if time.monotonic() - first_death > DYING_SECONDS:
                    cause = "its process keeps dying. A plugin may crash it, or memory be short."
                    raise self._start_error(cause) from error
                await asyncio.sleep(EAGER_PROBE_SECONDS)
                continue
            if status.failure is not None:
                raise self._start_error(status.failure)
            if status.ready:
                self.placed = True
                return self.watch()
            await asyncio.sleep(EAGER_PROBE_SECONDS)

    async def stop_taking_work(self, *, at_once: bool) -> None:
        """A node that cannot be told so is killed, unless a call holds it: then it hears later."""
        if self._watching is not None:
            self._watching.cancel()
            with suppress(RayError, TimeoutError):
                async with asyncio.timeout(HAND_OVER_SECONDS):
                    if await self._actor.drain.remote(at_once):
                        return
            if not at_once and not await self._silence(None):
                return
        self.kill()

    async def finish(self) -> None:
        """Wait for a draining node's last work, then remove its actor."""
        silent_seconds = 0.0
        pause_seconds = EAGER_PROBE_SECONDS / 10
        try:
            while silent_seconds < FROZEN_SECONDS:
                status = await self._probe(after_seconds=0)
                # An actor that was restarted meanwhile has forgotten that it was draining.
                if status and (status.drained or not status.draining):
                    return
                silence = await self._silence(status)
                silent_seconds = silence and silent_seconds + silence
                await asyncio.sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, 2 * EAGER_PROBE_SECONDS)
        except RayError:
            return
        finally:
            self.kill()

    def kill(self) -> None:
        if self._watching is not None:
            self._watching.cancel()
        ray.kill(self._actor, no_restart=True)

    async def _replace_if_stuck(self) -> None:
        await self._await_place()
        # Silence is counted in probes, not by the clock, so a suspended machine kills nobody.
        silent_seconds = 0.0
        while True:
            settled, before = self.ready, self.status
            try:
                # One that was late gets the whole of the next probe's time to answer in.
                idle = settled and not silent_seconds
                status = await self._probe(after_seconds=PROBE_SECONDS - 1 if idle else 0)
                self.status = status or self.status
                silence = await self._silence(status)
                silent_seconds = silence and silent_seconds + silence
                if status and status.failure and not (before and before.failure):
                    log.error("an actor failed", job=self.id.label, cause=status.failure)
            except RayError as error:
                if settled:
                    log.warning("an actor died", job=self.id.label, cause=type(error).__name__)
                self.status = None
                silent_seconds += EAGER_PROBE_SECONDS
            if silent_seconds > FROZEN_SECONDS:
                log.warning("replacing an actor that does not answer", job=self.id.label)
                ray.kill(self._actor, no_restart=True)
                self.status, silent_seconds = None, 0
                if self.job is None:
                    return
                self._actor, self.placed = self._placement.create(self.job), False
                await self._await_place()
            elif not settled:
                await asyncio.sleep(EAGER_PROBE_SECONDS)

    async def _silence(self, answer: Status | None) -> float:
        """The seconds that a probe has shown the actor to be silent for."""
        if answer and answer.responsive:
            return 0
        if not (self.id.specialist and self.job):
            return PROBE_SECONDS
        from gavel.cluster.nodes.spare_heartbeat import LISTEN_SECONDS, is_heard

        # A tool that holds Python's lock keeps an agent from answering, but not its heartbeats.
        heard = await is_heard(self.job.deployment.nats, self.id.stem)
        return 0 if heard else PROBE_SECONDS + LISTEN_SECONDS

    async def _await_place(self) -> None:
        """On a full cluster it waits for a place, which is not silence."""
        if not self.placed:
            await self.await_answer(START_SECONDS)

    async def _probe(self, after_seconds: int) -> Status | None:
        """None if the actor is silent. Raises RayError if it is dead or restarting."""
        call = self._actor.status_after.remote(after_seconds)
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                status: Status = await call
                return status
        except TimeoutError:
            ray.cancel(call, recursive=False)
            return None
        except asyncio.CancelledError:
            ray.cancel(call, recursive=False)
            raise

    def _start_error(self, cause: str) -> UnavailableError:
        who = f"specialist {self.id.specialist}" if self.id.specialist else "coordinator"
        message = f"The {who} could not start: {cause}"
        if self.job and self.job.bundle is None:
            log_file = Path(self.job.deployment.home, "logs", f"{self.id.label}.log")
            message += f"\nIts log is {log_file}."
        return UnavailableError(message)
