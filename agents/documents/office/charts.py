"""A chart as the table of values that it draws, which the file keeps beside it."""

from bisect import bisect_right
from collections.abc import Iterator

from gavel.agents.documents.cutting import Line
from gavel.agents.documents.office.parts import (
    Element,
    Part,
    attribute,
    find,
    find_all,
    integer,
    is_on,
    setting,
    tag,
)
from gavel.agents.documents.office.shape_text import paragraphs
from gavel.agents.documents.tables import table_lines

_MAX_LEVELS = 10


def chart_lines(part: Part) -> list[Line]:
    chart = find(part.root, "c:chart")
    plots = [plot for plot in find_all(chart, "c:plotArea/*") if find(plot, "c:ser") is not None]
    kinds = " and ".join(dict.fromkeys(tag(plot)[2:].removesuffix("Chart") for plot in plots))
    title = _title(part, chart)
    lines = [Line(f"[{kinds} chart{': ' if title else ''}{title}]")]
    corner = ""
    for axis in find_all(chart, "c:plotArea/*[c:axPos]"):
        if (name := _title(part, axis)) and tag(axis) in ("c:catAx", "c:dateAx"):
            corner = name
        elif name:
            lines.append(Line(f"Axis: {name}"))
    names, rows = [corner], dict[tuple[int, str], dict[int, str]]()
    for series in (each for plot in plots for each in find_all(plot, "c:ser")):
        name = " ".join(_points(part, find(series, "c:tx")).values())
        name = name or series.findtext("{*}tx/{*}v") or f"Series {len(names)}"
        values = _points(part, _either(series, "c:val", "c:yVal"))
        sizes = _points(part, find(series, "c:bubbleSize"))
        if not values:
            part.package.warn("a chart does not keep all of its values, so they were not read")
        categories = dict(_categories(part, _either(series, "c:cat", "c:xVal"), sorted(values)))
        for n, value in values.items():
            cell = f"{value} (size {sizes[n]})" if n in sizes else value
            rows.setdefault((n, categories[n]), {})[len(names)] = cell
        names.append(name)
    part.package.chars.spend(len(" | ".join(names)) * len(rows))
    grid = [
        [category, *(cells.get(column, "") for column in range(1, len(names)))]
        for (_, category), cells in sorted(rows.items(), key=lambda row: row[0][0])
    ]
    lines += table_lines([names, *grid], header_rows=1)
    if drawing := part.first("chartUserShapes"):
        boxes = drawing.root.iter("{*}txBody")
        lines += [Line(text) for box in boxes for text in paragraphs(drawing, box)]
    return lines


def _either(series: Element, *paths: str) -> Element:
    return next((found for path in paths for found in find_all(series, path)), None)


def _title(part: Part, holder: Element) -> str:
    text = find(holder, "c:title/c:tx")
    return " ".join([*paragraphs(part, find(text, "c:rich")), *_points(part, text).values()])


def _categories(part: Part, source: Element, places: list[int]) -> Iterator[tuple[int, str]]:
    """An outer level, such as the year over its quarters, is named only where it begins."""
    levels = [_points(part, level) for level in find_all(source, ".//c:lvl")[:_MAX_LEVELS]]
    inner, *outer = levels or [_points(part, source)]
    begun = [sorted(level) for level in outer]
    for n in places:
        groups = [
            level[starts[above - 1]]
            for level, starts in zip(outer, begun, strict=True)
            if (above := bisect_right(starts, n))
        ]
        name = " ".join([*reversed(groups), inner.get(n, "" if inner else str(n + 1))])
        yield n, part.package.repeated(name)


def _points(part: Part, source: Element) -> dict[int, str]:
    is_numeric = any(find(source, path) is not None for path in ("c:numRef", "c:numLit"))
    common = source.findtext(".//{*}formatCode") if is_numeric else None
    points = {}
    for point in find_all(source, ".//c:pt"):
        if text := point.findtext("{*}v"):
            code = attribute(point, "formatCode") or common or "General"
            points[integer(point.get("idx"))] = _figure(part, text, code) if is_numeric else text
    return points


def _figure(part: Part, text: str, code: str) -> str:
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH  # slow to import

    from gavel.agents.documents.excel.formats import shown_number

    epoch = MAC_EPOCH if is_on(setting(part.root, "c:date1904")) else WINDOWS_EPOCH
    try:
        figure = shown_number(float(text), code, epoch) or text
    except (ValueError, OverflowError):
        figure = text  # such as #N/A
    return part.package.repeated(figure)
