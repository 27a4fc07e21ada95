"""The process in which `gavel up` serves the API, the page and the metrics, and expires goals."""

import asyncio
import os
import socket
import sys
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from gavel.cluster.embedded.api_process import ServeApi
from gavel.cluster.embedded.control import ApiOpen
from gavel.cluster.embedded.home import Home
from gavel.cluster.embedded.stack import reload_changed
from gavel.cluster.goals.client import Goals
from gavel.cluster.goals.expiry import keep_expiring
from gavel.cluster.nats.connection import connect
from gavel.cluster.nodes.child import answer_parent
from gavel.cluster.telemetry import logs
from gavel.cluster.telemetry.metrics_server import serving_metrics
from gavel.web.context import Site
from gavel.web.server import serving

_NATS_PATIENCE_SECONDS = 60.0


async def _serve(order: ServeApi, held: AsyncExitStack) -> ApiOpen:
    workers, home, enter = order.workers, Home(Path(order.home)), held.enter_async_context
    config, project, server = workers.config, workers.project, workers.config.server
    sys.path[:] = workers.surroundings.path
    logs.log_to(home.logs, "api")
    link = await enter(connect(order.nats, "api", patience_seconds=_NATS_PATIENCE_SECONDS))
    config_file = Path(workers.launch.config_file) if workers.launch.config_file else None
    reload = partial(reload_changed, home.path, project.folder)
    site = Site(config_file, project, reload, (home.path / "index",))
    listener = held.enter_context(socket.socket(fileno=order.listener))
    api = serving(link, config, os.environ, host=server.host, port=listener, site=site)
    metrics = serving_metrics(link.bus, host=server.host, port=order.metrics_port)
    urls = ApiOpen(url=await enter(api), metrics_url=await enter(metrics))
    goals = Goals(link.journal, link.files, time.time)
    expiring = asyncio.create_task(keep_expiring(goals, lambda: server.expire_days, project))
    held.callback(expiring.cancel)
    return urls


if __name__ == "__main__":
    asyncio.run(answer_parent(ServeApi, _serve))
