"""The processes under test: the same nats-server, Ray and actors that a home's daemon runs."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from gavel.chaos.endpoint import MAX_OUTPUT_TOKENS, PRICES
from gavel.chaos.ledger import URL_VARIABLE
from gavel.cluster.embedded.control import StartWorkers
from gavel.cluster.embedded.home import Home
from gavel.cluster.embedded.nats_binary import find_nats_server
from gavel.cluster.embedded.nats_server import NatsCluster, NatsServer
from gavel.cluster.embedded.workforce import Workforce
from gavel.cluster.nats.connection import Link, connect
from gavel.cluster.nodes.jobs import Surroundings
from gavel.protocols.config import Config

AGENTS = {"drill": 3, "routine": 2}
_PATIENCE_SECONDS = 120.0


class Rig(NamedTuple):
    nats: list[NatsServer]
    workforce: Workforce
    link: Link


@asynccontextmanager
async def open_rig(
    home: Home, cache: Path, nats_nodes: int, url: str, announce: Callable[[str], None]
) -> AsyncIterator[Rig]:
    """Its processes also end by themselves if this one is killed."""
    binary = await asyncio.to_thread(find_nats_server, cache, announce)
    nats = (NatsCluster if nats_nodes > 1 else NatsServer)(binary, home.path / "nats")
    nodes = nats.nodes if isinstance(nats, NatsCluster) else [nats]
    async with AsyncExitStack() as stack:
        for node in nodes:
            stack.callback(node.kill)
        access = nats.start()
        link = await stack.enter_async_context(
            connect(access, "chaos", patience_seconds=_PATIENCE_SECONDS)
        )
        workforce = Workforce(home, cache, access)
        stack.push_async_callback(workforce.stop)
        await workforce.start(_workers(home, url), announce)
        yield Rig(nodes, workforce, link)


def _workers(home: Home, url: str) -> StartWorkers:
    model = {
        "base_url": f"{url}/v1",
        "model": "drill",
        **PRICES,
        "context_tokens": 128_000,
        "max_output_tokens": MAX_OUTPUT_TOKENS,
        "tool_mode": "native",
        "api": "chat",
    }
    config = {
        "plugins": ["gavel.chaos.plugin"],
        "models": {"drill": model},
        "specialists": {name: {"replicas": count} for name, count in AGENTS.items()},
        "memory": {"embeddings": "none"},
    }
    environ = {**os.environ, URL_VARIABLE: url}
    return StartWorkers(
        config=Config.model_validate(config),
        specialists=tuple(AGENTS),
        surroundings=Surroundings(environ=environ, cwd=str(home.path), path=tuple(sys.path)),
        fingerprint="chaos",
        python=sys.executable,
        # Which brings a standby coordinator, as `gavel up` does.
        pin=True,
    )
