"""The faults. Each waits for a victim that has work in flight, and heals in the background."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from random import Random

import psutil

from gavel.chaos.endpoint import Endpoint
from gavel.chaos.ledger import Ledger, Strike
from gavel.chaos.rig import Rig
from gavel.chaos.user import User
from gavel.cluster.embedded.nats_server import NatsServer
from gavel.cluster.nats.lease import HOLDER
from gavel.cluster.nodes.jobs import Process
from gavel.cluster.nodes.processes import is_running
from gavel.protocols import limits, subjects

KINDS = ("agent_kill", "coordinator_kill", "nats_kill", "agent_freeze", "coordinator_freeze")
_ROUND = (*KINDS, "agent_kill", "agent_freeze")
_GAP_SECONDS = (0.5, 3.0)
_FROZEN_SECONDS = (limits.LEASE_SECONDS + 0.5, limits.LEASE_SECONDS + 4)
_LONE_DOWN_SECONDS = (0.2, 3.0)
# A cluster should have to elect new leaders and work without the node.
_NODE_DOWN_SECONDS = (2.0, 12.0)
# Until a node has caught up, the loss of another would be the loss of two.
_CATCH_UP_SECONDS = 5.0
_STRIKES_PER_DAMAGE = 4
_LOOK_AHEAD = 4
STALL_SECONDS = 120


class Striker:
    def __init__(
        self, rig: Rig, endpoint: Endpoint, user: User, ledger: Ledger, chance: Random
    ) -> None:
        self._rig = rig
        self._endpoint = endpoint
        self._user = user
        self._ledger = ledger
        self._chance = chance
        self._nats_is_whole = True

    async def run(self, faults: int, announce: Callable[[str], None]) -> None:
        """Returns once all have healed, or early if no work has been in flight for too long."""
        # Even a short run has each kind.
        plan = [_ROUND[number % len(_ROUND)] for number in range(faults)]
        self._chance.shuffle(plan)
        async with asyncio.TaskGroup() as self._healing:
            for number in range(faults):
                if number % _STRIKES_PER_DAMAGE == 0:
                    self._endpoint.damage_due.append(number // _STRIKES_PER_DAMAGE % 2 == 0)
                await asyncio.sleep(self._chance.uniform(*_GAP_SECONDS))
                try:
                    async with asyncio.timeout(STALL_SECONDS):
                        strike = await self._strike_next(plan)
                except TimeoutError:
                    announce(f"There has been no work to strike for {STALL_SECONDS} s.")
                    return
                self._ledger.strikes.append(strike)
                announce(f"{number + 1}/{faults} {strike.kind.replace('_', ' ')}: {strike.victim}")

    async def _strike_next(self, plan: list[str]) -> Strike:
        """A fault that has no victim yet lets those just behind it go first."""
        while True:
            for kind in dict.fromkeys(plan[:_LOOK_AHEAD]):
                if victim := await self._strike(kind):
                    plan.remove(kind)
                    return Strike(kind, victim, time.time())
            await asyncio.sleep(0.1)

    async def _strike(self, kind: str) -> str | None:
        """The victim's name, or None if there is none just now."""
        role, _, harm = kind.partition("_")
        if not (self._endpoint.in_flight and self._user.busy_agents):
            return None
        if role == "nats":
            return self._kill_nats()
        at_work = self._user.busy_agents - self._user.spared_agents
        names = at_work if role == "agent" else await self._leader()
        victim = self._choose(role, names)
        if victim is None:
            return None
        try:
            process = psutil.Process(victim.pid)
            process.kill() if harm == "kill" else process.suspend()
        except psutil.NoSuchProcess:
            return None
        if harm == "freeze":
            self._user.frozen.add(victim.name)
            self._healing.create_task(self._thaw(victim.name, process))
        return victim.name

    async def _leader(self) -> list[str]:
        lease = await self._rig.link.journal.last(subjects.LEASE)
        return [HOLDER.decode(lease.body)] if lease else []

    def _choose(self, role: str, names: Collection[str]) -> Process | None:
        well = [
            process
            for process in self._rig.workforce.processes()
            if process.role == role and process.name not in self._user.frozen
            if is_running(process.pid)
        ]
        # With nobody left to take over, the drill would mostly wait for Ray.
        victims = [process for process in well if process.name in names and len(well) > 1]
        return self._chance.choice(victims) if victims else None

    async def _thaw(self, name: str, process: psutil.Process) -> None:
        try:
            await asyncio.sleep(self._chance.uniform(*_FROZEN_SECONDS))
        finally:
            with suppress(psutil.NoSuchProcess):
                process.resume()
            self._user.frozen.discard(name)

    def _kill_nats(self) -> str | None:
        if not self._nats_is_whole:
            return None
        self._nats_is_whole = False
        node = self._chance.choice(self._rig.nats)
        node.kill()
        self._healing.create_task(self._restart(node))
        return node.name

    async def _restart(self, node: NatsServer) -> None:
        clustered = len(self._rig.nats) > 1
        down_seconds = _NODE_DOWN_SECONDS if clustered else _LONE_DOWN_SECONDS
        await asyncio.sleep(self._chance.uniform(*down_seconds))
        # Not in a thread, which Ctrl-C could leave starting a server after the clean-up.
        node.start()
        await asyncio.sleep(_CATCH_UP_SECONDS if clustered else 0)
        self._nats_is_whole = True
