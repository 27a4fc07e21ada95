"""How actors are put on a Ray: a private one of one node, or a cluster that others run."""

import re
import secrets
from contextlib import suppress
from typing import Any

import ray

from gavel.cluster.nodes.jobs import Job, JobId
from gavel.cluster.ray.actors import NodeActor

_COORDINATOR = "@coordinator"
_ACTOR_NAME = re.compile(r"(?P<kind>[^/]+)/(?P<replica>\d+)/(?P<version>\w+)/\w+")

_RemoteNode: Any = ray.remote(max_restarts=-1, num_cpus=0)(NodeActor)


class Placement:
    """On a private Ray, actors ask for nothing and end with their supervisor."""

    patience_seconds: float | None = None
    """After this long, an actor that has not come up is taken to be waiting for room."""

    def create(self, job: Job, avoid: str | None = None) -> Any:
        return _RemoteNode.remote(job.as_text())

    def find(self) -> list[tuple[JobId, Any]]:
        """The actors that are there already."""
        return []

    def hosts_for(self, job: Job) -> set[str]:
        """The nodes that are large enough for the job, full or not."""
        return set()


class ClusterPlacement(Placement):
    """Actors outlive their supervisor, and the next one knows their jobs by their names."""

    patience_seconds = 30.0

    def create(self, job: Job, avoid: str | None = None) -> Any:
        kind, replica, version = job.id
        options: dict[str, Any] = {
            # The random part lets an actor start while another with its job still drains.
            "name": f"{kind or _COORDINATOR}/{replica}/{version}/{secrets.token_hex(4)}",
            "lifetime": "detached",
            "num_cpus": job.cpus,
            "memory": job.memory_mb * 2**20 or None,
            # Node affinity would hide a waiting actor from the autoscaler.
            "scheduling_strategy": "SPREAD",
        }
        if avoid:
            options["label_selector"] = {"ray.io/node-id": f"!{avoid}"}
            options["fallback_strategy"] = [{"label_selector": {}}]
        return _RemoteNode.options(**options).remote(job.as_text())

    def find(self) -> list[tuple[JobId, Any]]:
        found = []
        for name in ray.util.list_named_actors():
            if parts := _ACTOR_NAME.fullmatch(name):
                kind = None if parts["kind"] == _COORDINATOR else parts["kind"]
                id = JobId(kind, int(parts["replica"]), parts["version"])
                # It may have ended since it was listed.
                with suppress(ValueError):
                    found.append((id, ray.get_actor(name)))
        return found

    def hosts_for(self, job: Job) -> set[str]:
        return {
            node["NodeID"]
            for node in ray.nodes()  # type: ignore[no-untyped-call]
            if node["Alive"]
            and node["Resources"].get("CPU", 0) >= job.cpus
            and node["Resources"].get("memory", 0) >= job.memory_mb * 2**20
        }
