"""One step's call of a model: fitted to the window and the budget, redacted, and recorded."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from gavel.agents.models.model import Model, Prepared
from gavel.agents.models.window import fit, size
from gavel.agents.redaction import Redactor
from gavel.agents.runtime.live_text import LiveText
from gavel.agents.runtime.recorder import Escrow, Recorder, Stop
from gavel.protocols.award import Deferred, Failed, Short
from gavel.protocols.chat import Message, ModelFaultError, Obstacle, Reply, Request, ToolSchema
from gavel.protocols.conversation import Said
from gavel.protocols.cost import Cost
from gavel.protocols.errors import StepError

_MAX_ADAPTATIONS = 10

Put = Callable[[int], tuple[Sequence[Message], Sequence[ToolSchema]]]
"""The messages and tools to send, given the bytes that the window is now known to take."""


class RejectedError(StepError):
    """The endpoint will never accept the request, which is not the bidder's fault."""


class _CutShortError(ModelFaultError):
    """A reply that the budget cut off is paid for, but neither kept nor held against the model."""


class AwardLine(Escrow, Protocol):
    """An award's line to the coordinator and to whoever watches."""

    spent: Cost
    """What to show as spent so far."""
    said: tuple[Said, ...]
    """By the user, since the award was made."""

    def rest_seconds(self, model: str) -> float: ...

    def show(self, text: str, done: int = 0, total: int = 0) -> None: ...

    async def validate(self, answer: str) -> str | None:
        """What the submitter's program finds wrong with it. None if that does not answer."""

    def new_call(self) -> Callable[[str], None]:
        """Returns what shows the next redacted words of one model call."""


def _deferral(
    why: Literal["resting", Obstacle], reason: str, seconds: float, request: Request, more: int
) -> Stop:
    sent = size(request.messages, request.tools) + more
    return Stop(Deferred(why=why, reason=reason, wait_seconds=seconds, prompt_bytes=sent))


@dataclass(eq=False, repr=False)
class ModelCall:
    model: Model
    line: AwardLine
    recorder: Recorder
    redact: Redactor
    temperature: float | None
    budgets_cap: int | None
    """The output cap, if the award has lowered it."""
    usual_cap: int
    cut_off_at: int
    """The cap that cut off the reply before this one, or 0."""

    async def make(
        self,
        step: str,
        put: Put,
        schema: dict[str, Any] | None,
        max_output_tokens: int | None,
        choices: tuple[str, ...] | None,
    ) -> Reply:
        model, redact = self.model, self.redact
        schema_bytes = len(json.dumps(schema)) if schema else 0
        for _ in range(_MAX_ADAPTATIONS):
            messages, tools = put(model.room - schema_bytes)
            messages = [redact.message(message) for message in messages]
            request = Request(
                step=step,
                messages=tuple(fit(messages, tools, model.room - schema_bytes).messages),
                tools=tuple(tools),
                choices=choices,
                answer_schema=schema,
                max_output_tokens=max_output_tokens,
                temperature=self.temperature,
            )
            if wait := self.line.rest_seconds(model.name):
                reason = f"Model {model.name} has asked Gavel to wait."
                raise _deferral("resting", reason, wait, request, schema_bytes)
            try:
                return await self._afford(request)
            except ModelFaultError as fault:
                reason = str(fault)
                if fault.kind == "rejected":
                    raise RejectedError(reason) from None
                if fault.kind != "adapted" and fault.kind != "overflow":
                    wait = fault.wait_seconds
                    raise _deferral(fault.kind, reason, wait, request, schema_bytes) from None
                self.recorder.note(reason)
        raise Stop(Failed(reason=reason, blame=False))

    async def _afford(self, request: Request) -> Reply:
        """A cap that has grown past the budget is halved, but not to one that proved too low."""
        while True:
            try:
                return await self._send(request)
            except Stop as stop:
                if not isinstance(stop.outcome, Short) or not request.max_output_tokens:
                    raise
                half = request.max_output_tokens // 2
                if half <= self.cut_off_at or half < self.usual_cap or self.budgets_cap:
                    is_least = self.cut_off_at > 0
                    raise Stop(Short(needs=stop.outcome.needs, is_least=is_least)) from None
                request = request.model_copy(update={"max_output_tokens": half})

    async def _send(self, request: Request) -> Reply:
        cap = self.budgets_cap
        lowered = cap is not None and cap < (request.max_output_tokens or cap + 1)
        if lowered:
            request = request.model_copy(update={"max_output_tokens": cap})
        prepared = await self.model.prepare(request)
        try:
            reply = await self.recorder.model_call(
                request, prepared.worst, lambda: self._redacted_reply(prepared, lowered)
            )
        except _CutShortError:
            raise Stop(Short(needs=prepared.worst)) from None
        self.line.spent = self.recorder.spent
        return reply

    async def _redacted_reply(self, prepared: Prepared, lowered: bool) -> Reply:
        """An endpoint may echo its key, in a reply as well as in an error."""
        redact = self.redact
        try:
            with LiveText(redact, self.line.new_call()) as live:
                reply = await self.model.send(prepared, live.add)
                live.finish(reply.message.content)
        except ModelFaultError as fault:
            reason = redact(str(fault))
            raise ModelFaultError(fault.kind, reason, fault.cost, fault.wait_seconds) from None
        if lowered and reply.cut_off:
            raise _CutShortError("overflow", "The budget's output cap cut it off.", reply.cost)
        message = redact.message(reply.message)
        return reply if message is reply.message else reply.model_copy(update={"message": message})
