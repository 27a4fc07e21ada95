import subprocess
import sys

import pytest

from gavel.agents.models.apis.dialect import first_dialect
from gavel.agents.models.choice import probe, resolve_models
from gavel.agents.models.prices import price_of
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.errors import InputError
from support.endpoint import error

URL = "http://127.0.0.1:8000/v1"


def mine(**settings):
    return {"mine": ModelConfig(**{"base_url": URL, "model": "my-model", **settings})}


def test_nothing_at_all_means_the_local_model():
    assert resolve_models({}, None, {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}) == {}


def test_a_key_alone_selects_a_priced_pair_on_the_responses_api():
    cheap, strong = resolve_models({}, None, {"OPENAI_API_KEY": "k"}).values()
    assert cheap.price < strong.price and strong.context_tokens > 100_000
    assert cheap.api_key_env == "OPENAI_API_KEY" and first_dialect(cheap).responses_api


def test_the_flag_beats_the_variable_and_selects_among_configured_models():
    environ = {"OPENAI_BASE_URL": URL, "GAVEL_MODEL": "other"}
    assert resolve_models({}, "my-model", environ) == {"my-model": mine()["mine"]}
    assert resolve_models({**mine(), "other": mine()["mine"]}, "mine", environ) == mine()


def test_prices_come_from_the_config_then_the_list_at_its_highest_tier():
    stated = ModelConfig(model="gpt-5.4", input_usd_per_mtok=0, output_usd_per_mtok=0)
    assert price_of(stated) == (0, 0)
    assert price_of(ModelConfig(model="gpt-5.4")) == (5, 22.5)
    assert price_of(mine()["mine"]) is None
    behind_gateway = resolve_models(mine(model="gpt-5.4"), None, {})["mine"]
    assert (behind_gateway.price, behind_gateway.context_tokens) == ((5, 22.5), None)


@pytest.mark.parametrize(
    ("configured", "flag", "environ", "named"),
    [
        ({}, None, {"OPENAI_BASE_URL": URL}, "--model"),
        ({}, "my-model", {}, "OPENAI_API_KEY"),
        ({}, "my-model", {"OPENAI_BASE_URL": "localhost:8000"}, "OPENAI_BASE_URL"),
        (mine(), "other", {}, "are mine"),
        (mine(api_key_env="MY_KEY"), None, {}, "MY_KEY"),
        (mine(api_key_env="MY_KEY"), None, {"MY_KEY": "secret\nmore"}, "line break"),
        (mine(api_key_env="sk-secret"), None, {}, "not the key"),
        (mine(input_usd_per_mtok=1), None, {}, "output_usd_per_mtok"),
        (mine(base_url="http://127.0.0.1:port/v1"), None, {}, "models.mine.base_url"),
        (mine(base_url="http://me:secret@127.0.0.1/v1"), None, {}, "password"),
        (mine(base_url=f"{URL}/chat/completions"), None, {}, "Remove"),
        ({"a": ModelConfig(model="a")}, None, {"OPENAI_BASE_URL": URL}, "elsewhere"),
    ],
)
def test_a_mistake_is_named_without_its_secret(configured, flag, environ, named):
    with pytest.raises(InputError, match=named) as raised:
        resolve_models(configured, flag, environ)
    assert "secret" not in str(raised.value)


async def test_probe_names_the_problem_without_a_model_call(endpoint):
    config = ModelConfig(base_url=endpoint.url, model="fake", api_key_env="MY_KEY")
    environ = {"MY_KEY": "sk-mine"}
    assert await probe(config, environ) is None
    endpoint.models = ["other"]
    assert "It lists other" in await probe(config, environ)
    endpoint.models = error(401, "Bad key sk-mine")
    problem = await probe(config, environ)
    assert "MY_KEY" in problem and "sk-mine" not in problem and endpoint.requests == []


def test_opening_a_model_imports_nothing_heavy():
    script = """
import sys
from gavel.agents.models import choice, endpoint
endpoint.EndpointModel("a", choice.ModelConfig(model="a"), {})
sys.exit(", ".join({"openai", "aiohttp", "genai_prices"} & set(sys.modules)) or None)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
