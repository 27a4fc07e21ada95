"""A model whose requests are timed, counted and, if that is configured, traced."""

import time
from typing import TYPE_CHECKING, Any, get_args

from gavel.agents.models.model import Model, Prepared
from gavel.cluster.telemetry import metrics
from gavel.cluster.telemetry.metrics import Sheet
from gavel.protocols.chat import FaultKind, ModelFaultError, Reply, Request

if TYPE_CHECKING:
    from gavel.cluster.telemetry.tracing import Tracer


class MeteredModel:
    def __init__(self, model: Model, sheet: Sheet, spans: "Tracer | None") -> None:
        self._model = model
        self._sheet = sheet
        self._spans = spans
        sheet.declare(metrics.MODEL_CALL, model.name)
        for kind in get_args(FaultKind):
            sheet.declare(metrics.MODEL_ERRORS, model.name, kind)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def send(self, prepared: Prepared) -> Reply:
        began = time.monotonic()
        try:
            reply = await self._model.send(prepared)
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
