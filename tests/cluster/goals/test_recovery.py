"""A home whose store has lost the end of every stream."""

import asyncio
import os
import shutil
import threading

import pytest

from gavel import ToolContext, tool
from gavel.cluster.goals.recovery import recover
from gavel.cluster.nats.connection import connect
from gavel.protocols import subjects
from gavel.protocols.commands import Answer, Cancel, Pause
from support.cli import Gavel
from support.endpoint import calls, in_turn
from support.market import market
from support.nats import nats_binary, recent_nats_binary, running_server
from support.office import Office, submit
from support.solo import solo, worker
from support.waiting import until


def cut(home, *streams):
    for stream in streams:
        for block in home.glob(f"nats/**/GAVEL_{stream}/msgs/*.blk"):
            os.truncate(block, max(0, block.stat().st_size - 40))


@pytest.fixture(params=[nats_binary, recent_nats_binary])
def binary(request):
    return request.param()


@pytest.fixture
def gavel(tmp_path, binary):
    return Gavel(tmp_path, PATH=f"{binary.parent}:{os.environ['PATH']}")


async def test_a_goal_that_lost_its_last_records_goes_on(gavel, binary, endpoint, tmp_path):
    office = Office(endpoint, "look")
    with running_server(gavel.home / "nats", binary) as server:
        async with connect(server.access, "test") as link, office.market(link, tmp_path) as up:
            id = await submit(up)
            await up.goals.filed(await up.state(id))
        server.stop()
    cut(gavel.home, "INBOX", "EVENTS", "SUMMARIES", "STATE")

    ran = gavel("status", "--json")

    assert [goal["id"] for goal in ran.json["goals"]] == [id]
    assert ("lost" in ran.err, id in ran.err) == (True, True)
    assert "lost" not in gavel("status").err
    with running_server(gavel.home / "nats", binary) as server:
        async with connect(server.access, "test") as link, office.market(link, tmp_path) as up:
            result = await up.result(id)
    assert (result.status, office.done) == ("done", ["turn 0", "look", "turn 1"])
    assert "lost" in result.model_dump_json()


async def test_a_paused_goal_still_hears_commands(gavel, binary, endpoint, tmp_path):
    office = Office(endpoint, "send Ann")
    with running_server(gavel.home / "nats", binary) as server:
        async with (
            connect(server.access, "test") as link,
            office.market(link, tmp_path, approve=["send"]) as up,
        ):
            paused = await up.state(await submit(up))
            await up.goals.filed(paused)
    # After a kill, nothing says how long the files were.
    cut(gavel.home, "INBOX", "SUMMARIES")

    assert [goal["status"] for goal in gavel("status", "--json").json["goals"]] == ["paused"]

    with running_server(gavel.home / "nats", binary) as server:
        async with (
            connect(server.access, "test") as link,
            office.market(link, tmp_path, approve=["send"]) as up,
        ):
            (question,) = paused.questions
            await up.goals.command(paused.id, Answer(question=question, approved=True))
            assert (await up.result(paused.id)).status == "done"


async def test_a_stream_that_lost_all_its_records_gives_out_no_sequence_again(binary, tmp_path):
    inbox = subjects.inbox("g1")
    with running_server(tmp_path / "nats", binary) as server:
        async with connect(server.access, "test") as link:
            seq = await link.journal.append(inbox, b"submitted", after=None)
            # Killed in the middle of an erasure, before its second marker.
            stream = link.journal._streams.holding(inbox)
            await stream.drain()
            await stream.ask("STREAM.MSG.DELETE", {"seq": seq})
    cut(tmp_path, "INBOX")
    with running_server(tmp_path / "nats", binary) as server:
        async with connect(server.access, "test") as link:
            await link.journal.number_after(inbox, seq)
        server.stop()
    with running_server(tmp_path / "nats", binary) as server:
        async with connect(server.access, "test") as link:
            assert await link.journal.append(inbox, b"answered", after=None) > seq


async def test_a_lost_file_is_named_and_the_rest_is_delivered(tmp_path, endpoint):
    @tool(effect="idempotent")
    def write(name: str, context: ToolContext) -> str:
        (context.folder / name).write_text(name)
        return "Written."

    gavel = Gavel(tmp_path)
    endpoint.handler = in_turn(*(calls(("write", {"name": name})) for name in "ab"), "Both made.")
    with running_server(gavel.home / "nats") as server:
        async with (
            connect(server.access, "test") as link,
            market(link, tmp_path, endpoint, worker(write), memory={"embeddings": "none"}) as up,
        ):
            id = (await up.run("Write.", **solo())).id
        server.stop()
    cut(gavel.home, "FILES")

    ran = gavel("result", id, "--out", tmp_path / "saved")

    assert (ran.code, ran.out.strip()) == (1, "Both made.")
    assert f"b of goal {id} is missing" in ran.err
    assert [path.name for path in (tmp_path / "saved").iterdir()] == ["a"]


@pytest.mark.parametrize("ending", ["stop", "kill"])
async def test_a_once_call_that_an_open_log_has_lost_asks(
    gavel, binary, endpoint, tmp_path, ending, quick_leases
):
    office = Office(endpoint, "send Ann")

    async def hang_after_sending(request):
        if request.tool_results:
            hanging.set()
            await asyncio.Event().wait()
        return await office.reply(request)

    hanging, endpoint.handler = threading.Event(), hang_after_sending
    with running_server(gavel.home / "nats", binary) as server:
        async with connect(server.access, "test") as link, office.market(link, tmp_path) as up:
            id = await submit(up)
            await until(hanging.is_set)
        getattr(server, ending)()
    (block,) = gavel.home.glob("nats/**/GAVEL_STEPS/msgs/*.blk")
    os.truncate(block, block.read_bytes().index(b"tool_began"))

    assert "lost" in gavel("status").err

    with running_server(gavel.home / "nats", binary) as server:
        async with connect(server.access, "test") as link, office.market(link, tmp_path) as up:
            result = await up.result(id)
    assert (result.status, office.done.count("send Ann")) == ("paused", 1)
    assert "may have been called already" in result.reason


@pytest.mark.parametrize(("command", "status"), [(Cancel(), "cancelled"), (Pause(), "paused")])
async def test_a_goal_that_was_stopped_stays_so(link, endpoint, tmp_path, command, status):
    office = Office(endpoint, "send Ann")

    async def hang(request):
        await asyncio.Event().wait()

    endpoint.handler = hang
    async with office.market(link, tmp_path) as up:
        id = await submit(up)
        await until(lambda: endpoint.requests)
        await up.goals.command(id, command)
        await up.goals.filed(await up.state(id))
    first, *_ = await link.journal.read(subjects.events(id))
    await link.journal.purge(subjects.events(id))
    await link.journal.append(subjects.events(id), first.body, after=None)
    endpoint.handler = office.reply

    assert await recover(link) == [id]

    async with office.market(link, tmp_path) as up:
        await up.goals.filed(state := await up.state(id))
    assert (state.status, office.done) == (status, [])


async def test_a_goal_of_which_only_steps_are_left_is_listed(endpoint, tmp_path):
    gavel = Gavel(tmp_path)
    with running_server(gavel.home / "nats") as server:
        async with (
            connect(server.access, "test") as link,
            Office(endpoint).market(link, tmp_path) as up,
        ):
            id = (await up.result(await submit(up))).id
        server.stop()
    for stream in ("INBOX", "EVENTS", "SUMMARIES"):
        shutil.rmtree(next(gavel.home.glob(f"nats/**/GAVEL_{stream}")))

    (goal,) = gavel("status", "--json").json["goals"]

    assert (goal["id"], goal["status"], "damaged" in goal["reason"]) == (id, "failed", True)
    assert gavel("delete", id).code == 0
    assert gavel("status", "--json").json["goals"] == []
