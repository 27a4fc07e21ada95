"""Takes out of a machine's indexes the text of deleted goals and of forgotten findings."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from gavel.agents.memory import catalogue, database
from gavel.agents.memory.database import Database
from gavel.protocols import subjects
from gavel.protocols.errors import BadMessageError, NewerFormatError
from gavel.protocols.events import RECORD, Deleted
from gavel.protocols.ports import Journal

_WAIT_SECONDS = 60


async def sweep(folder: Path, journal: Journal) -> None:
    if (path := folder / database.LIBRARY_FILE).exists():
        library = Database(path, _WAIT_SECONDS)
        gone = [g for g in await library.run(catalogue.readers) if await _is_gone(journal, g)]
        await library.run(catalogue.release, gone, write=True)
    if (path := folder / database.MEMORY_FILE).exists():
        memory = Database(path, _WAIT_SECONDS)
        indexed = await memory.run(_keys)
        stored = {
            found.subject
            for space in {key.owner for key in indexed}
            for found in await journal.read(subjects.memory(space, subjects.ANY))
        }
        stale = [key for key in indexed if subjects.memory(key.owner, str(key.name)) not in stored]
        await memory.run(database.remove_entries, stale, write=True)


def _keys(db: sqlite3.Connection) -> list[database.Key]:
    return [database.Key(*row) for row in db.execute("SELECT owner, name FROM entries")]


async def _is_gone(journal: Journal, goal: str) -> bool:
    last = await journal.last(subjects.events(goal)) if subjects.is_token(goal) else None
    with suppress(BadMessageError, NewerFormatError):
        return last is None or RECORD.decode(last.body).events == (Deleted(),)
    return False
