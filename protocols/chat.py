"""A model call, in terms that are the same for every endpoint."""

from typing import Any, Literal

from gavel.protocols.codec import Wire
from gavel.protocols.cost import Cost


class ToolCall(Wire):
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may not parse."""


class Message(Wire):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    extra: str = ""
    """A provider's own fields, as JSON, which go back only to the model named in `extra_for`."""
    extra_for: str = ""


class ToolSchema(Wire):
    name: str
    description: str
    parameters: dict[str, Any]


ANSWER = ""
"""Among a request's `choices`, the reply that calls no tool."""


class Request(Wire):
    step: str
    """Unique within an attempt and safe in an id. Tool calls in the reply are named after it."""
    messages: tuple[Message, ...]
    tools: tuple[ToolSchema, ...] = ()
    choices: tuple[str, ...] | None = None
    """In JSON mode, the only tools that the schema allows, and `ANSWER` if it allows that."""
    answer_schema: dict[str, Any] | None = None
    """A reply that calls no tool must be JSON of this shape."""
    max_output_tokens: int | None = None
    """Lowers the model's own cap."""
    temperature: float | None = None


class Reply(Wire):
    message: Message
    cost: Cost
    estimated: bool = False
    """The endpoint reported no usage, so the cost is a cautious estimate."""
    cut_off: bool = False
    """The output cap ended it. It then has no tool calls."""


FaultKind = Literal["adapted", "overflow", "rate_limited", "denied", "outage", "rejected"]


class ModelFaultError(Exception):
    """One request that brought no reply. The message names the endpoint and any fix.

    adapted: a feature was refused and the model has stepped down; prepare the request again.
    overflow: too long, refused or silently truncated; the model's window has shrunk.
    rate_limited: wait `wait_seconds`.
    denied: a bad key, no credit or no such model; retrying is useless.
    outage: no answer, a server error, or a failure shaped like success.
    rejected: this request will never be accepted.
    """

    def __init__(
        self, kind: FaultKind, message: str, cost: Cost | None, wait_seconds: float = 0.0
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.cost = cost
        """What it certainly cost; None if that is unknown."""
        self.wait_seconds = wait_seconds
