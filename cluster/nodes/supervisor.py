"""Keeps a cluster spec's actors running on the Ray cluster that this process has joined."""

import asyncio
import os
import time
from collections.abc import Collection
from contextlib import suppress

from gavel.cluster.embedded.patience import patiently
from gavel.cluster.nodes.jobs import ClusterSpec, Job, Process
from gavel.cluster.nodes.member import HAND_OVER_SECONDS, PROBE_SECONDS, START_SECONDS, Member
from gavel.cluster.ray.placement import Placement, archive_of
from gavel.cluster.telemetry.logs import log
from gavel.protocols.errors import UnavailableError

# Time for an autoscaler to add a node, before an old actor gives up its place to the new one.
MAKE_WAY_SECONDS = 120
_TAKE_PLACE_SECONDS = 30
_MOVE_AGAIN_SECONDS = 300


class Supervisor:
    def __init__(self, placement: Placement) -> None:
        self.spec: ClusterSpec | None = None
        self._placement = placement
        self._members: list[Member] = []
        self._starting: list[Member] = []
        self._outgoing: list[Member] = []
        """Old actors that work on while their successors wait for room."""
        self._make_way_at = 0.0
        self._leaving: dict[Member, asyncio.Task[None]] = {}
        self._crowded: dict[str, float] = {}
        """The nodes to which an actor could not be moved, and when to try them again."""
        self._changing = asyncio.Lock()
        self._last_ran: dict[str | None, float] = {}
        """By specialist, when it was last known to have had a place."""
        self._applied_at = 0.0
        self._logged: dict[str, str] | None = None

    async def adopt(self) -> None:
        """Take on the actors that an earlier supervisor left running."""
        found = []
        for id, actor, archive in self._placement.find():
            found.append(Member(id, None, actor, self._placement))
            found[-1].archive = archive
        await asyncio.gather(*(member.await_answer(PROBE_SECONDS) for member in found))
        for member in found:
            member.watch()
        self._members = sorted(found, key=lambda member: (not member.ready, member.id.replica))
        await self._retire_draining()

    async def apply(self, spec: ClusterSpec, *, has_run: bool) -> None:
        """Start the actors that the cluster spec lacks, then drain those that it no longer has.

        If a new actor cannot start, the old spec goes on, unless that actor fails alone. If it
        only lacks room or time, so does its predecessor. Otherwise, on return, only this cluster
        spec takes work.
        """
        async with self._changing:
            jobs = [job for name in spec.sizes() for job in self._jobs(spec, name)]
            present = [*self._members, *self._outgoing]
            by_id = {member.id: member for member in reversed(present)}
            if not self._placement.can_grow:
                # Their successors would wait for the very GPUs that they hold.
                old = (member for member in present if member.id not in {job.id for job in jobs})
                await self._retire([m for m in old if m.job and m.job.settings.gpus])
                present = [*self._members, *self._outgoing]
            new = self._starting = [self._create(job) for job in jobs if job.id not in by_id]
            try:
                await _start_all(new, self._placement.patience_seconds(jobs))
            except BaseException:
                await self._retire(new)
                raise
            self.spec, self._members = spec, new
            for job in jobs:
                if kept := by_id.get(job.id):
                    kept.job = job
                    self._members.append(kept)
            self._outgoing = [member for member in present if member not in self._members]
            self._make_way_at = time.monotonic() + MAKE_WAY_SECONDS
            self._applied_at = time.monotonic()
            for member in new:
                # That its predecessor had a place says nothing about its own needs.
                self._last_ran.pop(member.id.specialist, None)
            self._last_ran |= dict.fromkeys(spec.sizes() if has_run else (), self._applied_at)
            self._logged = None
            await self._hand_over()
            self._log_state(spec)

    def _log_state(self, spec: ClusterSpec) -> None:
        """Each time that it changes."""
        state = {}
        for name in spec.sizes():
            members = self._of(name)
            if any(member.ready for member in members):
                self._last_ran[name] = time.monotonic()
            else:
                state[name or "coordinator"] = next((m.problem for m in members if m.problem), "")
        if not state and self._logged != {}:
            log.info("the nodes are in place", specialists=spec.deployment.specialists)
        for name, problem in state.items() - (self._logged or {}).items():
            if problem:
                log.error("a node is missing", missing=name, cause=problem)
        self._logged = state

    def given_up(self) -> dict[str, str]:
        """The specialists that goals should not wait for, each with the reason."""
        if self.spec is None:
            return {}
        lately = time.monotonic() - self.spec.deployment.replacement_seconds
        working = {m.id.specialist for m in (*self._members, *self._outgoing) if m.ready}
        reasons = {}
        for member in self._members:
            name, job = member.id.specialist, member.job
            if not (name and job) or name in working or not (problem := member.problem):
                continue
            # A lost machine may be on its way back, and an autoscaler may add one like the others.
            is_late = self._last_ran.get(name, self._applied_at) <= lately
            is_special = (job.settings.gpus or job.settings.resources) and member.fits_nowhere
            if member.failure or is_late or (is_special and name not in self._last_ran):
                reasons[name] = problem
        return reasons

    def archives(self) -> set[str]:
        """The names of those that an actor has been, or may yet be, started from."""
        return {name for m in self._members for name in (m.archive, archive_of(m.job))}

    def _jobs(self, spec: ClusterSpec, specialist: str | None) -> list[Job]:
        """A specialist that has been scaled up stays so."""
        fewest, most = spec.sizes()[specialist]
        replicas = {member.id.replica for member in self._of(specialist)}
        if self.spec and self.spec.sizes().get(specialist, (0, 0))[0] >= len(replicas):
            replicas = set()
        count = min(max(len(replicas), fewest), most)
        return [spec.job(specialist, replica) for replica in range(count)]

    def size(self, specialist: str) -> int:
        return len(self._of(specialist))

    async def scale(self, specialist: str, count: int) -> None:
        """Have this many agents, within the specialist's bounds. Those that go drain first."""
        async with self._changing:
            if self.spec and specialist in (sizes := self.spec.sizes()):
                fewest, most = sizes[specialist]
                await self._resize(self.spec, specialist, min(max(count, fewest), most))

    async def _resize(self, spec: ClusterSpec, specialist: str | None, count: int) -> None:
        members = {member.id.replica: member for member in self._of(specialist)}
        for replica in sorted(set(range(count)) - members.keys()):
            self._members.append(member := self._create(spec.job(specialist, replica)))
            member.watch()
        await self._retire([member for replica, member in members.items() if replica >= count])

    async def settle(self) -> None:
        """Do what had to wait for a shared cluster to have room, or more nodes."""
        async with self._changing:
            if self.spec is None:
                return
            await self._retire_draining()
            for specialist, (fewest, _) in self.spec.sizes().items():
                await self._resize(self.spec, specialist, max(len(self._of(specialist)), fewest))
            await self._hand_over()
            self._log_state(self.spec)
            if not self.draining:
                for specialist in self.spec.sizes():
                    await self._spread(specialist)

    async def _retire_draining(self) -> None:
        """An earlier supervisor may have stopped while they drained."""
        await self._retire([m for m in self._members if m.status and m.status.draining])

    async def _hand_over(self) -> None:
        awaited = {
            old: [m for m in self._of(old.id.specialist) if not (m.ready or m.failure)]
            for old in self._outgoing
        }
        await self._retire([old for old, successors in awaited.items() if not successors])
        if self._leaving:
            # One at a time, and the last one's successor gets time to take the freed place.
            self._make_way_at = max(self._make_way_at, time.monotonic() + _TAKE_PLACE_SECONDS)
        elif time.monotonic() > self._make_way_at:
            blocking = [old for old in awaited if any(map(self._lacks_only_room, awaited[old]))]
            for old in blocking[:1]:
                log.warning("draining an actor to make way", job=old.id.label)
                self._make_way_at = time.monotonic() + _TAKE_PLACE_SECONDS
                await self._retire([old])

    def _lacks_only_room(self, member: Member) -> bool:
        """Or a node of its own kind, for which its predecessor must not stand in for ever."""
        has_own_needs = member.job and member.job.settings.has_own_needs
        return not (member.placed or (member.fits_nowhere and not has_own_needs))

    async def _spread(self, specialist: str | None) -> None:
        """If all of a kind share one node, move one, so that they do not die together."""
        members = self._of(specialist)
        hosts = {member.status.host if member.status and member.ready else "" for member in members}
        if len(members) < 2 or len(hosts) > 1 or "" in hosts or not (job := members[-1].job):
            return
        others = self._placement.hosts_for(job) - hosts
        if all(self._crowded.get(host, 0.0) > time.monotonic() for host in others):
            return
        moved = self._create(job, avoid=min(hosts))
        with suppress(UnavailableError):
            await _start_all([moved], self._placement.patience_seconds([job]))
        if moved.ready and moved.status and moved.status.host not in hosts:
            log.info("moved an actor to another node", job=job.id.label)
            self._members.append(moved)
            await self._retire(members[-1:])
        else:
            self._crowded = dict.fromkeys(others, time.monotonic() + _MOVE_AGAIN_SECONDS)
            await self._retire([moved])

    async def close(self, grace_seconds: float) -> None:
        """Cancel every node, and give it the grace to close what it has opened."""
        members, self.spec = [*self._members, *self._outgoing], None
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
        return bool(self._leaving or self._outgoing)

    def starting(self) -> list[str]:
        """The jobs of the latest spec that are neither ready nor have failed."""
        return [
            member.id.label for member in self._starting if not (member.ready or member.failure)
        ]

    def processes(self) -> list[Process]:
        """The ready actors, as of their last probe."""
        return [
            Process(member.id.role, member.status.name, member.status.pid)
            for member in (*self._members, *self._outgoing, *self._leaving)
            if member.status and member.status.ready
        ]

    def _of(self, specialist: str | None) -> list[Member]:
        members = (member for member in self._members if member.id.specialist == specialist)
        return sorted(members, key=lambda member: member.id.replica)

    def _create(self, job: Job, avoid: str | None = None) -> Member:
        return Member(job.id, job, self._placement.create(job, avoid), self._placement)

    async def _retire(self, members: Collection[Member], *, at_once: bool = False) -> None:
        """Agents finish their awards in the background; coordinators are gone on return."""
        if not members:
            return
        self._members = [member for member in self._members if member not in members]
        self._outgoing = [member for member in self._outgoing if member not in members]
        await asyncio.gather(*(member.stop_taking_work(at_once=at_once) for member in members))
        coordinators = []
        for member in members:
            if member.started:
                self._leaving[member] = asyncio.create_task(self._remove_once_drained(member))
                if member.id.specialist is None:
                    coordinators.append(self._leaving[member])
        with suppress(TimeoutError):
            async with asyncio.timeout(HAND_OVER_SECONDS):
                await asyncio.gather(*coordinators)

    async def _remove_once_drained(self, member: Member) -> None:
        try:
            await member.finish()
        finally:
            del self._leaving[member]


async def _start_all(members: Collection[Member], patience_seconds: float | None) -> None:
    starts = [asyncio.create_task(member.start(patience_seconds)) for member in members]
    needed = {m: s for m, s in zip(members, starts, strict=True) if m.job and not m.job.fails_alone}
    try:
        async with patiently(os.getpid, START_SECONDS):
            await asyncio.gather(*needed.values())
        await asyncio.gather(*starts)
    except TimeoutError as error:
        late = ", ".join(member.id.label for member in needed if not member.started)
        raise UnavailableError(
            f"The start of {late} was given up: {error}. Look for an MCP server that "
            "hangs, a node that cannot reach NATS, or a machine short of memory."
        ) from None
    finally:
        for start in starts:
            start.cancel()
