"""Turns the config and its plugins into the cluster spec that `gavel serve` keeps running.

It runs as a process of its own, so that a plugin's modules are read afresh each time, and one that
crashes or hangs on import takes nothing with it.
"""

import asyncio
import os
from hashlib import sha256
from importlib import import_module
from pathlib import Path

from gavel.cluster.embedded.patience import LONGEST_SECONDS, PLUGIN_IDLE_SECONDS, patiently
from gavel.cluster.nodes.child import answer_parent, ask_child
from gavel.cluster.nodes.jobs import ClusterSpec, coordinator_keys
from gavel.cluster.nodes.line import Message
from gavel.cluster.ray import plugin_bundle
from gavel.cluster.ray.plugin_files import Listing
from gavel.cluster.telemetry import logs
from gavel.cluster.telemetry.instruments import check_tracing
from gavel.intake.settings import Settings
from gavel.protocols.deployment import Deployment, NatsAccess
from gavel.protocols.errors import InputError

# Time for a new machine to boot and pull its image.
_REPLACEMENT_SECONDS = 600.0
_PACKAGES = ("protocols", "blackboard", "coordinator", "agents", "cluster")


class SpecRequest(Message):
    config: str | None
    home: str
    model: str | None
    servers: tuple[str, ...]
    folder: str
    """Where the archive goes."""

    def settings(self) -> Settings:
        return Settings(self.config, self.home, self.model)

    def left_out(self, settings: Settings) -> list[Path]:
        """What lies beside a plugin without being part of it."""
        return [path for path in (settings.config_file, settings.home, settings.cache) if path]


class LoadedSpec(Message):
    spec: ClusterSpec
    sources: tuple[str, ...]
    """The plugins' source files, installed modules included."""


async def read_spec(request: SpecRequest) -> LoadedSpec:
    """Raises `InputError`, naming the file or field."""
    try:
        async with (
            patiently(os.getpid, PLUGIN_IDLE_SECONDS),
            ask_child(__name__, request, LoadedSpec, LONGEST_SECONDS) as (loaded, _),
        ):
            return loaded
    except ConnectionError as status:
        raise InputError(f"plugins: importing them ended Python with {status}.") from None
    except TimeoutError as error:
        cause = str(error) or "it took too long"
        raise InputError(f"plugins: importing them was given up: {cause}.") from None


def nats_access(settings: Settings, servers: tuple[str, ...]) -> NatsAccess:
    section = settings.written.nats

    def secret(field: str, name: str | None) -> str | None:
        value = settings.environ.get(name or "", "").strip()
        if name and not value:
            raise InputError(f"{settings.config_file}: nats.{field}: set the variable {name}.")
        return value or None

    return NatsAccess(
        servers=servers,
        token=secret("token_env", section.token_env),
        password=secret("password_env", section.password_env),
        **{field: value for field, value in section if value and not field.endswith("_env")},
    )


def _load(request: SpecRequest) -> LoadedSpec:
    from gavel.agents.specialists.own_code import code_of_each
    from gavel.cluster.nats.connect import check_access

    settings = request.settings()
    config, access = settings.config, nats_access(settings, request.servers)
    if not config.models:
        raise InputError(
            "gavel serve needs a model endpoint: it runs no local model. Add a [models.NAME] "
            "section to gavel.toml, or set OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY, "
            "or OPENAI_BASE_URL with GAVEL_MODEL."
        )
    check_access(access)
    check_tracing(config, settings.environ)
    left_out = request.left_out(settings)
    beside = Listing(config, left_out).files.values()
    code = code_of_each(config, settings.catalog, settings.mcp_code, beside)
    deployment = Deployment(
        config=config,
        nats=access,
        specialists=tuple(settings.catalog.specialists),
        home="",
        cache="",
        code={name: own.model_copy(update={"variables": {}}) for name, own in code.items()},
        relay_logs=True,
        replacement_seconds=_REPLACEMENT_SECONDS,
    )
    # Only what the config and the plugins name goes to the nodes.
    environ = {**settings.environ, **settings.catalog.variables}
    keys = {name: environ[name] for name in settings.key_names if name in environ}
    packed = plugin_bundle.pack(deployment, keys, left_out, Path(request.folder))
    digest = sha256(repr(sorted(keys.items())).encode())
    nats_files = filter(None, (getattr(access, field) for field in plugin_bundle.NATS_FILES))
    for path in (*map(Path, nats_files), *_own_code()):
        digest.update(path.read_bytes())
    spec = ClusterSpec(
        deployment=deployment,
        fingerprint=digest.hexdigest(),
        coordinator_keys=coordinator_keys(config, environ),
        standby=True,
        bundle=packed,
    )
    return LoadedSpec(spec=spec, sources=tuple(map(str, settings.catalog.files)))


def _own_code() -> list[Path]:
    """So that an upgrade replaces the actors, whether or not the version number has changed."""
    files = []
    for name in _PACKAGES:
        for folder in import_module(f"gavel.{name}").__path__:
            files += sorted(p for p in Path(folder).rglob("*") if p.suffix in (".py", ".md"))
    return files


if __name__ == "__main__":
    logs.log_to_stderr()
    # In a thread, since a plugin may run a loop of its own as it is imported.
    asyncio.run(answer_parent(SpecRequest, lambda request, _: asyncio.to_thread(_load, request)))
