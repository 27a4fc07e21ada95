"""Copies the streams one after another, and holds up no writer."""

import asyncio
import secrets
import time
from contextlib import aclosing
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import msgpack

from gavel.cluster.backup import archive
from gavel.cluster.backup.marker import check_whole
from gavel.cluster.goals.client import is_tombstone
from gavel.cluster.nats.connection import Link
from gavel.cluster.nats.journal import NatsJournal
from gavel.protocols import subjects
from gavel.protocols.ports import Stored

_TOMBSTONE_BYTES = 64


async def back_up(link: Link, file: IO[bytes]) -> archive.Manifest:
    journal = link.journal
    assert isinstance(journal, NatsJournal)
    await check_whole(journal)
    goals: dict[str | None, bool] = {None: True}
    """Whether each is kept."""
    events_end = 0

    def is_wanted(stream: str, stored: Stored) -> bool:
        nonlocal events_end
        goal = archive.goal_of(stream, stored)
        if stream == archive.EVENTS:
            events_end = stored.seq
            if len(stored.body) <= _TOMBSTONE_BYTES and is_tombstone(stored):
                goals[goal] = False
        if stream in (archive.SUMMARIES, archive.INBOX, archive.EVENTS):
            goals.setdefault(goal, True)
        return goals.get(goal, False) and not archive.is_transient(stored)

    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as zip:
        for stream, layout in archive.STREAMS.items():
            with zip.open(stream, "w", force_zip64=True) as member:
                async with aclosing(journal.scan(layout.subjects)) as batches:
                    async for batch in batches:
                        for stored in batch:
                            if is_wanted(stream, stored):
                                member.write(msgpack.packb(stored))
                                # The connection's watchdog must get its turn.
                                await asyncio.sleep(0)
        # A goal that was deleted meanwhile may have lost steps or files before they were copied.
        async for batch in journal.scan(subjects.events(subjects.ANY), after=events_end):
            goals |= {archive.goal_of(archive.EVENTS, s): False for s in batch if is_tombstone(s)}
        kept = tuple(goal for goal, is_kept in goals.items() if goal and is_kept)
        manifest = archive.Manifest(id=secrets.token_hex(16), at=time.time(), goals=kept)
        zip.writestr(archive.MANIFEST, manifest.model_dump_json())
    return manifest
