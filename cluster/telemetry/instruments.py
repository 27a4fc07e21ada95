"""Fits a node with metrics, traces and the report of demand. The simulator runs without them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gavel.cluster.telemetry import logs
from gavel.cluster.telemetry.metrics import Sheet
from gavel.cluster.telemetry.reporting import reporting
from gavel.protocols import subjects
from gavel.protocols.config import Config
from gavel.protocols.errors import InputError
from gavel.protocols.ports import Bus

if TYPE_CHECKING:
    from gavel.agents.runtime.agent import Agent
    from gavel.cluster.nodes.coordinator_node import CoordinatorNode
    from gavel.cluster.telemetry.tracing import Tracer

_DEMAND_SECONDS = 0.5


@asynccontextmanager
async def instrumented_agent(agent: "Agent", name: str, bus: Bus) -> AsyncIterator[None]:
    from gavel.cluster.telemetry.metered_model import MeteredModel

    sheet, resources = Sheet(), agent.resources
    async with _tracing(resources.config, resources.environ, name, agent.redact) as tracer:
        agent.models = {n: MeteredModel(model, sheet, tracer) for n, model in agent.models.items()}
        async with reporting(bus, name, sheet):
            yield


@asynccontextmanager
async def instrumented_coordinator(
    node: "CoordinatorNode", environ: Mapping[str, str]
) -> AsyncIterator[None]:
    from gavel.cluster.telemetry.market_gauges import MarketGauges
    from gavel.cluster.telemetry.market_watch import MarketWatch

    sheet, config = Sheet(), node.deployment.config
    async with AsyncExitStack() as stack:
        tracer = await stack.enter_async_context(_tracing(config, environ, node.name, logs.redact))
        watch = MarketWatch(sheet, tracer)
        gauges = MarketGauges(node, watch, sheet)
        node.on_turn = watch.on_turn
        await stack.enter_async_context(reporting(node.bus, node.name, sheet, gauges.read))
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        stack.callback(tasks.create_task(gauges.count_goals()).cancel)
        if any(settings.max_replicas for settings in config.specialists.values()):
            stack.callback(tasks.create_task(_report_demand(node)).cancel)
        yield


async def _report_demand(node: "CoordinatorNode") -> None:
    from gavel.cluster.nodes.demand import DEMAND, wanted_slots

    while True:
        await asyncio.sleep(_DEMAND_SECONDS)
        if node.term:
            wanted = wanted_slots(node.term.core)
            node.bus.publish(subjects.DEMAND, DEMAND.encode(wanted))


def check_tracing(config: Config, environ: Mapping[str, str]) -> None:
    if config.tracing.endpoint is None:
        return
    try:
        installed = find_spec("opentelemetry.exporter.otlp.proto.http") is not None
    except ModuleNotFoundError:
        installed = False
    if not installed:
        raise InputError(
            "[tracing] needs OpenTelemetry. Install it: "
            "pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"
        )
    for header, name in config.tracing.headers_env.items():
        if not environ.get(name):
            raise InputError(f"tracing.headers_env: set the variable {name} for {header}.")


@asynccontextmanager
async def _tracing(
    config: Config, environ: Mapping[str, str], name: str, redact: Callable[[str], str]
) -> AsyncIterator["Tracer | None"]:
    if config.tracing.endpoint is None:
        yield None
        return
    check_tracing(config, environ)
    from gavel.cluster.telemetry.tracing import Tracer

    logs.hide(environ[variable] for variable in config.tracing.headers_env.values())
    tracer = Tracer(config, environ, name, redact)
    try:
        yield tracer
    finally:
        await asyncio.to_thread(tracer.close)
