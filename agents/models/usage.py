"""The tokens that a call used, as reported or as estimated."""

from typing import Any, NamedTuple

from gavel.agents.models.parsing import object_of


class Usage(NamedTuple):
    """Zero means that the endpoint did not say."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    """Endpoints differ on whether `input_tokens` includes these."""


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


def estimate_tokens(size_bytes: int, most_tokens: int) -> int:
    """About twice what English text takes."""
    return min(size_bytes // 2 + 1, most_tokens)


def _count(fields: dict[str, Any], name: str) -> int:
    value = fields.get(name)
    if isinstance(value, str) and value.isdecimal() and len(value) < 10:
        return int(value)
    return int(value) if isinstance(value, int | float) and 0 < value < 1e9 else 0
