"""The one interface between the agent loop and any endpoint."""

from typing import Any, NamedTuple, Protocol

from gavel.protocols.chat import Reply, Request
from gavel.protocols.cost import Cost, Price


class Prepared(NamedTuple):
    """A request in the endpoint's own terms."""

    request: Request
    body: Any
    worst: Cost
    """The most that sending it can cost."""


class Model(Protocol):
    name: str
    """Its name in the config."""
    price: Price | None

    @property
    def max_output_tokens(self) -> int: ...

    @property
    def guided(self) -> bool:
        """Whether it is so small that code must lead it, one short call at a time."""

    @property
    def room(self) -> int:
        """How many UTF-8 bytes of messages and tool schemas fit beside the output, as now known."""

    async def prepare(self, request: Request) -> Prepared:
        """Sends nothing."""

    async def send(self, prepared: Prepared) -> Reply:
        """Make exactly one HTTP request, never a retry. Raises `ModelFaultError`."""
