"""scenarios/analysis at its full size, through the real command and with the real workbench."""

import csv
from collections import Counter
from decimal import Decimal

import pytest
from PIL import Image

from support.analyst import analyst, prepare
from support.cli import Gavel
from support.endpoint import Endpoint


@pytest.mark.deploy
@pytest.mark.timeout(900)
def test_a_100_mb_table_becomes_a_chart_and_a_report_with_the_right_figures(tmp_path):
    folder, revenue, count = prepare(tmp_path / "analysis", 106), Counter(), 0
    with (folder / "orders.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            count += 1
            if row["status"] != "cancelled":
                revenue[row["region"]] += int(row["units"]) * Decimal(row["unit_price"])
    with Endpoint(analyst) as endpoint:
        gavel = Gavel(folder)
        gavel.write("gavel.toml", f'[models.m]\nmodel = "m"\nbase_url = "{endpoint.url}"\n')
        ran = gavel("run", "goal.yaml", "--json", "--out", "out", seconds=800)
    assert (ran.code, ran.json["status"], ran.json["warnings"]) == (0, "done", []), ran.err
    report = (folder / "out" / "report.md").read_text()
    assert f"{revenue.total():,.0f}" in report
    assert f"North led, with {revenue['North'] / revenue.total():.1%}" in report
    assert Image.open(folder / "out" / "chart.png").size == (900, 500)
    assert all(f"{count:,} rows and 8 columns" in request.text for request in endpoint.requests)
    assert max(len(request.text) for request in endpoint.requests) < 10_000
