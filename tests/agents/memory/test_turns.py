import asyncio
import sys

import pytest

from gavel.agents.memory import turns
from gavel.agents.memory.turns import turn

HOLDER = """
import asyncio, pathlib, sys
from gavel.agents.memory.turns import turn

async def hold():
    async with turn(pathlib.Path(sys.argv[1]), "work"):
        print(flush=True)
        sys.stdin.read()

asyncio.run(hold())
"""


@pytest.fixture(autouse=True)
def endless_patience(monkeypatch):
    monkeypatch.setattr(turns, "_PATIENCE_SECONDS", 3600)


async def take(folder, entered=None):
    async with turn(folder, "work"):
        if entered:
            entered.set()
            await asyncio.Future()


async def is_kept_waiting(task):
    return not (await asyncio.wait([task], timeout=0.2))[0]


async def test_a_cancelled_holder_or_waiter_leaves_the_turn_free(tmp_path):
    entered = asyncio.Event()
    holder = asyncio.create_task(take(tmp_path, entered))
    await entered.wait()
    first, second = (asyncio.create_task(take(tmp_path)) for _ in range(2))
    assert await is_kept_waiting(first)
    first.cancel()
    assert await is_kept_waiting(second) and first.cancelled()
    holder.cancel()
    await second


async def test_a_turn_ends_with_its_process(tmp_path):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    holder = await asyncio.create_subprocess_exec(sys.executable, "-c", HOLDER, tmp_path, **pipes)
    await holder.stdout.readline()
    waiter = asyncio.create_task(take(tmp_path))
    waited = await is_kept_waiting(waiter)
    holder.kill()
    await asyncio.gather(waiter, holder.wait())
    assert waited


async def test_work_goes_ahead_past_a_lock_that_is_stuck_or_cannot_be_made(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "_PATIENCE_SECONDS", 0.05)
    (tmp_path / "file").touch()
    async with turn(tmp_path, "work"):
        outcomes = await asyncio.gather(take(tmp_path), take(tmp_path / "file"))
    assert outcomes == [None, None]
