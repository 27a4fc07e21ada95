"""The supervisor tells the coordinator which specialists it cannot start, so that goals say why."""

import asyncio

from gavel.cluster.nodes.jobs import ABSENT
from gavel.cluster.nodes.supervisor import Supervisor
from gavel.cluster.telemetry.logs import log
from gavel.protocols import limits, subjects
from gavel.protocols.errors import GavelError


async def announce_absent(supervisor: Supervisor) -> None:
    """Runs until cancelled. It is on NATS only while there is something to say."""
    while True:
        await asyncio.sleep(limits.HEARTBEAT_SECONDS)
        if not (supervisor.spec and supervisor.given_up()):
            continue
        from gavel.cluster.nats.connection import connect

        try:
            async with connect(supervisor.spec.deployment.nats, "supervisor") as link:
                while (spec := supervisor.spec) and (reasons := supervisor.given_up()):
                    absent = [(n, spec.code(n).skills, why) for n, why in reasons.items()]
                    link.bus.publish(subjects.ABSENT, ABSENT.encode(absent))
                    await asyncio.sleep(limits.HEARTBEAT_SECONDS)
        except GavelError as error:
            log.warning("cannot tell the coordinator who is absent", cause=str(error))
