"""A config that a command merely finds may be a stranger's, so it needs the user's word first."""

import os
from pathlib import Path

from gavel.cluster.embedded.home import Home
from gavel.protocols.config import Config
from gavel.protocols.errors import InputError
from gavel.protocols.project import token

# All that is not listed needs trust, so a new setting is safe until it is thought about.
_HARMLESS_SECTIONS = {"specialists", "market", "limits"}
_HARMLESS_FIELDS = {
    "models": {
        *("model", "input_usd_per_mtok", "output_usd_per_mtok", "context_tokens"),
        *("max_output_tokens", "max_concurrency", "tool_mode", "guided", "api", "timeout_seconds"),
        *("cached_input_usd_per_mtok", "cache_write_usd_per_mtok", "reasoning_effort", "stream"),
    },
    "memory": {
        *("enabled", "max_findings", "min_similarity", "index", "weaviate_collection"),
        *("embeddings", "embedding_model", "embedding_usd_per_mtok"),
    },
    "web": {"allowed_domains", "max_page_bytes", "timeout_seconds", "max_redirects"},
    "server": {"port", "metrics_port", "max_body_mb", "max_queued_goals"},
}
_MAX_SHOWN = 20


class UntrustedError(InputError):
    def __init__(self, path: Path, powers: list[str]) -> None:
        more = [f"and {len(powers) - _MAX_SHOWN} more"] * (len(powers) > _MAX_SHOWN)
        listed = "".join(f"\n  {power[:200]}" for power in (*powers[:_MAX_SHOWN], *more))
        self.facts = f"{path} can run code, or send your keys and files elsewhere:{listed}"
        fix = "If you know it to be safe, run `gavel trust` there, or name it with --config."
        super().__init__(f"{self.facts}\n{fix}")


def powers_of(config: Config) -> list[str]:
    """The settings that run code, name an address or a key, or change the sandbox."""
    powers = []
    for name, value in config.model_dump(mode="json", exclude_defaults=True).items():
        if name in _HARMLESS_SECTIONS:
            continue
        if not isinstance(value, dict):
            powers.append(f"{name} = {value!r}")
            continue
        tables = {f"{name}.{n}": t for n, t in value.items()} if name == "models" else {name: value}
        powers += [
            f"{table}.{field} = {setting!r}"
            for table, fields in tables.items()
            for field, setting in fields.items()
            if field not in _HARMLESS_FIELDS.get(name, ())
        ]
    powers += [
        f"specialists.{name}.packages = {list(settings.packages)!r}"
        for name, settings in config.specialists.items()
        if settings.packages
    ]
    if config.memory.embeddings == "endpoint":
        powers.append("memory.embeddings = 'endpoint'")
    return powers


def mark_of(home: Path, folder: Path) -> Path:
    return home / "trusted" / token(bytes(folder).hex())


def is_trusted(home: Path, folder: Path) -> bool:
    return os.path.exists(mark_of(home, folder))  # noqa: PTH110 (never raises)


def trust(home: Path, folder: Path) -> None:
    if is_trusted(home, folder):
        return
    try:
        Home(home).create()
        mark_of(home, folder).parent.mkdir(exist_ok=True)
        mark_of(home, folder).write_bytes(bytes(folder) + b"\n")
    except OSError as error:
        raise InputError(
            f"Gavel cannot use {home} as its home: {error.strerror}. Choose another with --home."
        ) from None
