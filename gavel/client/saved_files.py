"""What Gavel last saved at each path, so that it can tell its own files from the user's.

Only hashes are kept, of paths too. They lie in the cache because losing them is safe: Gavel then
takes the files for the user's, and saves beside them.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

_MAX_KEPT = 200_000
_TABLE = "CREATE TABLE IF NOT EXISTS saved (path BLOB UNIQUE, sha256 TEXT, passed INTEGER)"
_TRIM = "DELETE FROM saved WHERE rowid <= (SELECT max(rowid) FROM saved) - ?"


class Save(NamedTuple):
    sha256: str
    passed: bool
    """Whether it was the work of a goal that ended `done`."""


class SavedFiles:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def last(self, path: Path) -> Save | None:
        with suppress(sqlite3.Error):
            query = "SELECT sha256, passed FROM saved WHERE path = ?"
            if row := self._db.execute(query, (_key(path),)).fetchone():
                return Save(row[0], bool(row[1]))
        return None

    def note(self, path: Path, save: Save) -> None:
        with suppress(sqlite3.Error):
            self._db.execute("REPLACE INTO saved VALUES (?, ?, ?)", (_key(path), *save))


@contextmanager
def saved_files(cache: Path) -> Iterator[SavedFiles]:
    """Those who share a cache hold this one at a time, so two saves do not interleave."""
    try:
        db = _open(cache / "saved" / "files-1.sqlite")
    except (OSError, sqlite3.Error):
        db = sqlite3.connect(":memory:")
        db.execute(_TABLE)
    with closing(db):
        try:
            yield SavedFiles(db)
        finally:
            with suppress(sqlite3.Error):
                db.execute(_TRIM, (_MAX_KEPT,))
                db.commit()


def _open(file: Path) -> sqlite3.Connection:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    db = sqlite3.connect(file, timeout=60)
    try:
        db.execute("BEGIN IMMEDIATE")
        db.execute(_TABLE)
    except sqlite3.Error as error:
        db.close()
        if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        file.unlink()
        return _open(file)
    return db


def _key(path: Path) -> bytes:
    return sha256(os.fsencode(path)).digest()
