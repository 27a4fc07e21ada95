"""The `[models.NAME]` section."""

from typing import Literal

from pydantic import Field

from gavel.protocols.codec import Written


class ModelConfig(Written):
    base_url: str = "https://api.openai.com/v1"
    model: str
    api_key_env: str | None = None
    input_usd_per_mtok: float | None = Field(default=None, ge=0)
    output_usd_per_mtok: float | None = Field(default=None, ge=0)
    context_tokens: int = Field(default=128_000, ge=512)
    max_output_tokens: int = Field(default=4096, ge=1)
    max_concurrency: int = Field(default=64, ge=1)
    tool_mode: Literal["native", "json", "auto"] = "auto"
    timeout_seconds: float = Field(default=300, gt=0)
