"""Whether dollars cap a goal: only if every model that it may call has a price."""

from typing import NamedTuple

from gavel.agents.models.prices import embedding_price_of, price_of
from gavel.coordinator.state import GoalState
from gavel.protocols.config import Config
from gavel.protocols.errors import InputError
from gavel.protocols.goal import Budget
from gavel.protocols.project import Project


class Caps(NamedTuple):
    usd: float | None
    """None unless it caps all of the spending."""
    tokens: int | None
    seconds: float
    unpriced: tuple[str, ...]


def caps_of(budget: Budget, project: Project, *, priced: bool = True) -> Caps:
    """`priced` is whether all that was spent so far had a price."""
    holds = priced and project.is_priced(budget)
    limit = budget.limit(in_dollars=holds)
    tokens = budget.tokens if holds else limit.tokens
    return Caps(limit.usd if holds else None, tokens, budget.seconds, project.unpriced or ())


def goal_caps(state: GoalState) -> Caps:
    return caps_of(state.budget, state.project, priced=state.priced)


def unpriced(config: Config) -> dict[str, str]:
    """The models of no known price, each with the settings that give it one."""
    found = {
        name: f"input_usd_per_mtok and output_usd_per_mtok in [models.{name}]"
        for name, model in config.models.items()
        if price_of(model) is None
    }
    memory = config.memory
    if memory.embeddings == "endpoint" and embedding_price_of(memory) is None:
        found[str(memory.embedding_model)] = "embedding_usd_per_mtok in [memory]"
    return found


def check_priced(config: Config, budget: Budget) -> None:
    """Raises `InputError` if this budget or the config has a cap in dollars that cannot be kept."""
    capped = [name for name, user in config.users.items() if user.day_usd is not None]
    if budget.usd is None and not (config.limits.needs_prices or capped):
        return
    what, instead = "A dollar budget", "cap the goal with --budget-tokens"
    if config.limits.needs_prices:
        what, instead = "[limits] in dollars", "limit tokens"
    elif capped:
        what, instead = f"users.{capped[0]}.day_usd", "limit tokens in [limits]"
    for name, settings in unpriced(config).items():
        raise InputError(
            f"{what} cannot be kept, because the model {name!r} has no known price. "
            f"Set {settings} of gavel.toml (0 if it is free), or {instead} instead."
        )
