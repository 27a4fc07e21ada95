"""The board's entries and deltas."""

from typing import Literal, NamedTuple

from gavel.protocols.codec import Wire


class Dot(NamedTuple):
    """One write: the award that made it, and its place among that award's writes, from 1."""

    writer: str
    counter: int


class Write(NamedTuple):
    """`assign` replaces a register's observed values; `add` and `remove` change a set."""

    operation: Literal["assign", "add", "remove"]
    key: str
    value: bytes


class Entry(NamedTuple):
    """A write as replicas hold it. The hash covers every other field."""

    dot: Dot
    key: str
    value: bytes | None
    """None for a removal."""
    replaces: tuple[Dot, ...]
    """The values of this key that the writer saw and meant to end."""
    hash: bytes


class Delta(Wire):
    """Any part of a board, from one write to all of it."""

    entries: tuple[Entry, ...] = ()

    @property
    def dots(self) -> tuple[Dot, ...]:
        return tuple(entry.dot for entry in self.entries)


class Incident(Wire):
    """Damage to a replica, and how it was mended."""

    holder: str
    cause: str
    rolled_back_to: int
    """How many entries the checkpoint held; 0 if none verified."""
    bad_checkpoints: int = 0
    repaired_by: Literal["quorum", "journal"]
    voters: tuple[str, ...] = ()
