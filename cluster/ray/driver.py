"""The process that joins an existing Ray cluster and supervises the nodes, for `gavel serve`.

Ray ends or wedges a driver whose head has gone, so the API does not share a process with it.
"""

import asyncio
import logging
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import ray
from ray.exceptions import RayError

from gavel.cluster.embedded import control
from gavel.cluster.embedded.control import Line
from gavel.cluster.nodes.jobs import ClusterSpec
from gavel.cluster.nodes.scaling import follow_demand
from gavel.cluster.nodes.supervisor import Supervisor
from gavel.cluster.ray.archives import drop_archives, store_archive
from gavel.cluster.ray.placement import ClusterPlacement
from gavel.cluster.telemetry import logs
from gavel.protocols.errors import GavelError

_BEAT_SECONDS = 2.0

log = logs.get_logger()


class _Driver:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._supervisor = Supervisor(ClusterPlacement())
        self._applying = asyncio.Lock()

    async def serve(self) -> None:
        await self._supervisor.adopt()
        async with asyncio.TaskGroup() as tasks:
            for job in (self._beat(), self._settle(), follow_demand(self._supervisor)):
                tasks.create_task(job)
            with suppress(ConnectionError):
                while True:
                    tasks.create_task(self._apply((await self._line.expect(control.Apply)).spec))
            os._exit(0)

    async def _apply(self, spec: ClusterSpec) -> None:
        async with self._applying:
            try:
                if spec.bundle:
                    logs.hide(spec.bundle.environ.values())
                    archive = Path(spec.bundle.archive)
                    store_archive(archive.name, archive.read_bytes())
                await self._supervisor.apply(spec)
            except GavelError as error:
                self._line.send(control.Failed(reason=str(error)))
            else:
                self._line.send(control.Done())

    async def _beat(self) -> None:
        """Each beat vouches that the head answers, and still counts our node as alive."""
        own = ray.get_runtime_context().get_node_id()
        while any(n["NodeID"] == own and n["Alive"] for n in await asyncio.to_thread(ray.nodes)):
            self._line.send(control.Processes(processes=()))
            await asyncio.sleep(_BEAT_SECONDS)
        os._exit(1)

    async def _settle(self) -> None:
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            async with self._applying:
                await self._supervisor.settle()
                spec = self._supervisor.spec
                if spec and spec.bundle and not self._supervisor.draining:
                    drop_archives(keep=Path(spec.bundle.archive).name)


async def _serve(connection: socket.socket, address: str, namespace: str) -> None:
    line = await Line.over(connection)
    try:
        ray.init(address, namespace=namespace, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        line.send(control.Failed(reason=f"{type(error).__name__}: {error}"))
        return
    await _Driver(line).serve()


def main(address: str, namespace: str, descriptor: str) -> None:
    logs.log_to_stderr()
    try:
        asyncio.run(_serve(socket.socket(fileno=int(descriptor)), address, namespace))
    except* RayError as errors:
        log.warning("lost Ray", cause=str(errors.exceptions[0])[:300])
    except* Exception:
        log.exception("the supervisor stopped")
    finally:
        # The actors are detached, and Ray's own shutdown would wait for a head that may be gone.
        os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
