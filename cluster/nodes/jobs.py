"""What a supervisor asks of its actors, and what they answer. Nothing here needs Ray."""

import json
from hashlib import sha256
from typing import NamedTuple

from pydantic import Field

from gavel.protocols.codec import Wire
from gavel.protocols.config.specialists import SpecialistConfig
from gavel.protocols.deployment import Deployment

_NOT_FOR_AGENTS = ("server", "users", "limits")


class Surroundings(Wire):
    """Those of the user's command, in which its plugins and keys are found."""

    environ: dict[str, str] = Field(repr=False)
    cwd: str
    path: tuple[str, ...]


class PluginBundle(Wire):
    """What a node that shares no folder or environment with `gavel serve` needs from it."""

    archive: str
    """Its path on serve's machine. The file's name is the hash of its contents."""
    folders: tuple[str, ...]
    """The plugins' folders, by their paths on serve's machine, in the archive's order."""
    cwd: str
    environ: dict[str, str] = Field(repr=False)


class ClusterSpec(Wire):
    """Everything that a supervisor keeps running."""

    deployment: Deployment
    fingerprint: str
    """Changes with what the deployment does not show: keys, and the contents of plugins."""
    standby: bool = False
    surroundings: Surroundings | None = None
    """Without them, actors keep those of their Ray node."""
    bundle: PluginBundle | None = None
    """With it, each node also uses its own home and cache."""

    def settings(self, specialist: str) -> SpecialistConfig:
        return self.deployment.config.specialists.get(specialist) or SpecialistConfig()

    def sizes(self) -> dict[str | None, tuple[int, int]]:
        """The fewest and the most actors of each specialist, and under None, of coordinators."""
        sizes: dict[str | None, tuple[int, int]] = {}
        for name in self.deployment.specialists:
            settings = self.settings(name)
            sizes[name] = (settings.replicas, settings.max_replicas or settings.replicas)
        # Last, because a coordinator waits only briefly for its agents before it plans.
        return sizes | {None: (2, 2) if self.standby else (1, 1)}

    def jobs(self) -> list["Job"]:
        """With every specialist at its fewest."""
        sizes = self.sizes().items()
        return [self.job(name, replica) for name, (fewest, _) in sizes for replica in range(fewest)]

    def job(self, specialist: str | None, replica: int) -> "Job":
        settings = self.settings(specialist) if specialist else SpecialistConfig()
        return Job(
            id=JobId(specialist, replica, self._version(specialist)),
            deployment=self.deployment,
            surroundings=self.surroundings,
            bundle=self.bundle,
            cpus=settings.cpus,
            memory_mb=settings.memory_mb,
        )

    def _version(self, specialist: str | None) -> str:
        """The same in every process. An agent's leaves out what concerns only the others."""
        facts = self.deployment.model_dump(mode="json", exclude={"home", "cache"})
        if specialist is not None:
            own = self.settings(specialist).model_dump(exclude={"replicas", "max_replicas"})
            # Only coordinators read `since`, so a new value need not replace the agents.
            facts |= {"since": 0, "specialists": ()}
            facts["config"] |= dict.fromkeys(_NOT_FOR_AGENTS) | {"specialists": own}
        around = self.surroundings and self.surroundings.model_dump()
        return sha256(json.dumps([facts, self.fingerprint, around]).encode()).hexdigest()[:16]


class JobId(NamedTuple):
    """An actor is replaced when this changes."""

    specialist: str | None
    """None for a coordinator."""
    replica: int
    version: str

    @property
    def role(self) -> str:
        return "coordinator" if self.specialist is None else "agent"

    @property
    def label(self) -> str:
        return f"{self.specialist or self.role}-{self.replica}"

    @property
    def stem(self) -> str:
        """How the name of its node starts, which is otherwise new after each restart."""
        return f"{self.label}-{self.version[:4]}"


class Job(Wire):
    """One actor's part in a cluster spec."""

    id: JobId
    deployment: Deployment
    surroundings: Surroundings | None
    bundle: PluginBundle | None
    cpus: float
    memory_mb: int

    def as_text(self) -> str:
        """Not pickled, so that during an upgrade a node of another version can still read it."""
        return json.dumps(self.model_dump(exclude_unset=True))


class Status(NamedTuple):
    name: str
    pid: int
    ready: bool
    draining: bool
    drained: bool
    responsive: bool
    failure: str | None
    host: str
    """The id of its Ray node."""


class Process(NamedTuple):
    role: str
    """daemon, nats, api, model, supervisor, ray, coordinator or agent."""
    name: str
    pid: int
