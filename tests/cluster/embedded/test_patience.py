"""A start is waited for while it works, and given up when it does not."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager

import pytest

from gavel.cluster.embedded import patience
from gavel.cluster.embedded.patience import patiently, waiting_for
from gavel.cluster.nodes.processes import kill_tree
from support.waiting import until


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(patience, "_LOOK_SECONDS", 0.01)
    monkeypatch.setattr(patience, "_REMIND_SECONDS", 0.01)


@contextmanager
def grandchild(code):
    """Yields the id of an idle process, whose child runs the code."""
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-uSc", f"print()\n{code}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as parent:
        try:
            parent.stdout.readline()
            yield parent.pid
        finally:
            kill_tree(parent.pid)


@pytest.mark.parametrize(
    ("code", "longest", "reason"),
    [
        ("import time; time.sleep(600)", 600, "idle for 0.05 s"),
        ("while True: pass", 0.2, "still busy after 0.2 s"),
    ],
)
async def test_only_idle_time_counts_up_to_a_bound(monkeypatch, code, longest, reason):
    monkeypatch.setattr(patience, "LONGEST_SECONDS", longest)
    with grandchild(code) as pid, pytest.raises(TimeoutError, match=reason):
        async with patiently(lambda: pid, 0.05):
            await asyncio.Event().wait()


async def test_a_long_wait_says_what_it_is_for_until_it_ends():
    said, stages = [], ["Ray"]
    with waiting_for(lambda: stages[-1], said.append):
        await until(lambda: said)
        stages.append("the agents")
        await until(lambda: "Still waiting for the agents" in said[-1])
    assert said[0].startswith("Still waiting for Ray (")
    said.clear()
    await asyncio.sleep(0.05)
    assert said == []
