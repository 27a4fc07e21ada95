"""How actors are put on a Ray: a private one of one node, or a cluster that others run."""

import re
import secrets
from contextlib import suppress
from importlib.metadata import requires
from pathlib import Path
from typing import Any

import ray

from gavel.cluster.nodes.jobs import Job, JobId
from gavel.cluster.ray.actors import NodeActor

_COORDINATOR = "@coordinator"
_ACTOR_NAME = re.compile(r"(?P<kind>[^/]+)/(?P<replica>\d+)/(?P<version>\w+)/(?P<archive>[^_]*)\w*")
INSTALL_SECONDS = 1200
QUEUE_SECONDS = 30

_RemoteNode: Any = ray.remote(max_restarts=-1, num_cpus=0)(NodeActor)


class Placement:
    """On a private Ray, actors ask only for GPUs and packages, and end with their supervisor."""

    can_grow = False
    """Whether an autoscaler may add a node for an actor that waits."""

    def patience_seconds(self, jobs: list[Job]) -> float | None:
        """After this long, an actor that has not come up is taken to be waiting for room."""
        asked = sum(job.settings.gpus for job in jobs if job.settings.gpus and self.hosts_for(job))
        is_short = asked and asked > sum(has.get("GPU", 0) for has in _nodes().values())
        return QUEUE_SECONDS if self.can_grow or is_short else None

    def create(self, job: Job, avoid: str | None = None) -> Any:
        options = _own_needs(job)
        if job.settings.packages and job.surroundings:
            # This Ray has a home of its own, but the user's says which index to install from.
            home = job.surroundings.environ.get("HOME")
            options["runtime_env"]["env_vars"] = {"HOME": home} if home else {}
        return _RemoteNode.options(**options).remote(job.as_text())

    def find(self) -> list[tuple[JobId, Any, str]]:
        """The actors that are there already, each with the name of its archive."""
        return []

    def needs(self, job: Job) -> dict[str, float]:
        """By the names that Ray has for them."""
        return {"GPU": job.settings.gpus} if job.settings.gpus else {}

    def hosts_for(self, job: Job) -> set[str]:
        """The nodes that are large enough for the job, full or not."""
        needs = self.needs(job).items()
        return {id for id, has in _nodes().items() if all(has.get(n, 0) >= v for n, v in needs)}

    def why_waiting(self, job: Job) -> str:
        """Of an actor for which Ray has found no place."""
        needs = ", ".join(f"{name} = {amount:.12g}" for name, amount in self.needs(job).items())
        if not self.hosts_for(job):
            return f"no node of Ray has {needs}. Add one that does, or ask for less."
        why = f"no node of Ray has {needs} free" if needs else "Ray has not started it"
        return (
            f"{why}, or its packages are being installed." if job.settings.packages else f"{why}."
        )


class ClusterPlacement(Placement):
    """Actors outlive their supervisor, and the next one knows their jobs by their names."""

    can_grow = True

    def create(self, job: Job, avoid: str | None = None) -> Any:
        kind, replica, version = job.id
        own = f"{archive_of(job)}_{secrets.token_hex(4)}"
        options = _own_needs(job) | {
            # The random part lets an actor start while another with its job still drains.
            "name": f"{kind or _COORDINATOR}/{replica}/{version}/{own}",
            "lifetime": "detached",
            "num_cpus": job.settings.cpus,
            "memory": job.settings.memory_mb * 2**20 or None,
            "resources": job.settings.resources,
            # Node affinity would hide a waiting actor from the autoscaler.
            "scheduling_strategy": "SPREAD",
        }
        if avoid:
            options["label_selector"] = {"ray.io/node-id": f"!{avoid}"}
            options["fallback_strategy"] = [{"label_selector": {}}]
        return _RemoteNode.options(**options).remote(job.as_text())

    def find(self) -> list[tuple[JobId, Any, str]]:
        found = []
        for name in ray.util.list_named_actors():
            if parts := _ACTOR_NAME.fullmatch(name):
                kind = None if parts["kind"] == _COORDINATOR else parts["kind"]
                id = JobId(kind, int(parts["replica"]), parts["version"])
                # It may have ended since it was listed.
                with suppress(ValueError):
                    found.append((id, ray.get_actor(name), parts["archive"]))
        return found

    def needs(self, job: Job) -> dict[str, float]:
        settings = job.settings
        memory = {"memory": settings.memory_mb * 2**20} if settings.memory_mb else {}
        return settings.resources | super().needs(job) | {"CPU": settings.cpus} | memory


def archive_of(job: Job | None) -> str:
    return Path(job.bundle.archive).name if job and job.bundle else ""


def _nodes() -> dict[str, dict[str, float]]:
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}


def _own_needs(job: Job) -> dict[str, Any]:
    options: dict[str, Any] = {"num_gpus": job.settings.gpus}
    if job.settings.packages:
        # These are installed already. Naming them keeps pip from choosing versions that break them.
        gavels = [line for line in requires("gavel-agents") or () if "extra ==" not in line]
        options["runtime_env"] = {
            "pip": {
                "packages": [*job.settings.packages, *gavels],
                "pip_install_options": ["--disable-pip-version-check", "--no-input", "--quiet"],
            },
            "config": {"setup_timeout_seconds": INSTALL_SECONDS},
        }
    return options
