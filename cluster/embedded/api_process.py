"""The daemon's child that serves the API, the page and the metrics."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from gavel.cluster.embedded.control import ApiOpen, StartWorkers
from gavel.cluster.embedded.home import Home
from gavel.cluster.embedded.patience import (
    LONGEST_SECONDS,
    PLUGIN_IDLE_SECONDS,
    patiently,
    waiting_for,
)
from gavel.cluster.embedded.ports import ports_of
from gavel.cluster.nodes.child import Child, ask_child
from gavel.cluster.nodes.jobs import Process
from gavel.cluster.nodes.line import Message
from gavel.cluster.nodes.listening import listen
from gavel.cluster.telemetry.logs import log
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import UnavailableError

# By name, since this package may not import it.
_MODULE = "gavel.web.process"


class ServeApi(Message):
    workers: StartWorkers
    nats: NatsAccess
    listener: int
    """The descriptor of the socket that the child inherits."""
    metrics_port: int
    home: str


class ApiProcess:
    def __init__(self, home: Home, cache: Path, access: NatsAccess) -> None:
        self._home = home
        self._cache = cache
        self._access = access
        self._request: StartWorkers | None = None
        """The last one that succeeded, with the tokens in its environment."""
        self._child: Child | None = None
        self._order: ServeApi
        self._listener: socket.socket | None = None
        self._running = AsyncExitStack()
        self._changing = asyncio.Lock()
        self._urls = ApiOpen()
        self._moves: list[str] = []
        """Those of its ports, until `gavel up` has told of them."""

    async def open(self, request: StartWorkers, announce: Callable[[str], None]) -> ApiOpen:
        environ = request.surroundings.environ
        token = environ.get("GAVEL_TOKEN") or self._home.token()
        what = "the API to load its plugins" if request.config.plugins else "the API to start"
        with waiting_for(lambda: what, announce):
            await self._change(request, environ | {"GAVEL_TOKEN": token})
        while self._moves:
            announce(self._moves.pop(0))
        return self._urls

    async def follow(self, request: StartWorkers | None) -> None:
        """Take on the agents' config. Only `gavel up` says who the admin is."""
        if self._request and request and _settings_of(self._request) != _settings_of(request):
            before = self._request.surroundings.environ
            admin = {"GAVEL_TOKEN": before["GAVEL_TOKEN"]}
            await self._change(request, before | request.surroundings.environ | admin)

    async def mend(self) -> None:
        async with self._changing:
            if self._request and not self.processes():
                await self._start(self._request)

    async def stop(self) -> None:
        async with self._changing:
            await self._running.aclose()
            self._stop_listening()

    def processes(self) -> list[Process]:
        child = self._child and self._child.process
        return [Process("api", "api", child.pid)] if child and child.poll() is None else []

    async def _change(self, request: StartWorkers, environ: dict[str, str]) -> None:
        request = request.with_environ(environ | {"GAVEL_CACHE": str(self._cache)})
        async with self._changing:
            current = self._request if self.processes() else None
            if current is None or _place_of(current) != _place_of(request):
                await self._start(request)
            elif _settings_and_tokens(current) != _settings_and_tokens(request):
                await self._reload(request)
            else:
                return
            self._request = request

    async def _reload(self, request: StartWorkers) -> None:
        """In the same process, so that the requests under way go on."""
        child = self._child
        assert child
        order = self._order.model_copy(update={"workers": request})
        try:
            async with patiently(lambda: child.process.pid, PLUGIN_IDLE_SECONDS):
                await child.ask(order, ApiOpen, LONGEST_SECONDS)
        except (ConnectionError, TimeoutError):
            await self._start(request)

    async def _start(self, request: StartWorkers) -> None:
        await self._running.aclose()
        server, folder = request.config.server, request.project.folder
        if self._listener and self._order.workers.config.server.host != server.host:
            self._stop_listening()
        held = self._listener.getsockname()[1] if self._listener else None
        port, metrics_port = ports_of(self._home, folder, server, held, self._moved)
        if port != held:
            self._stop_listening()
        self._listener = self._listener or listen(server.host, port)
        order = self._order = ServeApi(
            workers=request,
            nats=self._access,
            listener=self._listener.fileno(),
            metrics_port=metrics_port,
            home=str(self._home.path),
        )
        options = request.child_options() | {"pass_fds": [order.listener]}
        child = ask_child(_MODULE, order, ApiOpen, LONGEST_SECONDS, **options)
        try:
            async with patiently(os.getpid, PLUGIN_IDLE_SECONDS):
                self._urls, self._child = await self._running.enter_async_context(child)
        except (ConnectionError, TimeoutError) as error:
            cause = str(error) or "it took too long"
            reason = f"The API did not start ({cause}). See {self._home.stderr} for why."
            raise UnavailableError(reason) from None
        finally:
            if not self.processes():
                self._stop_listening()

    def _moved(self, how: str) -> None:
        log.warning("a port has changed", how=how)
        self._moves.append(how)

    def _stop_listening(self) -> None:
        if self._listener:
            self._listener.close()
        self._listener = None


def _place_of(request: StartWorkers) -> list[object]:
    """What only a new process can change."""
    server = request.config.server
    ports = server.model_dump(include={"port", "metrics_port"}, exclude_unset=True)
    return [request.python, server.host, ports]


def _settings_of(request: StartWorkers) -> list[object]:
    """The API reads its users from the config file by itself, and runs none of a plugin's code."""
    config = request.config.model_dump(exclude={"users"})
    return [config, request.specialists, request.code, request.project, request.variables]


def _settings_and_tokens(request: StartWorkers) -> list[object]:
    tokens = ["GAVEL_TOKEN", *(user.token_env for user in request.config.users.values())]
    return [*_settings_of(request), *map(request.surroundings.environ.get, tokens)]
