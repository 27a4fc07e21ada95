"""Real nats-servers for tests."""

import asyncio
import functools
import os
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from gavel.cluster.embedded.nats_binary import default_cache, find_nats_server
from gavel.cluster.embedded.nats_server import NatsCluster, NatsServer
from support.waiting import until

# With lists of its own, from the mirror that this system uses.
_FROM_DEBIAN_13 = """
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' |
    head -1)
test -n "$mirror" || { echo "Name a nats-server 2.10 in GAVEL_TEST_NATS_SERVER." >&2; exit 1; }
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" > list
mkdir -p lists/partial
apt="apt-get -qq -o Dir::Etc::SourceList=$PWD/list -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD -o Acquire::Languages=none"
$apt update
$apt download nats-server
dpkg --extract nats-server*.deb .
"""


@functools.cache
def nats_binary():
    return find_nats_server(default_cache(), print)


@functools.cache
def recent_nats_binary():
    """One of 2.10 or later, as a cluster needs. On Debian 12 that is Debian 13's."""
    binary = Path(os.environ.get("GAVEL_TEST_NATS_SERVER") or nats_binary())
    if b"v2.9." not in subprocess.check_output([binary, "--version"]):
        return binary
    binary = default_cache() / "tests" / "nats-server"
    if not binary.exists():
        binary.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=binary.parent) as folder:
            subprocess.run(["sh", "-ec", _FROM_DEBIAN_13], cwd=folder, check=True)
            Path(folder, "usr/sbin/nats-server").replace(binary)
    return binary


@contextmanager
def running_server(folder, binary=None, **options):
    """A server of the test's own, which it may kill and start again."""
    server = NatsServer(binary or nats_binary(), folder, **options)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@contextmanager
def running_cluster(folder, max_store_bytes=None):
    cluster = NatsCluster(recent_nats_binary(), folder)
    try:
        for node in cluster.nodes:
            node.max_store_bytes = max_store_bytes
        cluster.start()
        yield cluster
    finally:
        for node in cluster.nodes:
            node.kill()


async def empty_streams(access):
    import nats

    client = await nats.connect(list(access.servers), token=access.token)
    try:
        jetstream = client.jetstream(timeout=30)
        for stream in await jetstream.streams_info():
            if stream.state.messages:
                await jetstream.purge_stream(stream.config.name)
    finally:
        await client.close()


async def stream_info(access, name):
    import nats

    client = await nats.connect(list(access.servers), token=access.token)
    try:
        return await client.jetstream(timeout=10).stream_info(name)
    finally:
        await client.close()


async def until_state(access, stream, **wanted):
    """Wait for a stream's `messages` or `consumer_count`, which clean-ups change a little later."""

    async def is_so():
        state = (await stream_info(access, stream)).state
        return all(getattr(state, name) == value for name, value in wanted.items())

    await until(is_so, 8)


class Relay:
    """Stands between a client and a server, and while `deaf` loses what the server sends.

    A new connection hears again.
    """

    def __init__(self, access):
        self.access = access
        self.deaf = False
        self.connections = 0
        self._writers = []

    async def __aenter__(self):
        self._port = int(self.access.servers[0].rpartition(":")[2])
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        address = f"nats://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.access = self.access.model_copy(update={"servers": (address,)})
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.sleep(0.01)

    def cut(self):
        for writer in self._writers:
            writer.close()
        self._writers = []

    async def _serve(self, from_client, to_client):
        with suppress(OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
            self._writers += [to_client, to_server]
            self.connections += 1
            self.deaf = False
            await asyncio.gather(
                self._copy(from_client, to_server, lambda: False),
                self._copy(from_server, to_client, lambda: self.deaf),
            )

    async def _copy(self, reader, writer, lost):
        with closing(writer):
            while data := await reader.read(1 << 20):
                if not lost():
                    writer.write(data)
