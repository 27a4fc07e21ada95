"""A table found on a page: which of its lines make a row, and which rows name its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import accumulate, chain, pairwise

from gavel.agents.documents.layout.phrases import Phrase, Span, text_of

MAX_HEADER_ROWS = 4

_AMOUNT = re.compile(
    r"\W*(?:[A-Z]{3} ?|[A-Z]{1,2}\$ ?|[a-z]{2,3}\.? )?[-−(]?\d[\d.,'’/:\s-]*"
    r"(?:\W*[^\W\d]{1,3})?(?:\^\S+)?\W*|\W?\s?[-–—]"
)
_DATED = re.compile(r"(?<![\d,])(?:19|20)\d\d(?![.,]?\d)|\b\d\d?[./]\d\d?[./]\d\d\b")
_SCALE = re.compile(r"\W+000s?\W*")

Cells = list[list[Phrase]]
"""A line or a row: the phrases in each column."""


class Kind(Enum):
    WORDS = auto()
    DATE = auto()
    """Dates and years head columns as often as they fill them."""
    AMOUNT = auto()


@dataclass
class Table:
    columns: list[Span]
    rows: list[Cells]
    header_rows: int
    is_ruled: bool = False
    is_sure: bool = True
    """If not, it is a table only as the rest of the one before it."""

    def phrases(self) -> set[Phrase]:
        return {phrase for row in self.rows for cell in row for phrase in cell}


@lru_cache(maxsize=4096)
def _kind(text: str) -> Kind:
    if not _AMOUNT.fullmatch(text) or _SCALE.fullmatch(text):
        return Kind.WORDS
    return Kind.DATE if _DATED.search(text) else Kind.AMOUNT


def kind_of(cell: Sequence[Phrase]) -> Kind:
    return _kind(cell[0].text if len(cell) == 1 else text_of(cell))


def column_kinds(rows: Sequence[Cells]) -> list[Kind]:
    """What each column mostly holds. Its first row may be a header, and does not count."""
    kinds = []
    for column in zip(*(rows[1:] or rows), strict=True):
        counts = Counter(kind_of(cell) for cell in column if cell)
        if not counts or counts[Kind.WORDS] > counts.total() / 2:
            kinds.append(Kind.WORDS)
        else:
            kinds.append(Kind.AMOUNT if counts[Kind.AMOUNT] >= counts[Kind.DATE] else Kind.DATE)
    return kinds


def has_amount(line: Cells, kinds: Sequence[Kind]) -> bool:
    """The first column numbers or dates its rows, so it does not count."""
    pairs = zip(line[1:], kinds[1:], strict=True)
    return any(cell and kind is Kind.AMOUNT and kind_of(cell) is kind for cell, kind in pairs)


def names_figures(row: Cells, kinds: Sequence[Kind]) -> bool:
    """Whether it has names where the other rows have figures."""
    pairs = zip(row, kinds, strict=True)
    above = [(kind_of(cell), kind) for cell, kind in pairs if cell and kind is not Kind.WORDS]
    return bool(above) and all(own not in (kind, Kind.AMOUNT) for own, kind in above)


def count_header_rows(rows: Sequence[Cells]) -> int:
    """0 unless figures or a font of its own show that there is a header."""
    if len(rows) < 2:
        return 0
    kinds = column_kinds(rows)
    # Two columns are as often a form, with its names down the side.
    is_form = len(kinds) == 2 and bool(rows[0][0])
    if is_form or not names_figures(rows[0], kinds):
        fonts = [{p.font for cell in row for p in cell} for row in rows[:3]]
        has_amounts = any(cell and kind_of(cell) is Kind.AMOUNT for cell in rows[0])
        return int(not has_amounts and fonts[0].isdisjoint(set().union(*fonts[1:])))
    count = 1
    while count < min(MAX_HEADER_ROWS, len(rows) - 1) and names_figures(rows[count], kinds):
        above, row = rows[count - 1], rows[count]
        is_open = not all(above[1:]) or any(one == other for one, other in pairwise(above))
        if not is_open and row[0] and above[0] and row[0] != above[0]:
            break  # a first row of data that says "none" or "free"
        count += 1
    return count


def joined(lines: Sequence[Cells]) -> Cells:
    return [[phrase for cell in column for phrase in cell] for column in zip(*lines, strict=True)]


def first_phrase(line: Cells) -> Phrase:
    return next(cell[0] for cell in line if cell)


def are_drawn_as_rows(lines: Sequence[Cells]) -> bool:
    """Rows are drawn one after another, whereas a wrapped cell is drawn whole before the next."""
    labelled = [line for line in lines if line[0] and any(line[1:])]
    return any(max(chain(*above)).order < below[0][0].order for above, below in pairwise(labelled))


def rows_of(lines: Sequence[Cells], kinds: Sequence[Kind]) -> list[Cells]:
    """Joins the lines of wrapped cells where no rule parts the rows."""
    firsts = [first_phrase(line) for line in lines]
    steps = [below.base - above.base for above, below in pairwise(firsts)]
    amounts = [has_amount(line, kinds) for line in lines]
    between_rows = [step for n, step in enumerate(steps) if amounts[n] and amounts[n + 1]]
    usual = min(between_rows) if between_rows else max(steps, default=0)
    tight = [step < min(usual - 0.15 * firsts[0].em, 1.5 * firsts[0].em) for step in steps]
    # Where rows are padded, the spacing tells all. Without amounts a wide step may be a heading's.
    is_padded = any(tight) and (any(amounts) or tight.count(False) > 1)
    groups, is_priced = [[lines[0]]], amounts[0]
    steps_seen = zip(lines[1:], tight, _are_drawn_within(lines), amounts[1:], strict=True)
    for line, is_tight, is_within, amount in steps_seen:
        goes_on = is_tight if is_padded else _reads_on(line, groups[-1][-1], any(amounts))
        if (goes_on or is_within) and not (amount and is_priced):
            groups[-1].append(line)
            is_priced |= amount
        else:
            groups.append([line])
            is_priced = amount
    return [joined(group) for group in groups]


def _are_drawn_within(lines: Sequence[Cells]) -> list[bool]:
    """For each line but the first. Where cells are drawn in turn, a row's lines are interleaved."""
    orders = [[phrase.order for cell in line for phrase in cell] for line in lines]
    reached = accumulate(map(max, orders), max)
    within = [min(own) < last for own, last in zip(orders[1:], reached, strict=False)]
    rows = sum(len(own) > 1 and not is_in for own, is_in in zip(orders[1:], within, strict=True))
    is_by_rows = rows >= (1 if len(lines) < 8 else 2)
    return [is_by_rows and each for each in within]


def _reads_on(line: Cells, above: Cells, has_amounts: bool) -> bool:
    filled = [n for n, cell in enumerate(line) if cell]
    if not above[filled[0]]:
        return False
    if line[0]:
        is_short = len(filled) == 1 or not any(above[1:])
        return is_short and line[0][0].text[0].islower() and not above[0][0].text[0].islower()
    return has_amounts or len(filled) == 1 or all(line[n][0].text[0].islower() for n in filled)
