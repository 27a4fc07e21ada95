"""What a supervisor asks of its actors, and what they answer. Nothing here needs Ray."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from pydantic import Field

from gavel.protocols.codec import Codec, Wire
from gavel.protocols.config import Config
from gavel.protocols.config.specialists import SpecialistConfig
from gavel.protocols.deployment import Code, Deployment

_NOT_FOR_AGENTS = ("plugins", "server", "users", "limits", "webhooks")
_NOT_FOR_ITS_AGENTS = {"replicas", "max_replicas", "users", "approvers", "approval_minutes"}

_Absent = list[tuple[str, tuple[str, ...], str]]
ABSENT: Codec[_Absent] = Codec(_Absent)
"""The specialists that cannot be started: each one's name and skills, and the reason."""


def coordinator_keys(config: Config, environ: Mapping[str, str]) -> dict[str, str]:
    names = (webhook.secret_env for webhook in config.webhooks.values())
    return {name: environ[name] for name in names if name in environ}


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
    """Changes with what all actors depend on and the deployment does not show, such as keys."""
    coordinator_keys: dict[str, str] = Field(default={}, repr=False)
    """The variables that only coordinators need."""
    standby: bool = False
    surroundings: Surroundings | None = None
    """Without them, actors keep those of their Ray node."""
    bundle: PluginBundle | None = None
    """With it, each node also uses its own home and cache."""

    def settings(self, specialist: str) -> SpecialistConfig:
        return self.deployment.config.specialists.get(specialist) or SpecialistConfig()

    def code(self, specialist: str) -> Code:
        return self.deployment.code.get(specialist) or Code()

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
            settings=settings,
            keys={} if specialist else self.coordinator_keys,
            fails_alone=specialist is not None
            and (self.code(specialist).plugins != () or settings.has_own_needs),
        )

    def _version(self, specialist: str | None) -> str:
        """The same in every process. It leaves out what concerns only the others."""
        facts = self.deployment.model_dump(mode="json", exclude={"home", "cache", "code"})
        if specialist is None:
            facts["keys"] = self.coordinator_keys
        else:
            own = self.settings(specialist).model_dump(exclude=_NOT_FOR_ITS_AGENTS)
            code = self.code(specialist).model_dump()
            facts |= dict.fromkeys(("since", "specialists", "project")) | {"code": code}
            facts["config"] |= dict.fromkeys(_NOT_FOR_AGENTS) | {"specialists": own}
        if around := self.surroundings:
            # A change to any other variable that matters has Ray itself started anew.
            keys = (model.api_key_env or "" for model in self.deployment.config.models.values())
            path = list(dict.fromkeys(around.path))
            facts["around"] = [around.cwd, path, list(map(around.environ.get, keys))]
        return sha256(json.dumps([facts, self.fingerprint]).encode()).hexdigest()[:16]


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
    def who(self) -> str:
        return f"specialist {self.specialist}" if self.specialist else "coordinator"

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
    settings: SpecialistConfig
    """What it asks of Ray."""
    keys: dict[str, str] = Field(repr=False)
    fails_alone: bool
    """Whether it has code or needs of the user's own, so that the rest runs if it cannot start."""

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
