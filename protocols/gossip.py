"""What the replicas of one board say to each other. Any message may be lost or repeated."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from gavel.protocols import subjects
from gavel.protocols.board import Dot, Entry
from gavel.protocols.codec import Codec, Wire


def _holder(name: str) -> str:
    if not subjects.is_token(name):
        raise ValueError(f"{name!r} is not a holder's name")
    return name


class _Said(Wire):
    sender: Annotated[str, AfterValidator(_holder)]


class Hello(_Said):
    """A new replica. Each peer answers with a `Beacon`."""

    kind: Literal["hello"] = "hello"


class Goodbye(_Said):
    kind: Literal["goodbye"] = "goodbye"


class Beacon(_Said):
    kind: Literal["beacon"] = "beacon"
    digest: bytes
    size: int
    caught_up: bool


class Push(_Said):
    """New writes, or the answer to a `Pull` or a `Fetch`."""

    kind: Literal["push"] = "push"
    entries: tuple[Entry, ...]
    answers_pull: bool = False


class Pull(_Said):
    """Asks one peer for whatever lies outside the sender's causal context."""

    kind: Literal["pull"] = "pull"
    clock: dict[str, int]
    early: tuple[Dot, ...]
    digest: bytes


class Fetch(_Said):
    kind: Literal["fetch"] = "fetch"
    dots: tuple[Dot, ...]


class Doubt(_Said):
    """Tells a peer to verify itself: what it sent failed a hash, or contradicts the sender."""

    kind: Literal["doubt"] = "doubt"
    contradicts: bool


class Poll(_Said):
    """A repair request. Each peer that verifies answers with a `Vote`."""

    kind: Literal["poll"] = "poll"
    repair: int


class Vote(_Said):
    kind: Literal["vote"] = "vote"
    repair: int
    entries: tuple[Entry, ...]


Gossip = Hello | Goodbye | Beacon | Push | Pull | Fetch | Doubt | Poll | Vote

GOSSIP: Codec[Gossip] = Codec(Annotated[Gossip, Field(discriminator="kind")])
