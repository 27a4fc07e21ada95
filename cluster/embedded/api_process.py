"""The daemon's child that serves the API, the page and the metrics."""

import asyncio
import json
import os
from contextlib import suppress
from urllib.parse import urlsplit

from gavel.cluster.embedded.control import StartWorkers
from gavel.cluster.embedded.home import Home
from gavel.cluster.nodes.jobs import Process
from gavel.protocols.codec import Wire
from gavel.protocols.config import Config
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import UnavailableError
from gavel.protocols.project import Project

# By name, since this package may not import it.
_MODULE = "gavel.web.process"
_START_SECONDS = 120
_STOP_SECONDS = 5


class ApiSettings(Wire):
    config: Config
    config_file: str | None
    project: Project
    nats: NatsAccess
    port: int
    metrics_port: int
    path: tuple[str, ...]
    home: str


class Outcome(Wire):
    url: str = ""
    metrics_url: str = ""
    failure: str = ""


class ApiProcess:
    def __init__(self, home: Home, cache: os.PathLike[str], access: NatsAccess) -> None:
        self._home = home
        self._cache = cache
        self._access = access
        self._request: StartWorkers | None = None
        """The last one that succeeded, with the tokens in its environment."""
        self._child: asyncio.subprocess.Process | None = None
        self._changing = asyncio.Lock()
        self.outcome = Outcome()

    async def open(self, request: StartWorkers) -> None:
        environ = request.surroundings.environ
        token = environ.get("GAVEL_TOKEN") or self._home.token()
        await self._change(request, environ | {"GAVEL_TOKEN": token})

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
        if child := self._child:
            with suppress(ProcessLookupError):
                child.terminate()
                try:
                    await asyncio.wait_for(child.wait(), _STOP_SECONDS)
                except TimeoutError:
                    child.kill()
            await child.wait()

    def processes(self) -> list[Process]:
        child = self._child
        return [Process("api", "api", child.pid)] if child and child.returncode is None else []

    async def _change(self, request: StartWorkers, environ: dict[str, str]) -> None:
        around = request.surroundings.model_copy(update={"environ": environ})
        request = request.model_copy(update={"surroundings": around})
        async with self._changing:
            current = self._request and self.processes() and _settings_and_tokens(self._request)
            if current != _settings_and_tokens(request):
                await self.stop()
                await self._start(request)
                self._request = request

    async def _start(self, request: StartWorkers) -> None:
        server, around = request.config.server, request.surroundings

        def port(name: str, last_url: str) -> int:
            """A free one unless the config names one; then the same, so that links stay good."""
            named = name in server.model_fields_set
            return int(getattr(server, name)) if named else urlsplit(last_url).port or 0

        order = ApiSettings(
            config=request.config,
            config_file=request.launch.config_file,
            project=request.project,
            nats=self._access,
            port=port("port", self.outcome.url),
            metrics_port=port("metrics_port", self.outcome.metrics_url),
            path=around.path,
            home=str(self._home.path),
        )
        self._child = await asyncio.create_subprocess_exec(
            *(request.python, "-P", "-m", _MODULE, str(os.getpid())),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=around.environ | {"GAVEL_CACHE": os.fspath(self._cache)},
            cwd=around.cwd if os.access(around.cwd, os.X_OK) else None,
        )
        outcome = await self._answer(self._child, order)
        if outcome.failure:
            await self.stop()
            raise UnavailableError(outcome.failure)
        self.outcome = outcome

    async def _answer(self, child: asyncio.subprocess.Process, order: ApiSettings) -> Outcome:
        assert child.stdin and child.stdout
        child.stdin.write(json.dumps(order.model_dump(exclude_unset=True)).encode())
        child.stdin.close()
        with suppress(TimeoutError):
            if line := await asyncio.wait_for(child.stdout.readline(), _START_SECONDS):
                return Outcome.model_validate_json(line)
        return Outcome(failure=f"The API did not start. See {self._home.stderr} for why.")


def _settings_of(request: StartWorkers) -> list[object]:
    """The API reads its users from the config file by itself, and runs none of a plugin's code."""
    config = request.config.model_dump(exclude={"users"})
    return [config, request.specialists, request.project, request.variables]


def _settings_and_tokens(request: StartWorkers) -> list[object]:
    tokens = ["GAVEL_TOKEN", *(user.token_env for user in request.config.users.values())]
    return [*_settings_of(request), *map(request.surroundings.environ.get, tokens)]
