"""One job, and the actor that does it. Ray restarts a dead actor; this replaces a stuck one."""

import asyncio
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError, RuntimeEnvSetupError

from gavel.cluster.embedded.patience import LONGEST_SECONDS, patiently
from gavel.cluster.nodes.jobs import Job, JobId, Status
from gavel.cluster.ray.placement import INSTALL_SECONDS, QUEUE_SECONDS, Placement, archive_of
from gavel.cluster.telemetry.logs import log, redact
from gavel.protocols.errors import UnavailableError

START_SECONDS = 120
DYING_SECONDS = 8
FROZEN_SECONDS = 20
HAND_OVER_SECONDS = 5
PROBE_SECONDS = 5
EAGER_PROBE_SECONDS = 0.1
# Longer than a specialist's setup may take.
_READY_SECONDS = 420
_FIRST_RETRY_SECONDS = 10
_MAX_RETRY_SECONDS = 300
_MAX_CAUSE_CHARS = 600


class Member:
    def __init__(self, id: JobId, job: Job | None, actor: Any, placement: Placement) -> None:
        self.id = id
        self.job = job
        """None for an actor that an earlier supervisor left, and that this spec has no job for."""
        self.status: Status | None = None
        self.placed = False
        """Whether Ray has found it a node."""
        self.failure = ""
        """Why it could not start the last time. It is tried again and again."""
        self.archive = archive_of(job)
        """The name of the one that its actor needs, should Ray restart it."""
        self._actor = actor
        self._placement = placement
        self._watching: asyncio.Task[None] | None = None
        self._tried = asyncio.Event()
        self._is_queued = False
        self._is_starting = False

    @property
    def started(self) -> bool:
        """Whether its actor may have work in hand."""
        return self._watching is not None and not self._is_starting

    @property
    def ready(self) -> bool:
        return self.status is not None and self.status.ready

    @property
    def problem(self) -> str:
        """Why it does not work, unless it does or is merely starting."""
        is_queued = self._is_queued and not (self.status or self.failure)
        if self.job and (is_queued or self.fits_nowhere):
            return f"The {self.id.who} cannot be placed: {self._placement.why_waiting(self.job)}"
        return self.failure

    @property
    def fits_nowhere(self) -> bool:
        return bool(self.job and not self.status and not self._placement.hosts_for(self.job))

    async def await_answer(self, seconds: float) -> None:
        """Wait this long for the actor's first sign of life."""
        with suppress(TimeoutError):
            with suppress(RayError):
                async with asyncio.timeout(seconds):
                    self.status = await self._actor.status.remote()
            self.placed = True

    def watch(self) -> None:
        """Look after it from now on, whether or not it is ready."""
        self._watching = asyncio.create_task(self._look_after())

    async def start(self, patience_seconds: float | None) -> None:
        """Return once the node is ready or has had to queue. Raises unless it fails alone."""
        assert self.job
        self._is_starting = True
        self.watch()
        if self.fits_nowhere:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_seconds):
                await self._tried.wait()
        if self.placed and not self.job.fails_alone:
            await self._tried.wait()
            if self.failure:
                raise UnavailableError(self.failure)

    async def stop_taking_work(self, *, at_once: bool) -> None:
        """A node that cannot be told so is killed, unless a call holds it: then it hears later."""
        if self._watching is not None and self.started:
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

    async def _look_after(self) -> None:
        retry_seconds = _FIRST_RETRY_SECONDS
        while True:
            pause_seconds = 0
            try:
                if not self.placed:
                    await self._come_up()
                await self._until_stuck()
            except UnavailableError as error:
                self.failure, self._is_starting = str(error), True
                log.error("an actor could not start", job=self.id.label, cause=self.failure)
                is_costly = isinstance(error.__cause__, RuntimeEnvSetupError)
                pause_seconds = _MAX_RETRY_SECONDS if is_costly else retry_seconds
                retry_seconds = min(2 * retry_seconds, _MAX_RETRY_SECONDS)
                self._tried.set()
            ray.kill(self._actor, no_restart=True)
            self.status = None
            await asyncio.sleep(pause_seconds)
            if self.job is None:
                return
            self._actor, self.archive = self._placement.create(self.job), archive_of(self.job)
            self.placed, self._is_starting = False, True

    async def _come_up(self) -> None:
        """On a full cluster it waits for a place, which is not silence."""
        await self.await_answer(QUEUE_SECONDS)
        self._is_queued = not self.placed
        if not self.placed:
            installs = self.job and self.job.settings.packages
            idle_seconds = START_SECONDS + (INSTALL_SECONDS if installs else 0)
            with suppress(TimeoutError):
                async with patiently(os.getpid, idle_seconds):
                    await self.await_answer(LONGEST_SECONDS)
        if self.placed:
            try:
                async with patiently(os.getpid, _READY_SECONDS):
                    await self._until_ready()
            except TimeoutError as error:
                raise self._start_error(f"{error}.") from None
        else:
            self._tried.set()

    async def _until_ready(self) -> None:
        first_death: float | None = None
        while not self.ready:
            try:
                self.status = await self._actor.status.remote()
            except RuntimeEnvSetupError as error:
                raise self._start_error(_why_not_installed(error)) from error
            except ActorDiedError as error:
                raise self._start_error(str(error)) from error
            except RayError as error:
                # Deaths cannot be counted: several may pass between two answers from Ray.
                first_death = first_death or time.monotonic()
                if time.monotonic() - first_death > DYING_SECONDS:
                    cause = "its process keeps dying. A plugin may crash it, or memory be short."
                    raise self._start_error(cause) from error
            if self.status and self.status.failure:
                raise self._start_error(self.status.failure)
            if not self.ready:
                await asyncio.sleep(EAGER_PROBE_SECONDS)

    async def _until_stuck(self) -> None:
        # Silence is counted in probes, not by the clock, so a suspended machine kills nobody.
        silent_seconds, answered = 0.0, time.monotonic()
        while silent_seconds <= FROZEN_SECONDS:
            settled, before = self.ready, self.status
            if settled:
                self.failure, self._is_starting, self.placed = "", False, True
                self._tried.set()
            try:
                # One that was late gets the whole of the next probe's time to answer in.
                idle = settled and not silent_seconds
                status = await self._probe(after_seconds=PROBE_SECONDS - 1 if idle else 0)
                self.status = status or self.status
                answered = time.monotonic()
                silence = await self._silence(status)
                silent_seconds = silence and silent_seconds + silence
                if status and status.failure and not status.ready:
                    raise self._start_error(status.failure)
                if status and status.failure and not (before and before.failure):
                    log.error("an actor failed", job=self.id.label, cause=status.failure)
            except RayError as error:
                if settled:
                    log.warning("an actor died", job=self.id.label, cause=type(error).__name__)
                # Ray restarts it as soon as it has a place for it.
                self.status, self._is_queued = None, time.monotonic() - answered > QUEUE_SECONDS
                silent_seconds += EAGER_PROBE_SECONDS
            if not settled:
                await asyncio.sleep(EAGER_PROBE_SECONDS)
        if self.placed:
            log.warning("replacing an actor that does not answer", job=self.id.label)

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
        message = redact(f"The {self.id.who} could not start: {cause}")
        if self.job and self.job.bundle is None and self.status:
            log_file = Path(self.job.deployment.home, "logs", f"{self.id.label}.log")
            message += f"\nIts log is {log_file}."
        return UnavailableError(message)


def _why_not_installed(error: RuntimeEnvSetupError) -> str:
    """Ray's message holds its own traceback, and then what pip printed."""
    text = redact(str(error)).strip()
    said = " ".join(dict.fromkeys(re.findall(r"ERROR: (.*)", text))) or text.splitlines()[-1]
    return f"its packages did not install: {said[:_MAX_CAUSE_CHARS].rstrip('.')}."
