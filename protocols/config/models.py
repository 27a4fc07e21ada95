"""The `[models.NAME]` section."""

from typing import Literal

from pydantic import Field

from gavel.protocols.codec import Written
from gavel.protocols.cost import Price

OPENAI_URL = "https://api.openai.com/v1"

ApiName = Literal["chat", "responses", "anthropic", "gemini"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class ModelConfig(Written):
    base_url: str = OPENAI_URL
    model: str = Field(min_length=1)
    api_key_env: str | None = None
    input_usd_per_mtok: float | None = Field(default=None, ge=0)
    output_usd_per_mtok: float | None = Field(default=None, ge=0)
    cached_input_usd_per_mtok: float | None = Field(default=None, ge=0)
    cache_write_usd_per_mtok: float | None = Field(default=None, ge=0)
    context_tokens: int | None = Field(default=None, ge=512, le=10**9)
    """None if nobody knows it. A large window is then assumed until the endpoint says otherwise."""
    max_output_tokens: int | None = Field(default=None, ge=1, le=10**9)
    """None for a usual cap that grows when a reply is cut off."""
    max_concurrency: int = Field(default=64, ge=1, le=10**9)
    tool_mode: Literal["native", "json", "auto"] = "auto"
    guided: bool = False
    """Whether the model is so small that code must lead it, one short call at a time."""
    pictures: bool = True
    """Whether it is sent pictures, for as long as its endpoint takes them."""
    api: Literal["auto", ApiName] = "auto"
    reasoning_effort: Effort | None = None
    stream: bool = True
    timeout_seconds: float | None = Field(default=None, gt=0)
    """The longest silence in a stream, or the whole of a call that is not streamed."""

    @property
    def stated_price(self) -> Price | None:
        """What the section itself sets. Without it, the model may still have a list price."""
        if self.input_usd_per_mtok is None or self.output_usd_per_mtok is None:
            return None
        return Price(self.input_usd_per_mtok, self.output_usd_per_mtok)
