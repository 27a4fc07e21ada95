"""A private nats-server on loopback that never outlives the process that started it.

It does not sync each write, which 2.9 cannot do, and which makes appends several times as slow.
Writers sync its files when it matters.
"""

import fcntl
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from gavel.agents.cores import usable_cores
from gavel.cluster.embedded.patience import Patience
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import UnavailableError

_HOST = "127.0.0.1"
# Below the ports of outgoing connections, one of which could take ours while the server is down.
_PORTS = range(20_000, 32_000)
_PORT_TRIES = 1000
_FORMING_SECONDS, _FORMING_TRIES = 15, 2
_IDLE_SECONDS = 60
_STOP_SECONDS = 5
_SIZES_FILE = "block-sizes.json"
_LOG_BYTES = 4 * 1024 * 1024
# The read ends when the last writer of the pipe dies, however it dies. Unlike PR_SET_PDEATHSIG
# this is not tied to the starting thread, nor to Linux.
_REAPER = ("/bin/sh", "-c", "trap '' HUP; read line; kill -s KILL 0")
# In 2.9's index of a block, a version and seven varints come before the last record's checksum.
_BEFORE_CHECKSUM = re.compile(rb"\x16\x01(?:[\x80-\xff]*[\x00-\x7f]){7}")


class Peers(NamedTuple):
    """A node's place in a cluster on this machine."""

    token: str
    route_port: int
    route_ports: tuple[int, ...]


class NatsServer:
    """`start` and `stop` block. Starting again keeps the port, the token and the data."""

    def __init__(
        self,
        binary: Path,
        folder: Path,
        *,
        port: int | None = None,
        max_store_bytes: int | None = None,
        peers: Peers | None = None,
    ) -> None:
        self.max_store_bytes = max_store_bytes
        """Takes effect at the next start."""
        self.is_as_stopped = True
        """Whether the last start found the store as an orderly stop had left it."""
        self.has_shrunk = False
        self._binary = binary
        self._folder = folder.absolute()
        self._port = port or _free_ports(1)[0]
        self._peers = peers
        self._token = peers.token if peers else secrets.token_hex(24)
        self._process: subprocess.Popen[bytes] | None = None
        self._reaper: subprocess.Popen[bytes] | None = None

    @property
    def access(self) -> NatsAccess:
        return NatsAccess(
            servers=(f"nats://{_HOST}:{self._port}",),
            token=self._token,
            store_folder=str(self._folder),
        )

    @property
    def name(self) -> str:
        """What JetStream calls this node. It stays with the folder, as a cluster requires."""
        return (
            f"gavel-{self._peers.route_ports.index(self._peers.route_port) if self._peers else 0}"
        )

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def start(self) -> NatsAccess:
        """Returns once it accepts clients."""
        if self.pid is None:
            self.stop()
            try:
                found = self._block_sizes("GAVEL_STEPS")
                self._await_ready(self._spawn())
                # After a kill no sizes were noted, but the server cuts a torn record off.
                left = self._block_sizes("GAVEL_STEPS")
                self.has_shrunk |= any(size < found.get(block, 0) for block, size in left.items())
            except BaseException as error:
                self.kill()
                if isinstance(error, OSError):
                    raise UnavailableError(
                        f"Cannot run {self._binary} in {self._folder}: {error.strerror}."
                    ) from error
                raise
        return self.access

    def stop(self) -> None:
        """Lets it sync its files first."""
        if self._process and self.pid:
            self._process.send_signal(signal.SIGINT)
            self._process.send_signal(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired, OSError):
                self._process.wait(_STOP_SECONDS)
                (self._folder / _SIZES_FILE).write_text(json.dumps(self._block_sizes()))
        self.kill()

    def kill(self) -> None:
        for process in (self._process, self._reaper):
            if process:
                with process:
                    process.kill()
        self._process = self._reaper = None

    def _spawn(self) -> subprocess.Popen[bytes]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        config = self._folder / "nats.conf"
        with (self._folder / "lock").open("w") as lock:
            self._claim(lock)
            self._compare_sizes()
            self._void_stale_indexes()
            config.touch(mode=0o600)
            config.chmod(0o600)
            config.write_text(self._config(), encoding="utf-8")
            with (self._folder / "nats.log").open("ab") as log:
                if log.tell() > _LOG_BYTES:
                    log.truncate(0)
                # Their own process group also keeps Ctrl-C from the server, which must stop last.
                self._reaper = subprocess.Popen(
                    _REAPER, stdin=subprocess.PIPE, stdout=log, stderr=log, process_group=0
                )
                self._process = subprocess.Popen(
                    [self._binary, "--config", config],
                    cwd=self._folder,
                    # It shares the cores with the agents, and Go's idle threads spin on them.
                    env={"GOMAXPROCS": str(max(usable_cores() // 2, 1)), **os.environ},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=self._reaper.pid,
                    pass_fds=[lock.fileno()],
                )
        return self._process

    def _blocks(self, stream: str = "*") -> list[Path]:
        return list(self._folder.glob(f"jetstream/*/streams/{stream}/msgs/*.blk"))

    def _block_sizes(self, stream: str = "*") -> dict[str, int]:
        blocks = self._blocks(stream)
        return {str(block.relative_to(self._folder)): block.stat().st_size for block in blocks}

    def _compare_sizes(self) -> None:
        """The server drops a torn record without telling its clients."""
        then, now = {}, self._block_sizes()
        with suppress(FileNotFoundError, ValueError):
            then = json.loads((self._folder / _SIZES_FILE).read_bytes())
        (self._folder / _SIZES_FILE).unlink(missing_ok=True)
        self.is_as_stopped = then == now
        self.has_shrunk = any(now.get(block, 0) < size for block, size in then.items())

    def _void_stale_indexes(self) -> None:
        """Make 2.9 read again each block that has changed since it was indexed.

        It trusts an index that has the block's last checksum, which an erasure does not change.
        Once a record that it has missed in this way is the block's first, the next append drops
        all the others. The rest of the index must stay, as it alone knows what was purged.
        """
        for block in self._blocks():
            by_subject, index = block.with_suffix(".fss"), block.with_suffix(".idx")
            if _is_stale(by_subject, block):
                by_subject.unlink()
            if _is_stale(index, block) and (head := _BEFORE_CHECKSUM.match(index.read_bytes())):
                with index.open("r+b") as file:
                    file.write(head[0] + b"\xff" * 8)

    def _claim(self, lock: IO[str]) -> None:
        """The server inherits this lock, because two servers on one store would ruin it."""
        deadline = time.monotonic() + 1
        while True:
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise UnavailableError(
                        f"Another nats-server is using {self._folder}. "
                        "Stop it, or choose another home."
                    ) from None
                time.sleep(0.02)

    def _config(self) -> str:
        # Left to itself the server takes a share of the disk that is free at its start, and
        # then refuses a store that has outgrown that share.
        store_bytes = self.max_store_bytes or 2**50
        settings = {
            "server_name": self.name,
            "listen": f"{_HOST}:{self._port}",
            "authorization": {"token": self._token, "timeout": 30},
            "jetstream": {"store_dir": ".", "max_file_store": store_bytes},
        }
        if self._peers:
            settings["cluster"] = {
                "name": "gavel",
                "listen": f"{_HOST}:{self._peers.route_port}",
                "authorization": {"user": "route", "password": self._token, "timeout": 30},
                "routes": [
                    f"nats://route:{self._token}@{_HOST}:{port}" for port in self._peers.route_ports
                ],
            }
        return json.dumps(settings, indent=2) + "\n"

    def _await_ready(self, process: subprocess.Popen[bytes]) -> None:
        log = self._folder / "nats.log"
        patience = Patience(lambda: process.pid, _IDLE_SECONDS)
        while not self._greets():
            if process.poll() is not None:
                last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise UnavailableError(f"nats-server did not start: {last_line}. See {log}.")
            try:
                patience.check()
            except TimeoutError as error:
                raise UnavailableError(f"nats-server did not start: {error}. See {log}.") from None
            time.sleep(0.01)

    def _greets(self) -> bool:
        try:
            with socket.create_connection((_HOST, self._port), timeout=1) as probe:
                greeting = probe.recv(4096)
        except OSError:
            return False
        return greeting.startswith(b"INFO") and self.name.encode() in greeting


class NatsCluster:
    """Three nodes on this machine, for trying out the loss of one."""

    def __init__(self, binary: Path, folder: Path) -> None:
        token, ports = secrets.token_hex(24), _free_ports(6)
        routes, self._folder = ports[3:], folder
        self.nodes = [
            NatsServer(binary, folder / str(n), port=ports[n], peers=Peers(token, route, routes))
            for n, route in enumerate(routes)
        ]

    def start(self) -> NatsAccess:
        """Starts the nodes that are down. They elect their leaders a moment later."""
        is_new = not any(self._folder.glob("*/jetstream"))
        accesses = [node.start() for node in self.nodes]
        # About one new cluster of nats-server 2.10 in a hundred leaves a node out for good.
        for _ in range(_FORMING_TRIES if is_new else 0):
            if self._has_formed():
                break
            for node in self.nodes:
                node.kill()
            for store in self._folder.glob("*/jetstream"):
                shutil.rmtree(store)
            accesses = [node.start() for node in self.nodes]
        servers = tuple(access.servers[0] for access in accesses)
        return accesses[0].model_copy(update={"servers": servers, "replicas": len(servers)})

    def _members(self) -> list[int]:
        """How many each node has on record. The count is the file's second 32-bit number."""
        records = self._folder.glob("*/jetstream/*/_js_/_meta_/peers.idx")
        return [int.from_bytes(record.read_bytes()[4:8], "little") for record in records]

    def _has_formed(self) -> bool:
        deadline = time.monotonic() + _FORMING_SECONDS
        while len(self.nodes) not in self._members() and time.monotonic() < deadline:
            time.sleep(0.05)
        return len(self.nodes) in self._members()


def _is_stale(index: Path, block: Path) -> bool:
    return index.exists() and index.stat().st_mtime_ns <= block.stat().st_mtime_ns


def _free_ports(count: int) -> tuple[int, ...]:
    ports: set[int] = set()
    for _ in range(_PORT_TRIES):
        port = secrets.choice(_PORTS)
        with suppress(OSError), socket.create_server((_HOST, port)):
            ports.add(port)
        if len(ports) == count:
            return tuple(ports)
    raise UnavailableError(f"Found no free port on {_HOST} from {_PORTS[0]} to {_PORTS[-1]}.")
