"""SQLite and Parquet files, which know their own columns."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from gavel.agents.documents.large_tables.table import Row, Survey, Table

_MAX_SECONDS = 60
_STEPS_BETWEEN_LOOKS = 100_000
# A view or a virtual table is a program, and none of a stranger's is run here.
_TABLES = """
SELECT name FROM sqlite_master
WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY name
"""


def sqlite_tables(file: Path) -> Iterator[Table]:
    deadline = time.monotonic() + _MAX_SECONDS
    # As immutable, it is not locked and gets no journal beside it.
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?immutable=1", uri=True)) as db:
        db.text_factory = lambda text: text.decode(errors="replace")
        db.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_LOOKS)
        db.execute("PRAGMA trusted_schema = OFF")
        for (name,) in db.execute(_TABLES).fetchall():
            yield _sqlite_table(db, name)


def _sqlite_table(db: sqlite3.Connection, name: str) -> Table:
    """Without its generated columns, which are programs too."""
    columns = db.execute("SELECT name, type FROM pragma_table_info(?)", (name,)).fetchall()
    source = f"FROM {_quoted(name)}"
    select = f"SELECT {', '.join(_quoted(column) for column, _ in columns)} {source}"

    def survey() -> Survey:
        (count,) = db.execute(f"SELECT count(*) {source}").fetchone()
        types = ", ".join(kind or "any" for _, kind in columns)
        return Survey(f"{count:,}", ["SQLite", f"types {types}"])

    return Table(
        f"table {name}",
        [column for column, _ in columns],
        lambda skipped: db.execute(f"{select} LIMIT -1 OFFSET ?", (skipped,)),
        survey,
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def parquet_table(file: Path) -> Table:
    from arro3.io import read_parquet

    schema = read_parquet(file).schema

    def rows(skipped: int) -> Iterator[Row]:
        for batch in read_parquet(file):
            for at in range(min(skipped, batch.num_rows), batch.num_rows):
                yield [column[at].as_py() for column in batch.columns]
            skipped = max(skipped - batch.num_rows, 0)

    def survey() -> Survey:
        count = sum(batch.num_rows for batch in read_parquet(file))
        kinds = (str(kind).strip().partition("<")[2].removesuffix(">") for kind in schema.types)
        return Survey(f"{count:,}", ["Parquet", f"types {', '.join(kinds)}"])

    return Table("", schema.names, rows, survey)
