"""One bad goal ends by itself, and takes no other with it."""

import asyncio

from gavel import Specialist
from gavel.protocols import subjects
from gavel.protocols.commands import Resume
from gavel.protocols.events import RECORD, Finished, Record
from support.endpoint import calls
from support.goals import staffed, task, task_of
from support.market import market
from support.office import OTHERS_OFF, Office, replace, shorten_leases, submit


async def test_a_part_whose_long_id_is_cut_at_a_space_can_be_read_back(link, tmp_path, endpoint):
    parts = [task("x" * 187 + " tail") | {"do": "one"}, task("two")]

    def handler(request):
        if task_of(request) == "plan":
            return {"tasks": [task("a")]}
        is_unsplit = task_of(request) == "a" and "Answer of" not in request.text
        return calls(("split_task", {"tasks": parts})) if is_unsplit else "Done."

    endpoint.handler = handler
    async with staffed(link, tmp_path, endpoint) as gavel:
        result = await gavel.run("Go", strategy="solo")

    assert (result.status, len(result.tasks)) == ("done", 3)


async def test_a_journal_that_does_not_add_up_stops_no_other_goal(link, tmp_path, endpoint):
    async with Office(endpoint).market(link, tmp_path) as gavel:
        broken = await gavel.state(await submit(gavel))
        await gavel.goals.filed(broken)
        stray = Record(at=0, events=(Finished(task="never planned", status="done"),))
        await link.journal.append(subjects.events(broken.id), RECORD.encode(stray), after=None)
        await gavel.goals.command(broken.id, Resume())
        result = await gavel.result(await submit(gavel))
        listed = [summary.id async for summary in gavel.goals.summaries()]

    assert result.status == "done"
    assert listed == [result.id, broken.id]


async def test_a_task_that_kills_its_agent_before_any_call_fails(
    link, tmp_path, endpoint, monkeypatch
):
    shorten_leases(monkeypatch)
    monkeypatch.setattr("gavel.coordinator.lifecycle.MAX_LOSSES", 2)
    reading = asyncio.Queue()

    async def read_for_ever(work):
        reading.put_nowait(None)
        await asyncio.Event().wait()

    reader = Specialist(name="reader", skills=["file"], instructions="", routine=read_for_ever)
    async with market(link, tmp_path, endpoint, reader, specialists=OTHERS_OFF) as gavel:
        id = await submit(gavel)
        for _ in range(2):
            await reading.get()
            await replace(gavel, "reader")
        result = await gavel.result(id, seconds=20)

    assert (result.status, "died 2 times" in result.reason) == ("failed", True)
