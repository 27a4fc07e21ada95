"""A page's phrases as lines of text, with a line for each row of a table."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gavel.agents.documents.layout.aligned import aligned_tables
from gavel.agents.documents.layout.grid import Kind, Table, column_kinds, kind_of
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
    line: int
    """How many lines that are in no table have been read up to it."""

    def names_over(self, table: Table) -> list[str]:
        """None unless each of its columns is under a name of its own, and holds what that names."""
        places = []
        kinds = column_kinds([table.rows[0], *table.rows])
        for (left, right), kind in zip(table.columns, kinds, strict=True):
            shared = (min(right, own.right) - max(left, own.left) for own in self.columns)
            over = [n for n, points in enumerate(shared) if points > 2]
            if len(over) != 1:
                return []
            if over[0] and kind is Kind.WORDS and self.kinds[over[0]] is Kind.AMOUNT:
                return []
            places += over
        return [self.names[n] for n in places] if len(set(places)) == len(places) else []


class Pages:
    """Give it a file's pages in order, since a table may go on without its header."""

    def __init__(self) -> None:
        self._headers: list[_Header] = []
        """Those that a table may go on from, the latest first."""
        self._lone_header: _Header | None = None
        self._lines = 0
        self._is_new_page = True

    def lines(self, phrases: Sequence[Phrase], rules: Rules) -> Iterator[str]:
        """What is not a table keeps the order in which it was drawn."""
        if is_right_to_left(text_of(phrases)):
            phrases = [p._replace(left=-p.right, right=-p.left) for p in phrases]
            level = [Rule(rule.at, -rule.end, -rule.start) for rule in rules.level]
            rules = Rules(level, [rule._replace(at=-rule.at) for rule in rules.upright])
        if self._lone_header:
            self._headers = [self._lone_header, *self._headers[:1]]
        self._lone_header, self._is_new_page = None, True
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
                yield self._line(line)
                line = []
            yield from rows
            is_leader = not line and LEADER.fullmatch(phrase.text)
            if not is_leader and (owner is None or not shown[owner]):
                line.append(phrase)
        if line:
            yield self._line(line)

    def _line(self, line: list[Phrase]) -> str:
        """A line of names may be a header whose rows are all on the next page."""
        self._lines += 1
        if len(line) > 2 and all(map(_is_name, line)):
            names, columns = [p.text for p in line], [Span(p.left, p.right) for p in line]
            self._lone_header = _Header(names, columns, [Kind.WORDS] * len(line), self._lines)
        return text_of(line[::-1] if line[1:] and is_right_to_left(text_of(line)) else line)

    def _rows(self, table: Table) -> list[str]:
        """There are none if it proves to be no table."""
        grid = [[text_of(cell) for cell in row] for row in table.rows]
        top = table.header_rows if table.is_sure else 0
        before = None if top else self._header_before(table)
        if not before and not table.is_sure:
            return []
        self._lone_header, self._is_new_page = None, False
        if before:
            self._headers = [before._replace(line=self._lines)]
            rows = table_lines([before.names_over(table), *grid], header_rows=1)[1:]
        elif top := top or _could_be_names(grid, is_ruled=table.is_ruled):
            columns = zip(*grid[:top], strict=True)
            names = [" ".join(dict.fromkeys(filter(None, column))) for column in columns]
            kinds = column_kinds(table.rows[top - 1 :])
            self._headers = [_Header(names, table.columns, kinds, self._lines)]
            rows = table_lines([names, *grid[top:]], header_rows=1)
        else:
            self._headers = []
            return [" | ".join(row).rstrip(" |") for row in grid]
        return [row.text for row in rows]

    def _header_before(self, table: Table) -> _Header | None:
        """That of the table which this one continues, if it does."""
        is_scrap = not table.is_ruled and len(table.rows) < 2 and len(table.columns) < 3
        if is_scrap or (table.is_ruled and not self._is_new_page):
            return None
        near = (each for each in self._headers if self._lines - each.line <= _MAX_LINES_BETWEEN)
        return next((header for header in near if header.names_over(table)), None)


def _is_name(phrase: Phrase) -> bool:
    """A footer's parts have a page number among them."""
    return kind_of([phrase]) is Kind.DATE or not re.search(r"\b\d|:$", phrase.text)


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
