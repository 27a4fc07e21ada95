"""What long-term memory asks of an index, and the one that needs no server."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from gavel.agents.memory import database, ranking
from gavel.agents.memory.database import Database, Key
from gavel.agents.memory.ranking import Vectors


class Entry(NamedTuple):
    id: str
    text: str
    """The same for the same id, always."""
    vector: Vectors | None


class Index(Protocol):
    """Spaces are tokens. An index that is down raises `UnavailableError` within seconds."""

    async def ids(self, space: str) -> dict[str, bool]:
        """Every entry, and whether it has a vector."""

    async def add(self, space: str, entries: Sequence[Entry]) -> None:
        """Adding an entry again gives it its vector."""

    async def remove(self, space: str, ids: Sequence[str]) -> None: ...

    async def by_keywords(self, space: str, query: str, limit: int) -> list[str]:
        """Entries with any word of the query, the best first."""

    async def nearest(self, space: str, vector: Vectors, limit: int) -> dict[str, float]:
        """Cosines, the highest first."""

    async def close(self) -> None: ...


class EmbeddedIndex:
    def __init__(self, folder: Path, model: str) -> None:
        self._database = Database(folder / database.MEMORY_FILE, wait_seconds=3)
        self._model = model

    async def ids(self, space: str) -> dict[str, bool]:
        query = (
            "SELECT name, EXISTS (SELECT 1 FROM vectors WHERE entry = id AND model = ?) "
            "FROM entries WHERE owner = ?"
        )
        rows = await self._database.run(
            lambda db: db.execute(query, (self._model, space)).fetchall()
        )
        return {name: bool(has_vector) for name, has_vector in rows}

    async def add(self, space: str, entries: Sequence[Entry]) -> None:
        def write(db: sqlite3.Connection) -> None:
            for name, text, vector in entries:
                database.add_entry(db, Key(space, name), text)
                if vector is not None:
                    database.add_vectors(db, self._model, [(Key(space, name), vector.tobytes())])

        await self._database.run(write, write=True)

    async def remove(self, space: str, ids: Sequence[str]) -> None:
        keys = [Key(space, name) for name in ids]
        await self._database.run(database.remove_entries, keys, write=True)

    async def by_keywords(self, space: str, query: str, limit: int) -> list[str]:
        keys = await self._database.run(database.by_keywords, [space], query, limit)
        return [str(key.name) for key in keys]

    async def nearest(self, space: str, vector: Vectors, limit: int) -> dict[str, float]:
        def look(db: sqlite3.Connection) -> dict[str, float]:
            stored = database.stored_vectors(db, self._model, [space])
            rows = {str(key.name): row for key, row in stored.items() if len(row) == vector.nbytes}
            return ranking.nearest(list(rows), ranking.stack(rows.values(), vector), vector, limit)

        return await self._database.run(look)

    async def close(self) -> None:
        """No connection outlives a call."""
