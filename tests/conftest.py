import os

import pytest

from gavel.agents.models import providers
from gavel.cluster.nats.connection import connect
from support.checking import checked
from support.endpoint import Endpoint
from support.nats import empty_streams, running_server
from support.solo import quick_leases, stage

__all__ = ["checked", "quick_leases", "stage"]

# No test may reach a provider with a developer's own key.
for variable in providers.VARIABLES:
    os.environ.pop(variable, None)


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def nats_server(tmp_path_factory):
    """Shared by all tests, so never stop it. Its address is `nats_server.access`."""
    with running_server(tmp_path_factory.mktemp("nats")) as server:
        yield server


@pytest.fixture
async def link(nats_server):
    """A connection to empty streams. Their sequences go on from earlier tests'."""
    await empty_streams(nats_server.access)
    async with connect(nats_server.access, "test") as link:
        yield link
