"""`gavel backup` and `gavel restore`, on homes and on a server's NATS."""

import os
import signal
import subprocess

import pytest

from gavel.cluster.nats.connection import connect
from gavel.protocols import subjects
from support.cli import Gavel, finished
from support.nats import running_server
from support.office import Office, submit
from support.stack import attached
from support.waiting import until

pytestmark = pytest.mark.deploy


@pytest.fixture
def gavel(tmp_path):
    return Gavel(tmp_path)


async def test_a_running_home_is_restored_to_a_new_one(gavel, endpoint, tmp_path):
    office, file, new = Office(endpoint, "store"), tmp_path / "copy", ("--home", tmp_path / "new")
    async with (
        attached(gavel.home) as stack,
        connect(stack.access, "test") as link,
        office.market(link, tmp_path) as up,
    ):
        await up.goals.filed(await up.state(done := await submit(up)))
        await up.goals.filed(await up.state(waiting := await submit(up, approve_plan=True)))
        assert gavel("backup", "copy", "--json").json["goals"] == 2
    assert file.stat().st_mode & 0o777 == 0o600

    assert gavel("restore", file, *new, "--json").json["paused"] == [waiting]

    assert gavel("result", done, "--out", "saved", *new).code == 0
    assert (tmp_path / "saved" / "stored.txt").read_text() == "kept"


def test_mistakes_change_nothing(gavel, tmp_path):
    def refused(*words, code=2):
        ran = gavel(*words)
        assert ran.code == code, ran.err
        return ran.err

    kept = gavel.write("kept", "Not a backup.")
    assert "nothing to back up" in refused("backup", "copy")
    assert "no file from `gavel backup`" in refused("restore", kept)
    assert "Cannot read missing" in refused("restore", "missing")
    assert "Cannot read" in refused("restore", tmp_path)
    assert "takes no --url" in refused("backup", "copy", "--url", "http://127.0.0.1:9")
    assert "not a NATS address" in refused("backup", "copy", "--nats", "http://nats")
    assert not gavel.home.exists()
    (gavel.home / "nats").mkdir(parents=True)
    assert "--force" in refused("backup", kept)
    assert "exists" in refused("backup", gavel.home, "--force")
    assert "Cannot write" in refused("backup", "no/folder", code=1)
    assert kept.read_text() == "Not a backup."
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "kept"]

    assert gavel("backup", kept, "--force").code == 0
    assert "whole, with 0 goals" in gavel("restore", kept, "--check").out


async def test_a_server_is_piped_into_a_home_and_back(gavel, link, nats_server, endpoint, tmp_path):
    def on(server):
        return {"GAVEL_NATS": server.access.servers[0], "KEY": server.access.token}

    def pipe(source, target):
        with gavel.start("backup", "-", environ=source, stderr=subprocess.DEVNULL) as out:
            return finished(gavel.start("restore", "-", environ=target, stdin=out.stdout))

    async with Office(endpoint).market(link, tmp_path) as up:
        await up.goals.filed(await up.state(id := await submit(up)))
    gavel.write("gavel.toml", '[nats]\ntoken_env = "KEY"')

    assert "Restored 1 goal" in pipe(on(nats_server), {}).out
    again = pipe(on(nats_server), {})
    assert (again.code, "not empty" in again.err) == (2, True)

    with running_server(tmp_path / "server") as server:
        assert "Restored 1 goal" in pipe({}, on(server)).out
        async with connect(server.access, "test") as other:
            assert await other.journal.last(subjects.summary(id))


async def test_an_interrupted_backup_leaves_no_file(gavel, tmp_path):
    gavel.write("gavel.toml", '[nats]\ntoken_env = "KEY"')
    (folder := tmp_path / "backups").mkdir()
    with running_server(tmp_path / "server") as server:
        os.kill(server.pid, signal.SIGSTOP)
        words = ("backup", folder / "copy", "--nats", server.access.servers[0])
        process = gavel.start(*words, environ={"KEY": server.access.token})
        await until(lambda: any(folder.iterdir()))
        process.terminate()
        assert "no backup was written" in finished(process).err
    assert not any(folder.iterdir())


async def test_a_half_restored_home_says_so(gavel):
    with running_server(gavel.home / "nats") as server:
        async with connect(server.access, "test") as link:
            await link.journal.append(subjects.RESTORING, b"id", after=None)
    for words in (("status",), ("backup", "copy")):
        assert "run `gavel restore` again" in gavel(*words).err
