"""Real Ray and real nodes. Each start of Ray takes seconds, so each test tells a long story."""

import ipaddress
import json
import os
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from gavel.cluster.embedded.control import StartWorkers
from gavel.cluster.embedded.stack import is_up, stop
from gavel.cluster.nats.connection import connect
from gavel.cluster.nats.lease import HOLDER
from gavel.cluster.nodes.jobs import ClusterSpec, Surroundings
from gavel.protocols import subjects
from gavel.protocols.config import Config
from gavel.protocols.deployment import Deployment, NatsAccess
from support.stack import attached, everything, pid_of, survivors
from support.waiting import until

PLUGIN = """
import contextlib, json, os, pathlib, subprocess
from gavel.agents.runtime.specialist import Specialist

@contextlib.asynccontextmanager
async def setup():
    if "FAIL" in os.environ:
        raise ValueError(f"the database refused {os.environ['DB_PASSWORD']}")
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path("opened").write_text(json.dumps([os.environ["HOME"], os.environ["COLOUR"]]))
    try:
        yield
    finally:
        pathlib.Path("closed").touch()

billing = Specialist(name="billing", skills=["billing"], instructions="Bill.", setup=setup)
"""


@pytest.fixture
async def home(tmp_path, monkeypatch):
    """The user's folder holds a plugin, and modules named like those that Gavel imports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_ADDRESS", "not an address")
    Path("billing.py").write_text(PLUGIN)
    for name in ("random", "csv", "ray", "nats"):
        Path(f"{name}.py").write_text("raise ImportError('shadowed')")
    yield tmp_path / "home"
    await stop(tmp_path / "home")


async def start(stack, pin=False, **variables):
    around = Surroundings(
        environ=os.environ | variables, cwd=str(Path.cwd()), path=(*sys.path, str(Path.cwd()))
    )
    request = StartWorkers(
        config=Config(plugins=("billing",), models={"m": {"model": "never-called"}}),
        specialists=("billing",),
        surroundings=around,
        python=sys.executable,
        fingerprint=repr(variables),
        pin=pin,
    )
    async with stack.workers(request):
        pass


async def names(stack, role):
    return {process.name for process in await stack.processes() if process.role == role}


async def leader(stack):
    async with connect(stack.access, "test") as link:
        return HOLDER.decode((await link.journal.last(subjects.LEASE)).body)


async def test_workers_start_reload_and_stay_up_once_pinned(home):
    said = []
    async with attached(home, said.append) as stack:
        async with connect(stack.access, "test") as link:
            await link.journal.append(subjects.inbox("earlier-goal"), b"unreadable", after=0)

        def earlier_goal_read():
            return any("earlier-goal" in log.read_text() for log in home.glob("logs/coordinator*"))

        await start(stack, COLOUR="red")
        assert json.loads(Path("opened").read_text()) == [os.environ["HOME"], "red"]
        first = await stack.processes()
        for process in await everything(stack):
            for connection in process.net_connections():
                address = ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:"))
                assert address.is_loopback, process.name()

        said.clear()
        await start(stack, COLOUR="red")
        assert (await stack.processes(), said) == (first, [])

        await start(stack, FAIL="1", DB_PASSWORD="correct horse")
        assert re.search("Warning: .*billing.*the database refused", said[-1])
        log = (home / "logs" / "billing-0.log").read_text()
        assert "the database refused" in log
        assert "correct horse" not in log + said[-1]
        assert await names(stack, "coordinator")
        assert not earlier_goal_read()

        said.clear()
        await start(stack, COLOUR="blue", pin=True)
        assert "reloaded" in said[0]
        assert json.loads(Path("opened").read_text())[1] == "blue"
        coordinators = await names(stack, "coordinator")
        assert len(coordinators) == 2
        assert await leader(stack) in coordinators - {process.name for process in first}
        assert await pid_of(stack, "ray") in {process.pid for process in first}
        await until(earlier_goal_read)
        old_agent = next(process.pid for process in first if process.role == "agent")
        await until(lambda: not psutil.pid_exists(old_agent))

    async with attached(home) as stack:
        assert stack.pinned == {"": True}
        started = await everything(stack)
    Path("closed").unlink()
    assert await stop(home)
    assert Path("closed").exists()
    assert survivors(started) == []
    assert not is_up(home)


async def test_what_is_killed_comes_back_until_the_daemon_is(home):
    async with attached(home) as stack:
        await start(stack, COLOUR="red")
        started = await everything(stack)
        if sys.platform == "linux":
            forked_from = psutil.Process(await pid_of(stack, "agent")).parent()
            assert "gavel.cluster.ray.driver" in forked_from.cmdline()
        for role in ("agent", "ray"):
            before = await names(stack, "agent")
            os.kill(await pid_of(stack, role), signal.SIGKILL)

            async def replaced(before=before):
                return await names(stack, "agent") - before

            await until(replaced)
            started += await everything(stack)

        scratch = Path(psutil.Process(await pid_of(stack, "supervisor")).cwd())
        assert "sleep" in {process.name() for process in survivors(started)}
        os.kill(await pid_of(stack, "daemon"), signal.SIGKILL)
        assert await stack.is_lost_within(60)
        await until(lambda: not survivors(started))
        assert not scratch.exists()


def test_pinning_changes_only_the_coordinators_jobs():
    def jobs(since, standby):
        deployment = Deployment(
            config=Config(specialists={"coder": {"replicas": 2}}),
            nats=NatsAccess(servers=()),
            specialists=("coder", "writer"),
            home="home",
            cache="cache",
            since=since,
        )
        spec = ClusterSpec(deployment=deployment, fingerprint="", standby=standby)
        return [job.id for job in spec.jobs()]

    before, after = jobs(since=7, standby=False), jobs(since=0, standby=True)
    assert [job.label for job in after if job in before] == ["coder-0", "coder-1", "writer-0"]
    assert [job.label for job in after if job not in before] == ["coordinator-0", "coordinator-1"]
