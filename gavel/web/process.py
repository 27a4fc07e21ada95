"""The process in which `gavel up` serves the API, the page and the metrics, and expires goals.

Its order arrives on stdin, and it answers with one line on stdout.
"""

import asyncio
import json
import os
import signal
import sys
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TextIO

from gavel.cluster.embedded.api_process import ApiSettings, Outcome
from gavel.cluster.embedded.home import Home
from gavel.cluster.embedded.stack import reload_changed
from gavel.cluster.goals.client import Goals
from gavel.cluster.goals.expiry import keep_expiring
from gavel.cluster.nats.connection import connect
from gavel.cluster.nodes.processes import die_with
from gavel.cluster.telemetry import logs
from gavel.cluster.telemetry.metrics_server import serving_metrics
from gavel.protocols.errors import GavelError
from gavel.web.context import Site
from gavel.web.server import serving

_NATS_PATIENCE_SECONDS = 60.0


async def _serve(order: ApiSettings, daemon: TextIO) -> None:
    stopping, server = asyncio.Event(), order.config.server
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        try:
            link = await enter(connect(order.nats, "api", patience_seconds=_NATS_PATIENCE_SECONDS))
            config_file = Path(order.config_file) if order.config_file else None
            reload = partial(reload_changed, Path(order.home), order.project.folder)
            site = Site(config_file, order.project, reload, (Path(order.home, "index"),))
            api = serving(
                link, order.config, os.environ, host=server.host, port=order.port, site=site
            )
            metrics = serving_metrics(link.bus, host=server.host, port=order.metrics_port)
            outcome = Outcome(url=await enter(api), metrics_url=await enter(metrics))
            goals = Goals(link.journal, link.files, time.time)
            expiring = asyncio.create_task(
                keep_expiring(goals, lambda: server.expire_days, order.project)
            )
            stack.callback(expiring.cancel)
        except GavelError as error:
            outcome = Outcome(failure=str(error))
            stopping.set()
        with daemon:
            print(outcome.model_dump_json(), file=daemon)
        await stopping.wait()


def main() -> None:
    die_with(int(sys.argv[1]))
    # What a plugin prints is no part of the answer.
    daemon = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    order = ApiSettings.model_validate(json.load(sys.stdin))
    sys.path[:] = order.path
    logs.log_to(Home(Path(order.home)).logs, "api")
    asyncio.run(_serve(order, daemon))
    os._exit(0)


if __name__ == "__main__":
    main()
