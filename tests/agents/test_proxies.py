"""With a proxy in the environment, requests to this machine go direct, and others through it."""

import asyncio
import os
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gavel.agents.memory.embedding import EndpointEmbedder
from gavel.agents.memory.index import Entry
from gavel.agents.memory.weaviate import WeaviateIndex
from gavel.agents.models.connection import Connection
from gavel.agents.models.endpoint import EndpointModel
from gavel.agents.proxies import is_loopback
from gavel.agents.tools.mcp.toolset import mcp_tools
from gavel.client.http import open_api
from gavel.cluster.telemetry.tracing import Tracer
from gavel.protocols.config import Config
from gavel.protocols.config.mcp import McpConfig
from gavel.protocols.config.memory import MemoryConfig
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.cost import FREE
from gavel.protocols.errors import GavelError
from support.asking import fault_of
from support.embeddings import Tab
from support.weaviate import weaviate_stand_in


class Refuser(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.headers = self.headers
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.send_error(403)

    do_POST = do_HEAD = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def proxy(request, server, monkeypatch):
    """The server is the proxy too: a request that comes to it as one names a whole URL."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "intranet.invalid")
    monkeypatch.setenv(request.param, f"http://127.0.0.1:{server.server_port}")
    return server


async def mcp(url):
    async with mcp_tools({"s": McpConfig(url=url, token_env="T")}, {"T": "a-token"}):
        pass


async def model(url):
    connection = Connection(url, None, os.environ)
    try:
        await connection.request("models", 60)
    finally:
        await connection.close()


async def embeddings(url):
    config = MemoryConfig(embeddings="endpoint", embedding_url=url, embedding_model="m")
    embedder = EndpointEmbedder(config, os.environ)
    try:
        await embedder.embed(["text"], Tab(), print)
    finally:
        await embedder.close()


async def remote_gavel(url):
    async with open_api(url, "a-token", print) as api:
        await api.once("GET", "/me")


async def spans(url):
    tracer = Tracer(Config.model_validate({"tracing": {"endpoint": url}}), {}, "node", str)
    tracer._emit("span", "goal", None, None, (1, 2), {})
    await asyncio.to_thread(tracer.close)


@pytest.mark.parametrize("client", [mcp, model, embeddings, remote_gavel, spans])
async def test_only_requests_to_other_machines_take_the_proxy(proxy, client):
    for host in ("127.0.0.1", "LocalHost", "0.0.0.0", "far.invalid"):
        proxy.requests.clear()
        with suppress(GavelError):
            await client(f"http://{host}:{proxy.server_port}")
        assert {path.startswith("http://") for path in proxy.requests} == {host == "far.invalid"}


async def test_weaviate_on_this_machine_takes_no_proxy(proxy):
    async with weaviate_stand_in() as stand_in:
        index = WeaviateIndex(MemoryConfig(**stand_in.settings), "m", {})
        try:
            await index.add("space", [Entry("a", "Cats allowed", None)])
            assert await index.by_keywords("space", "cats", 1) == ["a"]
        finally:
            await index.close()
    assert proxy.requests == []


def test_a_mirror_of_the_model_hub_on_this_machine_takes_no_proxy(server, tmp_path):
    url = f"http://127.0.0.1:{server.server_port}"
    module = "gavel.cluster.embedded.local_model.download"
    subprocess.run(
        [sys.executable, "-P", "-m", module, str(os.getpid()), tmp_path],
        env={"HTTP_PROXY": url, "HF_ENDPOINT": url, "HOME": str(tmp_path)},
        capture_output=True,
    )
    assert {path[0] for path in server.requests} == {"/"}


def test_loopback_is_known_in_every_spelling():
    near = ["127.8.0.1", "127.1", "2130706433", "[::1]", "[::ffff:127.0.0.1]", "db.localhost."]
    far = ["10.0.0.1", "localhost.example.org", "127.0.0.1.example.org", "[2001:db8::1]"]
    assert [host for host in near + far if is_loopback(f"https://me@{host}:8/")] == near


async def test_a_proxy_that_is_asked_for_a_tunnel_is_not_shown_the_key(server):
    environ = {"HTTPS_PROXY": f"http://127.0.0.1:{server.server_port}", "KEY": "sk-mine"}
    config = ModelConfig(base_url="https://far.invalid/v1", model="m", api_key_env="KEY")
    endpoint = EndpointModel("far", config, environ)
    fault = await fault_of(endpoint)
    await endpoint.close()
    assert (server.requests, fault.cost) == (["far.invalid:443"], FREE)
    assert "sk-mine" not in str(server.headers)
