import pytest

from support.nats import empty_streams, running_server


@pytest.fixture(scope="session")
def nats_server(tmp_path_factory):
    """Shared by all tests, so never stop it. Its address is `nats_server.access`."""
    with running_server(tmp_path_factory.mktemp("nats")) as server:
        yield server


@pytest.fixture
async def link(nats_server):
    """A connection to empty streams. Their sequences go on from earlier tests'."""
    from gavel.cluster.connection import connect

    await empty_streams(nats_server.access)
    async with connect(nats_server.access, "test") as link:
        yield link
