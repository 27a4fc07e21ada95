"""From a table to a chart and a report, whose figures must come from the code that ran."""

import io

import docx
import pytest

from support.endpoint import calls, in_turn
from support.solo import solo

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><path d="M0 0h9v9"/></svg>'
ANALYSIS = f"""
import csv
from PIL import Image
rows = [row for row in csv.DictReader(open("sales.csv")) if float(row["amount"]) > 250]
for region in ("North", "South"):
    amounts = [float(row["amount"]) for row in rows if row["region"] == region]
    print(f"{{region}},{{sum(amounts):.2f}},{{sum(amounts) / len(amounts):.3f}},{{len(amounts)}}")
Image.linear_gradient("L").save("chart.png")
open("chart.svg", "w").write({SVG!r})
"""
RUN = calls(("run_python", {"code": ANALYSIS}))
TRUE = (
    "Of the sales above 250, the 30 in the North came to €38,925.00 and those in the South €39.7k."
)
CODE_THEN_WRITE = [
    {"id": "a", "skill": "code", "do": "Compute and draw."},
    {"id": "b", "skill": "write", "do": "Write it up.", "needs": ["a"]},
]


@pytest.fixture
def sales(tmp_path):
    rows = (f"{('North', 'South')[n % 2]},{572.5 + 25 * n}\n" for n in range(60))
    (path := tmp_path / "sales.csv").write_text("".join(("region,amount\n", *rows)))
    return path


def write(path, content):
    return calls(("write_file", {"path": path, "content": content}))


async def test_a_writer_embeds_the_coders_chart_and_neither_may_invent_a_figure(stage, sales):
    report = f"# Sales\n\n{TRUE}\n\n![Sales by region](chart.png)\n"
    invented = "Some 4,817 customers came back."
    model = in_turn(
        *(RUN, invented, invented, f"{TRUE} The chart has 256×256 pixels, and 516 bytes."),
        *(write("report.docx", f"{report}\nWe won 1,934 customers.\n"), "Done."),
        *(write("report.docx", report), "Done."),
    )
    async with stage(model, "coder", "writer") as (gavel, endpoint):
        fields = {"deliver": ["chart.png", "report.docx"], "strategy": "solo"}
        result = await gavel.run("Analyse it", inputs=[sales], tasks=CODE_THEN_WRITE, **fields)
        blob = (await gavel.state(result.id)).tasks["b"].delivered.product.files["report.docx"]
        document = docx.Document(io.BytesIO(await gavel.link.files.get(result.id, blob)))
    assert (result.status, [task.attempts for task in result.tasks]) == ("done", [3, 2])
    assert "The figure 4,817 is in no source" in endpoint.requests[2].text
    assert "North,38925.00" in endpoint.requests[4].text
    assert not any("has no sources" in warning for warning in result.warnings)
    assert "The figure 1,934 is in no source" in endpoint.requests[6].text
    assert len(document.inline_shapes) == 1 and "chart.png" in result.files


async def test_the_task_that_drew_a_blank_chart_is_the_one_that_fails(stage, sales):
    blank = "from PIL import Image; Image.new('RGB', (9, 9), 'white').save('chart.png')"
    model = in_turn(calls(("run_python", {"code": blank})), "Done.", RUN, "Done.", "It is drawn.")
    async with stage(model, "coder", "writer") as (gavel, endpoint):
        fields = {"deliver": "chart.png", "strategy": "solo"}
        result = await gavel.run("Draw it", inputs=[sales], tasks=CODE_THEN_WRITE, **fields)
    assert (result.status, [task.attempts for task in result.tasks]) == ("done", [2, 1])
    assert "must deliver chart.png, but it is blank" in endpoint.requests[2].text


async def test_the_critic_sees_each_delivered_chart(stage, sales):
    author = in_turn(RUN, "They are drawn.")

    def model(request):
        return {"approved": True} if "You review" in request.text else author(request)

    async with stage(model, "coder", "critic") as (gavel, endpoint):
        fields = solo("code") | {"strategy": "reviewed", "deliver": ["chart.png", "chart.svg"]}
        result = await gavel.run("Draw it", inputs=[sales], **fields)
    (review,) = (request for request in endpoint.requests if "You review" in request.text)
    assert (result.status, len(review.pictures)) == ("done", 2)
