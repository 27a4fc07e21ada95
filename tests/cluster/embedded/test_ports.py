"""Each project of a home keeps its ports."""

import socket

import pytest

from gavel.cluster.embedded.home import Home
from gavel.cluster.embedded.ports import ports_of
from gavel.cluster.nodes.listening import listen
from gavel.protocols.config.serving import ServerConfig


def ports(home, project="a", held=None, tell=pytest.fail, **settings):
    return ports_of(Home(home), project, ServerConfig(**settings), held, tell)


def test_projects_keep_their_own_ports_unless_the_config_names_one(tmp_path):
    (tmp_path / "ports.json").write_text("damaged")
    a, b = ports(tmp_path), ports(tmp_path, "b")
    assert len({*a, *b}) == 4
    assert ports(tmp_path, port=8400) == (8400, a[1])
    assert ports(tmp_path, metrics_port=9400) == (a[0], 9400)
    assert (ports(tmp_path, port=0), ports(tmp_path, "b")) == (a, b)


def test_neither_our_own_listener_nor_its_old_connections_move_a_port(tmp_path):
    first = ports(tmp_path)
    with socket.socket() as page:
        with listen("127.0.0.1", first[0]) as listener:
            page.connect(listener.getsockname())
            listener.accept()[0].close()
            assert ports(tmp_path, held=first[0]) == first
        assert ports(tmp_path) == first


@pytest.mark.parametrize("taken", [0, 1])
def test_a_port_that_is_taken_is_left_for_good_and_its_holder_is_not_called(tmp_path, taken):
    first, said = ports(tmp_path), []
    with listen("127.0.0.1", first[taken]) as stranger:
        moved = ports(tmp_path, tell=said.append)
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()
    assert moved[taken] != first[taken]
    assert moved[1 - taken] == first[1 - taken]
    (line,) = said
    assert f"port {moved[taken]}, because {first[taken]} is taken" in line
    assert ports(tmp_path) == moved
