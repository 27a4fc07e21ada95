"""Packs the plugins' folders and the key files for NATS, and unpacks them on a node."""

import io
import os
import stat
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import platformdirs

from gavel.agents.redaction import Redactor
from gavel.cluster.nodes.jobs import PluginBundle
from gavel.cluster.nodes.scratch import scratch_folder
from gavel.cluster.ray.plugin_files import Listing, plugin_folders
from gavel.cluster.telemetry.logs import log
from gavel.protocols.deployment import Deployment
from gavel.protocols.errors import InputError

NATS_FILES = ("credentials_file", "tls_ca_file", "tls_cert_file", "tls_key_file")


def pack(
    deployment: Deployment, environ: Mapping[str, str], left_out: list[Path], folder: Path
) -> PluginBundle:
    """Write the archive into `folder`. Equal contents give an equal name."""
    buffer = io.BytesIO()
    try:
        found = Listing(deployment.config, left_out)
        found.leave_out_keys(Redactor(environ.values(), os.environ))
        for path, why in found.left_out.items():
            log.info("left out of the plugins' archive", path=str(path), why=why)
        files = found.files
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
    return PluginBundle(
        archive=str(target), folders=folders, cwd=str(Path.cwd()), environ=dict(environ)
    )


@contextmanager
def unpacked(bundle: PluginBundle, archive: bytes, deployment: Deployment) -> Iterator[Deployment]:
    """Take on the keys, and give the deployment with every path one of this node's."""
    home = _own_folder("GAVEL_HOME") or platformdirs.user_data_path("gavel")
    cache = _own_folder("GAVEL_CACHE") or platformdirs.user_cache_path("gavel")
    os.environ.update(bundle.environ)
    with scratch_folder(home / "bundle") as root, zipfile.ZipFile(io.BytesIO(archive)) as files:
        for entry in files.infolist():
            Path(files.extract(entry, root)).chmod(0o600 | entry.external_attr >> 16 & 0o100)

        def moved(path: str) -> str:
            given = Path(os.path.normpath(path))
            for index, folder in enumerate(bundle.folders):
                if given.is_relative_to(folder):
                    return str(root / str(index) / given.relative_to(folder))
            return path

        def here(folder: str | None) -> str:
            return moved(folder) if folder and Path(moved(folder)).is_dir() else str(home)

        config, nats = deployment.config, deployment.nats
        plugins = tuple(moved(plugin) for plugin in config.plugins)
        mcp = {name: s.model_copy(update={"cwd": here(s.cwd)}) for name, s in config.mcp.items()}
        keys = {field: str(root / "nats" / field) for field in NATS_FILES if getattr(nats, field)}
        code = {
            name: own.model_copy(update={"plugins": own.plugins and tuple(map(moved, own.plugins))})
            for name, own in deployment.code.items()
        }
        os.chdir(here(bundle.cwd))
        yield deployment.model_copy(
            update={
                "config": config.model_copy(update={"plugins": plugins, "mcp": mcp}),
                "nats": nats.model_copy(update=keys),
                "code": code,
                "home": str(home),
                "cache": str(cache),
            }
        )


def _own_folder(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
