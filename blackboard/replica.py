"""One holder's replica of one board. Messages and the time go in, and `Effects` come out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gavel.blackboard.context import Context
from gavel.blackboard.kernel import intact
from gavel.blackboard.peers import Peers, elapsed
from gavel.blackboard.repair import LONGEST_POLL_SECONDS, Repair
from gavel.blackboard.store import Store
from gavel.protocols.board import Delta, Dot, Entry, Incident
from gavel.protocols.gossip import (
    Beacon,
    Doubt,
    Fetch,
    Goodbye,
    Gossip,
    Hello,
    Poll,
    Pull,
    Push,
    Vote,
)

CATCH_UP_SECONDS = 0.25
SCRUB_SECONDS = 1.0


@dataclass
class Effects:
    """What the holder must now do, in this order."""

    sends: list[tuple[str | None, Gossip]] = field(default_factory=list)
    """Each to one peer, or with None to all."""
    rebuild: int | None = None
    """Read all of the goal's step logs, and pass them to `Replica.rebuild` with this number."""
    incidents: list[Incident] = field(default_factory=list)


class Replica:
    def __init__(self, holder: str, now: float, *, catch_up: bool) -> None:
        self.holder = holder
        self.store = Store()
        self.caught_up = not catch_up
        self._peers = Peers(now)
        self._joined_at = self._scrubbed_at = now
        self._largest_pulled = 0
        self._repair: Repair | None = None
        self._unconfirmed: Repair | None = None
        """A repair that a quorum settled, until the journal has had the last word."""
        self._logged: dict[Dot, bytes] = {}
        """The hashes of the entries that came from step logs, which no vote overrules."""
        self._repairs = 0
        self._effects: Effects | None = None

    @property
    def repairing(self) -> bool:
        return self._repair is not None

    def take_effects(self) -> Effects | None:
        effects, self._effects = self._effects, None
        return effects

    def greet(self, now: float) -> None:
        """Call once the holder can hear the answers."""
        self._joined_at = now
        self._send(None, Hello(sender=self.holder))

    def read(self, key: str, now: float) -> list[bytes]:
        if not (live := self.store.kernel.live(key)):
            return []
        if not all(map(intact, live)):
            self._damaged("an entry failed its hash when read", now)
            live = self.store.kernel.live(key)
        return list(dict.fromkeys(entry.value for entry in live if entry.value is not None))

    def missing(self, dots: Sequence[Dot], now: float) -> list[Dot]:
        """The dots that are not held undamaged."""
        self._verified(dots, now)
        return [dot for dot in dots if dot not in self.store.kernel.entries]

    def merge(self, entries: Sequence[Entry], now: float, sender: str | None = None) -> None:
        """Take in entries from a peer, or with no sender from a step log."""
        size, sound = len(self.store.kernel.entries), self._sound(entries, sender)
        if sender is None:
            self._logged |= {entry.dot: entry.hash for entry in sound}
        contradictions = self.store.merge(sound)
        if len(self.store.kernel.entries) > size:
            self._peers.changed(now)
        if contradictions:
            self._dispute("two contents for one dot", now, sender)

    def audit(self, now: float) -> bool:
        """Verify everything now, and start a repair if that fails."""
        if self.store.kernel.verify():
            return True
        self._damaged("the replica failed a full verification", now)
        return False

    def receive(self, message: Gossip, now: float) -> None:
        sender = message.sender
        if sender == self.holder:
            return
        self._peers.heard_at[sender] = now
        match message:
            case Push():
                self.merge(message.entries, now, sender)
                self.caught_up |= message.answers_pull
            case Beacon():
                self._on_beacon(message, now)
            case Hello():
                self._send(sender, self._beacon())
            case Goodbye():
                self._peers.forget(sender)
            case Pull():
                self._on_pull(message, now)
            case Fetch():
                if entries := self._verified(message.dots, now):
                    self._send(sender, Push(sender=self.holder, entries=entries))
            case Doubt(contradicts=True):
                self._dispute("a peer held other content for the same dots", now, None)
            case Doubt():
                self.audit(now)
            case Poll():
                self._on_poll(message, now)
            case Vote():
                self._on_vote(message, now)

    def tick(self, now: float) -> None:
        if elapsed(self._scrubbed_at, now, SCRUB_SECONDS):
            self._scrubbed_at = now
            self._peers.expire(now)
            if not self.store.scrub():
                self._damaged("the scrub found a bad hash", now)
        self.caught_up = self.caught_up or elapsed(self._joined_at, now, CATCH_UP_SECONDS)
        if self._peers.beacon_due(now):
            self._send(None, self._beacon())
        if peer := self._peers.pull_due(self.store.kernel.digest, now):
            self._pull(peer)
        repair = self._repair or self._unconfirmed
        if repair and elapsed(repair.polled_at, now, repair.patience_seconds):
            # Both go on until one succeeds, so neither can hold up the other.
            repair.polled_at = now
            repair.patience_seconds = min(2 * repair.patience_seconds, LONGEST_POLL_SECONDS)
            if self._repair:
                self._send(None, Poll(sender=self.holder, repair=repair.number))
            self._pending().rebuild = repair.number

    def rebuild(self, number: int, deltas: Iterable[Delta], now: float) -> None:
        """Settle a repair by the journal, which also overrules a quorum that was quicker."""
        repair = self._repair or self._unconfirmed
        if repair is None or repair.number != number:
            return
        if repair is self._unconfirmed:
            repair = Repair(number, "a majority disagreed with the journal", polled_at=now)
        truth = {e.dot: e for delta in deltas for e in delta.entries if intact(e)}
        self._logged |= {dot: entry.hash for dot, entry in truth.items()}
        self._settle(repair, truth, "journal", now)

    def _pending(self) -> Effects:
        self._effects = self._effects or Effects()
        return self._effects

    def _send(self, to: str | None, message: Gossip) -> None:
        self._pending().sends.append((to, message))

    def _sound(self, entries: Sequence[Entry], sender: str | None) -> list[Entry]:
        """A bad hash on arrival is the sender's damage or the wire's, and never ours."""
        sound = [entry for entry in entries if intact(entry)]
        if sender and len(sound) < len(entries):
            self._send(sender, Doubt(sender=self.holder, contradicts=False))
        return sound

    def _verified(self, dots: Sequence[Dot], now: float) -> tuple[Entry, ...]:
        """Those of these entries that are held, after a rollback if one is damaged."""
        kernel = self.store.kernel
        if not all(kernel.holds_intact(dot) for dot in dots if dot in kernel.entries):
            self._damaged("an entry failed its hash when asked for", now)
        entries = self.store.kernel.entries
        return tuple(entries[dot] for dot in dots if dot in entries)

    def _beacon(self) -> Beacon:
        kernel = self.store.kernel
        size = len(kernel.entries)
        return Beacon(sender=self.holder, digest=kernel.digest, size=size, caught_up=self.caught_up)

    def _on_beacon(self, beacon: Beacon, now: float) -> None:
        kernel = self.store.kernel
        self._peers.compare(beacon, kernel.digest, len(kernel.entries))
        if not beacon.caught_up or elapsed(self._joined_at, now, CATCH_UP_SECONDS):
            return
        # A newcomer pulls at once, but not the same board from every peer that greets it.
        if beacon.size > max(self._largest_pulled, len(kernel.entries)):
            self._largest_pulled = beacon.size
            self._pull(beacon.sender)
        elif not self._largest_pulled:
            self.caught_up = True

    def _pull(self, peer: str) -> None:
        kernel = self.store.kernel
        clock, early = kernel.context.clock, tuple(sorted(kernel.context.early))
        self._send(peer, Pull(sender=self.holder, clock=clock, early=early, digest=kernel.digest))

    def _on_pull(self, pull: Pull, now: float) -> None:
        theirs, kernel = Context(pull.clock, set(pull.early)), self.store.kernel
        if theirs == kernel.context and pull.digest != kernel.digest:
            self._dispute("different digests at equal contexts", now, pull.sender)
            return
        entries = self._verified([dot for dot in kernel.arrivals if dot not in theirs], now)
        self._send(pull.sender, Push(sender=self.holder, entries=entries, answers_pull=True))

    def _dispute(self, cause: str, now: float, peer: str | None) -> None:
        """One of two replicas is wrong. One that verifies gives up nothing until overruled."""
        if not self.store.kernel.verify():
            self._damaged(cause, now)
            return
        if peer:
            self._send(peer, Doubt(sender=self.holder, contradicts=True))
        if self._repair is None:
            self._open_repair(cause, now)

    def _damaged(self, cause: str, now: float) -> None:
        repair = self._repair or self._open_repair(cause, now)
        rollback = self.store.roll_back()
        repair.lost |= rollback.lost
        if repair.rollback is None:
            repair.cause, repair.rollback = cause, rollback
        if len(self._peers.heard_at) < 2:
            self._pending().rebuild = repair.number

    def _open_repair(self, cause: str, now: float) -> Repair:
        self._repairs += 1
        self._repair = Repair(self._repairs, cause, polled_at=now)
        self._send(None, Poll(sender=self.holder, repair=self._repairs))
        return self._repair

    def _on_poll(self, poll: Poll, now: float) -> None:
        if (self._repair is None or self._repair.rollback is None) and self.audit(now):
            entries = tuple(self.store.kernel.entries.values())
            self._send(poll.sender, Vote(sender=self.holder, repair=poll.repair, entries=entries))

    def _on_vote(self, vote: Vote, now: float) -> None:
        repair = self._repair
        if repair is None or repair.number != vote.repair:
            return
        if len(self._sound(vote.entries, vote.sender)) < len(vote.entries):
            return
        repair.votes[vote.sender] = vote.entries
        self.audit(now)
        held, peers = self.store.kernel.entries, self._peers.heard_at.keys()
        verdict = repair.verdict(held, len(peers | repair.votes.keys()))
        if verdict is not None and self._may_be_true(verdict, repair):
            self._settle(repair, verdict, "quorum", now)
        if verdict is not None or peers <= repair.votes.keys():
            self._pending().rebuild = repair.number

    def _may_be_true(self, verdict: dict[Dot, Entry], repair: Repair) -> bool:
        """A majority that lacks what was lost, or contradicts a step log, is stale."""
        whole = all(dot in verdict or dot in self.store.kernel.entries for dot in repair.lost)
        return whole and all(self._logged.get(dot, e.hash) == e.hash for dot, e in verdict.items())

    def _settle(
        self, repair: Repair, truth: dict[Dot, Entry], by: Literal["quorum", "journal"], now: float
    ) -> None:
        held = self.store.kernel.entries
        overruled = any(held.get(dot, entry) != entry for dot, entry in truth.items())
        if overruled or not self.store.kernel.verify():
            rollback = self.store.roll_back()
            repair.rollback = repair.rollback or rollback
        self._repair, self._unconfirmed = None, repair if by == "quorum" else None
        if repair.rollback is None:
            self.merge(list(truth.values()), now, sender=self.holder)
            return
        self.store.overrule(truth)
        self._peers.changed(now)
        self._pending().incidents.append(repair.incident(self.holder, repair.rollback, by))
