"""A market with only the specialists that a test needs, and a goal of one task."""

from contextlib import asynccontextmanager

import pytest

from gavel import Specialist
from gavel.protocols import limits
from support.endpoint import Endpoint
from support.market import market

BUILT_IN = ("planner", "researcher", "coder", "writer", "critic")


def worker(*tools, **fields):
    return Specialist(name="worker", skills=["work"], instructions="Work.", tools=tools, **fields)


def solo(skill="work", **fields):
    return {"strategy": "solo", "tasks": [{"id": "a", "skill": skill, "do": "Do it."}], **fields}


def asks_for(request, field):
    return field in (request.schema or {}).get("properties", {})


@pytest.fixture
def stage(link, tmp_path):
    """`async with stage(handler, "planner", my_specialist) as (gavel, endpoint)`."""

    @asynccontextmanager
    async def staged(handler, *cast, specialists=(), **config):
        own = [member for member in cast if not isinstance(member, str)]
        sections = {name: {"replicas": 0} for name in BUILT_IN if name not in cast}
        config = {"memory": {"embeddings": "none"}, **config}
        config["specialists"] = sections | dict(specialists)
        with Endpoint(handler) as endpoint:
            async with market(link, tmp_path, endpoint, *own, **config) as gavel:
                yield gavel, endpoint
            assert not endpoint.invalid

    return staged


@pytest.fixture
def quick_leases(monkeypatch):
    """Returns the lease period, in seconds."""
    monkeypatch.setattr(limits, "HEARTBEAT_SECONDS", 0.2)
    monkeypatch.setattr(limits, "LEASE_SECONDS", 0.7)
    return limits.LEASE_SECONDS
