"""The daemon's hold on the process that runs Ray and the supervisor."""

import asyncio
import os
import secrets
import shutil
import site
import socket
import subprocess
from contextlib import suppress
from importlib.util import cache_from_source, find_spec
from pathlib import Path

from gavel.cluster.embedded import control
from gavel.cluster.embedded.control import Line
from gavel.cluster.embedded.home import Home
from gavel.cluster.nodes.jobs import ClusterSpec
from gavel.cluster.nodes.processes import kill_tree, python_command
from gavel.protocols.errors import UnavailableError

APPLY_SECONDS = 240
STOP_SECONDS = 2

# As variables rather than `_system_config`, since Ray then ignores one that it no longer has.
_RAY_SETTINGS = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is what makes Ray bind loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ROTATION_MAX_BYTES": str(4 * 2**20),
    "RAY_ROTATION_BACKUP_COUNT": "1",
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    # Ray would run its workers at a low priority, behind every other program.
    "RAY_worker_niceness": "0",
    "RAY_task_events_report_interval_ms": "0",
    # The kernel's own killer is enough; Ray's would kill agents for another program's appetite.
    "RAY_memory_monitor_refresh_ms": "0",
    # On one node a late answer means a busy machine, and a dead process is seen at once.
    "RAY_health_check_failure_threshold": "30",
    # Timers that serve a large cluster or the object store, and only cost an idle laptop power.
    "RAY_core_worker_internal_heartbeat_ms": "5000",
    "RAY_free_objects_period_milliseconds": "10000",
    "RAY_gcs_pull_resource_loads_period_milliseconds": "10000",
    "RAY_io_context_event_loop_lag_collection_interval_ms": "60000",
    "RAY_kill_idle_workers_interval_ms": "5000",
    "RAY_raylet_death_check_interval_milliseconds": "5000",
    "RAY_report_worker_backlog_interval_ms": "10000",
    "RAY_local_fs_monitor_interval_ms": "5000",
    "RAY_object_manager_timer_freq_ms": "5000",
    "RAY_raylet_check_gc_period_milliseconds": "5000",
    "RAY_raylet_report_resources_period_milliseconds": "1000",
}


class RayHost:
    """Starts at once, so that Ray comes up while the daemon prepares the cluster spec."""

    def __init__(self, home: Home, cache: Path, request: control.StartWorkers, actors: int) -> None:
        self.latest = control.Processes(processes=())
        self._home = home
        self._answers: asyncio.Queue[str | None] = asyncio.Queue()
        self._scratch = scratch = home.make_scratch()
        environ = request.surroundings.environ
        ours, theirs = socket.socketpair()
        with theirs, home.stderr.open("ab") as output:
            self._process = subprocess.Popen(
                python_command(
                    "ray_local", home.logs, scratch, actors, theirs.fileno(), python=request.python
                ),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=scratch,
                env=_private_environ(scratch, environ) | _bytecode_environ(cache, environ),
                pass_fds=(theirs.fileno(),),
                # Ray's processes are then known by their session, whichever of them has died.
                start_new_session=True,
            )
        self._connected = asyncio.create_task(Line.over(ours))
        self._listening = asyncio.create_task(self._listen())

    @property
    def alive(self) -> bool:
        return not self._listening.done()

    async def apply(self, spec: ClusterSpec) -> None:
        (await self._connected).send(control.Apply(spec=spec))
        try:
            failure = await asyncio.wait_for(self._answers.get(), APPLY_SECONDS)
        except TimeoutError:
            await self.stop()
            failure = f"Ray did not answer in {APPLY_SECONDS} s. See the logs in {self._home.logs}."
        if failure is not None:
            raise UnavailableError(failure)

    async def stop(self) -> None:
        # Until it has reported, it is still starting Ray and has nothing to wind down.
        if self.latest.processes:
            (await self._connected).send(control.Stop())
            await asyncio.wait([self._listening], timeout=STOP_SECONDS)
        if self._process.returncode is None:
            await asyncio.to_thread(kill_tree, self._process.pid)
            self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)
        await asyncio.wait([self._listening], timeout=STOP_SECONDS)

    async def _listen(self) -> None:
        line = await self._connected
        with suppress(ConnectionError):
            while True:
                try:
                    message = await line.receive()
                except UnavailableError as error:
                    self._answers.put_nowait(str(error))
                    continue
                if isinstance(message, control.Processes):
                    self.latest = message
                else:
                    self._answers.put_nowait(None)
        line.close()
        self.latest = control.Processes(processes=())
        self._answers.put_nowait(f"Ray stopped. See the logs in {self._home.logs} for why.")


def _private_environ(scratch: Path, environ: dict[str, str]) -> dict[str, str]:
    """Ray on loopback behind a token, calling nobody, whatever the user's own Ray settings."""
    # Without this file in HOME, Ray asks cloud metadata addresses where it is running.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    inherited = {name: value for name, value in environ.items() if not name.startswith("RAY_")}
    own = {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    return inherited | _RAY_SETTINGS | own


def _bytecode_environ(cache: Path, environ: dict[str, str]) -> dict[str, str]:
    """Where Ray was installed uncompiled and stays so, every actor would compile it anew."""
    spec = find_spec("ray")
    if spec is None or spec.origin is None or Path(cache_from_source(spec.origin)).exists():
        return {}
    if os.access(spec.origin, os.W_OK) and not environ.get("PYTHONDONTWRITEBYTECODE"):
        return {}
    return {"PYTHONPYCACHEPREFIX": str(cache / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
