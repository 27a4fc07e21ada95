"""A process's link to NATS: the bus, the journal and the file store on one connection."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from gavel.cluster.nats.bus import NatsBus
from gavel.cluster.nats.channel import Channel
from gavel.cluster.nats.connect import check_access
from gavel.cluster.nats.file_store import NatsFileStore
from gavel.cluster.nats.journal import NatsJournal
from gavel.cluster.nats.provisioning import Provisioning
from gavel.cluster.nats.streams import Streams
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.ports import Bus, FileStore, Journal


class Link(NamedTuple):
    bus: Bus
    journal: Journal
    files: FileStore


@asynccontextmanager
async def connect(
    access: NatsAccess, name: str, *, patience_seconds: float | None = None
) -> AsyncIterator[Link]:
    """Connect, and create the streams if they are missing.

    Connecting and every later call wait out an outage: for ever, or for `patience_seconds` and
    then raise `UnavailableError`. An append that ends so, or is cancelled, may have been stored.
    """
    check_access(access)
    channel = Channel(access, name, patience_seconds)
    try:
        await channel.open()
        streams = Streams(channel, access)
        await channel.persist(Provisioning(channel, streams, access))
        journal = NatsJournal(channel, streams, access.store_folder)
        yield Link(NatsBus(channel, access.market), journal, NatsFileStore(streams))
    finally:
        await channel.close()
