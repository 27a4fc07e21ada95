"""The order in which a person reads a slide's shapes. The file has them from back to front."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

MAX_GROUPED_SHAPES = 300
"""More are a drawing rather than a layout, and are read from the top down."""
# Boxes are drawn larger than their text, so neighbours often overlap a little.
_SLACK = 0.1


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def reading_order(boxes: Sequence[Box]) -> list[int]:
    places = sorted(range(len(boxes)), key=lambda n: (boxes[n].top, boxes[n].left))
    return places if len(boxes) > MAX_GROUPED_SHAPES else _ordered(places, boxes)


def _ordered(places: list[int], boxes: Sequence[Box]) -> list[int]:
    """Columns are read one after the other, unless there are more rows, as in a list of pairs."""
    rows, columns = _split(places, boxes, across=False), _split(places, boxes, across=True)
    if len(rows) == len(columns) == 1:
        return places
    groups = columns if len(columns) >= len(rows) else rows
    if len(columns) == 1:
        # Under a wide shape, rows that are each divided may together be columns.
        runs = groupby(rows, lambda row: len(_split(row, boxes, across=True)) > 1)
        joined = [[n for row in run for n in row] for _, run in runs]
        groups = joined if len(joined) > 1 else rows
    return [n for group in groups for n in _ordered(group, boxes)]


def _split(places: list[int], boxes: Sequence[Box], *, across: bool) -> list[list[int]]:
    """At every gap that no shape bridges."""

    def extent(n: int) -> tuple[float, float]:
        box = boxes[n]
        start, size = (box.left, box.width) if across else (box.top, box.height)
        return start + size * _SLACK, start + size * (1 - _SLACK)

    groups: list[list[int]] = []
    reach = float("-inf")
    for n in sorted(places, key=extent):
        start, end = extent(n)
        if start > reach:
            groups.append([])
        groups[-1].append(n)
        reach = max(reach, end)
    return [sorted(group, key=lambda n: (boxes[n].top, boxes[n].left)) for group in groups]
