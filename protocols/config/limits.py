"""The `[limits]` section. What is not set has no limit."""

from pydantic import Field

from gavel.protocols.codec import Written
from gavel.protocols.errors import InputError
from gavel.protocols.goal import Budget

_UNITS = ("usd", "tokens", "minutes")


class LimitsConfig(Written):
    goal_usd: float | None = Field(default=None, ge=0, le=1e6)
    goal_tokens: int | None = Field(default=None, gt=0, le=10**12)
    goal_minutes: float | None = Field(default=None, gt=0, le=1e6)
    user_day_usd: float | None = Field(default=None, ge=0)
    user_day_tokens: int | None = Field(default=None, ge=0)
    day_usd: float | None = Field(default=None, ge=0)
    day_tokens: int | None = Field(default=None, ge=0)

    @property
    def is_daily(self) -> bool:
        caps = (self.user_day_usd, self.user_day_tokens, self.day_usd, self.day_tokens)
        return any(cap is not None for cap in caps)

    @property
    def needs_prices(self) -> bool:
        return any(cap is not None for cap in (self.goal_usd, self.user_day_usd, self.day_usd))

    def check(self, budget: Budget) -> None:
        for unit in _UNITS:
            asked, cap = getattr(budget, unit), getattr(self, f"goal_{unit}")
            if asked is not None and cap is not None and asked > cap:
                raise InputError(
                    f"budget.{unit}: {asked:,} is over the limit of {cap:,} for one goal. "
                    f"Ask for less, or have goal_{unit} raised in [limits]."
                )

    def lowered(self, budget: Budget, *, in_dollars: bool) -> Budget:
        """The budget with every total, a default too, brought down to its limit."""
        changes, limit = {}, budget.limit(in_dollars=in_dollars)
        for unit, total in zip(_UNITS, (limit.usd, limit.tokens, budget.seconds / 60), strict=True):
            if (cap := getattr(self, f"goal_{unit}")) is not None and total > cap:
                changes[unit] = cap
        return budget.model_copy(update=changes)
