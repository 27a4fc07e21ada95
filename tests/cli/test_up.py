"""`gavel up` from cold, again and again."""

import asyncio
import signal
import socket

import httpx2
import psutil
import pytest

from support.cli import Gavel
from support.stack import attached, pid_of, survivors

pytestmark = pytest.mark.deploy

CONFIG = '[models.m]\nbase_url = "http://127.0.0.1:1/v1"\nmodel = "never-called"\n' + "".join(
    f"[specialists.{name}]\nreplicas = 0\n" for name in ("researcher", "coder", "critic")
)
SLOW_IN_THE_API = """
import os, pathlib, sys, time
from gavel import Specialist

hold = pathlib.Path("hold")
if "gavel.web.process" in sys.orig_argv and hold.exists():
    if hold.read_text() == "crash":
        os._exit(7)
    hold.write_text(str(os.getpid()))
    time.sleep(600)
slow = Specialist(name="slow", skills=["slow"], instructions="Wait.")
"""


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


def test_a_slow_start_says_what_it_waits_for_and_ctrl_c_ends_only_that(gavel, tmp_path):
    other = Gavel(tmp_path / "other", GAVEL_HOME=str(gavel.home))
    other.write("gavel.toml", f'plugins = ["slow.py"]\n{CONFIG}')
    other.write("slow.py", SLOW_IN_THE_API)
    hold = other.write("hold", "")
    link = gavel("up", "--json").json["link"]

    with other.start("up") as starting:
        try:
            assert any("waiting for the API to load its plugins" in s for s in starting.stderr)
            api = psutil.Process(int(hold.read_text()))
        finally:
            starting.send_signal(signal.SIGINT)
    assert (starting.returncode, survivors([api])) == (130, [])
    assert gavel("status", "--url", link).code == 0

    hold.write_text("crash")
    crashed = other("up")
    assert (crashed.code, "The API did not start (status 7)" in crashed.err) == (1, True)
    hold.unlink()
    assert other("up").code == 0
