"""The `[models.NAME]` section."""

from typing import Literal

from pydantic import Field

from gavel.protocols.codec import Written
from gavel.protocols.cost import Price

OPENAI_URL = "https://api.openai.com/v1"


class ModelConfig(Written):
    base_url: str = OPENAI_URL
    model: str = Field(min_length=1)
    api_key_env: str | None = None
    input_usd_per_mtok: float | None = Field(default=None, ge=0)
    output_usd_per_mtok: float | None = Field(default=None, ge=0)
    context_tokens: int | None = Field(default=None, ge=512, le=10**9)
    """None if nobody knows it. A large window is then assumed until the endpoint says otherwise."""
    max_output_tokens: int = Field(default=4096, ge=1, le=10**9)
    max_concurrency: int = Field(default=64, ge=1, le=10**9)
    tool_mode: Literal["native", "json", "auto"] = "auto"
    guided: bool = False
    """Whether the model is so small that code must lead it, one short call at a time."""
    api: Literal["auto", "chat", "responses"] = "auto"
    timeout_seconds: float = Field(default=300, gt=0)

    @property
    def price(self) -> Price | None:
        if self.input_usd_per_mtok is None or self.output_usd_per_mtok is None:
            return None
        return Price(self.input_usd_per_mtok, self.output_usd_per_mtok)
