import pytest

from support.endpoint import Endpoint


@pytest.fixture
def endpoint():
    with Endpoint(lambda request: "Hello.") as endpoint:
        yield endpoint
