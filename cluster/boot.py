"""Starts an agent or a coordinator on real NATS."""

import asyncio
import os
import time
from pathlib import Path

import structlog

from gavel.cluster.connection import connect
from gavel.cluster.step_logs import PatientJournal
from gavel.protocols.deployment import Deployment

# After start-up, so that a cold run does not have every agent import the SDK at once.
_PRELOAD_AFTER_SECONDS = 5.0


async def run_agent(
    deployment: Deployment, specialist: str, name: str, ready: asyncio.Event, drain: asyncio.Event
) -> None:
    from gavel.agents.agent import open_agent
    from gavel.agents.catalog import load_catalog
    from gavel.agents.resources import Resources
    from gavel.cluster.agent_node import AgentNode

    structlog.contextvars.bind_contextvars(agent=name)
    catalog = load_catalog(deployment.config, os.environ)
    async with connect(deployment.nats, name) as link:
        journal = PatientJournal(link.journal, link.bus)
        home, cache = Path(deployment.home), Path(deployment.cache)
        resources = Resources(
            deployment.config, os.environ, home, cache, journal, link.files, time.time
        )
        async with open_agent(catalog.specialists[specialist], resources, catalog.secrets) as agent:
            preloading = asyncio.create_task(_preload())
            try:
                await AgentNode(name, agent, link.bus).run(ready, drain)
            finally:
                preloading.cancel()


async def _preload() -> None:
    from gavel.agents.models.endpoint import preload

    await asyncio.sleep(_PRELOAD_AFTER_SECONDS)
    await preload()


async def run_coordinator(
    deployment: Deployment, name: str, ready: asyncio.Event, drain: asyncio.Event
) -> None:
    from gavel.cluster.coordinator_node import CoordinatorNode

    async with connect(deployment.nats, name) as link, asyncio.TaskGroup() as tasks:
        journal = PatientJournal(link.journal, link.bus)
        node = CoordinatorNode(name, deployment, link.bus, journal, time.time)
        running = tasks.create_task(node.run(ready))
        await drain.wait()
        running.cancel()
