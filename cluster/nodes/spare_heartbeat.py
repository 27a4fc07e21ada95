"""A second process that repeats an agent's heartbeat while the agent is in a user's call.

Native code may hold Python's lock throughout a call, and no thread of the agent then runs. So
before each call the agent leaves its heartbeat in a file. This process sends that for as long as
the call may take, unless the agent has been killed or stopped.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from gavel.cluster.nats.connection import connect
from gavel.cluster.nats.outbox import each_message
from gavel.cluster.nodes.processes import die_with
from gavel.protocols import limits, subjects
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import GavelError
from gavel.protocols.messages import TO_COORDINATOR, Heartbeat, ToCoordinator

# So that a call which is a little late costs its neighbours nothing.
GRACE_SECONDS = 10.0
LISTEN_SECONDS = 2.5 * limits.HEARTBEAT_SECONDS
_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class SpareHeartbeat:
    def __init__(self, access: NatsAccess, agent: str) -> None:
        self._access, self._agent = access, agent
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        shared = self._file.fileno()
        command = [sys.executable, "-P", "-m", __name__, self._agent, str(os.getpid()), str(shared)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[shared])
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(self._access.model_dump_json().encode())
        return process

    def leave(self, heartbeat: Heartbeat, seconds: float) -> None:
        """Have this sent for so long, in place of what was left before."""
        until = time.monotonic() + seconds + GRACE_SECONDS if seconds else 0
        with suppress(OSError):
            if seconds and self._process.poll() is not None:
                self._process = self._start()
            # One write, since another thread may take the lock after any system call.
            os.pwrite(self._file.fileno(), f"{until} {heartbeat.model_dump_json()}\n".encode(), 0)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._file.close()


async def is_heard(access: NatsAccess, stem: str) -> bool:
    """Whether a heartbeat comes within `LISTEN_SECONDS` for an agent whose name starts so."""
    heard = asyncio.Event()

    def hear(message: ToCoordinator) -> None:
        if isinstance(message, Heartbeat) and message.agent.startswith(stem):
            heard.set()

    with suppress(TimeoutError, GavelError):
        async with asyncio.timeout(LISTEN_SECONDS), connect(access, "supervisor") as link:
            await link.bus.subscribe(subjects.COORDINATOR, each_message(TO_COORDINATOR, hear))
            await heard.wait()
    return heard.is_set()


async def _repeat(access: NatsAccess, name: str, agent: psutil.Process, shared: int) -> None:
    async with connect(access, f"{name}-spare") as link:
        while True:
            line = os.pread(shared, os.fstat(shared).st_size, 0).partition(b"\n")[0]
            until, _, left = line.partition(b" ")
            # The file may be empty, or just being written.
            with suppress(ValueError, psutil.Error):
                is_due = time.monotonic() < float(until) and os.getppid() == agent.pid
                if is_due and agent.status() not in _STOPPED:
                    heartbeat = Heartbeat.model_validate_json(left)
                    link.bus.publish(subjects.COORDINATOR, TO_COORDINATOR.encode([heartbeat]))
            await asyncio.sleep(limits.HEARTBEAT_SECONDS)


if __name__ == "__main__":
    name, pid, shared = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    die_with(pid)
    access = NatsAccess.model_validate_json(sys.stdin.read())
    asyncio.run(_repeat(access, name, psutil.Process(pid), shared))
