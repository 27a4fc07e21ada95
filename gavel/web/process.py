"""The process in which `gavel up` serves the API, the page and the metrics, and expires goals."""

import asyncio
import gc
import os
import socket
import sys
import time
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import uvloop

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
from gavel.web.server import Api

_NATS_PATIENCE_SECONDS = 60.0


class _Process:
    """The first order starts it, and each later one changes only what it serves."""

    _urls: ApiOpen | None = None

    async def answer(self, order: ServeApi, held: AsyncExitStack) -> ApiOpen:
        workers, home, enter = order.workers, Home(Path(order.home)), held.enter_async_context
        project, server, around = workers.project, workers.config.server, workers.surroundings
        sys.path[:] = around.path
        for name in os.environ.keys() - around.environ.keys():
            del os.environ[name]
        os.environ.update(around.environ)
        with suppress(OSError):
            os.chdir(around.cwd)
        if self._urls is None:
            logs.log_to(home.logs, "api")
            link = await enter(connect(order.nats, "api", patience_seconds=_NATS_PATIENCE_SECONDS))
            self._api = await enter(Api(link))
        config_file = Path(workers.launch.config_file) if workers.launch.config_file else None
        reload = partial(reload_changed, home.path, project.folder)
        site = Site(config_file, project, reload, (home.path / "index",))
        await self._api.switch_to(await self._api.prepare(workers.config, around.environ, site))
        self._expire_days = server.expire_days
        if self._urls is None:
            listener = held.enter_context(socket.socket(fileno=order.listener))
            url = await enter(self._api.listening(server.host, listener))
            metrics = serving_metrics(link.bus, host=server.host, port=order.metrics_port)
            self._urls = ApiOpen(url=url, metrics_url=await enter(metrics))
            goals = Goals(link.journal, link.files, time.time)
            expiring = asyncio.create_task(keep_expiring(goals, lambda: self._expire_days, project))
            held.callback(expiring.cancel)
        return self._urls


if __name__ == "__main__":
    # What the imports made lives for ever, and walking it would hold up requests.
    gc.freeze()
    uvloop.run(answer_parent(ServeApi, _Process().answer))
