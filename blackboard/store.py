"""A kernel kept safe: checkpoints, the slow scrub, and rollback."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from gavel.blackboard.kernel import Kernel, intact
from gavel.protocols.board import Dot, Entry
from gavel.protocols.codec import Codec

CHECKPOINTS_KEPT = 2
SCRUB_ENTRIES = 32

_SNAPSHOT: Codec[tuple[Entry, ...]] = Codec(tuple[Entry, ...])


class Checkpoint(NamedTuple):
    body: bytes
    hash: bytes

    def open(self) -> tuple[Entry, ...] | None:
        """None if it was damaged, or was taken of a replica that already was."""
        if sha256(self.body).digest() != self.hash:
            return None
        entries = _SNAPSHOT.decode(self.body)
        return entries if all(map(intact, entries)) else None


class Rollback(NamedTuple):
    checkpoint_entries: int
    bad_checkpoints: int
    lost: frozenset[Dot]


class Store:
    def __init__(self) -> None:
        self._start_from(Kernel())
        self._checkpoints: list[Checkpoint] = []
        self._next_checkpoint_size = 1

    def _start_from(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._scrubbed = 0
        self._scrubbed_hashes = 0

    def merge(self, entries: Iterable[Entry]) -> list[Entry]:
        contradictions = self.kernel.merge(entries)
        if len(self.kernel.entries) >= self._next_checkpoint_size:
            self._checkpoint()
        return contradictions

    def _checkpoint(self) -> None:
        body = _SNAPSHOT.encode(tuple(self.kernel.entries.values()))
        self._checkpoints.append(Checkpoint(body, sha256(body).digest()))
        del self._checkpoints[:-CHECKPOINTS_KEPT]
        # Doubling keeps the cost of checkpoints constant for each entry.
        self._next_checkpoint_size = max(1, 2 * len(self.kernel.entries))

    def scrub(self) -> bool:
        """Verify the next few entries, and the digest at the end of a pass. False on damage."""
        kernel = self.kernel
        for dot in kernel.arrivals[self._scrubbed : self._scrubbed + SCRUB_ENTRIES]:
            if not kernel.holds_intact(dot) or dot not in kernel.context:
                return False
            self._scrubbed += 1
            self._scrubbed_hashes ^= int.from_bytes(kernel.entries[dot].hash)
        if self._scrubbed < len(kernel.arrivals):
            return True
        folded, self._scrubbed, self._scrubbed_hashes = self._scrubbed_hashes, 0, 0
        return folded == kernel.folded_hashes

    def roll_back(self) -> Rollback:
        """Return to the last checkpoint that verifies, and replay the later entries that do.

        Without the replay, readers would see good entries vanish for as long as the repair takes.
        """
        restored, bad_checkpoints = None, 0
        while self._checkpoints and (restored := self._checkpoints[-1].open()) is None:
            self._checkpoints.pop()
            bad_checkpoints += 1
        damaged, kernel = self.kernel, Kernel(restored or ())
        kernel.merge(filter(intact, damaged.entries.values()))
        self._start_from(kernel)
        lost = frozenset(damaged.arrivals).difference(kernel.entries)
        return Rollback(len(restored or ()), bad_checkpoints, lost)

    def overrule(self, truth: dict[Dot, Entry]) -> None:
        """Merge, with `truth` winning. Older checkpoints go, since they may hold what lost."""
        self._start_from(Kernel((self.kernel.entries | truth).values()))
        self._checkpoints.clear()
        self._checkpoint()

    def damage(self, *, checkpoint: bool) -> bool:
        """Flip a byte of the newest entry, and of the newest checkpoint if asked, as a drill."""
        if not self.kernel.arrivals:
            return False
        dot = self.kernel.arrivals[-1]
        entry = self.kernel.entries[dot]
        self.kernel.entries[dot] = entry._replace(value=_flipped(entry.value or b"\0"))
        if checkpoint and self._checkpoints:
            newest = self._checkpoints[-1]
            self._checkpoints[-1] = newest._replace(body=_flipped(newest.body))
        return True


def _flipped(content: bytes) -> bytes:
    # Adding, unlike XOR, does not mend the byte when a drill strikes twice.
    return content[:-1] + bytes([(content[-1] + 1) % 256])
