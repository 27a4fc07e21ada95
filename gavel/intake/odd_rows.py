"""A table's first or last row that may be no data. It may also be data, so it is only named."""

from collections.abc import Sequence
from contextlib import suppress
from math import isclose

# With fewer rows between the first and the last, any row may stand out by chance.
_LEAST_BETWEEN = 2


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(cell.replace(",", ""))
    return None


class OddRows:
    def __init__(self, width: int) -> None:
        self._count = 0
        self._first: Sequence[str] = ()
        self._last: Sequence[str] = ()
        self._sums = dict.fromkeys(range(width), 0.0)
        """Of the rows between those two, for each column in which they hold only numbers."""

    def see(self, cells: Sequence[str]) -> None:
        if self._count > 1:
            numbers = ((at, _number(self._last[at])) for at in self._sums)
            self._sums = {at: self._sums[at] + n for at, n in numbers if n is not None}
        self._count += 1
        self._first, self._last = self._first or cells, cells

    def remarks(self) -> list[str]:
        first, last = self._first, self._last
        sums = self._sums if self._count - 2 >= _LEAST_BETWEEN else {}
        signs = {
            "the first row has text where the others have numbers, as units would": any(
                first[at].strip() and _number(first[at]) is None for at in sums
            ),
            "the last row holds the sum of those above it, as a total would": any(
                total and isclose(total + (_number(first[at]) or 0), _number(last[at]) or 0)
                for at, total in sums.items()
            ),
            "the last row has no letter or digit": len(last) > 1
            and not any(map(str.isalnum, "".join(last))),
        }
        return [f"{sign}. If it is no data, take it out" for sign, holds in signs.items() if holds]
