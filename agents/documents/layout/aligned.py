"""Tables that show their columns only by alignment, and how they differ from columns of prose."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile

from gavel.agents.documents.layout.grid import (
    MAX_HEADER_ROWS,
    Cells,
    Kind,
    Table,
    are_drawn_as_rows,
    column_kinds,
    count_header_rows,
    first_phrase,
    has_amount,
    joined,
    kind_of,
    names_figures,
    rows_of,
)
from gavel.agents.documents.layout.phrases import LEADER, Phrase, Rule, Span, lines_of, text_of

_MAX_STEP_EMS = 3.6
"""From one row's line to the next."""
_WRAP_EMS = 1.5
_MAX_LONE_LINES = 8
_MAX_COLUMNS = 60
_MAX_DEPTH = 3
_CURRENCY = re.compile("[$€£¥₹]")
_CONTENTS = re.compile(r"(?:[.·] ?){4} *(?:\d{1,4}|[ivx]+)(?:$| [^\W\d])")
_FORMULA = re.compile("[∑∫∏]|[^=<>!:] =$")
_MARKER = re.compile(r"\W|\(?(?:\d+(?:\.\d+)*|[a-zA-Z]|[ivx]+)[.)]?")

Line = list[Phrase]


def aligned_tables(
    phrases: Sequence[Phrase], rules: Sequence[Rule], depth: int = 0
) -> Iterator[Table]:
    """Each grows from one of the fullest lines, for as long as its neighbours keep the columns."""
    lines = lines_of(phrases)
    taken = {n for n, line in enumerate(lines) if line[1:] and _CONTENTS.search(text_of(line))}
    taken |= {n for n, line in enumerate(lines) if any(_FORMULA.search(p.text) for p in line[:-1])}
    lines = [_tidied(line) for line in lines]
    tried: set[int] = set()
    for seed in sorted(range(len(lines)), key=lambda n: -len(lines[n])):
        if seed in taken or seed in tried or not 2 <= len(lines[seed]) <= _MAX_COLUMNS:
            continue
        columns, block = _grown(lines, seed, taken)
        tried.update(block)
        grid = [_cells(lines[n], columns) for n in block]
        if prose := _prose_column(grid, columns):
            inside = {phrase.order for n in block for phrase in lines[n]}
            beside = [phrase for phrase in phrases if phrase.order in inside]
            if depth < _MAX_DEPTH:
                before = [phrase for phrase in beside if phrase.right < prose.left]
                after = [phrase for phrase in beside if phrase.left > prose.right]
                yield from aligned_tables(before, rules, depth + 1)
                yield from aligned_tables(after, rules, depth + 1)
            taken.update(block)
            continue
        free = takewhile(lambda n: n not in taken, range(block[0] - 1, -1, -1)[:MAX_HEADER_ROWS])
        above = [lines[n] for n in free]
        table = _table(*_without_split_columns(columns, grid), above, rules)
        if table.is_sure or any(_has_figures(row) for row in table.rows):
            own = table.phrases()
            taken.update(n for n in range(block[0] - len(above), block.stop) if own & {*lines[n]})
            yield table


def _tidied(line: Line) -> Line:
    """A leader of dots is no cell. Accountants set a currency sign far from its amount."""
    tidy: Line = []
    for phrase in line:
        if tidy and _CURRENCY.fullmatch(tidy[-1].text) and kind_of([phrase]) is not Kind.WORDS:
            sign = tidy.pop()
            tidy += [sign._replace(left=phrase.left, right=phrase.left), phrase]
        elif not LEADER.fullmatch(phrase.text):
            tidy.append(phrase)
    return tidy or line


def _has_figures(line: Cells) -> bool:
    return any(cell and kind_of(cell) is Kind.AMOUNT for cell in line[1:])


def _under(phrase: Phrase, columns: Sequence[Span]) -> range:
    """The columns that it overlaps. Between two, it is empty and starts at the second."""
    first = bisect_left(columns, phrase.left, key=lambda column: column.right)
    return range(first, bisect_right(columns, phrase.right, key=lambda column: column.left))


def _cells(line: Line, columns: Sequence[Span]) -> Cells:
    cells: Cells = [[] for _ in columns]
    for phrase in line:
        cells[min(_under(phrase, columns).start, len(columns) - 1)].append(phrase)
    return cells


def _widen(columns: list[Span], line: Line) -> None:
    for phrase in line:
        under = _under(phrase, columns)
        if not under:
            columns.insert(under.start, Span(phrase.left, phrase.right))
        elif len(under) == 1:
            left, right = columns[under.start]
            columns[under.start] = Span(min(left, phrase.left), max(right, phrase.right))


def _grown(lines: Sequence[Line], seed: int, taken: set[int]) -> tuple[list[Span], range]:
    columns: list[Span] = []
    _widen(columns, lines[seed])
    last = _last_row(lines, range(seed, len(lines)), taken, columns)
    is_header = not _is_data(lines[seed]) and any(map(_is_data, lines[seed : last + 1]))
    first = seed if is_header else _last_row(lines, range(seed, -1, -1), taken, columns)
    return columns, range(first, last + 1)


def _last_row(lines: Sequence[Line], way: range, taken: set[int], columns: list[Span]) -> int:
    """How far the table goes on, down or up. It widens `columns` to hold those lines."""
    end, has_data = way[0], _is_data(lines[way[0]])
    for before, n in pairwise(way):
        line, is_down = lines[n], n > before
        ems = abs(line[0].base - lines[before][0].base) / lines[way[0]][0].em
        is_far = ems > _MAX_STEP_EMS or abs(n - end) > _MAX_LONE_LINES
        if n in taken or is_far or len(columns) > _MAX_COLUMNS or not _fits(line, columns):
            break
        is_header = has_data and _is_header(line, lines[end], columns, before != end)
        may_be_other = before != end and not _is_data(line) if is_down else not has_data
        is_astray = may_be_other and not all(_under(phrase, columns) for phrase in line)
        is_next_table = is_down and way[0] < end < before and not has_data and n < way[-1]
        is_next_table = is_next_table and _is_header(line, lines[n + 1], columns, False)
        if is_astray or is_next_table or (is_header and is_down):
            break
        if len(line) > 1 or (is_down and before == end and _is_wrapped(line[0], ems, columns)):
            for each in range(end + way.step, n + way.step, way.step):
                _widen(columns, lines[each])
            end, has_data = n, has_data or _is_data(line)
        if is_header:
            break
    return end


def _is_data(line: Line) -> bool:
    return any(kind_of([phrase]) is Kind.AMOUNT for phrase in line[1:])


def _is_wrapped(phrase: Phrase, ems: float, columns: Sequence[Span]) -> bool:
    under = _under(phrase, columns)
    is_inner = under.start > 0 or phrase.text[0].islower()
    return len(under) == 1 and is_inner and ems < _WRAP_EMS


def _fits(line: Line, columns: Sequence[Span]) -> bool:
    """Only the label of a row of figures, such as a total's, may run across columns."""
    spans = [_under(phrase, columns) for phrase in line]
    if len(spans[0]) > 1 and not (_is_data(line) and spans[0].stop <= spans[-1].start):
        return False
    return all(len(span) <= 1 for span in spans[1:])


def _is_header(line: Line, neighbour: Line, columns: Sequence[Span], is_apart: bool) -> bool:
    """Whether it has names wherever its neighbour has amounts, and no amount of its own."""
    if len(line) < max(2, len(columns) / 2) or any(kind_of([p]) is Kind.AMOUNT for p in line):
        return False
    pairs = list(zip(_cells(line, columns), _cells(neighbour, columns), strict=True))[1:]
    named = [bool(own) for own, other in pairs if other and kind_of(other) is Kind.AMOUNT]
    is_above = line[0].base < neighbour[0].base
    if line[0].font != neighbour[0].font or is_apart:
        return any(named)
    return bool(named) and all(named) and (is_above or len(line) >= len(columns) > 2)


def _prose_column(grid: Sequence[Cells], columns: Sequence[Span]) -> Span | None:
    """A column of running text, unlike one of wrapped cells, keeps no step with its neighbours."""
    for n, column in enumerate(columns):
        own = [line[n] for line in grid if line[n]]
        full = [cell for cell in own if _is_full(cell, column)]
        running = sum(_runs_on(cell) for cell in own)
        if len(own) < 2 or len(full) < 0.5 * len(own) or running < 0.4 * len(own):
            continue
        priced = [line[n] for line in grid if _has_figures(line)]
        starts = sum(bool(cell) and not cell[0].text[0].islower() for cell in priced)
        if not (priced and starts >= 0.8 * len(priced)) and not _is_drawn_by_rows(grid, n):
            return column
    return None


def _is_full(cell: Line, column: Span) -> bool:
    width = cell[-1].right - cell[0].left
    return width > max(0.7 * (column.right - column.left), 8 * cell[0].em)


def _runs_on(cell: Line) -> bool:
    return cell[0].text[0].isalpha() and not cell[0].text[0].isupper()


def _is_drawn_by_rows(grid: Sequence[Cells], column: int) -> bool:
    drawn = sorted((p.order, n == column) for line in grid for n, c in enumerate(line) for p in c)
    turns = sum(is_own for is_own, _ in groupby(is_own for _, is_own in drawn))
    return turns > 2 or turns == len(grid)


def _without_split_columns(
    columns: list[Span], grid: list[Cells]
) -> tuple[list[Span], list[Cells]]:
    """A name set to the left may miss its figures, which are set to the right."""
    if _has_figures(grid[0]):
        return columns, grid
    for n in range(len(columns) - 1, 0, -1):
        if grid[0][n] or n >= len(columns):
            continue
        for other in (n - 1, n + 1):
            if other < len(columns) and grid[0][other] and not any(r[other] for r in grid[1:]):
                low = min(n, other)
                columns[low : low + 2] = [Span(columns[low].left, columns[low + 1].right)]
                for line in grid:
                    line[low : low + 2] = [line[low] + line[low + 1]]
                break
    return columns, grid


def _table(
    columns: list[Span], grid: list[Cells], above: list[Line], rules: Sequence[Rule]
) -> Table:
    kinds, top = column_kinds(grid), count_header_rows(grid)
    floors = [r.at for r in rules if r.start < columns[0].right and r.end > columns[-1].left]
    middles = [first_phrase(line).middle for line in grid[:2]]
    if not top and len(grid) > 2 and len(columns) > 2 and Kind.AMOUNT not in kinds:
        top = int(any(middles[0] < floor < middles[1] for floor in floors))
    if top and sum(map(bool, joined(grid[:top]))) < (len(columns) - 1) / 2:
        top = 0
    header = grid[:top]
    if top and names_figures(grid[0], kinds):
        for line in above:
            step = first_phrase(header[0]).middle - line[0].middle
            is_near = step < max(2.2 * line[0].em, 1.1 * (middles[1] - middles[0]))
            if not (is_near and _names_groups(line, columns, kinds, header[0])):
                break
            header.insert(0, _cells(line, columns))
        for n in range(len(header) - 2, -1, -1):
            header[n] = _spread(header[n], header[n + 1], columns, rules)
    rows = header + _body(grid[top:], kinds, floors)
    return Table(columns, rows, len(header), is_sure=_is_table(grid, kinds, top))


def _names_groups(line: Line, columns: list[Span], kinds: list[Kind], below: Cells) -> bool:
    """Whether a line above the header belongs to it, and is not the table's title."""
    if _is_data(line) or line[0].right < columns[0].left or line[-1].left > columns[-1].right:
        return False
    labels = kinds.index(Kind.AMOUNT, 1) if Kind.AMOUNT in kinds[1:] else len(kinds)
    names = line[1:] if line[1:] and not below[0] else line
    is_wrapped = len(line) > 1 and all(len(_under(phrase, columns)) == 1 for phrase in line)
    is_close = first_phrase(below).base - line[0].base < _WRAP_EMS * line[0].em
    return names[0].left > columns[labels - 1].right or (is_wrapped and is_close)


def _spread(line: Cells, below: Cells, columns: list[Span], rules: Sequence[Rule]) -> Cells:
    """A name that spans columns, in each of them."""
    phrases = [phrase for cell in line[1:] for phrase in cell]
    names = [text_of(cell) for cell in below]
    repeated = [n for n, name in enumerate(names) if name and names.count(name) == len(phrases) > 1]
    size = len(repeated) // len(phrases) if phrases else 0
    spread: Cells = [line[0], *([] for _ in line[1:])]
    for number, phrase in enumerate(phrases):
        reach = phrase
        for rule in rules:
            is_beneath = 0 < rule.at - phrase.base < phrase.em and rule.start > columns[0].right
            if is_beneath and [p for p in phrases if rule.start < p.centre < rule.end] == [phrase]:
                reach = phrase._replace(left=rule.start, right=rule.end)
        under = _under(reach, columns)
        between = range(max(under.start - 1, 0), min(under.start + 1, len(columns)))
        for n in repeated[number * size : (number + 1) * size] if size > 1 else under or between:
            spread[n].append(phrase)
    return spread


def _body(lines: list[Cells], kinds: list[Kind], floors: list[float]) -> list[Cells]:
    bands = [
        list(band)
        for _, band in groupby(lines, lambda line: bisect_left(floors, first_phrase(line).middle))
    ]
    is_ruled = len(bands) > 2 and all(
        sum(has_amount(line, kinds) for line in band) <= 1 and not are_drawn_as_rows(band)
        for band in bands
    )
    if is_ruled and (Kind.AMOUNT in kinds[1:] or len(bands) > 3):
        return [joined(band) for band in bands]
    return rows_of(lines, kinds)


def _is_table(grid: list[Cells], kinds: list[Kind], top: int) -> bool:
    """Lists, tables of contents and letterheads have columns too."""
    full = sum(sum(map(bool, line)) > 1 for line in grid)
    markers = sum(bool(_MARKER.fullmatch(text_of(line[0]))) for line in grid)
    is_list = not top and markers > sum(bool(line[0]) for line in grid) / 2
    width = sum(sum(map(bool, column)) > (not top) for column in zip(*grid, strict=True)) - is_list
    if top and any(kind is not Kind.WORDS for kind in kinds[1:]):
        return full >= (2 if width > 2 and Kind.AMOUNT in kinds else 3)
    if width == 2 and kinds[-1] is Kind.AMOUNT and full > 1:
        return not _is_drawn_by_rows(grid, 0)  # else its lines already read well
    is_tabular = Kind.AMOUNT in kinds[1:] or _is_drawn_by_rows(grid, 0)
    return width > 2 and full > 2 and is_tabular
