"""Fits a node with metrics and traces. The simulator runs without them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, get_args

from gavel.cluster.telemetry import logs, metrics
from gavel.cluster.telemetry.metrics import READING, Reading, Sample, Sheet
from gavel.protocols import subjects
from gavel.protocols.chat import FaultKind, ModelFaultError, Reply, Request
from gavel.protocols.config import Config
from gavel.protocols.errors import InputError
from gavel.protocols.ports import Bus

if TYPE_CHECKING:
    from gavel.agents.models.model import Model, Prepared
    from gavel.agents.runtime.agent import Agent
    from gavel.cluster.nodes.coordinator_node import CoordinatorNode
    from gavel.cluster.telemetry.tracing import Tracer


@asynccontextmanager
async def instrumented_agent(agent: "Agent", name: str, bus: Bus) -> AsyncIterator[None]:
    sheet, resources = Sheet(), agent.resources
    async with _tracing(resources.config, resources.environ, name, agent.redact) as tracer:
        agent.models = {n: _MeteredModel(m, sheet, tracer) for n, m in agent.models.items()}
        async with _reporting(bus, name, sheet):
            yield


@asynccontextmanager
async def instrumented_coordinator(
    node: "CoordinatorNode", environ: Mapping[str, str]
) -> AsyncIterator[None]:
    from gavel.cluster.telemetry.market_gauges import MarketGauges
    from gavel.cluster.telemetry.market_watch import MarketWatch

    sheet, config = Sheet(), node.deployment.config
    async with _tracing(config, environ, node.name, logs.redact) as tracer:
        watch = MarketWatch(sheet, tracer)
        gauges = MarketGauges(node, watch, sheet)
        node.on_turn = watch.on_turn
        reporting = _reporting(node.bus, node.name, sheet, gauges.read)
        async with reporting, asyncio.TaskGroup() as tasks:
            counting = tasks.create_task(gauges.count_goals())
            yield
            counting.cancel()


@asynccontextmanager
async def _reporting(
    bus: Bus, node: str, sheet: Sheet, gauges: Callable[[], Iterable[Sample]] = tuple
) -> AsyncIterator[None]:
    """Answer every scrape, and hand in the last counts on leaving."""
    born = time.monotonic()

    def send(samples: Iterable[Sample], *, last: bool) -> None:
        reading = Reading(
            node=node,
            age_seconds=time.monotonic() - born,
            gauges=tuple(samples),
            counts=sheet.samples(),
            last=last,
        )
        bus.publish(subjects.READINGS, READING.encode(reading))

    unsubscribe = await bus.subscribe(subjects.SCRAPE, lambda _: send(gauges(), last=False))
    try:
        yield
    finally:
        send((), last=True)
        await unsubscribe()


class _MeteredModel:
    """A model whose requests are timed, counted and, if that is configured, traced."""

    def __init__(self, model: "Model", sheet: Sheet, spans: "Tracer | None") -> None:
        self._model = model
        self._sheet = sheet
        self._spans = spans
        sheet.declare(metrics.MODEL_CALL, model.name)
        for kind in get_args(FaultKind):
            sheet.declare(metrics.MODEL_ERRORS, model.name, kind)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def send(self, prepared: "Prepared", on_text: Callable[[str], None]) -> Reply:
        began = time.monotonic()
        try:
            reply = await self._model.send(prepared, on_text)
        except ModelFaultError as fault:
            self._sheet.add(metrics.MODEL_ERRORS, self.name, fault.kind)
            self._note(prepared.request, fault, time.monotonic() - began)
            raise
        self._note(prepared.request, reply, time.monotonic() - began)
        return reply

    def _note(self, request: Request, outcome: Reply | ModelFaultError, seconds: float) -> None:
        self._sheet.observe(metrics.MODEL_CALL, self.name, value=seconds)
        if self._spans:
            self._spans.call(self.name, request, outcome, seconds)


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
