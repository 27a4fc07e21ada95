"""The scenarios that read documents, on the real local model."""

import asyncio
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from gavel.cluster.embedded.local_model import LocalModelServer, fetch_local_model
from support.market import market
from support.nats import default_cache

pytestmark = [pytest.mark.model, pytest.mark.timeout(1800)]

SCENARIOS = Path(__file__).parents[2] / "scenarios"


@pytest.fixture
async def run(link, tmp_path):
    server = LocalModelServer(fetch_local_model(default_cache(), print), tmp_path / "model.log")

    async def run(folder):
        local, models = SimpleNamespace(url=config.base_url), {"m": config.model_dump()}
        async with market(link, tmp_path, local, models=models, environ=environ) as gavel:
            result = await gavel.result(await gavel.submit(folder / "goal.yaml"), 900)
        assert result.status == "done", result.reason
        return result

    try:
        config, environ = await asyncio.to_thread(server.start)
        yield run
    finally:
        server.stop()


async def test_scenario_pdf_names_the_page(run):
    answer = (await run(SCENARIOS / "pdf")).answer
    assert "7 months" in answer.partition("\n")[0]
    assert "[1] lease.pdf, page 3" in answer


async def test_scenario_offers_follows_a_changed_price(run, tmp_path):
    folder = shutil.copytree(SCENARIOS / "offers", tmp_path / "offers")
    before = await run(folder)
    cedar = folder / "offers/cedar.md"
    cedar.write_text(cedar.read_text().replace("13,800", "9,875"))
    after = await run(folder)

    assert [task.specialist for task in before.tasks] == ["researcher", "writer"]
    for result, winner, price in ((before, "Birchline", "10,950"), (after, "Cedar", "9,875")):
        assert all(part in result.answer.partition("\n")[0] for part in (winner, price, "[1]"))
    assert "13,800" not in after.answer
