"""What an endpoint accepts: a first guess from its address and the model's name."""

import re
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from gavel.agents.models.providers import GEMINI, OPENAI, maker_of, provider_at
from gavel.protocols.config.models import ApiName, ModelConfig

_REASONING_MODEL = re.compile(r"gpt-[5-9](?!.*search)|o\d|codex|computer-use")
_BILLS_CACHE_WRITES = re.compile(r"claude|gpt-(5\.[6-9]|[6-9])")
_THINKS_BY_BUDGET = re.compile(r"claude-(3|4|[a-z]+-4(?![-.][6-9]))|gemini-[12]")
_MISTRAL = re.compile(r"(mi[sx]|magis|devs|codes|minis|pix)tral", re.IGNORECASE)
_DEEPSEEK = re.compile(r"deepseek-(chat|reasoner|flash|pro|v\d)")


class Dialect(NamedTuple):
    """Each refusal changes one field, and nothing changes it back."""

    api: ApiName
    native_tools: bool
    cap_field: str
    temperature: bool
    schema_in_prompt: bool
    stream: bool
    opens_at_once: bool
    """Whether a stream begins before the model thinks. A gateway may hold its start back."""
    caching: Literal["", "key", "marks"]
    """How the prompt cache is asked for, if it is."""
    thinks_by_budget: bool
    """Whether an effort must be put as a number of tokens."""
    stand_in: Literal["", "reasoning_content", "signature"]
    """What a chat endpoint demands even of the messages that another model wrote."""
    user_after_tool: bool
    sees: bool
    stream_options: bool = True
    response_format: bool = True
    provider_fields: bool = True


def first_dialect(config: ModelConfig) -> Dialect:
    model, host = config.model, provider_at(config.base_url)
    reasons = host is OPENAI and _REASONING_MODEL.match(model) is not None
    api: ApiName = "responses" if reasons else "chat"
    if config.api != "auto":
        api = config.api
    elif host and host.api != "auto" and "/openai" not in urlsplit(config.base_url).path:
        api = host.api
    # OpenRouter names Claude so, and passes the marks on.
    marks = api == "anthropic" or (api == "chat" and model.lstrip("~").startswith("anthropic/"))
    is_deepseek = _DEEPSEEK.match(model) is not None
    is_gemini = maker_of(model) is GEMINI
    return Dialect(
        api=api,
        native_tools=config.tool_mode != "json",
        # Ollama ignores the newer name without a word, which would leave the output uncapped.
        cap_field="max_completion_tokens" if host is OPENAI else "max_tokens",
        temperature=not reasons and api != "anthropic",
        schema_in_prompt=api == "chat" and host is not None and host.api == "anthropic",
        stream=config.stream,
        opens_at_once=host is not None and api in ("anthropic", "responses"),
        caching="marks" if marks else "key" if OPENAI in (host, maker_of(model)) else "",
        thinks_by_budget=_THINKS_BY_BUDGET.search(model) is not None,
        stand_in="reasoning_content" if is_deepseek else "signature" if is_gemini else "",
        user_after_tool=_MISTRAL.search(model) is None,
        sees=config.pictures,
    )


def most_picture_tokens(model: str) -> int:
    """For a picture as `showing` scales it. A token for each patch of 16 pixels square is the
    dearest rule in use, but for one model that bills 2,833, and 5,667 for each of eight tiles."""
    return 48_200 if "gpt-4o-mini" in model else 6000


def bills_cache_writes(model: str) -> bool:
    return _BILLS_CACHE_WRITES.search(model) is not None
