"""The supervisor and an actor that does not answer its probes."""

import asyncio
from types import SimpleNamespace

import pytest

from gavel.cluster.nodes import member, spare_heartbeat
from gavel.cluster.nodes.jobs import ClusterSpec
from gavel.protocols import subjects
from gavel.protocols.config import Config
from gavel.protocols.deployment import Deployment
from gavel.protocols.messages import TO_COORDINATOR, Heartbeat, Profile
from support.waiting import until

PROFILE = Profile(specialist="lab", description="", skills=(), slots=1, offers=())


@pytest.mark.parametrize("is_draining", [False, True])
async def test_it_is_spared_while_it_is_heard(link, nats_server, monkeypatch, is_draining):
    deployment = Deployment(
        config=Config(), nats=nats_server.access, specialists=("lab",), home="", cache=""
    )
    job, other = (ClusterSpec(deployment=deployment, fingerprint=f).job("lab", 0) for f in "ab")
    calls, killed, beating = [], [], [job, other]

    def never_answered(*_):
        calls.append(asyncio.Future())
        return calls[-1]

    async def beat():
        while True:
            beats = [Heartbeat(agent=f"{j.id.stem}00", profile=PROFILE, awards=()) for j in beating]
            link.bus.publish(subjects.COORDINATOR, TO_COORDINATOR.encode(beats))
            await asyncio.sleep(0.01)

    fake_ray = SimpleNamespace(kill=lambda a, **_: killed.append(a), cancel=lambda *_, **__: None)
    monkeypatch.setattr(member, "ray", fake_ray)
    for name in ("PROBE_SECONDS", "HAND_OVER_SECONDS", "FROZEN_SECONDS"):
        monkeypatch.setattr(member, name, 0.01)
    method = SimpleNamespace(remote=never_answered)
    actor = SimpleNamespace(status=method, status_after=method, drain=method)
    watched = member.Member(job.id, job, actor, SimpleNamespace(create=lambda _: actor))
    watched.placed, tasks = True, [asyncio.create_task(beat())]
    watched.watch()
    try:
        if is_draining:
            await watched.stop_taking_work(at_once=False)
            tasks.append(asyncio.create_task(watched.finish()))
        await until(lambda: len(calls) > 3 or killed)
        assert killed == []

        monkeypatch.setattr(spare_heartbeat, "LISTEN_SECONDS", 0.2)
        beating.remove(job)
        await until(lambda: killed)
    finally:
        watched.kill()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
