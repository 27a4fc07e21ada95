import subprocess
import sys

import pytest

from gavel.agents.models.apis.dialect import first_dialect
from gavel.agents.models.capacity import Capacity
from gavel.agents.models.choice import resolve_models
from gavel.agents.models.prices import price_of
from gavel.agents.models.probe import probe
from gavel.agents.models.providers import provider_at
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.errors import InputError
from support.endpoint import Raw, error

URL = "http://127.0.0.1:8000/v1"
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")


def mine(**settings):
    return {"mine": ModelConfig(**{"base_url": URL, "model": "my-model", **settings})}


def test_nothing_at_all_means_the_local_model():
    assert resolve_models({}, None, {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}) == {}


@pytest.mark.parametrize(
    ("keys", "api"),
    [(KEYS, "responses"), (KEYS[1:], "anthropic"), (KEYS[2:], "gemini")],
)
def test_the_first_key_selects_a_priced_pair_on_its_own_api(keys, api):
    cheap, strong = resolve_models({}, None, dict.fromkeys(keys, "k")).values()
    assert price_of(cheap) < price_of(strong) and strong.context_tokens > 100_000
    assert cheap.api_key_env == keys[0] and first_dialect(cheap).api == api


@pytest.mark.parametrize(
    ("name", "key"), list(zip(("gpt-9", "claude-x", "gemini-x"), KEYS, strict=True))
)
def test_a_models_name_chooses_among_several_keys(name, key):
    environ = dict.fromkeys(KEYS, "k")
    assert resolve_models({}, name, environ)[name].api_key_env == key
    assert resolve_models({"a": ModelConfig(model=name)}, None, environ)["a"].api_key_env == key


@pytest.mark.parametrize(
    ("api", "key", "variable", "version"),
    [
        ("anthropic", KEYS[1], "ANTHROPIC_BASE_URL", "v1"),
        ("gemini", KEYS[2], "GOOGLE_GEMINI_BASE_URL", "v1beta"),
    ],
)
def test_an_api_means_its_providers_key_and_the_address_that_its_sdk_would_use(
    api, key, variable, version
):
    section = {"a": ModelConfig(model="m", api=api)}
    own = resolve_models(section, None, {key: "k"})["a"]
    assert (own.api_key_env, provider_at(own.base_url).api) == (key, api)
    moved = {variable: "http://127.0.0.1:9/a/"}
    assert resolve_models({}, None, moved) == {}
    for configured in (section, {}):
        models = resolve_models(configured, None, {key: "k", **moved}).values()
        assert {model.base_url for model in models} == {f"http://127.0.0.1:9/a/{version}"}
    assert resolve_models(mine(api=api), None, {key: "k"})["mine"].api_key_env is None


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("https://api.anthropic.com/v1", "anthropic"),
        ("https://generativelanguage.googleapis.com/v1beta", "gemini"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "chat"),
        ("https://api.anthropic.com.example.org/v1", "chat"),
    ],
)
def test_auto_goes_by_the_host(url, api):
    assert first_dialect(ModelConfig(base_url=url, model="claude-x")).api == api


def test_the_flag_beats_the_variable_and_selects_among_configured_models():
    environ = {"OPENAI_BASE_URL": URL, "GAVEL_MODEL": "other"}
    assert resolve_models({}, "my-model", environ) == {"my-model": mine()["mine"]}
    assert resolve_models({**mine(), "other": mine()["mine"]}, "mine", environ) == mine()


def test_prices_come_from_the_config_then_the_list_at_its_lowest_tier():
    stated = ModelConfig(model="gpt-5.4", input_usd_per_mtok=0, output_usd_per_mtok=0)
    assert price_of(stated) == (0, 0)
    assert price_of(ModelConfig(model="gpt-5.4")) == (2.5, 15)
    assert price_of(mine()["mine"]) is None
    behind_gateway = resolve_models(mine(model="gpt-5.4"), None, {})["mine"]
    assert price_of(behind_gateway) == (2.5, 15) and behind_gateway.context_tokens > 200_000


@pytest.mark.parametrize(
    ("configured", "flag", "environ", "named"),
    [
        ({}, None, {"OPENAI_BASE_URL": URL}, "--model"),
        ({}, "my-model", {}, "OPENAI_API_KEY"),
        ({}, "my-model", {"OPENAI_BASE_URL": "localhost:8000"}, "OPENAI_BASE_URL"),
        ({}, "claude-x", {"OPENAI_API_KEY": "secret"}, "Set ANTHROPIC_API_KEY"),
        (mine(cache_write_usd_per_mtok=1), None, {}, "input_usd_per_mtok"),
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


@pytest.mark.parametrize("api", ["anthropic", "gemini"])
async def test_probe_reads_every_page_and_knows_aliases(endpoint, api):
    def page(request):
        if not request.headers.keys() & {"x-api-key", "x-goog-api-key"}:
            return error(401, "No key")
        is_last = "next" in (request.query.get("after_id"), request.query.get("pageToken"))
        if api == "anthropic":
            models = [{"id": "late-20250929" if is_last else "next"}]
            return Raw(200, {"data": models, "has_more": not is_last, "last_id": models[0]["id"]})
        more = {} if is_last else {"nextPageToken": "next"}
        return Raw(200, {"models": [{"name": "models/late" if is_last else "models/a"}], **more})

    async def problem(model):
        config = ModelConfig(base_url=endpoint.url, model=model, api=api, api_key_env="K")
        return await probe(config, {"K": "k3y"})

    endpoint.models, endpoint.pages = page, {"/v1/models/alias": {"id": "late"}}
    assert [await problem("late"), await problem("alias")] == [None, None]
    assert "does not list 'other'" in await problem("other")


def test_opening_a_model_imports_nothing_heavy():
    script = """
import sys
from gavel.agents.models import choice, endpoint
endpoint.EndpointModel("a", choice.ModelConfig(model="a"), {})
sys.exit(", ".join({"openai", "aiohttp", "genai_prices"} & set(sys.modules)) or None)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_gateways_prefix_does_not_hide_a_well_known_model():
    (config,) = resolve_models(mine(model="anthropic/claude-sonnet-4-5"), None, {}).values()
    assert (price_of(config), config.context_tokens) == ((3, 15), 200_000)
    assert price_of(ModelConfig(base_url=URL, model="mine/deepseek-chat")) is None


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("gemini-2.5-pro", 1_000_000),
        ("google/gemini-9", 1_000_000),
        ("claude-sonnet-9", 1_000_000),
        ("gpt-9", 400_000),
        ("my-model", 128_000),
    ],
)
def test_an_unlisted_window_is_that_of_the_models_family(name, tokens):
    capacity = Capacity(resolve_models(mine(model=name), None, {})["mine"])
    assert capacity.room // 3 + capacity.max_output_tokens == tokens
