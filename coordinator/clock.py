"""The coordinator's time: the clock's for records and days, and a steady count for durations."""

# The coordinator looks at the clock every second, so it sleeps through no more than this.
_LONGEST_GAP_SECONDS = 5.0


class Clock:
    def __init__(self, now: float) -> None:
        self.now = now
        """Seconds since the epoch."""
        self.steady = 0.0
        """Moves on with `now`, but not when the clock is set or the machine sleeps."""

    def advance(self, now: float) -> float:
        """Returns how much of the change was no time passing. It is negative for a step back."""
        gap, self.now = now - self.now, now
        passed = min(max(gap, 0.0), _LONGEST_GAP_SECONDS)
        self.steady += passed
        return gap - passed
