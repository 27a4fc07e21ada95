"""Which models a run uses, from gavel.toml, `--model` and the environment."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from gavel.agents.models.connection import Connection, NoAnswerError
from gavel.agents.models.endpoint import quote
from gavel.agents.models.parsing import object_of, objects_of, parsed
from gavel.agents.models.prices import context_tokens_of, price_of
from gavel.agents.models.refusals import fix_for_denial, refusal_in
from gavel.protocols.config.models import OPENAI_URL, ModelConfig
from gavel.protocols.errors import InputError

DEFAULT_PAIR = {"cheap": "gpt-6-luna", "strong": "gpt-6.2-sol"}
_PROBE_SECONDS = 10.0


def resolve_models(
    configured: Mapping[str, ModelConfig], model_flag: str | None, environ: Mapping[str, str]
) -> dict[str, ModelConfig]:
    """The models to use, checked, with known prices and windows. Empty means the local model."""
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
    base_url = environ.get("OPENAI_BASE_URL", "").strip()
    key_env = "OPENAI_API_KEY" if environ.get("OPENAI_API_KEY", "").strip() else None
    if base_url:
        _check_url("OPENAI_BASE_URL", base_url)
        if not model:
            raise InputError(
                "OPENAI_BASE_URL is set, but no model is named. Pass --model or set GAVEL_MODEL."
            )
    elif model and not key_env:
        raise InputError(
            f"Model {model!r} has no endpoint. Set OPENAI_API_KEY to use OpenAI, or "
            "OPENAI_BASE_URL to use another server; name no model to use the local one."
        )
    models = {model: model} if model else DEFAULT_PAIR if key_env else {}
    return {
        name: ModelConfig(base_url=base_url or OPENAI_URL, model=served, api_key_env=key_env)
        for name, served in models.items()
    }


def _completed(name: str, config: ModelConfig, environ: Mapping[str, str]) -> ModelConfig:
    section = f"models.{name}"
    _check_url(f"{section}.base_url", config.base_url)
    if (config.input_usd_per_mtok is None) != (config.output_usd_per_mtok is None):
        raise InputError(
            f"{section} has half a price. Set both input_usd_per_mtok and output_usd_per_mtok, "
            "or neither."
        )
    if config.api_key_env is None and config.base_url.rstrip("/") == OPENAI_URL:
        if environ.get("OPENAI_BASE_URL", "").strip().rstrip("/") not in ("", OPENAI_URL):
            raise InputError(
                f"{section} points at OpenAI, but OPENAI_BASE_URL points elsewhere, so "
                "OPENAI_API_KEY may not be OpenAI's. Set base_url or api_key_env in that section."
            )
        config = config.model_copy(update={"api_key_env": "OPENAI_API_KEY"})
    _check_key(section, config, environ)
    price = price_of(config)
    known = {"context_tokens": context_tokens_of(config), **(price._asdict() if price else {})}
    return config.model_copy(update=known)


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
    if ending := re.search(r"/(chat/completions|responses)/?$", parts.path):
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


async def probe(config: ModelConfig, environ: Mapping[str, str]) -> str | None:
    """What is wrong with this endpoint, if anything, judged by its free list of models."""
    seconds = min(config.timeout_seconds, _PROBE_SECONDS)
    connection = Connection(config.base_url, config.api_key_env, seconds, environ)
    address, key = config.base_url.partition("?")[0], connection.key
    try:
        answer = await connection.request("models")
    except NoAnswerError as error:
        return f"{address} {quote(str(error), key)}. Check base_url, and that the server is up."
    finally:
        await connection.close()
    text = answer.body.decode(errors="replace")
    body = parsed(text)
    if refusal := refusal_in(answer.status, body, text):
        said = f"{address}/models answered HTTP {answer.status}: {quote(refusal.message, key)}."
        return f"{said} {fix_for_denial(refusal, config) or ''}".rstrip()
    if body is None:
        return f"{address}/models did not answer with JSON. Check base_url."
    listed = objects_of(object_of(body).get("data", body))
    names = [str(model.get("id")) for model in listed]
    # llama.cpp serves its one model under any name. Gemini adds a prefix, and Ollama a tag.
    takes_any_name = len(listed) == 1 and listed[0].get("owned_by") == "llamacpp"
    spellings = {config.model, f"models/{config.model}", f"{config.model}:latest"}
    if not names or takes_any_name or spellings.intersection(names):
        return None
    return f"{address} does not list {config.model!r}. It lists {quote(', '.join(names), key)}."
