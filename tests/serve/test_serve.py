import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gavel.cluster.goals.client import Goals
from gavel.cluster.goals.expiry import expire
from gavel.cluster.nodes.scratch import scratch_folder
from gavel.cluster.ray import plugin_bundle, plugin_files
from gavel.protocols.config import Config
from gavel.protocols.deployment import Deployment, NatsAccess
from gavel.protocols.errors import InputError
from support.endpoint import in_turn
from support.solo import solo, stage, worker  # noqa: F401

# ruff: noqa: F811

MODEL = '[models.m]\nbase_url = "http://127.0.0.1:9/v1"\nmodel = "m"\n'
BOTH = ("--ray", "127.0.0.1:9", "--nats", "nats://127.0.0.1:9")


@pytest.mark.parametrize(
    ("words", "config", "said"),
    [
        ((), MODEL, "needs --ray"),
        (("--ray", "ray://127.0.0.1:9", *BOTH[2:]), MODEL, "not a Ray address"),
        (BOTH, "", "needs a model endpoint"),
        (BOTH, MODEL + '[nats]\ntoken_env = "UNSET_TOKEN"', "set the variable UNSET_TOKEN"),
    ],
)
def test_a_mistake_is_named_before_anything_is_joined(tmp_path, words, config, said):
    (tmp_path / "gavel.toml").write_text(config)
    environ = {n: v for n, v in os.environ.items() if not n.startswith(("GAVEL_", "OPENAI_"))}
    command = [Path(sys.executable).with_name("gavel"), "serve", "--home", "home", *words]
    command += ["--config", "gavel.toml"]
    done = subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True)
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    nats = NatsAccess(servers=(), tls_ca_file=str(folder / ".ca.pem"))
    config = Config(plugins=(str(folder / "desk.py"), "installed"))
    return Deployment(config=config, nats=nats, specialists=(), home="", cache="")


def test_a_plugins_folder_reaches_a_node_without_the_clutter(tmp_path, monkeypatch):
    source, node = tmp_path / "source", tmp_path / "node"
    wanted = {"desk.py": "1", "lib/side.py": "2", "data/Städte list.csv": "3"}
    clutter = [".env", "serve.log", "env/pyvenv.cfg", "gavel.toml", "__pycache__/x.pyc"]
    deployment = lay_out(source, wanted | dict.fromkeys(clutter, "") | {".ca.pem": "CA"})
    (source / "linked.txt").symlink_to(".ca.pem")
    (source / "lib" / "loop").symlink_to(source)
    (source / "dangling").symlink_to("nowhere")
    monkeypatch.chdir(source)
    monkeypatch.setenv("GAVEL_HOME", str(node))
    monkeypatch.setenv("PIN", "the node's")

    def pack():
        return plugin_bundle.pack(deployment, {"PIN": "1234"}, [source / "gavel.toml"], tmp_path)

    packed = pack()
    os.utime(source / "desk.py", (0, 0))
    assert pack() == packed
    with plugin_bundle.unpacked(packed, Path(packed.archive).read_bytes(), deployment) as here:
        folder = Path(here.config.plugins[0]).parent
        files = {
            str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()
        }
        assert files == wanted | {"linked.txt": "CA"}
        assert folder.is_relative_to(node) and Path.cwd() == folder
        assert (here.home, here.config.plugins[1]) == (str(node), "installed")
        assert (Path(here.nats.tls_ca_file).read_text(), os.environ["PIN"]) == ("CA", "1234")
    assert not folder.exists()
    monkeypatch.chdir(source)
    (source / "lib" / "side.py").write_text("4")
    assert pack().archive != packed.archive
    os.truncate(source / "desk.py", plugin_files.MAX_BYTES)
    with pytest.raises(InputError, match="32 MiB"):
        pack()


def test_only_a_dead_process_has_its_folder_swept(tmp_path):
    code = (
        "import pathlib, sys; from gavel.cluster.nodes.scratch import scratch_folder\n"
        "with scratch_folder(pathlib.Path(sys.argv[1])) as folder:\n"
        "    print(folder, flush=True); input()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stdin=pipe, stdout=pipe) as other:
        theirs = Path(other.stdout.readline().decode().strip())
        (theirs / "task").mkdir(mode=0)
        (tmp_path / "notes").mkdir()
        with scratch_folder(tmp_path) as ours:
            assert (theirs / "task").exists()
            other.kill()
            other.wait()
            with scratch_folder(tmp_path):
                assert ours.exists() and not theirs.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


async def test_finished_goals_expire_and_paused_ones_stay(stage, link):
    async with stage(in_turn("Done."), worker()) as (gavel, _):
        done = await gavel.run("Goal", **solo())
        paused = await gavel.run("Goal", **solo(budget={"tokens": 1}))
        for result in (done, paused):
            await gavel.goals.filed(await gavel.state(result.id))

    async def left_after(days):
        goals = Goals(link.journal, link.files, lambda: time.time() + days * 86_400)
        await expire(goals, days=7)
        return [summary.id async for summary in goals.summaries()]

    assert await left_after(6) == [paused.id, done.id]
    assert await left_after(8) == [paused.id]
    assert not await gavel.goals.step_logs(done.id)


def test_a_library_callers_output_holds_no_logs():
    modules = "cluster.nats.bus cluster.nats.connect agents.runtime.attempt agents.memory.store"
    code = (
        f"import importlib\nfor name in {modules.split()}:\n"
        "    importlib.import_module('gavel.' + name).log.warning('trouble', cause='none')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"", b"")


def test_a_logged_exception_is_one_json_line_with_the_tasks_ids():
    code = (
        "import logging, structlog\n"
        "from gavel.cluster.telemetry import logs; logs.log_to_stderr()\n"
        "structlog.contextvars.bind_contextvars(goal='g')\n"
        "try: 1 / 0\n"
        "except Exception: logs.log.exception('ours'); logging.exception('theirs')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert [(line["goal"], "ZeroDivision" in str(line)) for line in lines] == [("g", True)] * 2


async def test_on_a_cluster_a_goal_waits_for_a_lost_machine(stage, monkeypatch):
    monkeypatch.setattr("gavel.coordinator.market.roster.NO_AGENT_SECONDS", 0)
    async with stage(in_turn("Done."), worker()) as (gavel, _):
        roster = list(gavel.nodes.values())[-1].term.core.roster
        roster.replacement_seconds = 1
        began = time.monotonic()
        assert (await gavel.run("Goal", **solo("absent"))).status == "paused"
        assert time.monotonic() - began > 1
