"""A chart as PowerPoint's own, whose figures its owner can edit."""

from typing import Any

from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE, XL_LABEL_POSITION, XL_LEGEND_POSITION, XL_MARKER_STYLE
from pptx.enum.chart import XL_TICK_LABEL_POSITION as TICK_LABELS
from pptx.enum.chart import XL_TICK_MARK as TICKS
from pptx.util import Pt

from gavel.agents.documents.rendering import look
from gavel.agents.documents.rendering.charts import Chart
from gavel.agents.documents.rendering.powerpoint.deck import Box
from gavel.agents.documents.rendering.powerpoint.master import rgb


def add_chart(page: Any, chart: Chart, box: Box) -> None:
    unit = max(chart.figures, key=lambda number: (number.is_grouped, number.decimals))
    data: Any = CategoryChartData(unit.format)  # type: ignore[no-untyped-call]
    # These go into a workbook inside the file, whose writer takes = and {= for a formula.
    data.categories = [_inert(label) for label in chart.labels]
    for name, numbers in chart.series:
        data.add_series(_inert(name), [number and float(number.value) for number in numbers])
    bars = XL_CHART_TYPE.BAR_CLUSTERED if chart.is_sideways else XL_CHART_TYPE.COLUMN_CLUSTERED
    kind = {"bar": bars, "line": XL_CHART_TYPE.LINE_MARKERS, "pie": XL_CHART_TYPE.PIE}[chart.kind]
    drawn = page.shapes.add_chart(kind, *map(Pt, box), data).chart
    drawn.has_title, drawn.font.size = False, Pt(14)
    drawn.has_legend = chart.kind == "pie" or len(chart.series) > 1
    if drawn.has_legend:
        drawn.legend.include_in_layout = False
        places = XL_LEGEND_POSITION
        drawn.legend.position = places.RIGHT if chart.kind == "pie" else places.BOTTOM
    plot = drawn.plots[0]
    plot.vary_by_categories = chart.kind == "pie"
    for series, colour in zip(plot.series, map(rgb, look.SERIES), strict=False):
        if chart.kind == "pie" or chart.shows_values:
            labels = series.data_labels
            labels.show_value, labels.font.size = True, Pt(14)
            labels.number_format, labels.number_format_is_linked = unit.format, False
            above = XL_LABEL_POSITION.ABOVE
            labels.position = above if chart.kind == "line" else XL_LABEL_POSITION.OUTSIDE_END
        if chart.kind == "line":
            series.smooth, series.format.line.color.rgb = False, colour
            is_dense = len(chart.labels) > 30
            series.marker.style = XL_MARKER_STYLE.NONE if is_dense else XL_MARKER_STYLE.CIRCLE
            series.marker.format.line.color.rgb = colour
        elif chart.kind == "bar":
            plot.gap_width, series.invert_if_negative = 60, False
        if chart.kind != "pie":
            fill = (series.marker if chart.kind == "line" else series).format.fill
            fill.solid()
            fill.fore_color.rgb = colour
    if chart.kind != "pie":
        _set_axes(drawn, chart)


def _set_axes(drawn: Any, chart: Chart) -> None:
    names, values = drawn.category_axis, drawn.value_axis
    names.reverse_order, names.tick_label_position = chart.is_sideways, TICK_LABELS.LOW
    names.major_tick_mark = values.major_tick_mark = TICKS.NONE
    names.format.line.color.rgb = rgb(look.MUTED)
    if min(number.value for number in chart.figures) >= 0:
        values.minimum_scale = 0
    values.format.line.fill.background()
    values.visible = values.has_major_gridlines = chart.kind == "line" or not chart.shows_values
    if values.has_major_gridlines:
        values.major_gridlines.format.line.color.rgb = rgb(look.RULE)


def _inert(text: str) -> str:
    return f" {text}" if text.startswith(("=", "{=")) or "://" in text else text or " "
