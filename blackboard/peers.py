"""Who else holds the board, and when to compare with them."""

from gavel.protocols.gossip import Beacon

QUIET_SECONDS = 0.5
BEACON_SECONDS = 5.0
PEER_EXPIRY_SECONDS = 3.5 * BEACON_SECONDS


def elapsed(since: float, now: float, seconds: float) -> bool:
    """A clock that was set back makes a timer fire early, rather than stall."""
    return abs(now - since) >= seconds


class Peers:
    def __init__(self, now: float) -> None:
        self.heard_at: dict[str, float] = {}
        self._ahead: dict[str, bytes] = {}
        self._changed_at = self._beacon_at = self._pulled_at = now
        self._unannounced = False

    def changed(self, now: float) -> None:
        self._changed_at = now
        self._unannounced = True

    def forget(self, peer: str) -> None:
        self.heard_at.pop(peer, None)
        self._ahead.pop(peer, None)

    def expire(self, now: float) -> None:
        for peer, heard_at in list(self.heard_at.items()):
            if elapsed(heard_at, now, PEER_EXPIRY_SECONDS):
                self.forget(peer)

    def compare(self, beacon: Beacon, digest: bytes, size: int) -> None:
        """Of two replicas that differ the smaller pulls, so one that is ahead sends no clock."""
        if beacon.digest != digest and beacon.size >= size:
            self._ahead[beacon.sender] = beacon.digest
        else:
            self._ahead.pop(beacon.sender, None)

    def beacon_due(self, now: float) -> bool:
        settled = self._unannounced and elapsed(self._changed_at, now, QUIET_SECONDS)
        if not settled and not elapsed(self._beacon_at, now, BEACON_SECONDS):
            return False
        self._beacon_at = now
        self._unannounced &= not settled
        return True

    def pull_due(self, digest: bytes, now: float) -> str | None:
        """Busy replicas always differ by what is in flight, so they compare clocks rarely."""
        quiet = elapsed(self._changed_at, now, QUIET_SECONDS)
        if not quiet and not elapsed(self._pulled_at, now, BEACON_SECONDS):
            return None
        while self._ahead:
            peer = next(iter(self._ahead))
            if self._ahead.pop(peer) != digest:
                self._pulled_at = now
                return peer
        return None
