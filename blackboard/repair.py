"""One repair in progress, and the count of its votes."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from gavel.blackboard.store import Rollback
from gavel.protocols.board import Dot, Entry, Incident

FIRST_POLL_SECONDS = 1.0
LONGEST_POLL_SECONDS = 8.0


@dataclass
class Repair:
    number: int
    cause: str
    polled_at: float
    patience_seconds: float = FIRST_POLL_SECONDS
    rollback: Rollback | None = None
    """None while the replica verifies and only a peer's word is against it."""
    lost: set[Dot] = field(default_factory=set)
    votes: dict[str, tuple[Entry, ...]] = field(default_factory=dict)

    def verdict(self, held: Mapping[Dot, Entry], peers: int) -> dict[Dot, Entry] | None:
        """What the majority holds. A replica that verifies has a vote in its own case."""
        votes: list[Iterable[Entry]] = list(self.votes.values())
        if self.rollback is None:
            votes.append(held.values())
            peers += 1
        return _tally(votes, held, quorum=max(2, peers // 2 + 1))

    def incident(
        self, holder: str, rollback: Rollback, by: Literal["quorum", "journal"]
    ) -> Incident:
        return Incident(
            holder=holder,
            cause=self.cause,
            rolled_back_to=rollback.checkpoint_entries,
            bad_checkpoints=rollback.bad_checkpoints,
            repaired_by=by,
            voters=tuple(sorted(self.votes)) if by == "quorum" else (),
        )


def _tally(
    votes: Collection[Iterable[Entry]], held: Mapping[Dot, Entry], quorum: int
) -> dict[Dot, Entry] | None:
    """None unless a quorum has voted, and a quorum agrees on each dot that is in dispute."""
    if len(votes) < quorum:
        return None
    support = Counter(entry for vote in votes for entry in vote)
    agreed: dict[Dot, Entry] = {}
    for entry, _ in support.most_common():
        leader = agreed.setdefault(entry.dot, entry)
        disputed = leader != entry or held.get(entry.dot, entry) != entry
        if disputed and support[leader] < quorum:
            return None
    return agreed
