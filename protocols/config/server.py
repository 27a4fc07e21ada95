"""The `[server]` section."""

from pydantic import Field

from gavel.protocols.codec import Written


class ServerConfig(Written):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8400, ge=0, le=65535)
    metrics_port: int = Field(default=9400, ge=0, le=65535)
    max_body_mb: float = Field(default=256, gt=0, le=2048)
    """Of one request, uploaded files included."""
    max_queued_goals: int = Field(default=1000, ge=1)
    """Of one user's goals, those that run or wait to. Paused ones do not count."""
    expire_days: float | None = Field(default=None, gt=0)
    """How long `gavel serve` keeps a finished goal; by default for ever."""
