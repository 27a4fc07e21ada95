"""What a supervisor asks of its actors, and what they answer. Nothing here needs Ray."""

from typing import NamedTuple

from pydantic import Field

from gavel.protocols.codec import Wire
from gavel.protocols.config.specialists import SpecialistConfig
from gavel.protocols.deployment import Deployment


class Surroundings(Wire):
    """Those of the user's command, in which its plugins and keys are found."""

    environ: dict[str, str] = Field(repr=False)
    cwd: str
    path: tuple[str, ...]


class Crew(Wire):
    """Everything that a supervisor keeps running."""

    deployment: Deployment
    fingerprint: str
    """Changes with what the deployment does not show: keys, and the contents of plugins."""
    standby: bool = False
    surroundings: Surroundings | None = None
    """Without them, actors keep those of their Ray node."""


class Job(NamedTuple):
    """One actor's part in a crew. An actor is replaced when its job changes."""

    specialist: str | None
    """None for a coordinator."""
    replica: int
    deployment: Deployment
    fingerprint: str
    surroundings: Surroundings | None

    @property
    def role(self) -> str:
        return "coordinator" if self.specialist is None else "agent"

    @property
    def label(self) -> str:
        return f"{self.specialist or self.role}-{self.replica}"


class Status(NamedTuple):
    name: str
    pid: int
    ready: bool
    draining: bool
    drained: bool
    responsive: bool
    failure: str | None


class Process(NamedTuple):
    role: str
    """keeper, nats, model, supervisor, ray, coordinator or agent."""
    name: str
    pid: int


def jobs_of(crew: Crew) -> list[Job]:
    deployment = crew.deployment
    jobs = []
    # Only coordinators read `since`, so a new value need not replace the agents.
    for_agents = deployment.model_copy(update={"since": 0})
    for name in deployment.specialists:
        replicas = deployment.config.specialists.get(name, SpecialistConfig()).replicas
        jobs += [
            Job(name, replica, for_agents, crew.fingerprint, crew.surroundings)
            for replica in range(replicas)
        ]
    # Last, because a coordinator waits only briefly for its agents before it plans.
    return jobs + [
        Job(None, replica, deployment, crew.fingerprint, crew.surroundings)
        for replica in range(2 if crew.standby else 1)
    ]
