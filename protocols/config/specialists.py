"""The `[specialists.NAME]` section."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gavel.protocols.codec import Written
from gavel.protocols.config.users import Party
from gavel.protocols.goal import Name, Text

DEFAULT_CPUS = 0.1
_RAYS_OWN = {"CPU": "cpus", "GPU": "gpus", "memory": "memory_mb"}
_NOT_FOR_ACTORS = ("object_store_memory", "bundle")


def _requirement(text: str) -> str:
    """Each becomes a line of a requirements file, where anything else would be an option."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return str(Requirement(text.strip()))
    except InvalidRequirement:
        raise ValueError(
            'write one package, as in "psycopg[binary]>=3" or "name @ https://host/name.whl"'
        ) from None


def _share(amount: float) -> float:
    if 0 < amount < 0.001 or (amount > 1 and amount % 1):
        raise ValueError("must be a share from 0.001 to 1, or a whole number")
    return amount


class SpecialistConfig(Written):
    replicas: int = Field(default=1, ge=0, le=1000)
    max_replicas: int | None = Field(default=None, ge=1, le=1000)
    """With this, waiting work adds agents, and they leave again when it is gone."""
    cpus: float = Field(default=DEFAULT_CPUS, ge=0.001, le=1024)
    """What each agent asks of a Ray cluster under `gavel serve`, as is `memory_mb`."""
    memory_mb: int = Field(default=0, ge=0, le=2**24)
    gpus: Annotated[float, Field(ge=0, le=1024), AfterValidator(_share)] = 0
    resources: dict[Name, Annotated[float, Field(gt=0, le=1e9), AfterValidator(_share)]] = {}
    """Ray's custom resources, which only some nodes have."""
    packages: tuple[Annotated[str, AfterValidator(_requirement)], ...] = ()
    """What Ray installs for its agents, on top of Gavel's own environment."""
    slots: int = Field(default=32, ge=1, le=10_000)
    max_steps: int = Field(default=100, ge=1, le=1000)
    models: tuple[Name, ...] | None = Field(default=None, min_length=1)
    approve: tuple[Name, ...] = ()
    capability: float = Field(default=1.0, ge=0, le=1)
    """How well it says it suits its skills."""
    skills: tuple[Name, ...] | None = Field(default=None, min_length=1)
    instructions: Text | None = None
    tools: tuple[Name, ...] | None = None
    """Built-in tools and plugins' tools, by name."""
    delegates: tuple[Name, ...] | None = None
    mcp: tuple[Name, ...] = ()
    """The MCP servers whose tools it gets."""
    users: tuple[Party, ...] | None = Field(default=None, min_length=1)
    """The users and groups that may give it work; by default everyone."""
    approvers: tuple[Party, ...] | None = Field(default=None, min_length=1)
    """Those who answer its questions; by default the goal's owner."""
    approval_minutes: float | None = Field(default=None, gt=0, le=1e6)
    """After this long, the answer to its question is no."""

    @property
    def has_own_needs(self) -> bool:
        return bool(self.packages or self.gpus or self.resources)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.max_replicas is not None and self.max_replicas < self.replicas:
            raise ValueError("max_replicas must not be less than replicas")
        if self.cpus > 1 and self.cpus % 1:
            raise ValueError("cpus above 1 must be a whole number")
        for name in self.resources:
            if name in _RAYS_OWN or name in _NOT_FOR_ACTORS:
                fix = f"use {_RAYS_OWN[name]}" if name in _RAYS_OWN else "choose another name"
                raise ValueError(f"resources: {name} is one of Ray's own; {fix}")
        return self
