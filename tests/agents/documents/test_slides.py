import datetime

import pptx
import pytest
from lxml import etree
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Cm

from gavel.agents.documents.slides import read_slides
from gavel.agents.documents.slides.order import Box, reading_order
from support.documents import saved
from support.ooxml import blank_picture, packed, relations, unpacked, xml

COMPARISON, BLANK = 4, 6


def deck(layout=BLANK):
    made = pptx.Presentation()
    return made, made.slides.add_slide(made.slide_layouts[layout])


def read(content):
    warnings = []
    return dict(read_slides(content, warnings.append)), warnings


def lines_of(made):
    return read(saved(made))[0]["slide 1"].split("\n")


def text_box(shapes, text, left=1, top=1):
    box = shapes.add_textbox(Cm(left), Cm(top), Cm(5), Cm(1))
    box.text = text
    return box


def written(*paragraphs):
    made, slide = deck()
    body = text_box(slide.shapes, "").text_frame._txBody
    body.extend(etree.fromstring(xml("a:p", paragraph)) for paragraph in paragraphs)
    return lines_of(made)


def r(text, look="", inner=""):
    return f"<a:r><a:rPr {look}>{inner}</a:rPr><a:t>{text}</a:t></a:r>"


def test_the_title_comes_first_and_then_each_column():
    made, slide = deck(COMPARISON)
    texts = ["Sites", "North", "Cheap", "South", "Near"]
    for shape, text in reversed(list(zip(slide.placeholders, texts, strict=True))):
        shape.text = text
        slide.shapes._spTree.append(shape._element)
    slide.notes_slide.notes_text_frame.text = "Ask about rent."
    assert lines_of(made) == [
        *("# Sites", "North", "• Cheap", "South", "• Near"),
        "Speaker notes: Ask about rent.",
    ]


@pytest.mark.parametrize(
    "boxes",
    [
        [Box(x, y, 8, 2) for y in (0, 3, 6) for x in (0, 20)],
        [Box(0, 0, 30, 2), *(Box(x, y, 8, 2) for x in (0, 10, 20) for y in (3, 6))],
    ],
    ids=["names beside values", "cards under a subtitle"],
)
def test_shapes_are_read_as_they_are_laid_out(boxes):
    assert reading_order(boxes[::-1]) == list(range(len(boxes)))[::-1]


def test_runs_equations_and_symbols():
    power = (
        "<m:sSup><m:e><m:r><m:t>𝑥</m:t></m:r></m:e><m:sup><m:r><m:t>2</m:t></m:r></m:sup></m:sSup>"
    )
    assert written(
        r("80", 'strike="sngStrike"') + r(" 65", 'strike="noStrike" baseline="0"'),
        r("450") + r("1", 'baseline="30000"') + r(" CO") + r("2", 'baseline="-25000"'),
        r("5 \uf06dg", inner='<a:sym typeface="Symbol"/>'),
        f"<a14:m><m:oMath>{power}</m:oMath></a14:m>",
    ) == ["~~80~~ 65", "450¹ CO₂", "5 μg", "x^2"]


def test_automatic_numbers_go_on_past_deeper_items():
    outer = '<a:pPr><a:buAutoNum type="arabicPeriod" startAt="3"/></a:pPr>' + r("x")
    inner = '<a:pPr lvl="1"><a:buAutoNum type="alphaLcParenR"/></a:pPr>' + r("y")
    assert written(outer, inner, inner, outer, inner, r("z"), outer) == [
        *("3. x", "  a) y", "  b) y", "4. x", "  a) y", "z", "3. x")
    ]


def test_groups_links_pictures_and_what_is_hidden():
    made, slide = deck(1)
    group = slide.shapes.add_group_shape()
    text_box(group.shapes, "Second", top=3)
    (run,) = text_box(group.shapes, "First").text_frame.paragraphs[0].runs
    run.hyperlink.address = "https://example.org/a"
    text_box(slide.shapes, "Draft")._element.nvSpPr.cNvPr.set("hidden", "1")
    logo = slide.shapes.add_picture(blank_picture(900, 900), Cm(1), Cm(8), Cm(2))
    logo._element.nvPicPr.cNvPr.set("descr", "Logo")
    spare = made.slides.add_slide(made.slide_layouts[BLANK])
    spare._element.set("show", "0")
    text_box(spare.shapes, "Spare")
    assert read(saved(made)) == (
        {
            "slide 1": "First <https://example.org/a>\nSecond\n[picture 1: Logo]",
            "slide 2": "(hidden) Spare",
        },
        ["its hidden text was left out"],
    )


def test_a_table_with_merged_cells():
    made, slide = deck()
    rows = [["Pool", "Weekend", ""], ["", "Adult", "Child"], ["Indoor", "11", "7"], ["", "9", "5"]]
    table = slide.shapes.add_table(4, 3, 0, 0, Cm(9), Cm(4)).table
    for y, row in enumerate(rows):
        for x, text in enumerate(row):
            table.cell(y, x).text = text
    for first, last in (((0, 0), (1, 0)), ((0, 1), (0, 2)), ((2, 0), (3, 0))):
        table.cell(*first).merge(table.cell(*last))
    assert lines_of(made)[-1] == "Pool: Indoor | Weekend Adult: 9 | Weekend Child: 5"


def test_a_title_in_the_first_row_names_no_column():
    made, slide = deck()
    table = slide.shapes.add_table(3, 3, 0, 0, Cm(9), Cm(4)).table
    texts = ["Shed", "", "", "Tool", "Old", "New", "Hoe", "2", "3"]
    for cell, text in zip(table.iter_cells(), texts, strict=True):
        cell.text = text
    assert lines_of(made)[-1] == "Tool: Hoe | Old: 2 | New: 3"


def charted(kind, data):
    made, slide = deck()
    chart = slide.shapes.add_chart(kind, 0, 0, Cm(9), Cm(9), data).chart
    chart.chart_title.text_frame.text = "Hire"
    return lines_of(made)


def test_a_chart_is_its_table_with_gaps_dates_and_percentages():
    data = CategoryChartData(number_format="0%")
    data.categories = [datetime.date(2026, 1, 1), datetime.date(2026, 2, 1)]
    data.add_series("North", [None, 0.25])
    data.add_series("South", [0.5, 0.75])
    assert charted(XL_CHART_TYPE.LINE, data) == [
        "[line chart: Hire]",
        " | North | South",
        "2026-01-01 | South: 50%",
        "2026-02-01 | North: 25% | South: 75%",
    ]


def test_charts_with_two_levels_of_categories_or_with_none():
    data = CategoryChartData()
    for year in ("2025", "2026"):
        category = data.add_category(year)
        category.add_sub_category("H1")
        category.add_sub_category("H2")
    data.add_series("Trips", [1, 2, 3, 4])
    assert charted(XL_CHART_TYPE.BAR_CLUSTERED, data)[-1] == "2026 H2 | Trips: 4"
    points = XyChartData()
    points.add_series("A").add_data_point(1.5, 7)
    points.add_series("B").add_data_point(2.5, 8)
    assert charted(XL_CHART_TYPE.XY_SCATTER, points)[-2:] == ["1.5 | A: 7", "2.5 | B: 8"]


def test_comments_old_and_new():
    made, _ = deck()
    members = unpacked(saved(made))
    members["ppt/slides/_rels/slide1.xml.rels"] = relations(comments="../comments.xml")
    members["ppt/comments.xml"] = xml(
        "p:cmLst",
        f"<p:cm><p:text>Old</p:text></p:cm><cm><txBody><a:p>{r('New')}</a:p></txBody></cm>",
    )
    assert read(packed(members))[0] == {"slide 1": "Comment: Old\nComment: New"}
