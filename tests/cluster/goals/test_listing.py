import time
from random import Random

from gavel.cluster.goals import client as goals_module
from gavel.cluster.goals.client import Goals
from gavel.protocols import subjects
from gavel.protocols.cost import FREE
from gavel.protocols.events import SUMMARY, Summary


async def file_goals(journal, spans):
    """In the order in which they came to rest. Returns their ids, the newest submission first."""
    same = {"goal": "", "owner": "", "status": "done", "reason": None, "spent": FREE}
    same |= {"priced": True, "seconds": 0, "scored": 0}
    for id, (began, ended) in sorted(spans.items(), key=lambda item: item[1][1]):
        entry = Summary(id=id, submitted_at=began, updated_at=ended, **same)
        await journal.append(subjects.summary(id), SUMMARY.encode(entry), after=None)
    return sorted(spans, key=spans.get, reverse=True)


async def test_goals_are_listed_newest_first_however_they_overlap(link, monkeypatch):
    monkeypatch.setattr(goals_module, "_FIRST_LISTED", 2)
    chance = Random(1)
    spans = {f"g{n}": (10 * n, 10 * n + chance.choice([1, 1, 45, 900])) for n in range(80)}
    newest_first = await file_goals(link.journal, spans)
    for id in newest_first[:3] + newest_first[10:30]:
        await link.journal.purge(subjects.summary(id))
        newest_first.remove(id)

    goals = Goals(link.journal, link.files, time.time)

    assert [entry.id async for entry in goals.summaries()] == newest_first


async def test_the_newest_goals_are_listed_without_reading_the_old(link, monkeypatch):
    monkeypatch.setattr(goals_module, "_FIRST_LISTED", 5)
    await link.journal.append(subjects.summary("old"), b"not to be read", after=None)
    await file_goals(link.journal, {f"g{n}": (10 * n, 10 * n + 1) for n in range(20)})

    listing = Goals(link.journal, link.files, time.time).summaries()

    assert [(await anext(listing)).id for _ in range(10)] == [f"g{n}" for n in range(19, 9, -1)]
