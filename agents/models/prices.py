"""What calls cost: by the config's prices, or by the list that ships inside `genai-prices`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from math import ceil
from typing import TYPE_CHECKING, Protocol

from gavel.agents.models.apis.dialect import bills_cache_writes
from gavel.agents.models.apis.shapes import Usage
from gavel.agents.models.providers import maker_of
from gavel.protocols.config.memory import MemoryConfig
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.cost import NANO, Cost, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_WRITE_TO_INPUT = 1.25
_HOUR_WRITE_TO_WRITE = 1.6
# The provider may go by the time at which a call ends.
_CALL_TIMES = tuple(timedelta(minutes=minutes) for minutes in (0, 30, 60))
# Ollama tags the weights that it runs, as in `deepseek-r1:8b`. No maker's price applies to them.
_LOCAL_TAG = re.compile(r":(latest|[\d.]+b)\b")


class _Rates(Protocol):
    varies: bool
    """With the date or the time of day."""

    @property
    def ordinary(self) -> Price | None: ...
    def usd(self, usage: Usage, at: datetime) -> float: ...


class _Stated:
    varies = False

    def __init__(self, config: ModelConfig, price: Price) -> None:
        self.ordinary = price
        read, write = config.cached_input_usd_per_mtok, config.cache_write_usd_per_mtok
        costs_more = config.api == "anthropic" or bills_cache_writes(config.model)
        usual_write = price.input_usd_per_mtok * (_WRITE_TO_INPUT if costs_more else 1)
        self._read = price.input_usd_per_mtok if read is None else read
        self._write = usual_write if write is None else write

    def usd(self, usage: Usage, at: datetime) -> float:
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        stored = usage.cache_write_tokens + usage.cache_write_1h_tokens * (_HOUR_WRITE_TO_WRITE - 1)
        return (
            fresh * self.ordinary.input_usd_per_mtok
            + usage.cached_tokens * self._read
            + stored * self._write
            + usage.output_tokens * self.ordinary.output_usd_per_mtok
        ) / 1e6


class _Listed:
    def __init__(self, provider: "Provider", model: "ModelInfo") -> None:
        self._provider, self._model = provider, model
        self.varies = isinstance(model.prices, list)

    @property
    def ordinary(self) -> Price | None:
        prices = self._model.get_prices(datetime.now(UTC))
        rates = [getattr(prices, name, None) for name in ("input_mtok", "output_mtok")]
        lowest = [float(getattr(rate, "base", rate)) for rate in rates if rate is not None]
        return Price(*lowest) if len(lowest) == len(rates) else None

    def usd(self, usage: Usage, at: datetime) -> float:
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=usage.cache_write_1h_tokens,
            output_tokens=usage.output_tokens,
        )
        context = {"service_tier": usage.service_tier} if usage.service_tier else None
        bill = self._model.calc_price(
            counts, self._provider, genai_request_timestamp=at, price_context=context
        )
        return float(bill.total_price)


class Tariff:
    """One model's prices. If it has none, only its tokens count."""

    def __init__(self, config: ModelConfig) -> None:
        rates: _Rates | None = None
        if config.stated_price is not None:
            rates = _Stated(config, config.stated_price)
        elif listing := _listing(config):
            rates = _Listed(*listing)
        self.price = rates.ordinary if rates else None
        """The ordinary rate: the lowest tier, with no cache."""
        self._rates = rates if self.price else None
        self._service_tiers = {""}

    def settle(self, usage: Usage, at: datetime) -> Cost:
        """What the provider bills for a call made at this time."""
        # OpenRouter can count the same tokens as both read and written.
        cached = min(usage.cached_tokens, usage.input_tokens)
        stored = min(usage.cache_write_tokens, usage.input_tokens - cached)
        usage = usage._replace(
            cached_tokens=cached,
            cache_write_tokens=stored,
            cache_write_1h_tokens=min(usage.cache_write_1h_tokens, stored),
        )
        # An account can have a dearer service as its default, which only a reply reveals.
        self._service_tiers.add(usage.service_tier)
        usd = usage.billed_usd
        if usd is None:
            usd = self._rates.usd(usage, at) if self._rates else 0
        return _cost(usd, usage)

    def worst(self, input_tokens: int, output_tokens: int, at: datetime) -> Cost:
        """The most that so many tokens can cost, however the cache and the clock turn out."""
        plain = Usage(input_tokens, output_tokens)
        if (rates := self._rates) is None:
            return _cost(0, plain)
        ways = (
            plain,
            plain._replace(cached_tokens=input_tokens),
            plain._replace(cache_write_tokens=input_tokens),
        )
        usd = max(
            rates.usd(usage._replace(service_tier=tier), at + later)
            for usage in ways
            for tier in self._service_tiers
            for later in (_CALL_TIMES if rates.varies else _CALL_TIMES[:1])
        )
        return _cost(usd, plain)


def _cost(usd: float, usage: Usage) -> Cost:
    return Cost(ceil(round(usd * NANO, 3)), usage.input_tokens + usage.output_tokens)


def price_of(config: ModelConfig) -> Price | None:
    return Tariff(config).price


def embedding_price_of(config: MemoryConfig) -> Price | None:
    if config.embedding_usd_per_mtok is not None:
        return Price(config.embedding_usd_per_mtok, 0)
    from genai_prices import Usage, calc_price

    with suppress(LookupError):
        million = calc_price(Usage(input_tokens=1_000_000), config.embedding_model or "")
        return Price(float(million.total_price), 0)
    return None


def context_tokens_of(config: ModelConfig) -> int | None:
    if config.context_tokens is not None:
        return config.context_tokens
    listing = _listing(config)
    return listing[1].context_window if listing else None


def _listing(config: ModelConfig) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    if _LOCAL_TAG.search(config.model):
        return None
    name, bare = config.model.removeprefix("models/"), config.model.rpartition("/")[2]
    # A gateway at an unknown address most likely passes on the maker's price.
    for model, url in ((name, config.base_url), (bare if maker_of(bare) else name, None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(model, None, None, url)
    return None
