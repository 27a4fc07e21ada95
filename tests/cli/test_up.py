"""`gavel up` from cold, again and again."""

import asyncio
import socket

import httpx2
import psutil
import pytest

from support.cli import Gavel
from support.stack import attached, pid_of

pytestmark = pytest.mark.deploy

CONFIG = '[models.m]\nbase_url = "http://127.0.0.1:1/v1"\nmodel = "never-called"\n' + "".join(
    f"[specialists.{name}]\nreplicas = 0\n" for name in ("researcher", "coder", "critic")
)


@pytest.fixture
def gavel(tmp_path):
    gavel = Gavel(tmp_path)
    gavel.write("gavel.toml", CONFIG)
    yield gavel
    gavel("down")


async def kill_daemon(home):
    async with attached(home, project="..") as stack:
        psutil.Process(await pid_of(stack, "daemon")).kill()
        assert await stack.is_lost_within(60)


def test_the_links_outlast_every_restart_until_the_port_is_taken(gavel):
    first = gavel("up", "--json").json
    url = httpx2.URL(first["url"])
    with socket.create_connection((url.host, url.port)):
        gavel("down")
        assert gavel("up", "--json").json == first
    gavel.write("gavel.toml", f"{CONFIG}[server]\nmax_queued_goals = 5\n")
    assert gavel("up", "--json").json == first
    asyncio.run(kill_daemon(gavel.home))
    assert gavel("up", "--json").json == first
    assert gavel("status", "--url", first["link"]).code == 0

    gavel("down")
    with socket.create_server((url.host, url.port)):
        moved = gavel("up", "--json")
    assert f"because {url.port} is taken" in moved.err
    assert moved.json["url"] != first["url"]
    assert gavel("status", "--url", moved.json["link"]).code == 0
