"""The daemon with only NATS, which starts in a moment."""

import asyncio
import os
import socket
import stat
import sys
from contextlib import AsyncExitStack

import psutil
import pytest

from gavel.cluster.embedded import control
from gavel.cluster.embedded.home import Home
from gavel.cluster.embedded.stack import is_up, stop
from gavel.cluster.nats.connection import connect
from gavel.protocols import subjects
from gavel.protocols.errors import InputError, UnavailableError
from support.stack import attached, everything, pid_of, survivors
from support.waiting import until

HOLD_FOR_EVER = """
import asyncio, logging, pathlib, sys, structlog
from gavel.cluster.embedded.nats_binary import default_cache
from gavel.cluster.embedded.stack import attach

async def main():
    async with attach(pathlib.Path(sys.argv[1]), default_cache(), lambda line: None):
        print("ray" in sys.modules, structlog.is_configured(), logging.root.handlers, flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


async def test_commands_share_a_stack_that_ends_with_the_last(tmp_path):
    home = tmp_path / ("a long and spacious name é " * 6)
    async with AsyncExitStack() as first, AsyncExitStack() as second:
        a, b = await asyncio.gather(
            first.enter_async_context(attached(home)), second.enter_async_context(attached(home))
        )
        assert a.access == b.access
        assert not a.running
        assert stat.S_IMODE(home.stat().st_mode) == 0o700
        assert stat.S_IMODE((home / "keeper.json").stat().st_mode) == 0o600
        started = await everything(a)
        await first.aclose()
        assert survivors(started) == started
        assert is_up(home)
    assert survivors(started) == []
    assert not is_up(home)
    assert not await stop(home)


async def test_two_homes_run_side_by_side_and_stop_apart(tmp_path):
    async with attached(tmp_path / "a") as a, attached(tmp_path / "b") as b:
        assert a.access.servers != b.access.servers
        assert a.access.token != b.access.token
        started = await everything(a)
        assert await stop(tmp_path / "a")
        assert survivors(started) == []
        assert await a.is_lost_within(60)
        with pytest.raises(UnavailableError, match="was stopped"):
            await a.processes()
        assert await pid_of(b, "nats")


async def test_a_killed_command_leaves_nothing(tmp_path):
    command = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HOLD_FOR_EVER, tmp_path, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert await command.stdout.readline() == b"False False []\n"
        started = psutil.Process(command.pid).children(recursive=True)
    finally:
        command.kill()
        await command.wait()
    assert len(started) >= 3
    await until(lambda: not survivors(started))


@pytest.mark.parametrize("victim", ["daemon", "reaper"])
async def test_the_next_command_gets_a_new_daemon(tmp_path, victim):
    async with attached(tmp_path) as old:
        started = await everything(old)
        daemon = psutil.Process(await pid_of(old, "daemon"))
        (daemon if victim == "daemon" else daemon.parent()).kill()
        assert await old.is_lost_within(60)
        async with attached(tmp_path) as new:
            assert await pid_of(new, "daemon") != daemon.pid
            assert survivors(started) == []


async def test_nats_comes_back_at_its_address_with_its_records(tmp_path):
    async with attached(tmp_path) as stack, connect(stack.access, "test") as link:
        await link.journal.append(subjects.inbox("g"), b"kept", after=0)
        os.kill(await pid_of(stack, "nats"), 9)
        assert (await link.journal.last(subjects.inbox("g"))).body == b"kept"


async def test_the_daemon_answers_nobody_without_the_token(tmp_path):
    async with attached(tmp_path) as stack:
        port = Home(tmp_path).address().port
        line = await control.connect(port, "a stale token")
        line.send(control.Stop())
        with pytest.raises(ConnectionError):
            await line.receive()
        line.close()
        with socket.create_connection(("127.0.0.1", port)) as browser:
            browser.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert await pid_of(stack, "nats")


async def test_a_home_that_is_a_file_is_a_clear_error(tmp_path):
    (tmp_path / "home").write_text("")
    with pytest.raises(InputError, match="--home"):
        async with attached(tmp_path / "home"):
            pass
