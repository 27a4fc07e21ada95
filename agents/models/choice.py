"""Which models a run uses, from gavel.toml, `--model` and the environment."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from gavel.agents.models.prices import context_tokens_of
from gavel.agents.models.providers import OPENAI, PROVIDERS, Provider, maker_of, provider_at
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.errors import InputError


def resolve_models(
    configured: Mapping[str, ModelConfig], model_flag: str | None, environ: Mapping[str, str]
) -> dict[str, ModelConfig]:
    """The models to use, checked, with addresses, keys and windows. Empty means the local model."""
    wanted = (model_flag or environ.get("GAVEL_MODEL", "")).strip()
    if not configured:
        configured = _from_environment(wanted, environ)
    elif wanted in configured:
        configured = {wanted: configured[wanted]}
    elif wanted:
        raise InputError(
            f"--model (or GAVEL_MODEL) is {wanted!r}, but the config's [models] are "
            f"{', '.join(configured)}. Name one of those, or add a section for it."
        )
    return {name: _completed(name, config, environ) for name, config in configured.items()}


def _from_environment(model: str, environ: Mapping[str, str]) -> dict[str, ModelConfig]:
    if (provider := _provider_for(model, environ)) is None:
        return {}
    if url := provider.url_in(environ):
        _check_url(provider.url_variable, url)
    if url and provider is OPENAI and not model:
        raise InputError(
            "OPENAI_BASE_URL is set, but no model is named. Pass --model or set GAVEL_MODEL."
        )
    models = {model: model} if model else {"cheap": provider.cheap, "strong": provider.strong}
    key_env = provider.key_variable if provider.has_key(environ) else None
    return {
        name: ModelConfig(
            base_url=url or provider.url, model=served, api_key_env=key_env, api=provider.api
        )
        for name, served in models.items()
    }


def _provider_for(model: str, environ: Mapping[str, str]) -> Provider | None:
    """None for the local model."""
    if OPENAI.url_in(environ):
        return OPENAI
    with_key = [provider for provider in PROVIDERS if provider.has_key(environ)]
    if not model:
        return next(iter(with_key), None)
    # A gateway may serve any model, but a provider's own address serves only its own.
    gateways = [provider for provider in PROVIDERS if provider.url_in(environ)]
    maker = maker_of(model)
    if maker and (maker in with_key or maker in gateways):
        return maker
    if usable := (gateways if maker else [*with_key, *gateways]):
        return usable[0]
    keys = maker.key_variable if maker else "OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY"
    raise InputError(
        f"Model {model!r} has no endpoint. Set {keys} to use its provider, or "
        "OPENAI_BASE_URL to use another server; name no model to use the local one."
    )


def _completed(name: str, config: ModelConfig, environ: Mapping[str, str]) -> ModelConfig:
    section = f"models.{name}"
    _check_url(f"{section}.base_url", config.base_url)
    _check_prices(section, config)
    if config.base_url == OPENAI.url:
        config = _at_its_provider(config, environ)
    if config.api_key_env is None and (host := provider_at(config.base_url)):
        config = _with_its_key(section, config, host, environ)
    _check_key(section, config, environ)
    return config.model_copy(update={"context_tokens": context_tokens_of(config)})


def _at_its_provider(config: ModelConfig, environ: Mapping[str, str]) -> ModelConfig:
    """With no address given, the API says where the model is, or else its name does."""
    provider = next((p for p in PROVIDERS if p.api == config.api), OPENAI)
    if config.api == "auto" and config.api_key_env != OPENAI.key_variable:
        provider = maker_of(config.model) or OPENAI
    if provider is OPENAI:
        return config
    if url := provider.url_in(environ):
        _check_url(provider.url_variable, url)
    key_env = config.api_key_env or provider.key_variable
    found = {"base_url": url or provider.url, "api": provider.api, "api_key_env": key_env}
    return config.model_copy(update=found)


def _with_its_key(
    section: str, config: ModelConfig, host: Provider, environ: Mapping[str, str]
) -> ModelConfig:
    if not config.base_url.startswith(host.url):
        return config
    if host.url_in(environ).rstrip("/") not in ("", host.url):
        raise InputError(
            f"{section} points at {host.name}, but {host.url_variable} points elsewhere, so "
            f"{host.key_variable} may not be {host.name}'s. "
            "Set base_url or api_key_env in that section."
        )
    return config.model_copy(update={"api_key_env": host.key_variable})


def _check_prices(section: str, config: ModelConfig) -> None:
    prices = (config.input_usd_per_mtok, config.output_usd_per_mtok)
    cache = (config.cached_input_usd_per_mtok, config.cache_write_usd_per_mtok)
    if None in prices and any(price is not None for price in (*prices, *cache)):
        raise InputError(
            f"{section} has half a price. Set both input_usd_per_mtok and output_usd_per_mtok, "
            "or no price at all."
        )


def _check_url(field: str, url: str) -> None:
    """The errors do not repeat the address, which may hold a password."""
    try:
        parts = urlsplit(url)
        is_valid = url.startswith(("http://", "https://")) and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid or " " in url or not url.isprintable():
        raise InputError(f"{field} is not a valid URL. Write it like http://127.0.0.1:8000/v1.")
    if "@" in parts.netloc:
        raise InputError(f"{field} holds a user or password. Pass a key through api_key_env.")
    if ending := re.search(r"/(chat/completions|responses|messages|models)/?$", parts.path):
        raise InputError(f"{field} ends in {ending[0]}. Remove that: Gavel adds it.")


def _check_key(section: str, config: ModelConfig, environ: Mapping[str, str]) -> None:
    if (variable := config.api_key_env) is None:
        return
    key = environ.get(variable, "").strip()
    if not key and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|\w{1,24}", variable):
        raise InputError(
            f"{section}.api_key_env must be the name of a variable that is set, not the key itself."
        )
    if not key:
        raise InputError(f"{section} takes its key from {variable}, which is not set. Set it.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a line break or a character no key has. Set it again.")
