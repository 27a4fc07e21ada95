"""Starts an agent or a coordinator on real NATS."""

import asyncio
import os
import resource
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, nullcontext, suppress
from pathlib import Path

import structlog

from gavel.cluster.nats.connection import Link, connect
from gavel.cluster.nats.step_logs import PatientJournal
from gavel.cluster.nodes.jobs import ABSENT
from gavel.cluster.nodes.scratch import scratch_folder
from gavel.cluster.telemetry import logs
from gavel.cluster.telemetry.instruments import instrumented_agent, instrumented_coordinator
from gavel.protocols import subjects
from gavel.protocols.deployment import Code, Deployment

# macOS reports no hard limit, but may refuse more than the second of these.
_OPEN_FILES = (65_536, 10_240)


async def run_agent(
    deployment: Deployment, specialist: str, name: str, ready: asyncio.Event, drain: asyncio.Event
) -> None:
    from gavel.agents.memory.upkeep import keep_swept
    from gavel.agents.runtime.agent import calls_users_code, open_agent, secret_values
    from gavel.agents.runtime.resources import Resources
    from gavel.agents.specialists.catalog import load_specialist
    from gavel.cluster.nodes.agent_node import AgentNode
    from gavel.cluster.nodes.spare_heartbeat import SpareHeartbeat

    structlog.contextvars.bind_contextvars(agent=name)
    allow_many_files()
    code = deployment.code.get(specialist) or Code()
    own = load_specialist(deployment.config, specialist, code.plugins)
    logs.hide(secret_values(deployment.config, os.environ, (*code.secrets, *own.secrets)))
    async with _joined(deployment, name) as link:
        home, cache = Path(deployment.home), Path(deployment.cache)
        resources = Resources(
            deployment.config, os.environ, home, cache, link.journal, link.files, time.time
        )
        with ExitStack() as stack:
            resources.work, leave = stack.enter_context(scratch_folder(resources.work)), None
            if calls_users_code(own):
                leave = stack.enter_context(closing(SpareHeartbeat(deployment.nats, name))).leave
            async with (
                open_agent(own, resources, code.secrets) as agent,
                instrumented_agent(agent, name, link.bus),
            ):
                sweeping = asyncio.create_task(keep_swept(agent))
                try:
                    await AgentNode(name, agent, link.bus, leave).run(ready, drain)
                finally:
                    sweeping.cancel()


@asynccontextmanager
async def _joined(deployment: Deployment, name: str) -> AsyncIterator[Link]:
    loop = asyncio.get_running_loop()
    async with connect(deployment.nats, name) as link:

        def send(line: bytes) -> None:
            loop.call_soon_threadsafe(link.bus.publish, subjects.LOGS, line)

        with logs.copied_to(send) if deployment.relay_logs else nullcontext():
            yield link._replace(journal=PatientJournal(link.journal, link.bus))


def allow_many_files() -> None:
    """Each call in flight holds a socket, and the usual soft limit is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= limit:
            return
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return


async def run_coordinator(
    deployment: Deployment, name: str, ready: asyncio.Event, drain: asyncio.Event
) -> None:
    from gavel.cluster.nodes.coordinator_node import CoordinatorNode
    from gavel.cluster.nodes.demand import report_demand

    async with _joined(deployment, name) as link:
        node = CoordinatorNode(name, deployment, link.bus, link.journal, time.time)

        def hear_absent(body: bytes) -> None:
            for absent in ABSENT.decode(body):
                if node.term:
                    node.term.core.roster.hear_absent(*absent)

        await link.bus.subscribe(subjects.ABSENT, hear_absent)
        async with instrumented_coordinator(node, os.environ), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(node.run(ready))
            reporting = tasks.create_task(report_demand(node))
            await drain.wait()
            running.cancel()
            reporting.cancel()
