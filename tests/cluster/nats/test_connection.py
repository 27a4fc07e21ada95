import asyncio
import socket
import subprocess
from types import SimpleNamespace

import pytest

from gavel.cluster.embedded.nats_server import NatsServer
from gavel.cluster.nats.channel import Channel, UnansweredError
from gavel.cluster.nats.connection import connect
from gavel.cluster.nats.streams import LAYOUTS, SUBJECTS_OVERLAP, Layout, LimitError, Stream
from gavel.protocols import subjects
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import InputError, UnavailableError
from support.nats import nats_binary, running_server


async def submit(access, goal="g", **options):
    async with connect(access, "test", **options) as link:
        return await link.journal.append(subjects.inbox(goal), b"goal", after=0)


async def test_many_can_create_the_streams_at_once(tmp_path):
    with running_server(tmp_path) as server:
        seqs = await asyncio.gather(*(submit(server.access, str(n)) for n in range(12)))
    assert sorted(seqs) == list(range(1, 13))


async def test_an_overlap_is_final_only_if_the_stream_is_another(tmp_path, monkeypatch):
    async def beaten_to_it(stream, what, *rest, ask=Stream.ask):
        answer = await ask(stream, what, *rest)
        if what == "STREAM.CREATE":
            raise LimitError(SUBJECTS_OVERLAP, "subjects overlap with an existing stream")
        return answer

    with running_server(tmp_path) as server:
        with monkeypatch.context() as patch:
            patch.setattr(Stream, "ask", beaten_to_it)
            assert await submit(server.access) == 1
        other = Layout("OTHER", LAYOUTS[0].subjects, 1)
        monkeypatch.setattr("gavel.cluster.nats.streams.LAYOUTS", (other,))
        with pytest.raises(UnavailableError, match="no other stream takes"):
            await submit(server.access)


async def test_waiting_does_not_mend_a_wrong_token_or_replica_count(nats_server, tmp_path):
    with pytest.raises(UnavailableError, match="refused the credentials"):
        await submit(nats_server.access.model_copy(update={"token": "wrong"}))
    with running_server(tmp_path) as server, pytest.raises(UnavailableError, match="replicas"):
        await submit(server.access.model_copy(update={"replicas": 3}))


async def test_an_absent_server_is_named_without_its_password():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=address) as caught:
            await submit(NatsAccess(servers=(f"nats://me:secret@{address}",)), patience_seconds=0.1)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "fields",
    [
        {"servers": ()},
        {"servers": ("nats://127.0.0.1:port",)},
        {"tls_ca_file": "absent.pem"},
        {"credentials_file": __file__},
    ],
)
async def test_bad_settings_are_refused_before_connecting(nats_server, fields):
    with pytest.raises(InputError):
        await submit(nats_server.access.model_copy(update=fields))


async def test_a_password_over_mutual_tls(tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    openssl = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*openssl.split(), *names], check=True, capture_output=True)

    class SecureServer(NatsServer):
        def _config(self):
            return f"""
                server_name: {self.name}
                listen: "{self.access.servers[0].removeprefix("nats://")}"
                jetstream {{ store_dir: "." }}
                authorization {{ user: me, password: secret }}
                tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}", verify: true }}
            """

    server = SecureServer(nats_binary(), tmp_path / "nats")
    try:
        untrusting = NatsAccess(servers=server.start().servers, user="me", password="secret")
        with pytest.raises(UnavailableError, match="TLS"):
            await submit(untrusting)
        files = {"tls_ca_file": cert, "tls_cert_file": cert, "tls_key_file": key}
        assert await submit(untrusting.model_copy(update=files)) == 1
    finally:
        server.kill()


async def test_a_sleep_of_this_machine_uses_up_no_patience(nats_server, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(
        "gavel.cluster.nats.channel.time", SimpleNamespace(monotonic=lambda: now[0])
    )

    async def across_a_sleep():
        if not now[0]:
            now[0] = 90.0
            raise UnansweredError("no answer came in time")
        return "answered"

    assert await Channel(nats_server.access, "test", 60).persist(across_a_sleep) == "answered"


async def test_a_cancellation_at_any_moment_of_connecting_is_not_lost(monkeypatch):
    monkeypatch.setattr("gavel.cluster.nats.connect._CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        access = NatsAccess(servers=(f"nats://127.0.0.1:{silent.getsockname()[1]}",))
        for turns in range(15):
            connecting = asyncio.create_task(submit(access, patience_seconds=1))
            for _ in range(turns):
                await asyncio.sleep(0)
            connecting.cancel()
            with pytest.raises(asyncio.CancelledError):
                await connecting
