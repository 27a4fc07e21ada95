"""Everything that Gavel uses of Ray beyond its public interface. Ray is imported at first use.

A Ray that lacks one of these names is refused: started in its usual way, it would listen on every
interface and ask cloud metadata addresses where it is running.
"""

import logging
import secrets
import site
import socket
import subprocess
from collections.abc import Collection, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gavel.protocols.errors import UnavailableError

# Ray's minimum. Nothing passes through it, since all data goes by NATS.
_OBJECT_STORE_BYTES = 80 * 2**20
_MAX_PRESTARTED_WORKERS = 16
_NEEDED_PROCESSES = ("gcs_server", "raylet", "reaper")
_WORKER_FLAG = "--python_worker_command="

DRIVER_SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# As variables rather than `_system_config`, since Ray then ignores one that it no longer has.
_PRIVATE_SETTINGS = DRIVER_SETTINGS | {
    "RAY_AUTH_MODE": "token",
    # Despite its name, this is what makes Ray bind loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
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
    # Ray would kill a worker whose imports take a minute, and start another that is as slow.
    "RAY_worker_register_timeout_seconds": "1800",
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


def private_environ(scratch: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Ray on loopback behind a token, calling nobody, whatever the user's own Ray settings."""
    # Without this file in HOME, Ray's dashboard asks the metadata addresses.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    inherited = {name: value for name, value in environ.items() if not name.startswith("RAY_")}
    own = {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    return inherited | _PRIVATE_SETTINGS | own


def start_private(
    scratch: Path, actors: int, launcher: Sequence[str], *, gpus: bool, packages: bool
) -> None:
    """Start and join a Ray of one node. This process must have the `private_environ`.

    `launcher` goes in front of each worker's command.
    """
    import ray

    if _private("ray._private.ray_constants:ENABLE_RAY_CLUSTER"):
        raise _unsupported("does not keep to loopback when it is told to")
    _leave_out_extras(packages, launcher)
    ray.init(
        address="local",
        # Ray starts a worker for each CPU ahead of need, and our actors ask for none.
        num_cpus=min(actors, _MAX_PRESTARTED_WORKERS),
        num_gpus=None if gpus else 0,
        # If it found a TPU, Ray would ask a metadata address for its type.
        resources={"TPU": 0},
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.ERROR,
        object_store_memory=_OBJECT_STORE_BYTES,
        _temp_dir=str(scratch),
    )


def _leave_out_extras(packages: bool, launcher: Sequence[str]) -> None:
    """Ray has no settings for these five processes, which are most of its start-up and memory."""
    for method in ("start_api_server", "start_monitor", "start_log_monitor"):
        _private(f"ray._private.node:Node.{method}")
        setattr(_private("ray._private.node:Node"), method, lambda *_, **__: None)
    start_process = _private("ray._private.services:start_ray_process")
    # Bound but never listening: the port is nobody else's, and refuses every call.
    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    port = closed.getsockname()[1]
    closed.detach()
    # The raylet insists on its two agents, so each is a `cat` that waits on the raylet's pipe.
    flags = {
        "--dashboard_agent_command": "sh -c cat",
        "--metrics-agent-port": port,
        "--metrics_export_port": port,
    }
    if not packages:
        flags |= {"--runtime_env_agent_command": "sh -c cat", "--runtime_env_agent_port": port}

    def start_if_needed(command: list[str], process_type: str, *args: Any, **kwargs: Any) -> Any:
        if process_type not in _NEEDED_PROCESSES:
            raise _unsupported(f"insists on starting its {process_type}")
        if process_type == "raylet":
            if missing := flags.keys() - {part.partition("=")[0] for part in command}:
                raise _unsupported(f"starts its raylet without {min(missing)}")
            command = [part for part in command if part.partition("=")[0] not in flags]
            command += [f"{flag}={value}" for flag, value in flags.items()]
            command.append(f"--dashboard_agent_listen_port={port}")
            launched = f"{_WORKER_FLAG}{subprocess.list2cmdline(launcher)} "
            command = [part.replace(_WORKER_FLAG, launched, 1) for part in command]
        return start_process(command, process_type, *args, **kwargs)

    _private("ray._private.services").start_ray_process = start_if_needed


class Archives:
    """The plugins' archives, in the memory of Ray's head.

    An actor's large argument would belong to the supervisor that passed it, so that the actor
    could not restart once that supervisor had gone.
    """

    def __init__(self) -> None:
        import ray

        self._namespace = f"gavel-bundle/{ray.get_runtime_context().namespace}/"
        self._put, self._get, self._list, self._delete = (
            _private(f"ray.experimental.internal_kv:_internal_kv_{verb}")
            for verb in ("put", "get", "list", "del")
        )

    def store(self, path: Path) -> None:
        self._put(path.name, path.read_bytes(), namespace=self._namespace)

    def fetch(self, path: Path) -> bytes:
        content: bytes | None = self._get(path.name, namespace=self._namespace)
        if content is None:
            raise UnavailableError("Ray no longer holds this actor's plugins. Restart gavel serve.")
        return content

    def keep_only(self, names: Collection[str]) -> None:
        for name in self._list("", namespace=self._namespace):
            if name.decode() not in names:
                self._delete(name, namespace=self._namespace)


def _private(name: str) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError):
        raise _unsupported(f"has no {name.replace(':', '.')}") from None


def _unsupported(why: str) -> UnavailableError:
    return UnavailableError(
        f"Gavel cannot use Ray {version('ray')}, which {why}. "
        "Install the version that it is tested with: pip install 'ray==2.61.*'"
    )
