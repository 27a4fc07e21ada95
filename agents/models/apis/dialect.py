"""What an endpoint accepts, and the shapes that both of its APIs translate from and to."""

import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from gavel.agents.models.parsing import TextCall, clean_json, object_of, parsed
from gavel.protocols.chat import Message, ToolCall, ToolSchema
from gavel.protocols.config.models import ModelConfig

_REASONING_MODEL = re.compile(r"gpt-[5-9](?!.*search)|o\d|codex|computer-use")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


class Dialect(NamedTuple):
    """Each refusal changes one field, and nothing changes it back."""

    responses_api: bool
    native_tools: bool
    cap_field: str
    temperature: bool
    schema_in_prompt: bool
    response_format: bool = True
    provider_fields: bool = True


class Outgoing(NamedTuple):
    """A request as it will be sent, after JSON mode has had its say."""

    model: str
    dialect: Dialect
    messages: tuple[Message, ...]
    tools: tuple[ToolSchema, ...]
    schema: dict[str, Any] | None
    max_output_tokens: int
    temperature: float | None
    author: str
    """Provider fields go back only if their `extra_for` is this."""

    def extra_of(self, message: Message) -> dict[str, Any]:
        if self.dialect.provider_fields and message.extra and message.extra_for == self.author:
            return object_of(parsed(message.extra))
        return {}


class Incoming(NamedTuple):
    text: str
    calls: list[TextCall]
    extra: dict[str, Any]
    cut_off: bool
    declined: str
    """Why the model or a content filter would not answer, if so."""


class Usage(NamedTuple):
    """Zero means that the endpoint did not say."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    """Endpoints differ on whether `input_tokens` includes these."""


def first_dialect(config: ModelConfig) -> Dialect:
    host = urlsplit(config.base_url).hostname or ""
    is_openai = host == "api.openai.com" or host.endswith(".api.openai.com")
    reasons = is_openai and _REASONING_MODEL.match(config.model) is not None
    return Dialect(
        responses_api=config.api == "responses" or (config.api == "auto" and reasons),
        native_tools=config.tool_mode != "json",
        # Ollama ignores the newer name without a word, which would leave the output uncapped.
        cap_field="max_completion_tokens" if is_openai else "max_tokens",
        temperature=not reasons,
        schema_in_prompt=host == "api.anthropic.com",
    )


def function_of(call: ToolCall) -> dict[str, str]:
    """A past call in a form that servers accept, however badly the model wrote it."""
    is_object = isinstance(parsed(call.arguments), dict)
    return {
        "name": _NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed",
        "arguments": clean_json(call.arguments) if is_object else "{}",
    }


def usage_of(body: dict[str, Any]) -> Usage:
    usage = object_of(body.get("usage"))
    details = object_of(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    read = _count(usage, "prompt_tokens") or _count(usage, "input_tokens")
    written = _count(usage, "completion_tokens") or _count(usage, "output_tokens")
    if read:
        # Gemini bills for thinking but counts it only in the total.
        written = max(written, _count(usage, "total_tokens") - read)
    cached = max(
        _count(details, "cached_tokens"),
        _count(usage, "cache_read_input_tokens") + _count(usage, "cache_creation_input_tokens"),
        _count(object_of(body.get("timings")), "cache_n"),
    )
    return Usage(read, written, cached)


def _count(fields: dict[str, Any], name: str) -> int:
    value = fields.get(name)
    if isinstance(value, str) and value.isdecimal() and len(value) < 10:
        return int(value)
    return int(value) if isinstance(value, int | float) and 0 < value < 1e9 else 0
