"""Real nats-servers for tests."""

import functools
from contextlib import contextmanager

from gavel.cluster.embedded.nats_binary import default_cache, find_nats_server
from gavel.cluster.embedded.nats_server import NatsCluster, NatsServer


@functools.cache
def nats_binary():
    return find_nats_server(default_cache(), print)


@contextmanager
def running_server(folder, **options):
    """A server of the test's own, which it may kill and start again."""
    server = NatsServer(nats_binary(), folder, **options)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@contextmanager
def running_cluster(folder):
    cluster = NatsCluster(nats_binary(), folder)
    try:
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
