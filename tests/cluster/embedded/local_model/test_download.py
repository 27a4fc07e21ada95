import hashlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import pytest

from gavel.cluster.embedded.local_model.catalog import SMOLLM3, candidates
from gavel.cluster.embedded.local_model.fetching import (
    describe,
    fetch_local_model,
    installed_local_model,
)
from gavel.protocols.errors import UnavailableError
from support.checkpoint import checkpoint_files
from support.cli import Gavel
from support.libgomp import break_libgomp

BEST, FALLBACK = candidates()
WEIGHTS = b"GGUF" * 250_000


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers["User-Agent"]))
        body = hub.files.get(self.path.rpartition("/")[2])
        self.send_response(hub.refusal if body is None else 200)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("Content-Length", hub.claimed_bytes or len(body or b""))
        self.end_headers()
        return body or b""

    def do_GET(self):
        body = self.do_HEAD()
        self.wfile.write(body[::-1] if self.path.endswith(f"/{self.server.damaging}") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.files, hub.requests = {BEST.file: WEIGHTS}, []
        hub.refusal, hub.claimed_bytes, hub.damaging = 403, 0, None
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()


def test_two_starts_download_once_and_a_later_one_contacts_nothing(hub, tmp_path):
    lines, environment = [], dict(os.environ)
    with ThreadPoolExecutor() as pool:
        (path,) = set(pool.map(fetch_local_model, [tmp_path] * 2, [lines.append] * 2))
    assert path.read_bytes() == WEIGHTS
    assert [method for method, _, _ in hub.requests].count("GET") == 1
    assert all("/resolve/" in url and "agent/" not in agent for _, url, agent in hub.requests)
    assert sum(f"Downloading {BEST.repository} (1.0 MB)" in line for line in lines) == 1
    assert lines[-1] == "  100% of 1.0 MB"
    assert dict(os.environ) == environment
    assert "Qwen3-4B" in describe(path) and "--model" in describe(path)
    hub.requests.clear()
    assert fetch_local_model(tmp_path, pytest.fail) == installed_local_model(tmp_path) == path
    assert hub.requests == []


def test_a_refused_model_gives_way_to_the_converted_one(hub, tmp_path, monkeypatch, capsys):
    hub.files, lines = checkpoint_files(), []
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    path = fetch_local_model(tmp_path, lines.append)
    assert path.name == FALLBACK.file and len(gguf.GGUFReader(path).tensors) == 11
    assert f"refuses {BEST.repository}" in lines[0]
    assert "kB" in capsys.readouterr().err and not any("%" in line for line in lines)
    assert list(tmp_path.rglob("*.safetensors")) == []


def test_a_named_model_is_fetched_beside_the_default_and_never_stands_in_for_it(hub, tmp_path):
    hub.files |= checkpoint_files("smollm3")
    path = fetch_local_model(tmp_path, print, "local:smollm3")
    read = gguf.GGUFReader(path)
    assert path.name == SMOLLM3.file and len(read.tensors) == 11
    assert read.fields["general.architecture"].contents() == "smollm3"
    assert read.fields["tokenizer.chat_template"].contents() == SMOLLM3.read_template()
    assert installed_local_model(tmp_path) is None
    assert fetch_local_model(tmp_path, print).name == BEST.file
    assert fetch_local_model(tmp_path, pytest.fail, "local:smollm3") == path


def test_a_named_model_that_broke_off_keeps_its_whole_shards(hub, tmp_path):
    hub.files, first = checkpoint_files("smollm3"), SMOLLM3.downloads[-2]
    hub.damaging = SMOLLM3.downloads[-1]
    with pytest.raises(UnavailableError, match="checksum"):
        fetch_local_model(tmp_path, print, "local:smollm3")
    assert installed_local_model(tmp_path, "local:smollm3") is None
    hub.damaging = None
    fetch_local_model(tmp_path, print, "local:smollm3")
    assert sum(method == "GET" and url.endswith(first) for method, url, _ in hub.requests) == 1


def test_without_libgomp_nothing_is_downloaded_and_the_package_is_named(hub, tmp_path, monkeypatch):
    folder = break_libgomp(tmp_path, monkeypatch)
    gavel = Gavel(tmp_path, GAVEL_CACHE=str(tmp_path / "cache"), LD_LIBRARY_PATH=folder)
    (finding,) = (c for c in gavel("doctor", "--json").json["checks"] if c["name"] == "local model")
    assert finding["status"] == "problem" and "apt-get install libgomp1" in finding["detail"]
    with pytest.raises(UnavailableError, match="apt-get install libgomp1"):
        fetch_local_model(tmp_path, pytest.fail)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"damaging": BEST.file}, "checksum"),
        ({"claimed_bytes": 10**18}, "Make room, or set GAVEL_CACHE"),
        ({"files": {}}, "does not offer Qwen.* or .*SmolLM2"),
        ({"files": checkpoint_files(), "refusal": 503}, "503"),
    ],
)
def test_a_failed_download_installs_nothing_and_names_the_way_out(hub, tmp_path, fault, words):
    vars(hub).update(fault)
    with pytest.raises(UnavailableError, match=f"{words}.*OPENAI_API_KEY.*--model"):
        fetch_local_model(tmp_path, print)
    assert installed_local_model(tmp_path) is None


def test_no_network_or_no_cache_names_the_way_out(hub, tmp_path):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(UnavailableError, match=r"Check the network.*OPENAI_API_KEY.*--model"):
        fetch_local_model(tmp_path, print)
    (tmp_path / "a file").touch()
    with pytest.raises(UnavailableError, match="Set GAVEL_CACHE"):
        fetch_local_model(tmp_path / "a file", print)
