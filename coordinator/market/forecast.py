"""What to expect of each bidder in an attempt, from its record and, for want of one, its price."""

from collections.abc import Sequence
from math import log, sqrt
from typing import NamedTuple

from gavel.coordinator.market.track_record import BidderRecord, Recent
from gavel.protocols.cost import Price

_BYTES_PER_TOKEN = 4
_TYPICAL_OUTPUT_TOKENS = 300
# Prices that differ by less than this factor say that much less about strength.
_TELLING_PRICE_RATIO = 10.0
_IMAGINED_MEASURES = 0.5
# More failures in a row are seldom bad luck: each halves the bidder's chance, until it next wins.
_UNLUCKY_RUN = 4


class _Prior(NamedTuple):
    """The chances of the cheapest and the dearest bidder, worth `weight` outcomes."""

    cheapest: float
    dearest: float
    weight: float

    def at(self, strength: float) -> float:
        return self.cheapest + (self.dearest - self.cheapest) * strength


_FIRST = _Prior(0.88, 0.9, 2.0)
# What one model fails, its peers mostly fail too, so here price says more.
_RETRY = _Prior(0.55, 0.75, 3.0)


class Forecast(NamedTuple):
    success: float
    doubt: float
    """UCB1's bonus."""
    nano_usd: int | None
    seconds: float
    """Zero while no bidder has been timed."""


def forecast(
    records: Sequence[BidderRecord],
    prices: Sequence[Price | None],
    prompt_bytes: Sequence[int],
    *,
    retry: bool,
) -> list[Forecast]:
    recents = [record.recent(retry) for record in records]
    inputs = [size // _BYTES_PER_TOKEN for size in prompt_bytes]
    rates = [
        price and _nano_usd_per_token(price, n) for price, n in zip(prices, inputs, strict=True)
    ]
    doubt = 2 * log(sum(recent.count for recent in recents) + 1)
    measured = [recent for recent in recents if recent.measured]
    tersest = min((recent.tokens / recent.measured for recent in measured), default=0.0)
    quickest = min((recent.seconds / recent.measured for recent in measured), default=0.0)
    return [
        Forecast(
            _success(record, strength, retry),
            sqrt(doubt / (recent.count + 1)),
            None if rate is None else round(rate * _tokens(recent, size, tersest)),
            _mean(recent.seconds, recent, quickest),
        )
        for record, recent, strength, rate, size in zip(
            records, recents, _strengths(rates), rates, inputs, strict=True
        )
    ]


def _success(record: BidderRecord, strength: float, retry: bool) -> float:
    expected = _FIRST.at(strength)
    first = record.first.rate(expected, _FIRST.weight)
    first /= 2 ** min(max(record.first.failures_in_a_row - _UNLUCKY_RUN, 0), 10)
    if not retry:
        return first
    # One that fails first attempts will not do better at the hard tasks.
    return record.retry.rate(_RETRY.at(strength) * first / expected, _RETRY.weight)


def _strengths(rates: Sequence[float | None]) -> list[float]:
    """From 0 for the cheapest to 1 for the dearest, on a log scale. Free and unknown are lowest."""
    paid = [rate for rate in rates if rate]
    if not paid:
        return [1.0] * len(rates)
    lowest = min(paid) / (1 if len(paid) == len(rates) else _TELLING_PRICE_RATIO)
    highest = max(paid)
    span = log(max(highest / lowest, _TELLING_PRICE_RATIO))
    return [1 - log(highest / (rate or lowest)) / span for rate in rates]


def _nano_usd_per_token(price: Price, input_tokens: int) -> float:
    output_share = _TYPICAL_OUTPUT_TOKENS / (input_tokens + _TYPICAL_OUTPUT_TOKENS)
    per_mtok = (
        price.input_usd_per_mtok * (1 - output_share) + price.output_usd_per_mtok * output_share
    )
    return per_mtok * 1000


def _tokens(recent: Recent, input_tokens: int, tersest: float) -> float:
    one_call = input_tokens + _TYPICAL_OUTPUT_TOKENS
    # When even the tersest uses far more than one call, either the work is long or all who have
    # tried it are verbose. The untried get the benefit of half that doubt.
    prior = min(tersest, sqrt(tersest * one_call)) if tersest else one_call
    return _mean(recent.tokens, recent, prior)


def _mean(total: float, recent: Recent, prior: float) -> float:
    return (total + prior * _IMAGINED_MEASURES) / (recent.measured + _IMAGINED_MEASURES)
