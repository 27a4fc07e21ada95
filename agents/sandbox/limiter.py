"""The process that starts one command, holds it to its caps, and leaves nothing of it behind.

This script needs only the standard library. Its argument is a `Confined` in JSON. Its stdin
is a lifeline: when that closes, because the run was cancelled or the agent died, it kills all.
It prints one line of JSON, [exit code, the cap that was passed], and then the command's output.

Memory, processes and disk are measured, since resource limits do not add up across processes and
the one on processes does not bind root.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import resource
import select
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

POLL_SECONDS = 0.05
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36


class Confined(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    folder: str
    scratch: str
    timeout_seconds: float
    memory_mb: int
    processes: int
    file_mb: int
    disk_mb: int
    output_kb: int


def _pids() -> set[int]:
    return {int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()}


def _status(pid: int) -> dict[bytes, int]:
    """The numbers in a process's status; none if it has gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_bytes().split(b"\n")[1:]
    except OSError:
        return {}
    rows = (line.split() for line in lines)
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


class Descendants:
    """Orphans come to the limiter, so a process is the command's if its parent is."""

    def __init__(self) -> None:
        self._outside = _pids() | {0}
        self._inside: set[int] = set()

    def statuses(self) -> Iterator[dict[bytes, int]]:
        alive = _pids()
        self._outside &= alive | {0}
        self._inside &= alive
        for pid in sorted(alive - self._outside):
            status = _status(pid)
            parent = status.get(b"PPid:")
            if pid in self._inside or parent == os.getpid() or parent in self._inside:
                self._inside.add(pid)
                yield status
            elif parent in self._outside:
                self._outside.add(pid)


class Gauges:
    def __init__(self, order: Confined) -> None:
        self._order = order
        self._deadline = time.monotonic() + order.timeout_seconds
        self._descendants = Descendants()
        self._free_bytes = self._free()
        self._room_bytes = order.disk_mb << 20

    def passed_cap(self) -> str | None:
        if time.monotonic() > self._deadline:
            return "time"
        threads = memory_kb = 0
        for status in self._descendants.statuses():
            threads += status.get(b"Threads:", 0)
            memory_kb += sum(status.get(key, 0) for key in (b"RssAnon:", b"RssShmem:", b"VmSwap:"))
            if threads > self._order.processes:
                return "processes"
            if memory_kb > self._order.memory_mb << 10:
                return "memory"
        return "disk" if self._disk_is_over() else None

    def _free(self) -> list[int]:
        return [shutil.disk_usage(path).free for path in (self._order.folder, self._order.scratch)]

    def _disk_is_over(self) -> bool:
        """Walking the folders is slow, so it waits until the disks have lost that much room."""
        free = self._free()
        if sum(max(0, old - free[n]) for n, old in enumerate(self._free_bytes)) < self._room_bytes:
            return False
        used = 0
        for top in (self._order.folder, self._order.scratch):
            for parent, _, names in os.walk(top):
                for name in names:
                    with contextlib.suppress(OSError):
                        used += Path(parent, name).lstat().st_blocks * 512
        self._free_bytes, self._room_bytes = free, (self._order.disk_mb << 20) - used
        return self._room_bytes < 0


def _become_command(order: Confined, output: int) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.setpgid(0, 0)
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        # The limiter and the agent's heartbeats must win the processor.
        os.nice(10)
        resource.setrlimit(resource.RLIMIT_FSIZE, (order.file_mb << 20, order.file_mb << 20))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.chdir(order.folder)
        # In a container the order has no PATH, and the image's own leads to its Python.
        path = {"PATH": os.environ.get("PATH", os.defpath)}
        os.execvpe(order.argv[0], order.argv, path | order.env)
    except (OSError, ValueError) as error:
        os.write(2, f"The command could not start: {error}\n".encode())
    finally:
        os._exit(126)


def _has_ended(child: int) -> bool:
    """Reaps orphans but not the child, whose id must stay taken until its group is killed."""
    while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if ended.si_pid == child:
            return True
        os.waitpid(ended.si_pid, 0)
    return False


def _watch(order: Confined, child: int, gauges: Gauges, pipe: int, output: bytearray) -> str | None:
    parent, watched, measured = os.getppid(), [0, pipe], time.monotonic()
    while not _has_ended(child):
        ready, _, _ = select.select(watched, [], [], POLL_SECONDS if pipe in watched else 0.002)
        if 0 in ready or os.getppid() != parent:
            return None
        if pipe in ready:
            chunk = os.read(pipe, 1 << 16)
            output += chunk
            if not chunk:
                watched.remove(pipe)
        if len(output) > order.output_kb << 10:
            return "output"
        if time.monotonic() - measured >= POLL_SECONDS:
            if cap := gauges.passed_cap():
                return cap
            measured = time.monotonic()
    return None


def _kill_all(child: int) -> int:
    """Each back end ties every process to the child or its group, so none can fork away."""
    os.kill(child, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    # A container's processes can leave the group, but they end with the container.
    if "GAVEL_IN_CONTAINER" not in os.environ:
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
    return 128 - code if code < 0 else code


def remove_tree(top: str | Path) -> None:
    """Remove a folder even if a command has taken away its permissions or nested it very deep."""
    try:
        shutil.rmtree(top)
    except (OSError, RecursionError):
        if os.path.lexists(top):
            import subprocess

            script = 'chmod -R u+rwx "$0"; rm -rf "$0"'
            subprocess.run(["/bin/sh", "-c", script, top], capture_output=True)


def main(order: Confined) -> None:
    # Ray kills a dying actor's direct children. That takes only this parent, and its child notices.
    if limiter := os.fork():
        os._exit(bool(os.waitpid(limiter, 0)[1]))
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    gauges, output = Gauges(order), bytearray()
    pipe, inlet = os.pipe()
    if not (child := os.fork()):
        _become_command(order, inlet)
    os.close(inlet)
    try:
        cap = _watch(order, child, gauges, pipe, output)
    finally:
        code = _kill_all(child)
        remove_tree(order.scratch)
    while select.select([pipe], [], [], 0)[0] and (chunk := os.read(pipe, 1 << 16)):
        output += chunk
        if len(output) > order.output_kb << 10:
            cap = cap or "output"
            break
    if code == 128 + signal.SIGXFSZ:
        cap = cap or "file size"
    del output[order.output_kb << 10 :]
    sys.stdout.buffer.write(json.dumps([code, cap]).encode() + b"\n" + output)


if __name__ == "__main__":
    main(Confined(*json.loads(sys.argv[1])))
