"""One table of a file, whatever the format. Its rows are read only as they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

Row = Sequence[object]

HEADER_ROWS = 20
"""The header is looked for among so many."""


class Survey(NamedTuple):
    """What going through all of the rows shows."""

    size: str
    remarks: Sequence[str] = ()
    last: Row = ()
    """It may be a total, and no row like the others."""


class Table(NamedTuple):
    name: str
    """Empty if it is the whole file."""
    columns: Sequence[str]
    rows: Callable[[int], Iterator[Row]]
    """Those under the header, after skipping so many."""
    survey: Callable[[], Survey]
    delimiter: str = ","
    """Empty if each row is one cell, to be shown as it is."""
    every_row: Callable[[], Iterator[Row]] = lambda: iter(())
    """Of a sheet: with its header, and what stands above that."""


def header_at(rows: Sequence[Row]) -> int:
    """The first row that fills most of the table's width. Those above it are titles."""
    filled = [sum(cell != "" for cell in row) for row in rows]
    return next((at for at, count in enumerate(filled) if 2 * count > max(filled)), 0)
