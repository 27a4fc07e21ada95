"""An analyst that answers from a SQLite database, with the query that proves its answer."""

import asyncio
import hmac
import math
import os
import sqlite3
import tempfile
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path

from pydantic import BaseModel

from gavel import Specialist, ToolContext, tool

MAX_ROWS = 50
QUERY_SECONDS = 10
# Opening the file read-only would still let ATTACH and VACUUM INTO write other files.
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION}


class Figure(BaseModel):
    sql: str
    value: float


def build(path: Path) -> None:
    """Customers get pseudonyms, so that no model sees an address."""
    salt = os.environ["SHOP_SALT"].encode()
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(Path(__file__).with_name("shop.sql").read_text())
        db.create_function("hide", 1, lambda name: hmac.digest(salt, name.encode(), "sha256").hex())
        db.execute("UPDATE orders SET customer = substr(hide(customer), 1, 12)")


@asynccontextmanager
async def database():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shop.db")
        await asyncio.to_thread(build, path)
        yield path


def select(path: Path, sql: str) -> list[sqlite3.Row]:
    """Calls run in threads of their own, so each opens its own connection."""
    deadline = time.monotonic() + QUERY_SECONDS
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        db.row_factory = sqlite3.Row
        db.set_authorizer(lambda action, *_: 0 if action in READING else sqlite3.SQLITE_DENY)
        db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        rows = db.execute(sql).fetchmany(MAX_ROWS + 1)
    if len(rows) > MAX_ROWS:
        raise ValueError(f"more than {MAX_ROWS} rows: aggregate them, or add a LIMIT")
    return rows


@tool(effect="read")
def query(sql: str, context: ToolContext) -> list[sqlite3.Row]:
    """Run one SQLite SELECT."""
    return select(context.setup, sql)


def query_gives_value(figure: Figure, context: ToolContext) -> str | None:
    values = [value for row in select(context.setup, figure.sql) for value in row]
    if len(values) != 1 or not isinstance(values[0], int | float):
        return "the query must give one number: use SUM, COUNT, AVG, MIN or MAX"
    if math.isclose(values[0], figure.value, abs_tol=0.005):
        return None
    return f"the query gives {values}, not {figure.value}"


analyst = Specialist(
    name="analyst",
    skills=["sql"],
    description="Computes a figure from the shop's orders database.",
    instructions=(
        "You answer with SQL on the table orders(id, customer, country, product, amount). "
        "Run one query that computes the figure with SUM, COUNT, AVG, MIN or MAX. "
        "Then give that query and the value that it returned."
    ),
    tools=[query],
    output=Figure,
    checks=[query_gives_value],
    setup=database,
    secrets=["SHOP_SALT"],
)
