"""The coordinator's time: the clock's for records and days, and a steady count for durations."""

# The coordinator looks at the clock every second, so a longer gap is a jump or a sleep.
_LONGEST_GAP_SECONDS = 5.0


class Clock:
    def __init__(self, now: float) -> None:
        self.now = now
        """Seconds since the epoch. It follows a jump only at `catch_up`."""
        self.steady = 0.0
        """Moves on with `now`, but never jumps."""
        self._behind = 0.0

    def advance(self, now: float) -> None:
        gap = now - self._behind - self.now
        passed = min(max(gap, 0.0), _LONGEST_GAP_SECONDS)
        self.steady += passed
        self._behind += gap - passed
        self.now = now - self._behind

    def catch_up(self) -> float:
        """Returns how far `now` has jumped, which is negative for a step back."""
        jump, self._behind = self._behind, 0.0
        self.now += jump
        return jump
