"""The scenarios through the real command, on real Ray and the real local model."""

import os
import shutil
from pathlib import Path

import pytest

from gavel.cluster.embedded.local_model.fetching import fetch_local_model
from support.cli import Gavel
from support.nats import default_cache

pytestmark = [pytest.mark.model, pytest.mark.timeout(3000)]

SCENARIOS = Path(__file__).parents[1] / "scenarios"


@pytest.fixture
def copy(tmp_path):
    fetch_local_model(default_cache(), print)
    return lambda name: shutil.copytree(SCENARIOS / name, tmp_path / name)


def run(folder, *words):
    hub = {name: value for name, value in os.environ.items() if name.startswith("HF_")}
    gavel = Gavel(folder, SHOP_SALT="a phrase for tests", **hub)
    ran = gavel("run", "goal.yaml", "--json", "--out", "out", *words, seconds=1200)
    assert (ran.code, ran.json["status"]) == (0, "done"), ran.err
    return ran.json


@pytest.mark.parametrize(
    "name", ["specialist", "sql", "function", "bugfix", "csv", "report", "deck"]
)
def test_scenario_passes_its_own_checks(copy, name):
    folder = copy(name)
    result = run(folder)
    assert all((folder / "out" / file).is_file() for file in result["files"])


def test_scenario_parcel_takes_two_dependent_calls_on_smollm3(tmp_path):
    fetch_local_model(default_cache(), print, "local:smollm3")
    folder = shutil.copytree(SCENARIOS / "parcel", tmp_path / "parcel")
    # Only the second tool knows the city, and only the first knows the code to ask it with.
    assert "Utrecht" in run(folder, "--model", "local:smollm3")["answer"]


def test_scenario_pdf_names_the_page(copy):
    answer = run(copy("pdf"))["answer"]
    assert "7 months" in answer.partition("\n")[0]
    assert "[1] lease.pdf, page 3" in answer


def test_scenario_offers_follows_a_changed_price(copy):
    folder = copy("offers")
    before = run(folder)
    cedar = folder / "offers/cedar.md"
    cedar.write_text(cedar.read_text().replace("13,800", "9,875"))
    after = run(folder)

    assert [task["specialist"] for task in before["tasks"]] == ["researcher"]
    for result, winner, price in ((before, "Birchline", "10,950"), (after, "Cedar", "9,875")):
        assert all(part in result["answer"].partition("\n")[0] for part in (winner, price, "[1]"))
    assert "13,800" not in after["answer"]
