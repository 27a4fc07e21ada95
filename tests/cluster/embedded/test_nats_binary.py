import hashlib
import io
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gavel.cluster.embedded import nats_binary
from gavel.cluster.embedded.nats_binary import RELEASE, find_nats_server, installed_nats_server
from gavel.protocols.errors import UnavailableError

PROGRAM = b"#!/bin/sh\nexit 0\n"


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A local copy of a release's layout, on an Arm Mac whose PATH is the empty `bin`."""
    stem = f"nats-server-{RELEASE}-darwin-arm64"
    archive = tmp_path / f"{stem}.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        member = tarfile.TarInfo(f"{stem}/nats-server")
        member.size = len(PROGRAM)
        tar.addfile(member, io.BytesIO(PROGRAM))
    sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
    (tmp_path / "SHA256SUMS").write_text(f"{'0' * 64}  other.zip\n{sha256}  {archive.name}\n")
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(nats_binary, "_SYSTEM_FOLDER", str(tmp_path / "bin"))
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(nats_binary, "RELEASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield archive
        server.shutdown()


def install(path, content=PROGRAM):
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def test_path_comes_first(release, tmp_path):
    on_path = install(tmp_path / "bin" / "nats-server")
    assert find_nats_server(tmp_path / "cache", pytest.fail) == on_path


def test_rivals_download_once(release, tmp_path):
    cache, announced = tmp_path / "cache", []
    assert installed_nats_server(cache) is None
    with ThreadPoolExecutor() as pool:
        [found] = set(pool.map(lambda _: find_nats_server(cache, announced.append), range(4)))
    assert found.read_bytes() == PROGRAM
    assert installed_nats_server(cache) == found
    assert len(announced) == 1


def test_the_release_stands_in_for_a_failing_apt_but_must_match_its_checksum(release, tmp_path):
    for tool in ("apt-get", "dpkg-deb"):
        install(tmp_path / "bin" / tool, b"#!/bin/sh\necho 'E: no network' >&2\nexit 100\n")
    release.write_bytes(release.read_bytes() + b"\0")
    with pytest.raises(UnavailableError, match=r"no network.*checksum.*PATH"):
        find_nats_server(tmp_path / "cache", print)
    assert [path.name for path in tmp_path.glob("cache/bin/*")] == ["nats-server.lock"]
