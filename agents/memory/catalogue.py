"""Documents that have been read, kept by the hash of their content."""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from gavel.agents.documents.cutting import Passage
from gavel.agents.documents.passages import READER_VERSION, Reading, suffix_of
from gavel.agents.memory.database import OWNED, Key, add_entry, remove_entries
from gavel.protocols.files import Blob

_DAY_SECONDS = 86_400
_KEEP_SECONDS = 30 * _DAY_SECONDS
# A scan that could not be read is read again once OCR is installed.
_READER = f"{READER_VERSION}{'o' if find_spec('rapidocr') else ''}"


def key_of(path: str, blob: Blob) -> str:
    return f"{blob.sha256}.{_READER}{suffix_of(path)}"


def absent(db: sqlite3.Connection, keys: Sequence[str]) -> list[str]:
    rows = db.execute(f"SELECT key FROM documents WHERE key {OWNED}", (json.dumps(keys),))
    present = {key for (key,) in rows}
    return [key for key in keys if key not in present]


def save(db: sqlite3.Connection, readings: Mapping[str, Reading]) -> None:
    for key in absent(db, list(readings)):
        passages, problem, warnings = readings[key]
        gaps = json.dumps(warnings)
        db.execute("INSERT INTO documents VALUES (?, ?, ?, ?)", (key, problem, gaps, time.time()))
        for position, (place, text) in enumerate(passages):
            add_entry(db, Key(key, position), text, place)


def load(db: sqlite3.Connection, keys: Sequence[str]) -> dict[str, Reading]:
    wanted = (json.dumps(keys),)
    rows = db.execute(f"SELECT key, problem, gaps FROM documents WHERE key {OWNED}", wanted)
    readings = {key: Reading([], why, tuple(json.loads(gaps))) for key, why, gaps in rows}
    for key, place, text in db.execute(
        f"SELECT owner, place, text FROM entries WHERE owner {OWNED} ORDER BY owner, name", wanted
    ):
        readings[key].passages.append(Passage(place, text))
    return readings


def renew(db: sqlite3.Connection, keys: Sequence[str], goal: str) -> None:
    """Mark these documents as the goal's, and drop those that none has opened for a month."""
    now = time.time()
    db.executemany("INSERT OR IGNORE INTO readers VALUES (?, ?)", ((goal, key) for key in keys))
    db.execute(
        f"UPDATE documents SET used = ? WHERE used < ? AND key {OWNED}",
        (now, now - _DAY_SECONDS, json.dumps(keys)),
    )
    _drop(db, db.execute("SELECT key FROM documents WHERE used < ?", (now - _KEEP_SECONDS,)))


def readers(db: sqlite3.Connection) -> list[str]:
    return [goal for (goal,) in db.execute("SELECT DISTINCT goal FROM readers")]


def release(db: sqlite3.Connection, goals: Sequence[str]) -> None:
    """These goals are deleted, so drop the documents that no other has read."""
    db.execute(f"DELETE FROM readers WHERE goal {OWNED}", (json.dumps(goals),))
    _drop(db, db.execute("SELECT key FROM documents WHERE key NOT IN (SELECT key FROM readers)"))


def _drop(db: sqlite3.Connection, rows: sqlite3.Cursor) -> None:
    if keys := [key for (key,) in rows]:
        wanted = (json.dumps(keys),)
        entries = db.execute(f"SELECT owner, name FROM entries WHERE owner {OWNED}", wanted)
        remove_entries(db, [Key(*row) for row in entries])
        for table in ("documents", "readers"):
            db.execute(f"DELETE FROM {table} WHERE key {OWNED}", wanted)
