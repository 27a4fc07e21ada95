"""A chart from a table of figures, and its drawing. Slides get PowerPoint's own."""

import math
import re
import textwrap
from decimal import Decimal
from html import escape
from itertools import accumulate
from typing import NamedTuple

from gavel.agents.documents.rendering import look
from gavel.agents.documents.rendering.numbers import Number, numbers_in, uncited
from gavel.agents.documents.rendering.pictures import Picture
from gavel.agents.documents.rendering.tree import ems
from gavel.agents.documents.rendering.typst import quoted
from gavel.protocols.errors import InputError

TITLE = re.compile(r"(bar|column|line|pie) chart: *", re.IGNORECASE)
_MAX_ROWS = {"bar": 30, "line": 400, "pie": len(look.SERIES)}
_MAX_LABELLED, _MAX_UNIT_CHARS = 16, 8
_WIDTH, _HEIGHT, _FONT = 640, 300, 12


class _Label(NamedTuple):
    x: float
    y: float
    """Of the middle of its line."""
    text: str
    anchor: str = "middle"
    colour: str = look.INK

    @property
    def svg(self) -> str:
        place = f'x="{self.x:.1f}" y="{self.y + _FONT / 3:.1f}" text-anchor="{self.anchor}"'
        return f'<text {place} fill="#{self.colour}">{escape(self.text)}</text>'

    @property
    def typst(self) -> str:
        """In a box that is as wide as the chart, which is moved to the anchor."""
        side, part = {"start": ("left", 0), "middle": ("center", 0.5), "end": ("right", 1)}[
            self.anchor
        ]
        text = f'align({side}, text(rgb("{self.colour}"), {quoted(self.text)}))'
        at = f"dx: {self.x - part * _WIDTH:.1f}pt, dy: {self.y - _FONT / 3:.1f}pt"
        return f"place(top + left, {at}, box(width: 100%, {text}))"


class Chart(NamedTuple):
    kind: str
    labels: list[str]
    series: list[tuple[str, list[Number | None]]]

    @property
    def figures(self) -> list[Number]:
        return [number for _, numbers in self.series for number in numbers if number]

    @property
    def is_sideways(self) -> bool:
        """Bars lie down when their names would not fit under them."""
        longest = max(map(ems, self.labels))
        return self.kind == "bar" and longest * len(self.labels) > 46

    @property
    def shows_values(self) -> bool:
        is_tangled = self.kind == "line" and len(self.series) > 1
        longest = max(ems(_written(number)) for number in self.figures)
        fits = self.is_sideways or longest * len(self.figures) < 42
        return len(self.figures) <= _MAX_LABELLED and fits and not is_tangled


def chart_of(kind: str, rows: list[list[str]]) -> Chart:
    kind = kind.lower().replace("column", "bar")
    (_, *labels), *columns = ([uncited(c)[0] for c in cells] for cells in zip(*rows, strict=True))
    most = 1 if kind == "pie" else len(look.SERIES)
    if not (0 < len(columns) <= most and 0 < len(labels) <= _MAX_ROWS[kind]):
        raise InputError(
            f"The table of a {kind} chart has a column of names, then at most {most} of "
            f"figures, and at most {_MAX_ROWS[kind]} rows."
        )
    unit = _shared_unit([cell for _, *cells in columns for cell in cells])
    chart = Chart(kind, labels, [(name, _in_unit(cells, unit)) for name, *cells in columns])
    for (_, *cells), (_, numbers) in zip(columns, chart.series, strict=True):
        for cell, number in zip(cells, numbers, strict=True):
            if number is None and (cell.strip(" -–—") or not any(numbers)):
                raise InputError(
                    f"A chart cannot show {cell[:40]!r}. Write each figure like 1,250.5, $40 or "
                    "12%, and all in one unit."
                )
    values = [number.value for number in chart.figures]
    if kind == "pie" and (min(values) < 0 or not any(values)):
        raise InputError("A pie chart shows only figures above zero. Use a bar chart.")
    if len({number.is_percent for number in chart.figures}) > 1:
        raise InputError("A chart has one axis. Put percentages and amounts in two charts.")
    return chart


def _shared_unit(cells: list[str]) -> str:
    """Such as the m of $1.5m or the kg of 3 kg, if every figure has it."""
    units = {re.sub(r"(?s).*\d", "", cell) for cell in cells if re.search(r"\d", cell)}
    unit = units.pop() if len(units) == 1 else ""
    return unit if unit.strip().isalpha() and len(unit) <= _MAX_UNIT_CHARS else ""


def _in_unit(cells: list[str], unit: str) -> list[Number | None]:
    numbers = numbers_in([cell.removesuffix(unit) for cell in cells])
    return [number and number._replace(after=number.after + unit) for number in numbers]


def drawn(chart: Chart) -> Picture:
    height = _HEIGHT
    if chart.is_sideways:
        height = min(60 + len(chart.labels) * (14 + 14 * len(chart.series)), 700)
    parts = _pie(chart) if chart.kind == "pie" else _plot(chart, height)
    labels = [part for part in parts if isinstance(part, _Label)]
    shapes = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="{_FONT}">'
    ) + "".join(part for part in parts if isinstance(part, str))
    svg = f"{shapes}{''.join(label.svg for label in labels)}</svg>"
    # Inside an SVG, typst leaves out without a word the text that its first font lacks.
    code = (
        f"box(width: {_WIDTH}pt, height: {height}pt, {{ set text({_FONT}pt); "
        f"image(bytes({quoted(shapes + '</svg>')}), width: 100%); "
        f"{'; '.join(label.typst for label in labels)} }})"
    )
    return Picture(svg.encode(), "svg", code=code)


def _written(number: Number) -> str:
    size = abs(number.value * 100 if number.is_percent else number.value)
    digits = f"{size:{',' * number.is_grouped}.{number.decimals}f}"
    return f"{'-' * (number.value < 0)}{number.before}{digits}{number.after}"


def _box(x: float, y: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x:.1f} {y:.1f}H{x2:.1f}V{y2:.1f}H{x:.1f}z" fill="#{colour}"/>'


def _ticks(chart: Chart) -> list[Decimal]:
    values = [Decimal(0), *(number.value for number in chart.figures)]
    rough = (max(values) - min(values)) / 5 or Decimal(1)
    steps = (Decimal(round_).scaleb(rough.adjusted()) for round_ in ("1", "2", "2.5", "5", "10"))
    step = next(step for step in steps if step >= rough)
    first, last = math.floor(min(values) / step), math.ceil(max(values) / step)
    return [step * n for n in range(first, max(last, first + 1) + 1)]


def _legend(chart: Chart) -> tuple[list[str | _Label], float]:
    """Also returns its height."""
    shapes: list[str | _Label] = []
    x, y = 0.0, 8.0
    for (name, _), colour in zip(chart.series, look.SERIES, strict=False):
        width = ems(name) * _FONT + 34
        if x and x + width > _WIDTH:
            x, y = 0, y + 18
        shapes += [_box(x, y - 5, x + 10, y + 5, colour), _Label(x + 15, y, name, "start")]
        x += width
    return shapes, y + 8


def _plot(chart: Chart, height: float) -> list[str | _Label]:
    ticks, sideways = _ticks(chart), chart.is_sideways
    marks = [chart.figures[0].shown(tick) for tick in ticks]
    shapes, top = _legend(chart)
    left = min(max(map(ems, chart.labels if sideways else marks)) * _FONT * 1.05, 260) + 12
    right, top, bottom = _WIDTH - (60 if sideways else 12), top + 22, height - 28
    band = (bottom - top if sideways else right - left) / len(chart.labels)
    # Room for the figure at the end of a bar that goes below zero.
    inset = (50 if sideways else 16) * (ticks[0] < 0)

    def at(place: float, value: Decimal) -> tuple[float, float]:
        part = float((value - ticks[0]) / (ticks[-1] - ticks[0]))
        if sideways:
            return left + inset + part * (right - left - inset), top + place * band
        return left + place * band, bottom - inset - part * (bottom - inset - top)

    for tick, mark in zip(ticks, marks, strict=True):
        if tick and chart.shows_values and chart.kind == "bar":
            continue
        (x, y), (x2, y2) = at(0, tick), at(len(chart.labels), tick)
        colour = look.RULE if tick else look.MUTED
        shapes.append(f'<path d="M{x:.1f} {y:.1f}L{x2:.1f} {y2:.1f}" stroke="#{colour}"/>')
        spot = (x, y2 + 14, mark, "middle") if sideways else (x - 8, y, mark, "end")
        shapes.append(_Label(*spot, look.MUTED))
    every = 1 if chart.kind == "bar" else math.ceil((max(map(ems, chart.labels)) + 1) * 12 / band)
    for index, label in list(enumerate(chart.labels))[::every]:
        x, y = at(index + 0.5, ticks[0])
        lines = textwrap.wrap(label, 40) if sideways else [label]
        for row, line in enumerate(lines):
            down = (row - (len(lines) - 1) / 2) * _FONT
            shapes.append(
                _Label(left - 8, y + down, line, "end")
                if sideways
                else _Label(x, bottom + 14, line)
            )
    bar, shows_values = 0.7 / len(chart.series), chart.shows_values
    for order, ((_, numbers), colour) in enumerate(zip(chart.series, look.SERIES, strict=False)):
        line, pen = "", "M"
        for index, number in enumerate(numbers):
            if number is None:
                pen = "M"
                continue
            start = index + 0.15 + order * bar
            x, y = at(start + bar / 2 if chart.kind == "bar" else index + 0.5, number.value)
            if chart.kind == "bar":
                shapes.append(_box(*at(start, Decimal(0)), *at(start + bar, number.value), colour))
            else:
                line, pen = f"{line}{pen}{x:.1f} {y:.1f}", "L"
                radius = min(band / 4, 3.5)
                shapes.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="#{colour}"/>')
            away = -1 if number.value < 0 else 1
            if shows_values and sideways:
                shapes.append(_Label(x + 5 * away, y, _written(number), ("end", "start")[away > 0]))
            elif shows_values:
                shapes.append(_Label(x, y - 12 * away, _written(number)))
        if line:
            shapes.append(f'<path d="{line}" fill="none" stroke="#{colour}" stroke-width="2.5"/>')
    return shapes


def _pie(chart: Chart) -> list[str | _Label]:
    """A ring of dashes, which unlike an arc can also be whole."""
    slices = [pair for pair in zip(chart.labels, chart.series[0][1], strict=True) if pair[1]]
    radius, total = 95, sum(number.value for number in chart.figures)
    round_ = 2 * math.pi * radius
    lengths = [float(number.value / total) * round_ for number in chart.figures]
    starts = accumulate(lengths, initial=0.0)
    shapes: list[str | _Label] = []
    parts = zip(slices, chart.figures, lengths, starts, look.SERIES, strict=False)
    for row, ((label, _), number, length, start, colour) in enumerate(parts):
        y = _HEIGHT / 2 + (row - (len(slices) - 1) / 2) * 28
        shapes += [
            f'<circle cx="150" cy="150" r="{radius}" fill="none" stroke="#{colour}" '
            f'stroke-width="64" stroke-dasharray="{length + 2:.2f} {round_:.2f}" '
            f'transform="rotate({start / round_ * 360 - 90:.2f} 150 150)"/>',
            _box(320, y - 6, 332, y + 6, colour),
            _Label(340, y, f"{label}: {_written(number)}", "start"),
        ]
    return shapes
