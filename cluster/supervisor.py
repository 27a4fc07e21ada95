"""Keeps a crew's actors running on the Ray cluster that this process has joined."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError

from gavel.cluster.actors import NodeActor
from gavel.cluster.jobs import Crew, Job, Process, Status, jobs_of
from gavel.cluster.logs import get_logger
from gavel.protocols.errors import UnavailableError

START_SECONDS = 120
DYING_SECONDS = 8
FROZEN_SECONDS = 20
HAND_OVER_SECONDS = 5
PROBE_SECONDS = 5
EAGER_PROBE_SECONDS = 0.1

log = get_logger()

_RemoteNode: Any = ray.remote(max_restarts=-1, num_cpus=0)(NodeActor)


class _Member:
    """One job, and the actor that does it. Ray restarts a dead actor; this replaces a stuck one."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.status: Status | None = None
        self._actor = _RemoteNode.remote(job)
        self._tending: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Return once the node is ready, and look after it from then on."""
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
                self._tending = asyncio.create_task(self._tend())
                return
            await asyncio.sleep(EAGER_PROBE_SECONDS)

    @property
    def started(self) -> bool:
        return self._tending is not None

    async def stop_taking_work(self, *, at_once: bool) -> None:
        """A node that cannot be told so is killed, and its work is handed over."""
        if self._tending is not None:
            self._tending.cancel()
            with suppress(RayError, TimeoutError):
                async with asyncio.timeout(HAND_OVER_SECONDS):
                    if await self._actor.drain.remote(at_once):
                        return
        self.kill()

    async def finish(self) -> None:
        """Wait for a draining node's last work, then remove its actor."""
        silent_seconds = 0
        pause_seconds = EAGER_PROBE_SECONDS / 10
        try:
            while silent_seconds < FROZEN_SECONDS:
                status = await self._probe(after_seconds=0)
                # An actor that was restarted meanwhile has forgotten that it was draining.
                if status and (status.drained or not status.draining):
                    return
                heard = status and status.responsive
                silent_seconds = 0 if heard else silent_seconds + PROBE_SECONDS
                await asyncio.sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, 2 * EAGER_PROBE_SECONDS)
        except RayError:
            return
        finally:
            self.kill()

    def kill(self) -> None:
        if self._tending is not None:
            self._tending.cancel()
        ray.kill(self._actor, no_restart=True)

    async def _tend(self) -> None:
        # Silence is counted in probes, not by the clock, so a suspended machine kills nobody.
        silent_seconds = 0.0
        while True:
            settled = self.status is not None and self.status.ready
            try:
                status = await self._probe(after_seconds=PROBE_SECONDS - 1 if settled else 0)
                self.status = status or self.status
                heard = status and status.responsive
                silent_seconds = 0 if heard else silent_seconds + PROBE_SECONDS
            except RayError as error:
                if settled:
                    log.warning("an actor died", job=self.job.label, cause=type(error).__name__)
                self.status = None
                silent_seconds += EAGER_PROBE_SECONDS
            if silent_seconds > FROZEN_SECONDS:
                await self._replace()
                silent_seconds = 0
            elif not settled:
                await asyncio.sleep(EAGER_PROBE_SECONDS)

    async def _replace(self) -> None:
        log.warning("replacing an actor that does not answer", job=self.job.label)
        ray.kill(self._actor, no_restart=True)
        self._actor, self.status = _RemoteNode.remote(self.job), None
        # On a full cluster it waits for a place, which is not silence.
        with suppress(RayError, TimeoutError):
            await asyncio.wait_for(self._actor.status.remote(), START_SECONDS)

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
        who = f"specialist {self.job.specialist}" if self.job.specialist else "coordinator"
        log_file = Path(self.job.deployment.home, "logs", f"{self.job.label}.log")
        return UnavailableError(f"The {who} could not start: {cause}\nIts log is {log_file}.")


class Supervisor:
    def __init__(self) -> None:
        self._members: list[_Member] = []
        self._leaving: dict[_Member, asyncio.Task[None]] = {}
        self._changing = asyncio.Lock()

    async def apply(self, crew: Crew) -> None:
        """Start the actors that the crew lacks, then drain those that it no longer has.

        On return, only this crew takes work. If a new actor cannot start, the old crew goes on.
        """
        async with self._changing:
            jobs = jobs_of(crew)
            kept = [member for member in self._members if member.job in jobs]
            old = [member for member in self._members if member not in kept]
            filled = [member.job for member in kept]
            new = [_Member(job) for job in jobs if job not in filled]
            try:
                await _start_all(new)
            except BaseException:
                await self._retire(new, at_once=False)
                raise
            self._members = kept + new
            await self._retire(old, at_once=False)

    async def close(self, grace_seconds: float) -> None:
        """Cancel every node, and give it the grace to close what it has opened."""
        members, self._members = self._members, []
        for draining in self._leaving.values():
            draining.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(grace_seconds):
                await self._retire(members, at_once=True)
                await asyncio.gather(*self._leaving.values(), return_exceptions=True)
        for member in (*members, *self._leaving):
            member.kill()

    @property
    def draining(self) -> bool:
        return bool(self._leaving)

    def processes(self) -> list[Process]:
        """The ready actors, as of their last probe."""
        return [
            Process(member.job.role, member.status.name, member.status.pid)
            for member in (*self._members, *self._leaving)
            if member.status and member.status.ready
        ]

    async def _retire(self, members: Collection[_Member], *, at_once: bool) -> None:
        """Agents finish their awards in the background; coordinators are gone on return."""
        await asyncio.gather(*(member.stop_taking_work(at_once=at_once) for member in members))
        coordinators = []
        for member in members:
            if member.started:
                self._leaving[member] = asyncio.create_task(self._see_off(member))
                if member.job.specialist is None:
                    coordinators.append(self._leaving[member])
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*coordinators), HAND_OVER_SECONDS)

    async def _see_off(self, member: _Member) -> None:
        try:
            await member.finish()
        finally:
            del self._leaving[member]


async def _start_all(members: Collection[_Member]) -> None:
    starts = [asyncio.create_task(member.start()) for member in members]
    try:
        await asyncio.wait_for(asyncio.gather(*starts), START_SECONDS)
    except TimeoutError:
        late = ", ".join(member.job.label for member in members if not member.started)
        raise UnavailableError(
            f"Not ready after {START_SECONDS} s: {late}. "
            "Look for a plugin whose import or setup hangs, or a machine short of memory."
        ) from None
    finally:
        for start in starts:
            start.cancel()
