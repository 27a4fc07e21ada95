"""Packs the plugins' folders and the key files for NATS, and unpacks them on a node."""

import io
import os
import stat
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import platformdirs

from gavel.cluster.jobs import Cargo
from gavel.cluster.scratch import scratch_folder
from gavel.protocols.config import Config
from gavel.protocols.deployment import Deployment
from gavel.protocols.errors import InputError

MAX_FILES = 2000
MAX_BYTES = 32 * 2**20
NATS_FILES = ("credentials_file", "tls_ca_file", "tls_cert_file", "tls_key_file")

_LEFT_OUT = frozenset({"__pycache__", "node_modules", "gavel-out", "nohup.out"})


def plugin_folders(config: Config) -> list[Path]:
    """The folders of the plugins that are files, less those inside another."""
    folders = {Path(os.path.normpath(p)).parent for p in config.plugins if p.endswith(".py")}
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def listing(config: Config, left_out: list[Path]) -> dict[str, Path]:
    """The plugins' files, by their names in the archive. Raises `InputError` past the limits."""
    # Serve's own output may well be redirected to a file beside a plugin.
    sources: list[Path | int] = [*left_out, 1, 2]
    seen = {identity for source in sources if (identity := _identity(source))}
    files: dict[str, Path] = {}
    size_bytes = 0
    for index, folder in enumerate(plugin_folders(config)):
        for path, file_bytes in _walk(folder, seen):
            files[f"{index}/{path.relative_to(folder)}"] = path
            size_bytes += file_bytes
            if len(files) > MAX_FILES or size_bytes > MAX_BYTES:
                raise InputError(
                    f"plugins: {folder} holds too much to send to every node. The limit is "
                    f"{MAX_FILES:,} files and {MAX_BYTES // 2**20} MiB. Give the plugin a folder "
                    "of its own, or install it on the nodes as a package."
                )
    return files


def _identity(source: Path | int) -> tuple[int, int] | None:
    with suppress(OSError):
        facts = os.stat(source)  # noqa: PTH116
        return facts.st_dev, facts.st_ino
    return None


def _walk(folder: Path, seen: set[tuple[int, int]]) -> Iterator[tuple[Path, int]]:
    """Links are followed, since a mounted ConfigMap consists of them."""
    if (identity := _identity(folder)) is None:
        return
    seen = seen | {identity}
    for path in sorted(folder.iterdir()):
        unwanted = path.name in _LEFT_OUT or path.name.startswith(".") or path.suffix == ".log"
        if unwanted or _identity(path) in (None, *seen):
            continue
        facts = path.stat()
        if stat.S_ISREG(facts.st_mode):
            yield path, facts.st_size
        elif stat.S_ISDIR(facts.st_mode) and not (path / "pyvenv.cfg").exists():
            yield from _walk(path, seen)


def pack(
    deployment: Deployment, environ: Mapping[str, str], left_out: list[Path], folder: Path
) -> Cargo:
    """Write the archive into `folder`. Equal contents give an equal name."""
    buffer = io.BytesIO()
    try:
        files = listing(deployment.config, left_out)
        for field in NATS_FILES:
            if name := getattr(deployment.nats, field):
                files[f"nats/{field}"] = Path(name)
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, path in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (path.stat().st_mode & stat.S_IXUSR) << 16
                archive.writestr(entry, path.read_bytes())
    except OSError as error:
        raise InputError(f"plugins: cannot read {error.filename}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"plugins: rename {name!r}, whose name is not UTF-8.") from None
    target = folder / sha256(buffer.getvalue()).hexdigest()
    if not target.exists():
        partial = folder / "partial"
        partial.write_bytes(buffer.getvalue())
        partial.replace(target)
    folders = tuple(map(str, plugin_folders(deployment.config)))
    return Cargo(archive=str(target), folders=folders, cwd=str(Path.cwd()), environ=dict(environ))


@contextmanager
def unpacked(cargo: Cargo, archive: bytes, deployment: Deployment) -> Iterator[Deployment]:
    """Take on the keys, and give the deployment with every path one of this node's."""
    home = _own_folder("GAVEL_HOME") or platformdirs.user_data_path("gavel")
    cache = _own_folder("GAVEL_CACHE") or platformdirs.user_cache_path("gavel")
    os.environ.update(cargo.environ)
    with scratch_folder(home / "cargo") as root, zipfile.ZipFile(io.BytesIO(archive)) as files:
        for entry in files.infolist():
            Path(files.extract(entry, root)).chmod(0o600 | entry.external_attr >> 16 & 0o100)

        def moved(path: str) -> str:
            given = Path(os.path.normpath(path))
            for index, folder in enumerate(cargo.folders):
                if given.is_relative_to(folder):
                    return str(root / str(index) / given.relative_to(folder))
            return path

        def here(folder: str | None) -> str:
            return moved(folder) if folder and Path(moved(folder)).is_dir() else str(home)

        config, nats = deployment.config, deployment.nats
        plugins = tuple(moved(plugin) for plugin in config.plugins)
        mcp = {name: s.model_copy(update={"cwd": here(s.cwd)}) for name, s in config.mcp.items()}
        keys = {field: str(root / "nats" / field) for field in NATS_FILES if getattr(nats, field)}
        os.chdir(here(cargo.cwd))
        yield deployment.model_copy(
            update={
                "config": config.model_copy(update={"plugins": plugins, "mcp": mcp}),
                "nats": nats.model_copy(update=keys),
                "home": str(home),
                "cache": str(cache),
            }
        )


def _own_folder(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
