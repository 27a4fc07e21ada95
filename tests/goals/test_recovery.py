"""Nodes die, fall silent and lose their boards' bytes, on real NATS."""

import asyncio
import shutil
import time

import pytest

from gavel.cluster.goals.client import Goals, is_tombstone
from gavel.cluster.nats.connection import connect
from gavel.cluster.nats.step_logs import PatientJournal
from gavel.protocols import limits, subjects
from gavel.protocols.commands import Cancel
from gavel.protocols.errors import InputError, StorageFullError
from support.boards import damage, digest, is_sound
from support.endpoint import Endpoint
from support.nats import running_server
from support.office import TASK, Office, named, replace, shorten_leases, submit
from support.waiting import until

TWO_TASKS = [{"id": "first", "skill": "file", "do": "Begin."}, {**TASK, "needs": ["first"]}]


@pytest.fixture
def endpoint(monkeypatch):
    shorten_leases(monkeypatch)
    with Endpoint() as endpoint:
        yield endpoint


class Gate:
    """A bus on which, while shut, a node neither hears nor is heard."""

    def __init__(self, bus):
        self.bus, self.shut = bus, False

    def publish(self, subject, body):
        if not self.shut:
            self.bus.publish(subject, body)

    async def subscribe(self, subject, handler):
        return await self.bus.subscribe(subject, lambda body: None if self.shut else handler(body))


async def test_another_agent_goes_on_from_the_last_step_with_its_files(link, tmp_path, endpoint):
    office = Office(endpoint, "store", "send Ann", "check")
    office.hold("turn 2")
    async with office.market(link, tmp_path / "one machine") as gavel:
        id = await submit(gavel)
        await office.reached("turn 2")
        gavel.home = tmp_path / "another"
        await replace(gavel, "clerk")
        result = await gavel.result(id)

    assert (result.answer, result.files) == ("store ok / send Ann ok / kept", ["stored.txt"])
    assert office.done == ["turn 0", "store", "turn 1", "send Ann", "turn 2", "turn 2", "turn 3"]
    assert result.tasks[0].attempts == 1
    # The call that was in flight stays charged at its worst case.
    assert result.estimated
    assert result.tokens > endpoint.tokens + 4096


async def test_an_agent_that_was_taken_for_dead_is_fenced_out(link, tmp_path, endpoint):
    office, gate = Office(endpoint, "send Ann"), Gate(link.bus)
    office.hold("turn 0")
    async with office.market(link, tmp_path) as gavel:
        gavel.link = link._replace(bus=gate)
        await gavel.stop(*named(gavel, "coordinator"))
        sleeper = gavel.nodes[await replace(gavel, "clerk")]
        gavel.link = link
        await gavel.start()
        id = await submit(gavel)
        await office.reached("turn 0")
        gate.shut = True
        await gavel.start("clerk")
        result = await gavel.result(id)
        logs = await gavel.goals.step_logs(id)

        # It has heard no revocation, so only the journal can stop it from sending.
        assert sleeper._held
        office.release("turn 0")
        await until(lambda: not sleeper._held)
        assert await gavel.goals.step_logs(id) == logs

    assert (result.status, office.done.count("send Ann")) == ("done", 1)


async def test_a_successor_takes_a_result_that_was_reported_to_nobody(link, tmp_path, endpoint):
    office = Office(endpoint, "look")
    office.hold("look")
    async with office.market(link, tmp_path) as gavel:
        id = await submit(gavel, tasks=TWO_TASKS)
        await office.reached("look")
        await gavel.stop(*named(gavel, "coordinator"))
        office.release("look")
        await until(lambda: not gavel.nodes[named(gavel, "clerk")[0]]._held)
        successor = await gavel.start()
        result = await gavel.result(id)
        adopted = await gavel.events(id, "adopted")

    assert (result.status, adopted[-1].coordinator) == ("done", successor)
    assert office.done == ["turn 0", "look", "turn 1"] * 2


async def test_everyone_reconnects_to_a_restarted_nats_server(tmp_path, endpoint):
    office = Office(endpoint, "send Ann")
    office.hold("send Ann")
    with running_server(tmp_path / "nats") as server:
        async with connect(server.access, "test") as link, office.market(link, tmp_path) as gavel:
            id = await submit(gavel)
            await office.reached("send Ann")
            server.kill()
            office.release("send Ann")
            await asyncio.sleep(2 * limits.LEASE_SECONDS)
            await asyncio.to_thread(server.start)
            result = await gavel.result(id)

    assert (result.status, result.estimated) == ("done", False)
    assert office.done == ["turn 0", "send Ann", "turn 1"]


@pytest.mark.parametrize(("agents", "by"), [(3, "quorum"), (1, "journal")])
async def test_a_damaged_replica_and_checkpoint_are_repaired(
    link, tmp_path, endpoint, monkeypatch, agents, by
):
    office = Office(endpoint)
    tasks = [{"id": f"t{n}", "skill": "file", "do": "Begin."} for n in range(agents)]
    tasks.append({**TASK, "needs": [task["id"] for task in tasks]})

    async def handler(request):
        return await office.reply(request) if "File it." in request.text else "Begun."

    endpoint.handler = handler
    office.hold("turn 0")
    async with office.market(link, tmp_path, replicas=agents, slots=1) as gavel:
        id = await submit(gavel, tasks=tasks)
        await office.reached("turn 0")
        victim = gavel.nodes[(await gavel.events(id, "awarded"))[-1].agent]
        board = victim.boards.get(id)
        before = digest(board)
        if by == "quorum":
            monkeypatch.setattr(board, "_read_deltas", lambda _: asyncio.Event().wait())
        assert damage(victim.boards, id, checkpoint=True)
        assert not is_sound(board)
        (repaired,) = await until(lambda: gavel.events(id, "repaired"))
        assert (is_sound(board), digest(board)) == (True, before)
        office.release("turn 0")
        assert (await gavel.result(id)).status == "done"

    incident = repaired.incident
    assert (incident.holder, incident.repaired_by, incident.bad_checkpoints) == (victim.name, by, 1)


async def test_on_a_full_disk_work_waits_and_says_why(link, tmp_path, endpoint, monkeypatch):
    office, usage, said = Office(endpoint, "send Ann"), shutil.disk_usage("."), []
    office.hold("send Ann")
    await link.bus.subscribe(subjects.TROUBLE, said.append)
    patient = link._replace(journal=PatientJournal(link.journal, link.bus))
    async with office.market(patient, tmp_path) as gavel:
        id = await submit(gavel)
        await office.reached("send Ann")
        with monkeypatch.context() as patch:
            patch.setattr("shutil.disk_usage", lambda _: usage._replace(free=2**20))
            await asyncio.sleep(0.05)
            office.release("send Ann")
            await until(lambda: len(said) > 5)
            with pytest.raises(StorageFullError, match="Free some disk space"):
                await Goals(link.journal, link.files, time.time).command(id, Cancel())
        result = await gavel.result(id)

    assert b"Free some disk space" in said[0]
    assert (result.status, office.done) == ("done", ["turn 0", "send Ann", "turn 1"])


async def test_deleting_a_goal_removes_all_of_it_and_no_other(
    link, tmp_path, endpoint, monkeypatch
):
    monkeypatch.setattr(limits, "AWARD_EXPIRY_SECONDS", 2.0)

    async def stored():
        kinds = ("log.events.*", "log.steps.*.*", "latest.summary.*", "chunks.file.>")
        return [await link.journal.read(f"gavel.{kind}") for kind in kinds]

    office = Office(endpoint, "store")
    async with office.market(link, tmp_path) as gavel:
        kept = await gavel.result(await submit(gavel))
        before = await stored()
        assert all(before)
        office.hold("turn 1")
        id = await submit(gavel)
        await office.reached("turn 1")
        with pytest.raises(InputError, match="gavel cancel"):
            await gavel.goals.delete(id, agents_alive=True)
        office.release("turn 1")
        await gavel.result(id)
        await gavel.goals.delete(id, agents_alive=True)

        left = await stored()
        assert (is_tombstone(left[0].pop()), left) == (True, before)
        assert await gavel.result(kept.id) == kept
        with pytest.raises(InputError, match="no goal"):
            await gavel.goals.load(id)
