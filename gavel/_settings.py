"""Where Gavel keeps things, and the config, plugins and models that a command runs with."""

import os
import re
import tomllib
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import platformdirs

from gavel._mistakes import expanded, likely_cause, read_text, validated
from gavel.protocols.config import Config
from gavel.protocols.cost import Price
from gavel.protocols.errors import InputError
from gavel.protocols.goal import Budget

if TYPE_CHECKING:
    from gavel.agents.catalog import Catalog

PathLike = str | os.PathLike[str]
_URL = re.compile(
    r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:(?P<port>\d{1,5}))?(/[\w./~-]*)?", re.ASCII
)
_MODEL_VARIABLES = ("GAVEL_MODEL", "OPENAI_API_KEY", "OPENAI_BASE_URL")


class Settings:
    """Each part is read at its first use, so `gavel status` needs no valid config or key."""

    def __init__(
        self,
        config: PathLike | None = None,
        home: PathLike | None = None,
        model: str | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self.environ = dict(os.environ)
        self._model = model
        self._url = url or self.environ.get("GAVEL_URL", "").strip()
        self._token = token
        self.home = self._path(home, "GAVEL_HOME") or platformdirs.user_data_path("gavel")
        self.cache = self._path(None, "GAVEL_CACHE") or platformdirs.user_cache_path("gavel")
        default = Path("gavel.toml").absolute()
        self.config_file = self._path(config, "GAVEL_CONFIG") or (
            default if default.exists() else None
        )

    def _path(self, given: PathLike | None, variable: str) -> Path | None:
        chosen = given or self.environ.get(variable)
        return expanded(chosen).absolute() if chosen else None

    @cached_property
    def url(self) -> str | None:
        """The remote Gavel's, if there is one. Its own config then decides everything."""
        if not self._url:
            return None
        url = self._url.partition("#")[0].rstrip("/").removesuffix("/v1")
        found = _URL.fullmatch(url)
        if not found or int(found["port"] or 0) > 65535:
            # The text is not repeated, since the mistake may be a token in it.
            raise InputError(
                "--url (GAVEL_URL) must look like https://gavel.example.com or "
                "http://127.0.0.1:8400, with no user or query. The token goes in GAVEL_TOKEN."
            )
        if self._model:
            raise InputError(
                "--model does not go with --url: the server's config names the models."
            )
        return url

    @property
    def token(self) -> str:
        """A link from `gavel up` has it in its fragment."""
        linked = unquote(self._url.partition("#token=")[2])
        token = (self._token or linked or self.environ.get("GAVEL_TOKEN", "")).strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(f"{self.url} needs a token, in ASCII with no spaces. Set GAVEL_TOKEN.")
        return token

    def ignore_url(self) -> bool:
        """Act on this machine. Returns whether there was a URL."""
        had, self._url = bool(self._url), ""
        return had

    @property
    def is_default(self) -> bool:
        """Whether the user has said nothing about config or models."""
        return not (self.config_file or self._model or any(map(self.environ.get, _MODEL_VARIABLES)))

    @property
    def is_used(self) -> bool:
        """Whether there can be goals or memory: on a server, or where a stack has ever run."""
        return bool(self.url) or os.path.exists(self.home / "nats")  # noqa: PTH110 (never raises)

    def offer(self, model: str) -> None:
        """Have a model on the market that a task is pinned to. Call it before `config` is read."""
        if self.url:
            return
        if self.written.models:
            self.environ.pop("GAVEL_MODEL", None)
        elif self.environ.get("OPENAI_BASE_URL"):
            self._model = model

    @cached_property
    def written(self) -> Config:
        """The config file alone, with its paths made absolute."""
        path = self.config_file
        if path is None:
            return Config()
        text = read_text(path, "config file")
        try:
            data = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid TOML: {error}.{likely_cause(text)}") from None
        return _anchored(validated(Config, data, str(path)), path.parent)

    @cached_property
    def config(self) -> Config:
        """With the models resolved; none means the local one."""
        from gavel.agents.models.choice import resolve_models

        written = self.written
        try:
            models = resolve_models(written.models, self._model, self.environ)
        except InputError as error:
            raise self._located(error) if written.models else error from None
        specialists = dict(written.specialists)
        for name, settings in specialists.items():
            # `--model` picks one of the configured models for every specialist.
            if settings.models and len(models) < len(written.models):
                specialists[name] = settings.model_copy(update={"models": None})
        return written.model_copy(update={"models": models, "specialists": specialists})

    @cached_property
    def catalog(self) -> "Catalog":
        from gavel.agents.catalog import load_catalog

        config = self.config
        try:
            return load_catalog(config, self.environ)
        except InputError as error:
            raise self._located(error) from None

    def _located(self, error: InputError) -> InputError:
        return InputError(f"{self.config_file}: {error}") if self.config_file else error

    @property
    def fingerprint(self) -> str:
        """Changes with anything that running agents would have to be replaced for."""
        config, memory = self.config, self.config.memory
        names = [model.api_key_env for model in config.models.values()]
        names += [memory.embedding_api_key_env, memory.weaviate_api_key_env, *self.catalog.secrets]
        digest = sha256(config.model_dump_json().encode())
        digest.update(repr([self.environ.get(name or "") for name in names]).encode())
        for path in self.catalog.files:
            digest.update(path.read_bytes())
        return digest.hexdigest()

    def check_budget(self, budget: Budget) -> None:
        check_priced(budget, {name: model.price for name, model in self.config.models.items()})


def check_priced(budget: Budget, prices: Mapping[str, Price | None]) -> None:
    for name, price in prices.items():
        if price is None and budget.usd is not None:
            raise InputError(
                f"A dollar budget cannot be kept, because the model {name!r} has no known "
                "price. Set its input_usd_per_mtok and output_usd_per_mtok in gavel.toml, "
                "or cap the goal with --budget-tokens instead."
            )


def _anchored(config: Config, folder: Path) -> Config:
    def absolute(path: str) -> str:
        return str(folder / expanded(path))

    python = config.sandbox.python
    if python and ("/" in python or (folder / python).exists()):
        python = absolute(python)
    nats_files = {k: absolute(v) for k, v in config.nats if k.endswith("_file") and v}
    return config.model_copy(
        update={
            "nats": config.nats.model_copy(update=nats_files),
            "plugins": tuple(absolute(p) if p.endswith(".py") else p for p in config.plugins),
            "sandbox": config.sandbox.model_copy(update={"python": python}),
            "mcp": {
                name: server.model_copy(update={"cwd": absolute(server.cwd or ".")})
                for name, server in config.mcp.items()
            },
        }
    )
