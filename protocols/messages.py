"""Messages on the bus between the coordinator and the agents. Each is safe to lose or repeat."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gavel.protocols.award import Award, Tally
from gavel.protocols.board import Incident
from gavel.protocols.codec import Codec, Wire
from gavel.protocols.conversation import Said
from gavel.protocols.cost import Cost, Price


class Offer(NamedTuple):
    """One model that an agent may use."""

    model: str
    price: Price | None
    max_output_tokens: int
    max_concurrency: int
    room: int = 2**40
    """The bytes of prompt that its window takes."""
    is_guided: bool = False


class Profile(Wire):
    specialist: str
    description: str
    skills: tuple[str, ...]
    slots: int
    offers: tuple[Offer, ...]
    capability: float = 1.0
    prompt_bytes: int = 0
    """What its instructions and tools add to a request."""
    has_effects: bool = False
    """It offers a `once` or an approval tool."""
    withheld: dict[str, str] = {}
    """The skills that it cannot offer on its machine, each with the reason."""


class Heartbeat(Wire):
    kind: Literal["heartbeat"] = "heartbeat"
    agent: str
    profile: Profile
    awards: tuple[tuple[str, str], ...]
    """Goal and award ids."""
    boards: tuple[str, ...] = ()
    draining: bool = False


class Pulse(Wire):
    """A coordinator's own heartbeat. Others' silence counts only while it hears this."""

    kind: Literal["pulse"] = "pulse"
    coordinator: str


class Bid(Wire):
    """An agent bids once for each of its profile's offers."""

    kind: Literal["bid"] = "bid"
    auction: int
    agent: str
    free_slots: int


class TopUp(Wire):
    kind: Literal["top_up"] = "top_up"
    goal: str
    award: str
    total: Cost


class Report(Wire):
    kind: Literal["report"] = "report"
    goal: str
    award: str
    tally: Tally


class Mended(Wire):
    kind: Literal["mended"] = "mended"
    goal: str
    incident: Incident


class RollCall(Wire):
    """Asks every agent for a heartbeat now."""

    kind: Literal["roll_call"] = "roll_call"


class CallForBids(Wire):
    kind: Literal["call_for_bids"] = "call_for_bids"
    auction: int
    skill: str


class Allowance(Wire):
    """The answer to a top-up; `total` is short of `asked` if it was refused."""

    kind: Literal["allowance"] = "allowance"
    goal: str
    award: str
    asked: Cost
    total: Cost


class Relay(Wire):
    """What the user has said since the award was made."""

    kind: Literal["relay"] = "relay"
    goal: str
    award: str
    said: tuple[Said, ...]


class Revoke(Wire):
    kind: Literal["revoke"] = "revoke"
    goal: str
    award: str


class Release(Wire):
    """The goal is at rest, so its board can go."""

    kind: Literal["release"] = "release"
    goal: str


class Rest(Wire):
    """Make no call to a model for this long. 0 ends its rest."""

    kind: Literal["rest"] = "rest"
    model: str
    seconds: float


class Validated(Wire):
    """From a program that validates a goal's answers. Any other that waits is to be sent again."""

    kind: Literal["validated"] = "validated"
    goal: str
    problems: dict[str, str]
    """By award. Empty for an answer that is valid."""


class Unvalidated(Wire):
    award: str
    answer: str


class Activity(Wire):
    """What an award's holder is doing, for whoever watches. It is never stored."""

    award: str
    text: str
    spent: Cost = Cost()
    done: int = 0
    total: int = 0
    """Of a progress bar; 0 for none."""


class Words(Wire):
    """A redacted piece of a reply that is being written. It is never stored."""

    award: str
    call: int
    """Counts the award's requests to its model."""
    offset: int
    """How many characters of this call came before."""
    text: str


ToCoordinator = Annotated[
    Heartbeat | Pulse | Bid | TopUp | Report | Mended, Field(discriminator="kind")
]
ToAgent = Annotated[
    RollCall | CallForBids | Award | Allowance | Relay | Revoke | Release | Rest | Validated,
    Field(discriminator="kind"),
]
TO_COORDINATOR: Codec[list[ToCoordinator]] = Codec(list[ToCoordinator])
TO_AGENT: Codec[list[ToAgent]] = Codec(list[ToAgent])
ACTIVITY: Codec[Activity] = Codec(Activity)
WORDS: Codec[Words] = Codec(Words)
UNVALIDATED: Codec[Unvalidated] = Codec(Unvalidated)
