"""Telling whether a process runs, and ending one with all that it started.

psutil is imported at first use, since a command on a warm stack never needs it.
"""

import asyncio
import os
import threading
import time
from contextlib import suppress

MAX_KILL_SECONDS = 10


def is_running(pid: int) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        # A process shows as a zombie while its other threads still hold its files and ports.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


async def until_ended(pid: int | None) -> None:
    while pid is not None and is_running(pid):
        await asyncio.sleep(0.01)


def die_with(parent_pid: int) -> None:
    """End this process when its parent ends, however that happens."""

    # Linux's parent-death signal follows the starting thread, and a pipe stays open in a fork.
    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def kill_tree(leader_pid: int) -> None:
    """Kill a session's processes and their descendants, except the caller, and see them gone."""
    import psutil

    def members() -> set[psutil.Process]:
        found: list[psutil.Process] = []
        children: dict[int, list[psutil.Process]] = {}
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                children.setdefault(process.ppid(), []).append(process)
                if os.getsid(pid) == leader_pid:
                    found.append(process)
        for process in found:
            found += children.pop(process.pid, [])
        return set(found)

    deadline = time.monotonic() + MAX_KILL_SECONDS
    tree: set[psutil.Process] = set()
    while time.monotonic() < deadline:
        tree = {
            process
            for process in tree | members()
            if process.pid != os.getpid() and process.is_running() and is_running(process.pid)
        }
        if not tree:
            return
        for process in tree:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
