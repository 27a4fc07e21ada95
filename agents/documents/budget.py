"""Bounds on what a small file may grow to as it is read."""

from gavel.agents.documents.text import UnreadableError

MAX_REPEATED_CHARS = 20_000_000


class Budget:
    def __init__(self, most: int, unit: str) -> None:
        self._left = most
        self._refusal = f"it has over {most:,} {unit}, the limit; split it"

    def spend(self, amount: int = 1) -> None:
        self._left -= amount
        if self._left < 0:
            raise UnreadableError(self._refusal)


def for_repeats() -> Budget:
    """For text that is stored once and shown often, as a merged cell's or a link's is."""
    return Budget(MAX_REPEATED_CHARS, "characters in cells and links")
