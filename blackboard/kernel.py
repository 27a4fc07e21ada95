"""The dot kernel, and the register and the set that stand on it.

A replaced entry is kept, and the context holds only dots whose entries were received. So a
removal is always a hashed statement and never an absence: a replica that has lost an entry
cannot make others lose it, and equal contexts mean equal boards unless one is damaged.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256

import msgpack

from gavel.blackboard.context import Context
from gavel.protocols.board import Delta, Dot, Entry, Write

HASH_BYTES = 16


def content_hash(dot: Dot, key: str, value: bytes | None, replaces: tuple[Dot, ...]) -> bytes:
    return sha256(msgpack.packb((dot, key, value, replaces))).digest()[:HASH_BYTES]


def intact(entry: Entry) -> bool:
    return content_hash(entry.dot, entry.key, entry.value, entry.replaces) == entry.hash


class Kernel:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: dict[Dot, Entry] = {}
        self.arrivals: list[Dot] = []
        self.context = Context()
        self.folded_hashes = 0
        self._live: dict[str, list[Dot]] = {}
        self._replaced: set[Dot] = set()
        self.merge(entries)

    @property
    def digest(self) -> bytes:
        """The same for the same entries, in whatever order they came."""
        return self.folded_hashes.to_bytes(HASH_BYTES)

    def merge(self, entries: Iterable[Entry]) -> list[Entry]:
        """Take in a delta or a whole state. Returns, unmerged, what contradicts a held entry."""
        contradictions = []
        for entry in entries:
            held = self.entries.get(entry.dot)
            if held is None:
                self._insert(entry)
            elif held != entry:
                contradictions.append(entry)
        return contradictions

    def _insert(self, entry: Entry) -> None:
        dot, key = entry.dot, entry.key
        self.entries[dot] = entry
        self.arrivals.append(dot)
        self.context.add(dot)
        self.folded_hashes ^= int.from_bytes(entry.hash)
        live = self._live.setdefault(key, [])
        if entry.replaces:
            self._replaced.update(entry.replaces)
            live[:] = [other for other in live if other not in self._replaced]
        if entry.value is not None and dot not in self._replaced:
            live.append(dot)

    def live(self, key: str) -> list[Entry]:
        """The key's entries that nothing has replaced, in the order of their dots."""
        return [self.entries[dot] for dot in sorted(self._live.get(key, ()))]

    def draft(self, first: Dot, writes: Sequence[Write]) -> Delta:
        if first.counter < 1:
            raise ValueError(f"A writer's dots count from 1, not {first.counter}")
        drafted: list[Entry] = []
        for counter, write in enumerate(writes, first.counter):
            dot = Dot(first.writer, counter)
            value = None if write.operation == "remove" else write.value
            replaces = self._ended_by(write, drafted)
            hashed = content_hash(dot, write.key, value, replaces)
            drafted.append(Entry(dot, write.key, value, replaces, hashed))
        return Delta(entries=tuple(drafted))

    def _ended_by(self, write: Write, drafted: list[Entry]) -> tuple[Dot, ...]:
        """A register's write ends every value it saw; a set's removal, the equal ones."""
        if write.operation == "add":
            return ()
        seen = self.live(write.key) + [entry for entry in drafted if entry.key == write.key]
        return tuple(
            entry.dot for entry in seen if write.operation == "assign" or entry.value == write.value
        )

    def holds_intact(self, dot: Dot) -> bool:
        entry = self.entries.get(dot)
        return entry is not None and entry.dot == dot and intact(entry)

    def verify(self) -> bool:
        """Check every hash, and everything that is derived from the entries."""
        if not all(map(self.holds_intact, self.arrivals)):
            return False
        return vars(Kernel(self.entries[dot] for dot in self.arrivals)) == vars(self)
