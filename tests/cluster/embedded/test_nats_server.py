import socket
import subprocess
import sys

import psutil
import pytest

from gavel.cluster.embedded.nats_server import NatsServer
from gavel.protocols.errors import UnavailableError
from support.nats import nats_binary, running_server
from support.waiting import until

PARENT = """
import pathlib, sys, threading
from gavel.cluster.embedded.nats_server import NatsServer
server = NatsServer(*map(pathlib.Path, sys.argv[1:]))
starter = threading.Thread(target=server.start)
starter.start()
starter.join()
print(server.pid, flush=True)
sys.stdin.read()
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_it_is_private_and_keeps_its_address_over_a_restart(tmp_path):
    with running_server(tmp_path / 'a "$odd" földer') as server:
        access, process = server.access, psutil.Process(server.pid)
        assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
        assert access.token not in " ".join(process.cmdline())
        [holder] = [
            path for path in tmp_path.glob("*/nats.*") if access.token.encode() in path.read_bytes()
        ]
        assert holder.stat().st_mode & 0o777 == 0o600
        server.stop()
        assert server.pid is None
        assert server.start() == access


async def test_it_outlives_the_starting_thread_but_not_a_killed_parent(tmp_path):
    command = [sys.executable, "-c", PARENT, nats_binary(), tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        server = psutil.Process(int(parent.stdout.readline()))
        children = psutil.Process(parent.pid).children()
        assert server in children
        assert is_alive(server)
        parent.kill()
    await until(lambda: not any(map(is_alive, children)))


def test_a_folder_or_a_port_in_use_is_named(tmp_path):
    with running_server(tmp_path / "a"), pytest.raises(UnavailableError, match="Another"):
        NatsServer(nats_binary(), tmp_path / "a").start()
    with socket.socket() as taken, pytest.raises(UnavailableError, match="already in use"):
        taken.bind(("127.0.0.1", 0))
        NatsServer(nats_binary(), tmp_path / "b", port=taken.getsockname()[1]).start()
