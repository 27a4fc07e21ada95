"""A home whose store has lost the end of every stream."""

import os
import shutil

import pytest

from gavel.cluster.nats.connection import connect
from gavel.protocols.commands import Answer
from support.cli import Gavel
from support.nats import nats_binary, recent_nats_binary, running_server
from support.office import Office, submit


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
        async with connect(server.access, "test") as link, office.market(link, tmp_path) as market:
            id = await submit(market)
            await market.goals.filed(await market.state(id))
        server.stop()
    cut(gavel.home, "INBOX", "EVENTS", "SUMMARIES", "STATE")

    ran = gavel("status", "--json")

    assert [goal["id"] for goal in ran.json["goals"]] == [id]
    assert ("lost" in ran.err, id in ran.err) == (True, True)
    assert "lost" not in gavel("status").err
    with running_server(gavel.home / "nats", binary) as server:
        async with connect(server.access, "test") as link, office.market(link, tmp_path) as market:
            result = await market.result(id)
    assert (result.status, office.done) == ("done", ["turn 0", "look", "turn 1"])
    assert "lost" in result.model_dump_json()


async def test_a_paused_goal_still_hears_commands(gavel, binary, endpoint, tmp_path):
    office = Office(endpoint, "send Ann")
    with running_server(gavel.home / "nats", binary) as server:
        async with (
            connect(server.access, "test") as link,
            office.market(link, tmp_path, approve=["send"]) as market,
        ):
            paused = await market.state(await submit(market))
            await market.goals.filed(paused)
    # After a kill, nothing says how long the files were.
    cut(gavel.home, "INBOX", "SUMMARIES")

    assert [goal["status"] for goal in gavel("status", "--json").json["goals"]] == ["paused"]

    with running_server(gavel.home / "nats", binary) as server:
        async with (
            connect(server.access, "test") as link,
            office.market(link, tmp_path, approve=["send"]) as market,
        ):
            (question,) = paused.questions
            await market.goals.command(paused.id, Answer(question=question, approved=True))
            assert (await market.result(paused.id)).status == "done"


async def test_a_lost_file_is_named(endpoint, tmp_path):
    gavel = Gavel(tmp_path)
    with running_server(gavel.home / "nats") as server:
        async with (
            connect(server.access, "test") as link,
            Office(endpoint, "store").market(link, tmp_path) as market,
        ):
            id = (await market.result(await submit(market))).id
        server.stop()
    cut(gavel.home, "FILES")

    ran = gavel("result", id, "--out", "saved")

    assert ran.code
    assert f"stored.txt of goal {id} is missing" in ran.err


async def test_a_goal_of_which_only_steps_are_left_is_listed(endpoint, tmp_path):
    gavel = Gavel(tmp_path)
    with running_server(gavel.home / "nats") as server:
        async with (
            connect(server.access, "test") as link,
            Office(endpoint).market(link, tmp_path) as market,
        ):
            id = (await market.result(await submit(market))).id
        server.stop()
    for stream in ("INBOX", "EVENTS", "SUMMARIES"):
        shutil.rmtree(next(gavel.home.glob(f"nats/**/GAVEL_{stream}")))

    (goal,) = gavel("status", "--json").json["goals"]

    assert (goal["id"], goal["status"], "damaged" in goal["reason"]) == (id, "failed", True)
    assert gavel("delete", id).code == 0
    assert gavel("status", "--json").json["goals"] == []
