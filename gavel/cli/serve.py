"""`gavel serve`."""

import asyncio
import os
import signal
from contextlib import suppress

from gavel.cli.invocation import Invocation
from gavel.cluster.ray.driver_process import JoinRay
from gavel.cluster.telemetry import logs
from gavel.protocols.errors import InputError
from gavel.serve.remote_ray import check_address


async def serve(call: Invocation) -> int:
    args, settings = call.args, call.settings
    ray = (args.ray or os.environ.get("GAVEL_RAY", "")).strip()
    urls = (args.nats or os.environ.get("GAVEL_NATS", "")).split(",")
    servers = tuple(filter(None, map(str.strip, urls)))
    if not (ray and servers):
        raise InputError(
            "gavel serve needs --ray HOST:PORT (GAVEL_RAY) and --nats URL (GAVEL_NATS). "
            "To run everything on this machine instead: gavel up"
        )
    check_address(ray)
    reload = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload.set)

    from gavel.cluster.nodes.boot import allow_many_files
    from gavel.cluster.nodes.scratch import scratch_folder
    from gavel.serve.cluster_spec import SpecRequest
    from gavel.serve.server import Server

    def announce(url: str, metrics: str) -> None:
        facts = {"url": url, "metrics": metrics}
        call.output.report(facts, f"Gavel serves at {url}, with metrics at {metrics}")

    logs.log_to_stderr()
    allow_many_files()
    cluster = JoinRay(address=ray, namespace=args.namespace)
    given = {"host": args.host, "port": args.port, "metrics_port": args.metrics_port}
    options = {name: value for name, value in given.items() if value is not None}
    with scratch_folder(settings.home / "bundle") as folder, suppress(asyncio.CancelledError):
        request = SpecRequest(
            config=settings.config_file and str(settings.config_file),
            home=str(settings.home),
            model=args.model,
            servers=servers,
            folder=str(folder),
        )
        await Server(request, cluster, options, reload).run(announce)
    logs.log.info("stopped; the coordinators and agents run on")
    return 0
