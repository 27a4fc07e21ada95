"""CSV and its kin, whichever sign separates the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile

from gavel.agents.documents.cutting import Passage, by_lines, plain
from gavel.agents.documents.headers import Row
from gavel.agents.documents.tables import table_passages

_DELIMITERS = "\t;,|"
_LEAST_FIT = 0.5
_SAMPLE_ROWS = 200


def read_csv(text: str) -> Iterator[Passage]:
    """Values stay as they are written: nothing guesses what 1.234 or 01/02/2024 means."""
    hint = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)
    body = text[hint.end() :] if hint else text
    delimiter = hint[1] if hint else max(_DELIMITERS, key=lambda each: _fit(body, each))
    if _fit(body, delimiter) <= _LEAST_FIT:
        return by_lines(plain(text))  # one column, whatever commas its values hold
    try:
        rows = [Row(n, cells) for n, cells in enumerate(_records(body, delimiter), 1)]
    except csv.Error:
        # After a quote that never closes no cell can be trusted to its column.
        return by_lines(plain(text))
    return table_passages(rows)


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)


def _fit(text: str, delimiter: str) -> float:
    """The share of rows that this delimiter splits into one and the same number of cells."""
    try:
        widths = [len(row) for row in islice(_records(text, delimiter), _SAMPLE_ROWS) if row]
    except csv.Error:
        widths = [line.count(delimiter) + 1 for line in text.split("\n", _SAMPLE_ROWS)[:-1] if line]
    titles = len(list(takewhile(lambda width: width == 1, widths)))
    split = Counter(width for width in widths if width > 1)
    if not split:
        return 0
    # Rows that leave out their empty last cells still count, for half. Title rows weigh half.
    return (max(split.values()) + split.total()) / 2 / (len(widths) - titles / 2)
