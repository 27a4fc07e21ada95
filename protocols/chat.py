"""A model call, in terms that are the same for every endpoint."""

import json
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from gavel.protocols.codec import Wire
from gavel.protocols.cost import Cost


class ToolCall(Wire):
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may not parse."""


class Picture(Wire):
    label: str
    media_type: str
    base64: str = Field(default="", exclude=True, repr=False)
    """Never stored: a successor makes it again from the task's files."""

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class Message(Wire):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    extra: str = ""
    """A provider's own fields, as JSON, which go back only to the model named in `extra_for`."""
    extra_for: str = ""
    pictures: tuple[Picture, ...] = ()
    """Only in a user's message, the one place where every API takes them."""


class ToolSchema(Wire):
    name: str
    description: str
    parameters: dict[str, Any]

    @cached_property
    def size_bytes(self) -> int:
        words = (self.name + self.description).encode(errors="replace")
        return len(words) + len(json.dumps(self.parameters))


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
    """In place of the model's usual cap, as far as its `most_output_tokens` allows."""
    temperature: float | None = None


class Reply(Wire):
    message: Message
    cost: Cost
    estimated: bool = False
    """The endpoint reported no usage, so the cost is a cautious estimate."""
    cut_off: bool = False
    """The output cap ended it. It then has no tool calls."""
    output_cap: int = 0
    """The cap that was sent, which may be lower than the one asked for. 0 if unknown."""
    slip: str = ""
    """What the endpoint found wrong with a call that the model wrote, and so withheld."""
    output_tokens: int = 0
    cached_tokens: int = 0
    """Those of the cost's tokens that were read from the provider's cache."""


Obstacle = Literal["rate_limited", "outage", "unreachable", "unusable", "denied"]
FaultKind = Literal["adapted", "overflow", "rejected", Obstacle]


class ModelFaultError(Exception):
    """One request that brought no reply. The message names the endpoint and any fix.

    adapted: a feature was refused and the model has stepped down; prepare the request again.
    overflow: too long, refused or silently truncated; the model's window has shrunk.
    rejected: this request will never be accepted.
    rate_limited: wait, for `wait_seconds` if the endpoint has said how long.
    outage: overload, a server error, silence, or a reply that broke off; wait likewise.
    unreachable: no connection was made, so the address may be wrong.
    unusable: a failure shaped like success, which waiting is unlikely to cure.
    denied: a bad key or setting, no credit or no such model; retrying is useless.
    """

    def __init__(
        self, kind: FaultKind, message: str, cost: Cost | None, wait_seconds: float = 0.0
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.cost = cost
        """What it certainly cost; None if that is unknown."""
        self.wait_seconds = wait_seconds
