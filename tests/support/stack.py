"""Looking at a real embedded stack from a test."""

import psutil

from gavel.cluster.embedded.nats_binary import default_cache
from gavel.cluster.embedded.stack import attach
from gavel.cluster.nodes.processes import is_running


def attached(home, announce=print, project=""):
    """`project` is as goals store it: ".." for the folder that holds the home."""
    return attach(home, default_cache(), announce, project)


async def pid_of(stack, role):
    return next((process.pid for process in await stack.processes() if process.role == role), None)


async def everything(stack):
    """Every process of the stack, listed by it or not."""
    reaper = psutil.Process(await pid_of(stack, "daemon")).parent()
    # An orphaned daemon's parent is not ours, and callers signal what they are given.
    assert "gavel.cluster.embedded.reaper" in reaper.cmdline()
    return [reaper, *reaper.children(recursive=True)]


def survivors(processes):
    return [process for process in processes if process.is_running() and is_running(process.pid)]
