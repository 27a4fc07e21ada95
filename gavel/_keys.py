"""Idempotency keys."""

from hashlib import sha256


def keyed_id(owner: str, key: str) -> str:
    """The same on every server, so the journal settles a race, and too long to collide."""
    return "g" + sha256(f"{owner}/{key}".encode()).hexdigest()[:24]
