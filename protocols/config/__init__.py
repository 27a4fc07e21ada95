"""gavel.toml."""

from pydantic import Field

from gavel.protocols.codec import Written
from gavel.protocols.config.limits import LimitsConfig
from gavel.protocols.config.market import MarketConfig
from gavel.protocols.config.mcp import McpConfig
from gavel.protocols.config.memory import MemoryConfig
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.config.serving import NatsConfig, ServerConfig, TracingConfig
from gavel.protocols.config.specialists import SpecialistConfig
from gavel.protocols.config.users import UserConfig, UserName
from gavel.protocols.config.web import WebConfig
from gavel.protocols.config.webhooks import WebhookConfig
from gavel.protocols.goal import Name


class Config(Written):
    plugins: tuple[str, ...] = ()
    """Importable modules, or files; once loaded, the files' paths are absolute."""
    models: dict[Name, ModelConfig] = Field(default_factory=dict)
    specialists: dict[Name, SpecialistConfig] = Field(default_factory=dict)
    mcp: dict[Name, McpConfig] = Field(default_factory=dict)
    market: MarketConfig = Field(default_factory=MarketConfig)
    memory: MemoryConfig = Field(default_factory=MemoryConfig)
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    web: WebConfig = Field(default_factory=WebConfig)
    nats: NatsConfig = Field(default_factory=NatsConfig)
    tracing: TracingConfig = Field(default_factory=TracingConfig)
    server: ServerConfig = Field(default_factory=ServerConfig)
    users: dict[UserName, UserConfig] = Field(default_factory=dict)
    limits: LimitsConfig = Field(default_factory=LimitsConfig)
    webhooks: dict[Name, WebhookConfig] = Field(default_factory=dict)

    @property
    def team_secrets(self) -> list[str]:
        """The variables that hold users' tokens and webhooks' secrets."""
        tokens = (user.token_env for user in self.users.values())
        return ["GAVEL_TOKEN", *tokens, *(hook.secret_env for hook in self.webhooks.values())]
