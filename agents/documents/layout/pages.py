"""A page's phrases as lines of text, with a line for each row of a table."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gavel.agents.documents.layout.aligned import aligned_tables
from gavel.agents.documents.layout.grid import Kind, Table, column_kinds
from gavel.agents.documents.layout.phrases import (
    LEADER,
    Phrase,
    Rule,
    Rules,
    Span,
    is_right_to_left,
    share_line,
    text_of,
)
from gavel.agents.documents.layout.ruled import merged, ruled_tables
from gavel.agents.documents.tables import table_lines

_MAX_PHRASES = 20_000
"""A page with more is a map or a drawing, and is not searched for tables."""
_MAX_LINES_BETWEEN = 6
"""Between two parts of a table: a footer, the next page's letterhead, a heading."""


class _Header(NamedTuple):
    names: list[str]
    columns: list[Span]
    kinds: list[Kind]


class Pages:
    """Give it a file's pages in order, since a table may go on without its header."""

    def __init__(self) -> None:
        self._header: _Header | None = None
        self._lines_since = 0
        self._is_new_page = True

    def lines(self, phrases: Sequence[Phrase], rules: Rules) -> Iterator[str]:
        """What is not a table keeps the order in which it was drawn."""
        if is_right_to_left(text_of(phrases)):
            phrases = [p._replace(left=-p.right, right=-p.left) for p in phrases]
            level = [Rule(rule.at, -rule.end, -rule.start) for rule in rules.level]
            rules = Rules(level, [rule._replace(at=-rule.at) for rule in rules.upright])
        self._is_new_page = True
        tables = _tables(phrases, rules) if len(phrases) <= _MAX_PHRASES else []
        owners = {phrase.order: n for n, table in enumerate(tables) for phrase in table.phrases()}
        shown: dict[int, list[str]] = {}
        line: list[Phrase] = []
        for phrase in phrases:
            owner = owners.get(phrase.order)
            rows = []
            if owner is not None and owner not in shown:
                rows = shown[owner] = self._rows(tables[owner])
            if line and (rows or not share_line(line[-1], phrase)):
                yield _line(line)
                line = []
            yield from rows
            is_leader = not line and LEADER.fullmatch(phrase.text)
            if not is_leader and (owner is None or not shown[owner]):
                self._lines_since += not line
                line.append(phrase)
        if line:
            yield _line(line)

    def _rows(self, table: Table) -> list[str]:
        """There are none if it proves to be no table."""
        grid = [[text_of(cell) for cell in row] for row in table.rows]
        top = table.header_rows if table.is_sure else 0
        names = [] if top else self._names_before(table)
        if not names and not table.is_sure:
            return []
        if not names and not top and _could_be_names(grid, is_ruled=table.is_ruled):
            top = 1
        if top:
            columns = zip(*grid[:top], strict=True)
            names = [" ".join(dict.fromkeys(filter(None, column))) for column in columns]
            self._header = _Header(names, table.columns, column_kinds(table.rows[top - 1 :]))
        self._lines_since, self._is_new_page = 0, False
        if not names:
            self._header = None
            return [" | ".join(row).rstrip(" |") for row in grid]
        rows = [line.text for line in table_lines([names, *grid[top:]], header_rows=1)]
        return rows if top else rows[1:]

    def _names_before(self, table: Table) -> list[str]:
        """The names of the table that this one continues, if it does."""
        before = self._header
        is_scrap = not table.is_ruled and len(table.rows) < 2 and len(table.columns) < 3
        if not before or is_scrap or self._lines_since > _MAX_LINES_BETWEEN:
            return []
        if table.is_ruled and not self._is_new_page:
            return []
        places = []
        kinds = column_kinds([table.rows[0], *table.rows])
        for column, kind in zip(table.columns, kinds, strict=True):
            under = [n for n, other in enumerate(before.columns) if other.overlap(column) > 2]
            if len(under) != 1 or (
                kind is Kind.WORDS and before.kinds[under[0]] is Kind.AMOUNT and under[0]
            ):
                return []
            places.append(under[0])
        return [before.names[n] for n in places] if len(set(places)) == len(places) else []


def _tables(phrases: Sequence[Phrase], drawn: Rules) -> list[Table]:
    rules = Rules(merged(drawn.level), merged(drawn.upright))
    tables = [t for t in ruled_tables(phrases, rules) if t.is_sure or len(t.rows) == 1]
    taken = {phrase for table in tables if table.is_sure for phrase in table.phrases()}
    free = [phrase for phrase in phrases if phrase not in taken]
    aligned = list(aligned_tables(free, rules.level))
    taken = {phrase for table in aligned if table.is_sure for phrase in table.phrases()}
    return [table for table in tables if taken.isdisjoint(table.phrases())] + aligned


def _could_be_names(grid: list[list[str]], *, is_ruled: bool) -> bool:
    """Two columns, or labels that end in colons, make a form. A letterhead has no holes."""
    first = grid[0]
    is_form = len(first) < 3 or re.search(r"\d\d|:(?: |$)", " ".join(first))
    has_holes = any(
        below and not above
        for column in zip(*grid[1:], strict=True)
        for above, below in pairwise(column)
    )
    return all(first[1:]) and not is_form and (is_ruled or has_holes)


def _line(line: list[Phrase]) -> str:
    text = text_of(line)
    return text_of(line[::-1]) if len(line) > 1 and is_right_to_left(text) else text
