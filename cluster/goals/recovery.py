"""Finds the goals that a store's loss of its last records has left neither open nor filed."""

import time
from contextlib import suppress

from gavel.cluster.goals.client import DamagedError, Goals, is_tombstone, unreadable
from gavel.cluster.goals.questions import mark_asking
from gavel.cluster.goals.slices import in_slices, side_by_side
from gavel.cluster.nats.connection import Link
from gavel.cluster.nats.journal import NatsJournal
from gavel.cluster.telemetry.logs import log
from gavel.coordinator.deliverable import summary
from gavel.coordinator.state import GoalState
from gavel.protocols import subjects
from gavel.protocols.commands import Cancel, Command, Pause, Resume
from gavel.protocols.errors import FencedError, InputError, NewerFormatError, StorageFullError
from gavel.protocols.events import RECORD, SUMMARY, Noticed, Record, Summary
from gavel.protocols.ports import readable

_NOTICE = "The store has lost its last records. This goal goes on from those that are left."
_AS_FILED: dict[str, Command] = {"cancelled": Cancel(), "paused": Pause()}


async def recover(link: Link, *, has_shrunk: bool = False) -> list[str]:
    """Returns the ids of the goals that it has mended, or has listed as damaged.

    With `has_shrunk` the store is known to have lost records, which may be any open goal's.
    """
    journal, goals = link.journal, Goals(link.journal, link.files, time.time)
    assert isinstance(journal, NatsJournal)
    if await journal.last(subjects.RESTORING):
        return []
    filed = {
        subjects.last_token(stored.subject): readable(SUMMARY, stored)
        async for stored in in_slices(await journal.read(subjects.summary(subjects.ANY)))
    }
    kept = await journal.subjects(subjects.events(subjects.ANY))
    kept += await journal.subjects(subjects.steps(subjects.ANY, "a1"))

    async def mend(id: str) -> str | None:
        with suppress(InputError, NewerFormatError, FencedError, StorageFullError):
            if await _mend(goals, journal, id, filed.get(id), has_shrunk):
                log.warning("the store has lost records of a goal", goal=id)
                return id
        return None

    ids = list(dict.fromkeys(subject.split(".")[3] for subject in kept))
    return [id async for id in side_by_side(ids, mend) if id]


async def _mend(
    goals: Goals, journal: NatsJournal, id: str, filed: Summary | None, has_shrunk: bool
) -> bool:
    last = await journal.last(subjects.events(id))
    record = readable(RECORD, last)
    is_finished = filed and record and filed.updated_at == record.at and filed.status != "paused"
    if is_finished or is_tombstone(last):
        return False
    # In this order, since a goal that is being filed loses its inbox last.
    is_open = await journal.last(subjects.inbox(id))
    stored = await journal.last(subjects.summary(id))
    known = readable(SUMMARY, stored)
    try:
        if not (last or is_open):
            raise DamagedError(GoalState(id))
        state = (await goals.load(id)).state
    except DamagedError as error:
        if is_open or stored:
            return False
        entry = unreadable(error.state, error, goals.clock())
    else:
        # A goal ignores a command whose sequence is not above that of its last one.
        await journal.number_after(subjects.inbox(id), state.commanded)
        if state.questions and not await journal.last(subjects.asking(id)):
            await mark_asking(journal, id)
        is_suspect = has_shrunk and state.status == "running" and record
        if (is_open or (known and known.status == state.status)) and not is_suspect:
            return False
        entry = summary(state, state.at)
    if entry.status == "running" and last and record:
        events = (Noticed(text=_NOTICE, has_gaps=True, asks_again=True),)
        notice = Record(at=record.at, events=events)
        await journal.append(subjects.events(id), RECORD.encode(notice), after=last.seq)
        if not is_open:
            # The user's last word may be among what was lost.
            await goals.command(id, _AS_FILED.get(known.status if known else "", Resume()))
    else:
        after = stored.seq if stored else 0
        await journal.append(subjects.summary(id), SUMMARY.encode(entry), after=after)
    return True
