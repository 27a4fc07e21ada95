"""The `[tracing]` section."""

from pydantic import Field

from gavel.protocols.codec import Written
from gavel.protocols.config.mcp import Header, Variable
from gavel.protocols.config.web import WebAddress


class TracingConfig(Written):
    endpoint: WebAddress | None = None
    """An OTLP/HTTP collector, such as http://collector:4318. Without one nothing is traced."""
    headers_env: dict[Header, Variable] = Field(default_factory=dict)
    """Each header with the variable that holds its value."""
    service_name: str = Field(default="gavel", min_length=1)
    capture_content: bool = False
    """Whether spans hold prompts and replies."""
