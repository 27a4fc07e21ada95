import asyncio

import pytest

from gavel.cluster.nodes.demand import wanted_slots
from gavel.cluster.nodes.jobs import ClusterSpec
from gavel.cluster.nodes.scaling import Need
from gavel.protocols.config import Config
from gavel.protocols.deployment import Deployment, NatsAccess
from support.solo import stage, worker  # noqa: F401
from support.waiting import until

# ruff: noqa: F811


def sizes(wanted_each_second):
    need, size, found = Need(), 1, []
    for second, wanted in enumerate(wanted_each_second):
        if wanted is not None:
            size = need.size(size, wanted, second)
        found.append(size)
    return found


def test_it_grows_for_lasting_work_and_shrinks_after_a_quiet_while():
    assert set(sizes([1, 1, 1, 5, 1, 5, 5, 1])) == {1}
    found = sizes([4] * 5 + [1] * 40)
    assert (found.index(4), found[33], found[36]) == (2, 4, 1)


def test_a_spell_without_a_coordinator_is_not_taken_for_quiet():
    assert sizes([4] * 5 + [1] + [None] * 60 + [1] * 5)[-1] == 4


@pytest.mark.parametrize(
    ("model", "budget", "wanted"),
    [({}, {}, 10), ({"max_concurrency": 3}, {}, 3), ({}, {"tokens": 22_000}, 2)],
    ids=["slots", "the model's concurrency", "budget"],
)
async def test_only_a_wait_for_slots_asks_for_more(stage, model, budget, wanted):
    async def hang(request):
        await asyncio.sleep(60)

    tasks = [{"id": f"t{n}", "skill": "work", "do": "Do it."} for n in range(10)]
    settings = {"specialists": {"worker": {"slots": 2}}, "models": {"fake": model}}
    async with stage(hang, worker(), **settings) as (gavel, endpoint):
        await gavel.submit("Goal", strategy="solo", tasks=tasks, budget=budget)
        await until(lambda: len(endpoint.requests) == 2)
        core = list(gavel.nodes.values())[-1].term.core
        assert wanted_slots(core) == {"worker": wanted}


def test_an_agent_is_replaced_only_for_what_concerns_it():
    def agents(names=("coder",), fingerprint="", **config):
        deployment = Deployment(
            config=Config(**config),
            nats=NatsAccess(servers=()),
            specialists=names,
            home="",
            cache="",
        )
        jobs = ClusterSpec(deployment=deployment, fingerprint=fingerprint).jobs()
        return {job.id for job in jobs if job.id.specialist}

    before = agents()
    assert before < agents(("coder", "writer"), specialists={"writer": {"slots": 1}})
    assert before < agents(specialists={"coder": {"replicas": 2}}, server={"expire_days": 1})
    team = {"users": ["ann"], "approvers": ["bob"], "approval_minutes": 5}
    assert before == agents(
        specialists={"coder": team},
        users={name: {"token_env": name} for name in ("ann", "bob")},
        webhooks={"desk": {"url": "http://127.0.0.1:9/", "secret_env": "HOOK"}},
    )
    assert before.isdisjoint(agents(specialists={"coder": {"packages": ["shelves"]}}))
    assert before.isdisjoint(agents(specialists={"coder": {"cpus": 2}}))
    assert before.isdisjoint(agents(sandbox={"memory_mb": 100}) | agents(fingerprint="new"))
