"""A goal's journal as a server hands it to a remote client."""

from gavel.protocols.codec import Codec, Wire
from gavel.protocols.ports import Stored
from gavel.protocols.steps import Entry


class Transcript(Wire):
    inbox: list[Stored]
    records: list[Stored]
    steps: dict[str, list[Entry]]
    """By award. Empty unless it was asked for."""


TRANSCRIPT: Codec[Transcript] = Codec(Transcript)
