"""Serves the API and the page on the running loop."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from gavel.agents.runtime.resources import Resources
from gavel.agents.specialists.catalog import load_catalog
from gavel.cluster.embedded.nats_binary import default_cache
from gavel.cluster.nats.connection import Link
from gavel.cluster.nodes.listening import listen
from gavel.cluster.telemetry import logs
from gavel.intake.admission import Admission
from gavel.intake.dollar_caps import check_priced
from gavel.protocols.config import Config
from gavel.protocols.goal import Budget
from gavel.web.app import make_app
from gavel.web.context import Context, Site
from gavel.web.users import Tokens

_GRACE_SECONDS = 3
_START_POLL_SECONDS = 0.01
_NO_FILES = Site()


class _Server(uvicorn.Server):
    closing: asyncio.Event

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second; the Date header needs one."""
        while not (self.closing.is_set() or await self.on_tick(0)):
            with suppress(TimeoutError):
                await asyncio.wait_for(self.closing.wait(), 1)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the program that this runs in."""
        yield


@asynccontextmanager
async def serving(
    link: Link,
    config: Config,
    environ: Mapping[str, str],
    *,
    host: str,
    port: int | socket.socket,
    site: Site = _NO_FILES,
) -> AsyncIterator[str]:
    """Yields the URL. A socket given as `port` stays open. `config` has its models resolved."""
    tokens = Tokens(config.users, environ, site.config_file)
    check_priced(config, Budget())
    catalog = await asyncio.to_thread(load_catalog, config, environ)
    admission = Admission(config, catalog, environ, runs_here=bool(site.project.folder))
    logs.hide(admission.secrets)
    listener = listen(host, port) if isinstance(port, int) else port.dup()
    with listener, TemporaryDirectory(prefix="gavel-api-") as folder:
        resources = _resources(link, config, environ, Path(folder))
        context = Context(link, admission, tokens, site, resources)
        server = _Server(
            uvicorn.Config(
                await asyncio.to_thread(make_app, context),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
        )
        server.closing = context.closing
        running = asyncio.create_task(server.serve([listener]))
        try:
            while not server.started and not running.done():
                await asyncio.sleep(_START_POLL_SECONDS)
            if running.done():
                running.result()
            yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        finally:
            context.closing.set()
            server.should_exit = True
            await asyncio.wait([running])
            for purge in list(context.deleting.values()):
                purge.cancel()
            await resources.close()


def _resources(link: Link, config: Config, environ: Mapping[str, str], folder: Path) -> Resources:
    """For searching memory: by keywords alone where embeddings would have to be paid for."""
    if config.memory.embeddings == "endpoint":
        memory = config.memory.model_copy(update={"embeddings": "none", "index": "embedded"})
        config = config.model_copy(update={"memory": memory})
    return Resources(config, environ, folder, default_cache(), link.journal, link.files, time.time)
