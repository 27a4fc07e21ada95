"""Finds nats-server, or fetches it into Gavel's cache without root."""

import fcntl
import hashlib
import http.client
import io
import os
import platform
import shutil
import subprocess
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path

import platformdirs

from gavel.protocols.errors import UnavailableError

RELEASE = "v2.15.3"
RELEASE_URL = f"https://github.com/nats-io/nats-server/releases/download/{RELEASE}"

_NAME = "nats-server"
# Debian installs it here, which is not on an ordinary user's PATH.
_SYSTEM_FOLDER = "/usr/sbin"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_APT_SECONDS = 180
_SILENCE_SECONDS = 30
_MAX_DOWNLOAD_BYTES = 64 * 1024 * 1024


class _FetchError(Exception):
    """One source failed; another may still work."""


def default_cache() -> Path:
    chosen = os.environ.get("GAVEL_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("gavel")


def installed_nats_server(cache: Path) -> Path | None:
    folders = (os.environ.get("PATH", os.defpath), _SYSTEM_FOLDER, str(cache / "bin"))
    found = shutil.which(_NAME, path=os.pathsep.join(folders))
    return Path(found).absolute() if found else None


def find_nats_server(cache: Path, announce: Callable[[str], None]) -> Path:
    """`announce` is told of each download before it starts."""
    if found := installed_nats_server(cache):
        return found
    target = cache.absolute() / "bin" / _NAME
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not installed_nats_server(cache):
                _fetch(target, announce)
    except OSError as error:
        raise UnavailableError(
            f"Cannot put nats-server in {cache}: {error.strerror}. "
            "Set GAVEL_CACHE to a folder that you can write to."
        ) from error
    return target


def _fetch(target: Path, announce: Callable[[str], None]) -> None:
    sources = [(RELEASE_URL, _from_release)]
    if shutil.which("apt-get") and shutil.which("dpkg-deb"):
        sources.insert(0, ("this system's package archive", _from_apt))
    failures = []
    for origin, fetch in sources:
        announce(f"Downloading nats-server from {origin}")
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            try:
                binary = fetch(Path(scratch))
                binary.chmod(0o755)
                _run([str(binary), "--version"], Path(scratch))
            except _FetchError as error:
                failures.append(f"From {origin}: {error}.")
            else:
                binary.replace(target)
                return
    raise UnavailableError(
        f"Could not get nats-server. {' '.join(failures)} "
        "Install version 2.9.10 or later on your PATH and try again."
    )


def _from_apt(scratch: Path) -> Path:
    try:
        _run(["apt-get", "download", _NAME], scratch)
    except _FetchError:
        _download_with_fresh_lists(scratch)
    package = next(scratch.glob("*.deb"), None)
    if package is None:
        raise _FetchError("apt-get downloaded no package")
    _run(["dpkg-deb", "--extract", str(package), "unpacked"], scratch)
    for binary in scratch.glob(f"unpacked/usr/*bin/{_NAME}"):
        if not binary.is_symlink():
            return binary
    raise _FetchError(f"{package.name} holds no {_NAME}")


def _download_with_fresh_lists(scratch: Path) -> None:
    """The system's lists are empty or stale, and only root may update them, so keep our own."""
    (scratch / "lists" / "partial").mkdir(parents=True)
    (scratch / "cache").mkdir()
    # The system's update hooks would act on the system's own folders.
    settings = scratch / "apt.conf"
    hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success", "Post-Invoke-Stats")
    settings.write_text("".join(f"#clear APT::Update::{hook};\n" for hook in hooks))
    apt = ["apt-get", "-c", str(settings), "-o", "Acquire::Languages=none"]
    apt += ["-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch / 'cache'}"]
    try:
        _run([*apt, "update"], scratch)
    except _FetchError:
        # One broken third-party source fails the update, though the distribution's lists came.
        if not any(scratch.glob("lists/*Packages*")):
            raise
    _run([*apt, "download", _NAME], scratch)


def _run(command: list[str], folder: Path) -> None:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_APT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise _FetchError(f"{command[0]} took over {_APT_SECONDS} s") from None
    except OSError as error:
        raise _FetchError(f"{Path(command[0]).name} does not run ({error.strerror})") from error
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise _FetchError(last_line or f"{command[0]} ended with status {done.returncode}")


def _from_release(scratch: Path) -> Path:
    machine = platform.machine().lower()
    stem = f"{_NAME}-{RELEASE}-{platform.system().lower()}-{_ARCHITECTURES.get(machine, machine)}"
    name = f"{stem}.tar.gz"
    lines = _download("SHA256SUMS").decode(errors="replace").splitlines()
    expected = next((line.split()[0] for line in lines if line.split()[1:] == [name]), None)
    if expected is None:
        raise _FetchError(f"the release has no {name}")
    archive = _download(name)
    if hashlib.sha256(archive).hexdigest() != expected:
        raise _FetchError(f"{name} does not match its checksum")
    try:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            member = tar.extractfile(f"{stem}/{_NAME}")
            (scratch / _NAME).write_bytes(member.read() if member else b"")
    except (tarfile.TarError, KeyError) as error:
        raise _FetchError(f"{name} holds no {_NAME}") from error
    return scratch / _NAME


def _download(name: str) -> bytes:
    try:
        with urllib.request.urlopen(f"{RELEASE_URL}/{name}", timeout=_SILENCE_SECONDS) as reply:
            content: bytes = reply.read(_MAX_DOWNLOAD_BYTES + 1)
    except (OSError, http.client.HTTPException) as error:
        raise _FetchError(f"{name} could not be fetched ({error})") from error
    if len(content) > _MAX_DOWNLOAD_BYTES:
        raise _FetchError(f"{name} is over {_MAX_DOWNLOAD_BYTES >> 20} MiB")
    return content
