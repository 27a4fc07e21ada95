"""The one interface between the agent loop and any endpoint."""

from collections.abc import Callable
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

    @property
    def price(self) -> Price | None:
        """The ordinary rate, for forecasts. A reply says what it really cost."""

    @property
    def max_output_tokens(self) -> int:
        """The usual output cap."""

    @property
    def most_output_tokens(self) -> int:
        """How far the cap may grow when a reply is cut off, as now known."""

    @property
    def guided(self) -> bool:
        """Whether it is so small that code must lead it, one short call at a time."""

    @property
    def sees(self) -> bool:
        """Whether pictures reach it, as now known."""

    @property
    def room(self) -> int:
        """How many UTF-8 bytes of messages and tool schemas fit beside the output, as now known."""

    async def prepare(self, request: Request) -> Prepared:
        """Sends nothing."""

    async def send(self, prepared: Prepared, on_text: Callable[[str], None]) -> Reply:
        """Make exactly one HTTP request, never a retry. Raises `ModelFaultError`.

        `on_text` gets the words of the reply as they arrive, unredacted and without reasoning.
        """
