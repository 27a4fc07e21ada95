"""A process that starts a private one-node Ray and runs the supervisor on it, for the daemon.

It ends when Ray's head does, or when the daemon's connection closes, and takes Ray with it.
"""

import asyncio
import logging
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil
import ray

from gavel.cluster.embedded import control
from gavel.cluster.embedded.control import Line
from gavel.cluster.nodes.jobs import ClusterSpec, Process
from gavel.cluster.nodes.processes import is_running, kill_tree
from gavel.cluster.nodes.scaling import follow_demand
from gavel.cluster.nodes.supervisor import Supervisor
from gavel.cluster.telemetry import logs
from gavel.protocols.codec import Wire
from gavel.protocols.errors import GavelError

# Ray's minimum. Nothing passes through it, since all data goes by NATS.
OBJECT_STORE_BYTES = 80 * 2**20
MAX_PRESTARTED_WORKERS = 16
STOP_GRACE_SECONDS = 1.5
WATCH_SECONDS = 0.5

log = logs.get_logger()


def _start_ray(scratch: Path, actors: int) -> None:
    ray.init(
        address="local",
        # Ray starts a worker for each CPU ahead of need, and our actors ask for none.
        num_cpus=min(actors, MAX_PRESTARTED_WORKERS),
        num_gpus=0,
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.ERROR,
        object_store_memory=OBJECT_STORE_BYTES,
        _temp_dir=str(scratch),
    )


def _leave_out_extras(closed_port: int) -> None:
    """Ray has no settings for these five processes, which are most of its start-up and memory.

    Should a later Ray rename what is changed here, it starts them again and nothing breaks.
    """
    node: Any = ray._private.node.Node
    services: Any = ray._private.services
    node.start_api_server = node.start_monitor = node.start_log_monitor = lambda *_, **__: None
    start_process = services.start_ray_process
    # The raylet insists on its two agents, so each is a `cat` that waits on the raylet's pipe.
    flags = {
        "--dashboard_agent_command": "sh -c cat",
        "--runtime_env_agent_command": "sh -c cat",
        "--metrics-agent-port": closed_port,
        "--metrics_export_port": closed_port,
        "--runtime_env_agent_port": closed_port,
    }

    def start_without_agents(command: list[str], *args: Any, **kwargs: Any) -> Any:
        if flags.keys() <= {part.partition("=")[0] for part in command}:
            command = [part for part in command if part.partition("=")[0] not in flags]
            command += [f"{flag}={value}" for flag, value in flags.items()]
            command.append(f"--dashboard_agent_listen_port={closed_port}")
        return start_process(command, *args, **kwargs)

    services.start_ray_process = start_without_agents


class _Host:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._supervisor = Supervisor()
        self._head = [Process("ray", p.name(), p.pid) for p in psutil.Process().children()]
        self._reported: control.Processes | None = None

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch())
            tasks.create_task(follow_demand(self._supervisor))
            with suppress(ConnectionError):
                while isinstance(request := await self._line.receive(), control.Apply):
                    tasks.create_task(self._apply(request.spec))
                await self._supervisor.close(STOP_GRACE_SECONDS)
            _end()

    async def _apply(self, spec: ClusterSpec) -> None:
        answer: Wire = control.Done()
        try:
            await self._supervisor.apply(spec)
        except GavelError as error:
            answer = control.Failed(reason=str(error))
        self._report()
        self._line.send(answer)

    async def _watch(self) -> None:
        while all(is_running(process.pid) for process in self._head):
            self._report()
            await asyncio.sleep(WATCH_SECONDS)
        log.error("Ray's head died")
        _end()

    def _report(self) -> None:
        own = Process("supervisor", "supervisor", os.getpid())
        report = control.Processes(
            processes=(own, *self._head, *self._supervisor.processes()),
            draining=self._supervisor.draining,
        )
        if report != self._reported:
            self._line.send(report)
            self._reported = report


def _end() -> NoReturn:
    """Ray holds nothing worth saving, and its own shutdown takes seconds."""
    kill_tree(os.getpid())
    os._exit(0)


def main(log_folder: str, scratch: str, actors: str, descriptor: str) -> None:
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    logs.log_to(Path(log_folder), "supervisor")

    async def serve() -> None:
        await _Host(await Line.over(connection)).serve()

    try:
        # Bound but never listening: the port is nobody else's, and refuses every call.
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            _leave_out_extras(closed.getsockname()[1])
            _start_ray(Path(scratch), int(actors))
            asyncio.run(serve())
    except Exception:
        log.exception("Ray stopped")
    finally:
        _end()


if __name__ == "__main__":
    main(*sys.argv[1:])
