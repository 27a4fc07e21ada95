"""A process that was frozen with a write in hand must find it refused, however late it wakes."""

import asyncio

import pytest

from gavel.cluster.nats.step_logs import is_sealed
from gavel.protocols import limits, steps, subjects
from gavel.protocols.commands import Cancel
from gavel.protocols.errors import FencedError, InputError
from support.office import Office, replace, shorten_leases, submit
from support.waiting import until


@pytest.fixture(autouse=True)
def short_awards(monkeypatch):
    monkeypatch.setattr(limits, "AWARD_EXPIRY_SECONDS", 1.0)
    shorten_leases(monkeypatch)


def freeze_first_write(monkeypatch, journal, kind):
    """The list gets a function that makes the write at last."""
    append, frozen = journal.append, []

    async def freezing(subject, body, *, after):
        if subject.startswith(f"gavel.log.{kind}.") and not frozen:
            frozen.append(lambda: append(subject, body, after=after))
            await asyncio.Event().wait()
        return await append(subject, body, after=after)

    monkeypatch.setattr(journal, "append", freezing)
    return frozen


@pytest.mark.parametrize("ending", ["cancelled", "damaged", "abandoned"])
async def test_a_holder_that_wrote_nothing_stays_fenced(
    link, tmp_path, endpoint, monkeypatch, ending
):
    frozen = freeze_first_write(monkeypatch, link.journal, "steps")
    async with Office(endpoint).market(link, tmp_path) as gavel:
        id = await submit(gavel)
        (wake,) = await until(lambda: frozen)
        if ending == "cancelled":
            await gavel.goals.command(id, Cancel())
            await gavel.goals.filed(await gavel.state(id))
            assert await is_sealed(link.journal, id, "a1")
    if ending == "damaged":
        records = await link.journal.read(subjects.events(id))
        await link.journal.purge(subjects.events(id))
        for body in (b"noise", *(stored.body for stored in records)):
            await link.journal.append(subjects.events(id), body, after=None)

    await gavel.goals.delete(id, agents_alive=ending != "abandoned")

    with pytest.raises(FencedError):
        await wake()


async def test_a_deposed_coordinator_cannot_bring_a_goal_back(
    link, tmp_path, endpoint, monkeypatch
):
    frozen = freeze_first_write(monkeypatch, link.journal, "events")
    async with Office(endpoint).market(link, tmp_path) as gavel:
        id = await submit(gavel)
        (wake,) = await until(lambda: frozen)
        await replace(gavel, "coordinator")
        await gavel.result(id)
        await gavel.goals.delete(id, agents_alive=True)

    with pytest.raises(FencedError):
        await wake()
    with pytest.raises(InputError, match="no goal"):
        await gavel.goals.delete(id, agents_alive=True)


async def test_a_repeated_award_is_fenced_until_it_expires(link, tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr(limits, "AWARD_EXPIRY_SECONDS", 600)
    async with Office(endpoint).market(link, tmp_path) as gavel:
        id = (await gavel.result(await submit(gavel))).id
        # The second time is as after an interruption.
        for _ in range(2):
            await gavel.goals.erase(id, agents_alive=True)
            with pytest.raises(FencedError):
                await link.journal.append(subjects.steps(id, "a1"), b"again", after=0)
            assert not steps.entries(await link.journal.read(subjects.steps(id, subjects.ANY)))

    await gavel.goals.free(id, at=0)
    assert await link.journal.read(subjects.steps(id, subjects.ANY)) == []
