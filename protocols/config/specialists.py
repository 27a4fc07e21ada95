"""The `[specialists.NAME]` section."""

from pydantic import Field

from gavel.protocols.codec import Written
from gavel.protocols.goal import Name, Text


class SpecialistConfig(Written):
    replicas: int = Field(default=1, ge=0, le=1000)
    max_replicas: int | None = Field(default=None, ge=1, le=1000)
    slots: int = Field(default=32, ge=1, le=10_000)
    max_steps: int = Field(default=20, ge=1, le=1000)
    models: tuple[Name, ...] | None = Field(default=None, min_length=1)
    approve: tuple[Name, ...] = ()
    capability: float = Field(default=1.0, ge=0, le=1)
    """How well it says it suits its skills."""
    skills: tuple[Name, ...] | None = Field(default=None, min_length=1)
    instructions: Text | None = None
    tools: tuple[Name, ...] | None = None
    """Built-in tools and plugins' tools, by name."""
    mcp: tuple[Name, ...] = ()
    """The MCP servers whose tools it gets."""
