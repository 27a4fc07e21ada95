"""The scenarios that add a specialist, from their own gavel.toml and goal.yaml."""

import json
from pathlib import Path

import pytest

from gavel.agents.specialists.catalog import load_catalog
from gavel.intake.settings import Settings
from gavel.testing import Call, run_attempt
from support.endpoint import Endpoint, in_turn
from support.market import market

SCENARIOS = Path(__file__).parents[2] / "scenarios"
TOTAL = "SELECT SUM(amount) FROM orders WHERE country = 'Norway'"


@pytest.fixture(autouse=True)
def salt(monkeypatch):
    monkeypatch.setenv("SHOP_SALT", "a phrase for tests")


def config_of(name):
    return Settings(SCENARIOS / name / "gavel.toml").written


async def run(link, home, name, endpoint, model):
    plugins = config_of(name).plugins
    async with market(link, home, endpoint, models={"m": model}, plugins=plugins) as gavel:
        return await gavel.result(await gavel.submit(SCENARIOS / name / "goal.yaml"))


async def test_a_specialist_takes_under_fifteen_lines(link, tmp_path):
    def handler(request):
        if "Result of" not in request.text:
            return {"tool": "count_stock", "arguments": {"item": "hinges"}}
        return {"answer": request.messages[-1]["content"]}

    with Endpoint(handler) as endpoint:
        result = await run(
            link, tmp_path, "specialist", endpoint, {"tool_mode": "json", "guided": True}
        )

    assert (result.status, result.tasks[0].specialist) == ("done", "clerk")
    assert len((SCENARIOS / "specialist/stock.py").read_text().splitlines()) < 15


async def test_the_analysts_own_check_sends_a_miscopied_figure_back(link, tmp_path):
    ask = {"tool": "query", "arguments": {"sql": TOTAL}}
    wrong, right = ({"answer": {"sql": TOTAL, "value": value}} for value in (1274.5, 1247.5))
    with Endpoint(in_turn(ask, wrong, ask, right)) as endpoint:
        result = await run(link, tmp_path, "sql", endpoint, {"tool_mode": "json", "guided": True})

    assert (result.status, result.tasks[0].attempts) == ("done", 2)
    assert json.loads(result.answer) == right["answer"]
    assert "the query gives [1247.5], not 1274.5" in endpoint.requests[2].text


def test_the_analyst_can_only_read_and_sees_no_address(tmp_path):
    analyst = load_catalog(config_of("sql"), {"SHOP_SALT": "set"}).specialists["analyst"]
    copy = tmp_path / "copy.db"
    writes = ["DELETE FROM orders", f"ATTACH '{copy}' AS other", f"VACUUM INTO '{copy}'"]
    calls = [Call("query", sql=sql) for sql in (*writes, "SELECT customer FROM orders")]

    attempt = run_attempt(analyst, "Total?", replies=[*calls, {"sql": TOTAL, "value": 1247.5}])

    *refused, customers = (call.result for call in attempt.calls)
    assert all(result.startswith("Error") for result in refused)
    assert not copy.exists()
    assert len(json.loads(customers)) == 12
    assert "@" not in customers
    assert attempt.failures == []
    unsummed = {"sql": "SELECT amount FROM orders", "value": 420}
    assert "one number" in run_attempt(analyst, "Total?", replies=[unsummed]).failures[0]
