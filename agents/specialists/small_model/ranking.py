"""Which document wins on a figure, under the task's own superlative and limits. No model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gavel.agents.specialists.small_model.quantities import Quantity, is_money, quantities
from gavel.agents.specialists.wording import CHOOSING, stems

Columns = Mapping[str, Mapping[str, Quantity]]
"""By aspect and then by subject. An aspect's quantities have one unit."""

_SUPERLATIVE = re.compile(
    r"\b(?:(?P<cheap>cheape(?:st|r)|(?:least|less) (?:expensive|costly)|costs? (?:the )?least"
    r"|most affordable|best price)"
    r"|(?P<dear>dearest|priciest|most (?:expensive|costly)|costs? (?:the )?most)"
    r"|(?P<low>lowest|smallest|shortest|fastest|quickest|soonest|earliest|lightest|fewest"
    r"|(?<!at )least)"
    r"|(?P<high>highest|largest|biggest|longest|greatest|slowest|heaviest|latest|(?<!at )most))\b",
    re.IGNORECASE,
)
_BOUND = re.compile(
    r"\b(?:(?P<most>within|at most|no more than|up to)|(?P<least>at least|no less than)"
    r"|(?P<under>under|below|less than)|(?P<over>over|above|more than)) (?:an? )?\Z",
    re.IGNORECASE,
)
_NEAR_CHARS = 25


class Aim(NamedTuple):
    aspect: str
    lowest: bool

    def __str__(self) -> str:
        return f"the {'lowest' if self.lowest else 'highest'} {self.aspect}"

    def winners(self, column: Mapping[str, Quantity]) -> list[str]:
        best = (min if self.lowest else max)(quantity.value for quantity in column.values())
        return [subject for subject, quantity in column.items() if quantity.value == best]


class Limit(NamedTuple):
    aspect: str
    kind: str
    bound: Quantity
    text: str

    def allows(self, quantity: Quantity) -> bool:
        value, bound = quantity.value, self.bound.value
        met = {"most": value <= bound, "least": value >= bound, "under": value < bound}
        return met.get(self.kind, value > bound)


def _unit(column: Mapping[str, Quantity]) -> str:
    return next(iter(column.values())).unit


def _nearest(aspects: Sequence[str], task: str, start: int, end: int) -> list[str]:
    """The aspect that the words after this place name, or else those before it; else all."""
    after = re.split(r"[,.;?]| and | that | with ", task[end : end + _NEAR_CHARS])[0]
    before = re.split(r"[,.;?]| and ", task[max(start - _NEAR_CHARS, 0) : start])[-1]
    for near in (after, before):
        if named := [aspect for aspect in aspects if stems(aspect) & stems(near)]:
            return named
    return list(aspects)


def aims(task: str, columns: Columns) -> list[Aim]:
    """What the task may mean by the best. A task that does not say is decided by price."""
    money = [aspect for aspect, column in columns.items() if is_money(_unit(column))]
    match = _SUPERLATIVE.search(task)
    if match is None:
        prices = [aspect for aspect in money if stems(aspect) & stems("price cost rent fee")]
        return [Aim(aspect, True) for aspect in prices] if CHOOSING.search(task) else []
    pool = money if match["cheap"] or match["dear"] else list(columns)
    lowest = bool(match["cheap"] or match["low"])
    return [Aim(aspect, lowest) for aspect in _nearest(pool, task, *match.span())]


def limits(task: str, columns: Columns) -> Iterator[Limit]:
    """Conditions such as "delivers within 4 weeks" that can be about only one aspect."""
    for bound in quantities(task):
        start = task.rfind(bound.text, 0, bound.figure.start + len(bound.text))
        if word := _BOUND.search(task[:start]):
            alike = [aspect for aspect, column in columns.items() if _unit(column) == bound.unit]
            meant = _nearest(alike, task, word.start(), start + len(bound.text))
            if len(meant) == 1:
                yield Limit(meant[0], str(word.lastgroup), bound, word[0] + bound.text)
