import pytest

from gavel.agents.models.endpoint import EndpointModel
from gavel.protocols.config.models import ModelConfig
from support.endpoint import Endpoint, in_turn


@pytest.fixture
def endpoint():
    with Endpoint() as served:
        yield served
    assert served.invalid == []


@pytest.fixture
async def serve(endpoint):
    """Opens a model, at $1 and $2 a million tokens, whose endpoint gives these replies in turn."""
    opened = []

    def open_with(*replies, name="cheap", environ=None, **settings):
        if replies:
            endpoint.handler = in_turn(*replies)
        usual = {"base_url": endpoint.url, "input_usd_per_mtok": 1, "output_usd_per_mtok": 2}
        config = ModelConfig(**({"model": "fake"} | usual | settings))
        opened.append(EndpointModel(name, config, environ or {}))
        return opened[-1]

    yield open_with
    for model in opened:
        await model.close()
