import pytest

from support.endpoint import in_turn
from support.team import config_for, open_team


@pytest.fixture
def team(link, tmp_path, endpoint):
    """On a guided model, which gives these replies in turn or is this function."""

    def team(inputs, *replies):
        endpoint.handler = replies[0] if callable(replies[0]) else in_turn(*replies)
        return open_team(link, tmp_path, config_for(endpoint, guided=True), inputs)

    return team
