"""A backup of one real server, restored to another, where the goals then go on."""

import asyncio
import io
import itertools
import random
import time
from contextlib import asynccontextmanager

import pytest

from gavel.cluster.backup.archive import STREAMS, Backup
from gavel.cluster.backup.marker import check_whole
from gavel.cluster.backup.restoring import restore
from gavel.cluster.backup.taking import back_up
from gavel.cluster.goals.client import Goals
from gavel.cluster.goals.questions import open_questions
from gavel.cluster.nats.connection import connect
from gavel.intake.submission import Submission, new_id
from gavel.protocols import steps, subjects
from gavel.protocols.commands import Answer, Cancel, Resume
from gavel.protocols.cost import FREE
from gavel.protocols.errors import InputError, UnavailableError
from gavel.views.result import result_of
from support.nats import recent_nats_binary, running_cluster, running_server
from support.office import Office, answer, submit
from support.track_record import stored_record
from support.waiting import until

WARNING = "may have been called already"


@asynccontextmanager
async def new_store(folder, binary=None):
    with running_server(folder, binary) as server:
        async with connect(server.access, "test", patience_seconds=30) as link:
            yield link


@pytest.fixture
async def target(tmp_path):
    async with new_store(tmp_path / "target") as link:
        yield link


async def taken(link):
    await back_up(link, file := io.BytesIO())
    return Backup(file, "backup")


def goals_of(link):
    return Goals(link.journal, link.files, time.time)


async def contents(link):
    """But for the inbox, which a restore does not keep."""
    return {
        stream: [(s.subject, s.body) for s in await link.journal.read(layout.subjects)]
        for stream, layout in STREAMS.items()
        if stream not in ("GAVEL_INBOX", "GAVEL_STATE")
    }


def before_scanning(link, monkeypatch, prefix, act):
    """`act` runs when the backup has copied the earlier streams, and not yet this one."""
    scan = link.journal.scan

    async def late(subject, **options):
        if subject.startswith(prefix):
            await act()
        async for batch in scan(subject, **options):
            yield batch

    monkeypatch.setattr(link.journal, "scan", late)


async def test_every_stream_comes_back_with_its_large_records(link, target, endpoint, tmp_path):
    office, large = Office(endpoint, "store"), random.Random(1).randbytes(700_000)
    async with office.market(link, tmp_path) as up:
        state = await up.state(await submit(up))
        await up.goals.filed(state)
    blob = await link.files.put(state.id, large, await link.files.put(state.id, large[:-9]))
    await link.journal.append(subjects.memory("space", "large"), large, after=None)
    await link.files.put("abandoned-upload", b"of no goal")

    assert await restore(target, await taken(link)) == []

    await link.files.drop("abandoned-upload")
    assert await contents(target) == await contents(link)
    assert await target.files.get(state.id, blob) == large
    assert await stored_record(goals_of(target)) == await stored_record(up.goals)
    assert result_of((await goals_of(target).load(state.id)).state) == result_of(state)


@pytest.mark.parametrize("moment", ["turn 0", "asked", "approved", "unobeyed"])
async def test_a_call_made_after_the_backup_is_not_made_again_unasked(
    link, target, endpoint, tmp_path, moment, quick_leases
):
    office = Office(endpoint, "send Ann")
    approve = [] if moment == "turn 0" else ["send"]
    async with office.market(link, tmp_path, approve=approve) as up:
        if moment == "turn 0":
            office.hold("turn 0")
            id = await submit(up)
            await office.reached("turn 0")
            backup = await taken(link)
            office.release("turn 0")
        else:
            await up.goals.filed(await up.state(id := await submit(up)))
            node = {"asked": None, "approved": "clerk-1", "unobeyed": "coordinator-2"}[moment]
            if node:
                await up.stop(node)
                await answer(up, id, approved=True)
            if moment == "approved":
                await until(lambda: up.events(id, "answered"))
            backup = await taken(link)
            if node:
                await up.start("clerk" if moment == "approved" else None)
            else:
                await answer(up, id, approved=True)
        assert (await up.result(id, seconds=30)).status == "done"
        old = {event.award for event in await up.events(id, "awarded")}

    assert await restore(target, backup) == [id]

    async with office.market(target, tmp_path, approve=approve) as up:
        paused = await up.result(id)
        assert (paused.status, paused.questions) == ("paused", [])
        assert "Restored from a backup" in paused.reason
        await up.goals.command(id, Resume())
        (question,) = (await up.result(id)).questions
        assert WARNING in question.text
        assert question.id not in old
        assert office.done.count("send Ann") == 1
        await answer(up, id, approved=True)
        assert (await up.result(id)).status == "done"
    assert office.done.count("send Ann") == 2


async def test_what_no_coordinator_had_obeyed_is_kept(link, target, endpoint, tmp_path):
    office = Office(endpoint, "send Ann")
    async with office.market(link, tmp_path) as up:
        await up.stop("coordinator-2")
        waiting, cancelled = await submit(up, approve_plan=True), await submit(up)
        await up.goals.command(cancelled, Cancel())

    assert await restore(target, await taken(link)) == [waiting]

    async with office.market(target, tmp_path) as up:
        listed = {goal.id: goal.status async for goal in up.goals.summaries()}
        assert listed == {waiting: "paused", cancelled: "cancelled"}
        assert [each.goal.id for each in await open_questions(target.journal)] == [waiting]
        assert "this plan" in await answer(up, waiting, approved=True)
        assert WARNING in (await up.result(waiting)).reason
    assert office.done == ["turn 0"]


async def test_steps_that_are_newer_than_the_events_are_paid_for(
    link, target, endpoint, tmp_path, monkeypatch
):
    office = Office(endpoint, "send Ann")
    async with office.market(link, tmp_path, approve=["send"]) as up:
        id = await submit(up)
        await up.state(id)

        async def finish():
            await answer(up, id, approved=True)
            await up.state(id)
            await up.state(await submit(up))

        before_scanning(link, monkeypatch, "gavel.log.steps", finish)
        backup = await taken(link)
        spent = (await up.state(id)).spent

    assert await restore(target, backup) == [id]

    assert (await goals_of(target).load(id)).state.spent == spent
    logs = await target.journal.subjects(subjects.steps("*", "*"))
    assert {log.split(".")[3] for log in logs} == {id}


async def test_a_goal_that_is_deleted_during_the_backup_is_left_out(
    link, target, endpoint, tmp_path, monkeypatch
):
    async with Office(endpoint, "store").market(link, tmp_path) as up:
        before, during, kept = [await submit(up) for _ in range(3)]
        for id in (before, during, kept):
            await up.goals.filed(await up.state(id))
    await up.goals.delete(before, agents_alive=False)
    before_scanning(
        link, monkeypatch, "gavel.chunks.file", lambda: up.goals.delete(during, agents_alive=False)
    )

    await restore(target, await taken(link))

    left = await contents(target)
    assert before in repr(left.pop("GAVEL_AUDIT"))
    left = repr(left)
    assert (before in left, during in left, kept in left) == (False, False, True)


async def test_damaged_goals_do_not_stop_a_restore(link, target, endpoint, tmp_path):
    async with Office(endpoint).market(link, tmp_path) as up:
        await up.stop("coordinator-2")
        whole, broken = await submit(up), await submit(up)
    await link.journal.append(subjects.events(broken), b"noise", after=None)
    await link.journal.append(subjects.steps(whole, "a1"), b"noise", after=None)
    unreserved = steps.ENTRIES.encode((steps.Settled(step="1", cost=FREE),))
    await link.journal.append(subjects.steps(whole, "a2"), unreserved, after=None)

    assert await restore(target, await taken(link)) == [whole]

    listed = {goal.id: goal.reason async for goal in goals_of(target).summaries()}
    assert "journal is damaged" in listed[broken]


async def fork(up, parent):
    submission = Submission(up.goals, new_id(), "local")
    spec = await submission.fork(await up.state(parent), "a", do=None, model=None)
    await submission.send(spec, {})
    return submission.id


async def test_a_fork_of_a_paused_goal_or_of_its_parent_asks(link, target, endpoint, tmp_path):
    office = Office(endpoint)
    async with office.market(link, tmp_path) as up:
        await up.goals.filed(await up.state(parent := await submit(up)))
        await up.stop("coordinator-2")
        unfinished = await submit(up)
        await fork(up, parent)
    await restore(target, await taken(link))

    office.script = ("send Ann",)
    async with office.market(target, tmp_path) as up:
        for id in (unfinished, parent):
            assert WARNING in (await up.result(await fork(up, id))).reason
    assert "send Ann" not in office.done


async def test_a_fork_still_knows_the_later_calls_of_its_parent(link, target, endpoint, tmp_path):
    for _ in range(50):
        await link.journal.append(subjects.steps("gone", "a1"), b"", after=None)
    office = Office(endpoint, "send Ann")
    async with office.market(link, tmp_path, approve=["send"]) as up:
        parent = await submit(up)
        child = await fork(up, parent)
        for id, approved in ((child, False), (parent, True)):
            await answer(up, id, approved=approved)
            await up.goals.filed(await up.state(id))
    await restore(target, await taken(link))

    async with office.market(target, tmp_path) as up:
        result = await up.result(await fork(up, child))
    assert f"Goal {parent} has already made this call" in result.reason
    assert office.done.count("send Ann") == 1


async def test_a_restore_that_is_cut_off_at_any_write_can_be_run_again(
    link, target, endpoint, tmp_path, monkeypatch
):
    office = Office(endpoint, "store", "look")
    async with office.market(link, tmp_path) as up:
        await up.goals.filed(await up.state(await submit(up)))
        office.hold("look")
        await submit(up)
        await office.reached("look")
        backup, other = await taken(link), await taken(link)
    await restore(target, backup)

    async with new_store(tmp_path / "cut") as cut:
        append, seen = cut.journal.append, set()

        async def append_and_die(subject, body, *, after):
            seq = await append(subject, body, after=after)
            if (subject, body) not in seen:
                seen.add((subject, body))
                raise TimeoutError
            return seq

        monkeypatch.setattr(cut.journal, "append", append_and_die)
        for tries in itertools.count():
            try:
                await restore(cut, backup)
                break
            except TimeoutError:
                with pytest.raises(UnavailableError, match="gavel restore"):
                    await check_whole(cut.journal)
            if tries == 10:
                with pytest.raises(InputError, match="part of another backup"):
                    await restore(cut, other)
        assert tries > 20
        assert await contents(cut) == await contents(target)
        await check_whole(cut.journal)


async def test_a_running_coordinator_stands_by_until_the_restore_ends(
    link, target, endpoint, tmp_path, monkeypatch, quick_leases
):
    office = Office(endpoint, "look")
    async with office.market(link, tmp_path) as up:
        await up.goals.filed(await up.state(await submit(up)))
        backup, record = await taken(link), await stored_record(up.goals)
    async with office.market(target, tmp_path) as up:
        node, purge = up.nodes["coordinator-2"], target.journal.purge

        async def purge_late(subject, **options):
            if subject == subjects.RESTORING:
                await until(lambda: node.term is None)
                await asyncio.sleep(0.6)
                assert node.term is None
            await purge(subject, **options)

        monkeypatch.setattr(target.journal, "purge", purge_late)
        await restore(target, backup)
        await until(lambda: node.term)
        assert node.term.core.record.bidders == record.bidders != {}
        assert (await up.result(await submit(up))).status == "done"


async def under_load(source, target, endpoint, tmp_path):
    """Every backup of a busy store must be whole. The busiest is restored, and its goals go on."""
    office, backups = Office(endpoint, "store", "send Ann", "check"), []
    async with office.market(source, tmp_path) as up:

        async def work():
            for _ in range(3):
                await up.state(await submit(up))

        load = asyncio.gather(*(work() for _ in range(4)))
        while not load.done():
            backups.append(await taken(source))
        await load
    for backup in backups:
        stored = {s.subject.split(".")[3] for s in backup.records("GAVEL_FILES")}
        for record in backup.records("GAVEL_STEPS"):
            if any(getattr(entry, "changes", None) for entry in steps.entries([record])):
                assert record.subject.split(".")[3] in stored
    busiest = max(backups, key=lambda b: len(list(b.records("GAVEL_INBOX"))))
    office.done.clear()

    paused = await restore(target, busiest)

    assert paused
    async with office.market(target, tmp_path) as up:
        for id in paused:
            await up.goals.command(id, Resume())
        for id in busiest.manifest.goals:
            for question in (await up.state(id)).questions:
                await up.goals.command(id, Answer(question=question, approved=False))
            result = await up.result(id)
            assert (result.status, result.answer.endswith("kept")) == ("done", True)
    assert "send Ann" not in office.done


async def test_a_backup_under_load(link, target, endpoint, tmp_path):
    await under_load(link, target, endpoint, tmp_path)


@pytest.mark.deploy
@pytest.mark.parametrize("direction", [1, -1], ids=["from three replicas", "to three replicas"])
async def test_a_backup_under_load_of_a_cluster(endpoint, tmp_path, direction):
    with running_cluster(tmp_path / "cluster") as cluster:
        async with (
            connect(cluster.start(), "test", patience_seconds=60) as replicated,
            new_store(tmp_path / "single", recent_nats_binary()) as single,
        ):
            await under_load(*(replicated, single)[::direction], endpoint, tmp_path)
