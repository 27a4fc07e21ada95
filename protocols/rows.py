"""A batch's rows. They lie in the goal's file store, so that no coordinator holds their text."""

from bisect import bisect_right
from typing import NamedTuple

from gavel.protocols.codec import Codec, Wire
from gavel.protocols.files import Blob

RESULTS = "results.csv"


class Row(NamedTuple):
    key: str
    value: str
    """As JSON. For a file, its name."""
    problem: str = ""
    """Why no model should be asked about it."""
    file: Blob | None = None


PAGE: Codec[list[Row]] = Codec(list[Row])


class Page(NamedTuple):
    first: int
    """The number of its first row. Rows are counted from 1."""
    blob: Blob


class Batch(Wire):
    count: int
    pages: tuple[Page, ...]
    columns: tuple[str, ...]
    """Empty unless every row is a record."""
    row_bytes: int
    """What a row adds to a prompt, on average."""
    remarks: tuple[str, ...] = ()
    """What the user should know of how the table was read."""

    def page_of(self, number: int) -> Page:
        return self.pages[bisect_right(self.pages, number, key=lambda page: page.first) - 1]


class RowAt(NamedTuple):
    number: int
    page: Page
    is_job: bool
    """The row has delegated this work, which has words of its own."""
