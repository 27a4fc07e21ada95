"""Prices and windows of known models, from the data that ships inside `genai-prices`."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from gavel.protocols.config.memory import MemoryConfig
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.cost import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


def price_of(config: ModelConfig) -> Price | None:
    """The config's price, else the list price at its dearest tier and hour. None if unknown."""
    if config.price is not None:
        return config.price
    # A gateway at an unknown address most likely passes on the maker's price.
    listing = _listing(config.model, config.base_url) or _listing(config.model, None)
    if listing is None:
        return None
    now = datetime.now(UTC)
    day = [listing.get_prices(now + timedelta(hours=hours)) for hours in range(24)]
    inputs = [rate for prices in day for rate in _rates(getattr(prices, "input_mtok", None))]
    outputs = [rate for prices in day for rate in _rates(getattr(prices, "output_mtok", None))]
    return Price(max(inputs), max(outputs)) if inputs and outputs else None


def embedding_price_of(config: MemoryConfig) -> Price | None:
    if config.embedding_usd_per_mtok is not None:
        return Price(config.embedding_usd_per_mtok, 0)
    from genai_prices import Usage, calc_price

    with suppress(LookupError):
        million = calc_price(Usage(input_tokens=1_000_000), config.embedding_model or "")
        return Price(float(million.total_price), 0)
    return None


def context_tokens_of(config: ModelConfig) -> int | None:
    """A listed window holds only at the provider's own address: other hosts choose their own."""
    if config.context_tokens is not None:
        return config.context_tokens
    listing = _listing(config.model, config.base_url) if config.base_url[:6] == "https:" else None
    return listing.context_window if listing else None


def _listing(model: str, base_url: str | None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider_model(model, None, None, base_url)[1]
    return None


def _rates(price: Any) -> list[float]:
    if price is None:
        return []
    if hasattr(price, "tiers"):
        return [float(price.base), *(float(tier.price) for tier in price.tiers)]
    return [float(price)]
