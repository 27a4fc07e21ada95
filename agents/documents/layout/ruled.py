"""Tables whose columns are parted by rules."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from gavel.agents.documents.layout.grid import (
    Cells,
    Kind,
    Table,
    are_drawn_as_rows,
    column_kinds,
    count_header_rows,
    has_amount,
    kind_of,
    rows_of,
)
from gavel.agents.documents.layout.phrases import Phrase, Rule, Rules, Span, lines_of, share_line

_TOUCH = 3.0
"""In points. Rules as near as this meet, and a double rule is one."""
_MAX_RULES = 600
"""In each direction. More make a drawing."""
_MAX_CELLS = 20_000


def merged(rules: Iterable[Rule]) -> list[Rule]:
    """Many programs draw a rule cell by cell."""
    tracks: list[list[Rule]] = []
    for rule in sorted(rules):
        if not tracks or rule.at - tracks[-1][0].at >= _TOUCH:
            tracks.append([])
        tracks[-1].append(rule)
    whole = []
    for track in tracks:
        (start, end), *others = sorted((rule.start, rule.end) for rule in track)
        for begins, ends in others:
            if begins > end + _TOUCH:
                whole.append(Rule(track[0].at, start, end))
                start = begins
            end = max(end, ends)
        whole.append(Rule(track[0].at, start, end))
    return whole if len(whole) <= _MAX_RULES else []


def ruled_tables(phrases: Sequence[Phrase], rules: Rules) -> Iterator[Table]:
    free = list(phrases)
    # The smallest first, so that a frame does not take the table inside it.
    for net in sorted(_nets(rules), key=lambda net: max(r.end - r.start for r in net.level)):
        xs, ys = _edges(net.upright, net.level), _edges(net.level, net.upright)
        if len(xs) < 3 or len(xs) * len(ys) > _MAX_CELLS:
            continue
        inside = [p for p in free if xs[0] < p.centre < xs[-1] and ys[0] < p.middle < ys[-1]]
        if table := _table(inside, net, xs, ys):
            if not table.header_rows:
                _add_unruled_header(table, [p for p in free if 0 < ys[0] - p.middle < 2 * p.em])
            taken = table.phrases()
            free = [phrase for phrase in free if phrase not in taken]
            yield table


def _nets(rules: Rules) -> Iterator[Rules]:
    """The groups of rules that touch."""
    if not rules.level or not rules.upright:
        return
    y, left, right = np.array(rules.level).T[:, :, None]
    x, top, bottom = np.array(rules.upright).T
    meets = (left - _TOUCH < x) & (x < right + _TOUCH) & (top - _TOUCH < y) & (y < bottom + _TOUCH)
    while meets.any():
        level = np.arange(len(meets)) == meets.any(axis=1).argmax()
        while (wider := meets[:, meets[level].any(axis=0)].any(axis=1)).sum() > level.sum():
            level = wider
        yield Rules(
            [rules.level[n] for n in np.flatnonzero(level)],
            [rules.upright[n] for n in np.flatnonzero(meets[level].any(axis=0))],
        )
        meets[level] = False


def _edges(rules: Sequence[Rule], across: Sequence[Rule]) -> list[float]:
    """A table may be open at its sides, where the rules across it end."""
    edges = sorted({rule.at for rule in rules})
    start, end = min(rule.start for rule in across), max(rule.end for rule in across)
    before = [start] if start < edges[0] - 2 * _TOUCH else []
    return before + edges + ([end] if end > edges[-1] + 2 * _TOUCH else [])


def _table(phrases: list[Phrase], net: Rules, xs: list[float], ys: list[float]) -> Table | None:
    grid = _filled(phrases, net, xs, ys)
    own = [n for n in range(len(xs) - 1) if any(_is_own(row, n) for row in grid)]
    bands = [cells for row in grid if any(cells := [row[n] for n in own])]
    if len(own) < 2 or _has_unruled_columns(bands):
        return None
    rows = [row for band in bands for row in _split(band, is_body=len(bands) <= 3)]
    is_sure = sum(len({cell[0] for cell in row if cell}) > 1 for row in rows) > 1
    columns = [Span(xs[n], xs[n + 1]) for n in own]
    titles = next((n for n, row in enumerate(rows) if not row[0] or row[0] != row[-1]), 0)
    rows = rows[titles:]
    top, kinds = count_header_rows(rows), column_kinds(rows)
    for row in rows[top or 1 :]:
        # A total's label may span columns of figures, and is no value of theirs.
        for n in range(len(row) - 1, 0, -1):
            if kinds[n] is Kind.AMOUNT and row[n] == row[n - 1] and kind_of(row[n]) is Kind.WORDS:
                row[n] = []
    return Table(columns, rows, top, is_ruled=True, is_sure=is_sure)


def _add_unruled_header(table: Table, above: list[Phrase]) -> None:
    for line in lines_of(above)[-1:]:
        row = [[p for p in line if c.left < p.centre < c.right] for c in table.columns]
        is_aligned = all(len(cell) == 1 for cell in row[1:]) and len(line) > 1
        if is_aligned and count_header_rows([row, *table.rows]):
            table.rows.insert(0, row)
            table.header_rows, table.is_sure = 1, True


def _is_own(row: Cells, column: int) -> bool:
    return bool(row[column]) and (column == 0 or row[column] != row[column - 1])


def _filled(phrases: list[Phrase], net: Rules, xs: list[float], ys: list[float]) -> list[Cells]:
    """A merged cell's phrases stand in each position that it covers."""
    walls, floors = _closed(net.upright, xs, ys), _closed(net.level, ys, xs)
    cells: dict[tuple[range, range], list[Phrase]] = defaultdict(list)
    for phrase in (phrase for line in lines_of(phrases) for phrase in line):
        row, column = bisect_right(ys, phrase.middle) - 1, bisect_right(xs, phrase.centre) - 1
        cells[_reach(floors[column], row), _reach(walls[row], column)].append(phrase)
    grid: list[Cells] = [[[] for _ in xs[1:]] for _ in ys[1:]]
    for (down, across), cell in cells.items():
        # Several lines beside several rows belong to those rows, though no rule parts them.
        rows = [bisect_right(ys, phrase.middle) - 1 for phrase in cell]
        is_list = len(set(rows)) > 1 and not any(p.text[0].islower() for p in cell[1:])
        # Phrases side by side are in a row that only lacks its upright rules.
        is_row = len(across) > 1 and any(share_line(*pair) for pair in pairwise(cell))
        for phrase, own in zip(cell, rows, strict=True):
            for row in (own,) if is_list else down:
                for column in (bisect_right(xs, phrase.centre) - 1,) if is_row else across:
                    grid[row][column].append(phrase)
    return grid


def _closed(rules: Sequence[Rule], edges: list[float], across: list[float]) -> list[list[int]]:
    """For each strip between two of `across`, the edges at which a rule or the table ends it."""
    index = {edge: n for n, edge in enumerate(edges)}
    return [
        sorted({0, len(edges) - 1, *(index[r.at] for r in rules if r.start < (a + b) / 2 < r.end)})
        for a, b in pairwise(across)
    ]


def _reach(closed: list[int], position: int) -> range:
    after = bisect_right(closed, position)
    return range(closed[after - 1], closed[after])


def _has_unruled_columns(bands: Sequence[Cells]) -> bool:
    """Then the rules only frame or group the columns, which their alignment must show."""
    crowded = sum(
        sum(kind_of([phrase]) is Kind.AMOUNT for phrase in line[1:]) > 0
        and line[-1].left - line[0].right > 2 * line[0].em
        for band in bands
        for cell in band
        if len(cell) > 1
        for line in lines_of(cell)
    )
    return crowded >= max(2, len(bands) / 2)


def _split(band: Cells, *, is_body: bool) -> list[Cells]:
    """Statements often rule their columns and header, but not their rows."""
    if all(len(cell) < 2 for cell in band):
        return [band]
    column_of = {phrase: n for n, cell in enumerate(band) for phrase in cell}
    lines = [
        [[phrase for phrase in line if column_of[phrase] == n] for n in range(len(band))]
        for line in lines_of(column_of)
    ]
    kinds = column_kinds([lines[0], *lines])
    is_in_turn = are_drawn_as_rows(lines)
    is_list = is_body and (is_in_turn or sum(map(all, lines)) > 2)
    is_list &= not any(phrase.text[0].islower() for phrase in band[0])
    priced = sum(has_amount(line, kinds) and sum(map(bool, line)) > 1 for line in lines)
    is_statement = priced > 1 and (is_in_turn or sum(len(cell) > 1 for cell in band) > 1)
    return rows_of(lines, kinds) if is_list or is_statement else [band]
