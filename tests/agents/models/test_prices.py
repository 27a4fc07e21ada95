"""A call settles at what is billed, and never above what it reserved."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from gavel.agents.models.apis.shapes import Usage
from gavel.agents.models.prices import Tariff, context_tokens_of
from gavel.protocols.config.models import ModelConfig
from support.asking import ask
from support.endpoint import Raw

AT = datetime(2026, 12, 30, 12, tzinfo=UTC)
STATED = {"input_usd_per_mtok": 2, "output_usd_per_mtok": 10}
CACHE = {"cached_input_usd_per_mtok": 0.5, "cache_write_usd_per_mtok": 3}
MIXED = Usage(100_000, 1000, 60_000, 30_000, 10_000)


@pytest.mark.parametrize(
    ("settings", "usage", "usd"),
    [
        ({"model": "claude-sonnet-4-5"}, MIXED, 0.03 + 0.018 + 0.075 + 0.06 + 0.015),
        ({"model": "claude-sonnet-4-5"}, Usage(300_000, 1000), 1.8 + 0.0225),
        ({"model": "gpt-6.2-sol"}, Usage(1000, 100, service_tier="priority"), 0.004 + 0.002),
        ({"model": "m", **STATED, **CACHE}, MIXED, 0.02 + 0.03 + 0.06 + 0.048 + 0.01),
        ({"model": "m", **STATED}, Usage(1000, 0, 500, 500), 0.002),
        ({"model": "m", "api": "anthropic", **STATED}, Usage(1000, 0, 500, 500), 0.001 + 0.00125),
        ({"model": "gemini-2.5-flash"}, Usage(1000, 0, 1000, 1000), 0.00003),
        ({"model": "unlisted"}, MIXED, 0),
    ],
)
def test_the_bill_counts_reads_writes_and_tiers(settings, usage, usd):
    cost = Tariff(ModelConfig(**settings)).settle(usage, AT)
    assert (cost.usd, cost.tokens) == (pytest.approx(usd), usage.input_tokens + usage.output_tokens)


@pytest.mark.parametrize(
    "settings",
    [
        *({"model": name} for name in ("claude-haiku-5-5", "gpt-6.2-sol", "deepseek-v4-pro")),
        {"model": "claude-x", **STATED},
        {"model": "m", **STATED, **CACHE},
    ],
)
@pytest.mark.parametrize("size", [1000, 400_000])
def test_the_worst_case_is_the_dearest_bill_that_can_come(settings, size):
    tariff = Tariff(ModelConfig(**settings))
    for hour in range(23):
        at, late = AT.replace(hour=hour), AT.replace(hour=hour, minute=59)
        usages = (Usage(size, 500), Usage(size, 500, size), Usage(size, 500, 0, size))
        bills = [tariff.settle(usage, when) for usage in usages for when in (at, late)]
        assert all(bill.within(tariff.worst(size, 500, at)) for bill in bills)


def test_a_short_request_is_not_reserved_at_a_higher_tier():
    tariff = Tariff(ModelConfig(model="claude-haiku-5-5"))
    assert (tariff.price, tariff.worst(1000, 0, AT).usd) == ((0.1, 0.5), 0.000125)


def test_a_dearer_service_is_reserved_for_once_a_reply_has_named_it():
    tariff = Tariff(ModelConfig(model="gpt-6.2-sol"))
    bill = tariff.settle(Usage(1000, 100, 0, 1000, service_tier="priority"), AT)
    tariff.settle(Usage(1000, 100, service_tier="default"), AT)
    assert tariff.worst(1000, 100, AT) == bill


@pytest.mark.parametrize(
    ("fields", "usd", "cached"),
    [
        ({"cost": 0.5}, 0.5, 0),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.1, 0),
        ({"cost": -1}, 0.0012, 0),
        ({"prompt_cache_hit_tokens": 1000}, 0.0003, 1000),
        ({"num_cached_tokens": 1000}, 0.0003, 1000),
    ],
)
async def test_a_chat_endpoints_own_fields_count(serve, fields, usd, cached):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, **fields}
    body = {"choices": [{"message": {"content": "ok"}}], "usage": usage}
    reply = await ask(serve(Raw(200, body), cached_input_usd_per_mtok=0.1))
    assert (reply.cost.usd, reply.cached_tokens) == (pytest.approx(usd), cached)


@pytest.mark.parametrize(
    ("model", "listed"),
    [
        ("deepseek-r1:8b", False),
        ("deepseek-r1:1.5b-qwen-distill-q4_K_M", False),
        ("deepseek-r1:latest", False),
        ("deepseek-chat", True),
        ("claude-sonnet-4-5-20250929-v1:0", True),
    ],
)
def test_a_model_with_a_local_servers_tag_is_not_the_makers_hosted_one(model, listed):
    config = ModelConfig(model=model, base_url="http://localhost:11434/v1")

    assert (Tariff(config).price is not None) == listed
    assert (context_tokens_of(config) is not None) == listed


def test_stated_prices_need_no_list():
    script = """
import asyncio, sys
from gavel.agents.models.endpoint import EndpointModel, ModelConfig, Request
config = ModelConfig(model="gpt-5.4", input_usd_per_mtok=1, output_usd_per_mtok=2)
model = EndpointModel("a", config, {})
assert model.price == (1, 2) and asyncio.run(model.prepare(Request(step="1", messages=()))).worst
sys.exit("genai_prices" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
