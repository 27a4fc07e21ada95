"""A document's check with a judge: through the command, Python, a goal file and plain HTTP."""

import asyncio
import json
import re

import pytest

import gavel
from support.api import TOKENS, api, finished
from support.cli import Gavel

SOURCE = "The shop employs 14 people. Customers like the delivery vans."
DOCUMENT = "The shop employs 14 people. Customers are fond of the delivery vans."


def judge(request):
    ruling = {"quotes": ["Customers like the delivery vans."], "verdict": "supported"}
    asked = re.findall(r"Claim (\d+), against .*fond", request.text)
    return {"rulings": [{"claim": int(number), **ruling} for number in asked]}


@pytest.fixture
async def web(link, tmp_path, endpoint):
    endpoint.handler = judge
    async with api(link, tmp_path, endpoint) as web:
        yield web


@pytest.fixture
def run(web, tmp_path):
    command = Gavel(tmp_path / "laptop", GAVEL_TOKEN=TOKENS["ann"], GAVEL_URL=web.url)
    command.write("in/shop.md", SOURCE)
    command.write("drafts/good.md", DOCUMENT)
    command.write("drafts/bad.md", f"{DOCUMENT} It grew by 14 - 10 = 5.")
    command.write("goal.yaml", {"check_document": "bad.md", "inputs": ["drafts/bad.md", "in"]})
    return lambda *words: asyncio.to_thread(command, *words)


async def test_the_judge_settles_what_code_left(web, run, tmp_path):
    ran = await run("check", "drafts/good.md", "--input", "in", "--json")
    inputs, token = [tmp_path / "laptop/in"], TOKENS["ann"]
    report = await asyncio.to_thread(gavel.check, DOCUMENT, inputs=inputs, url=web.url, token=token)
    assert ran.code == 0
    for found in (ran.json, report.model_dump()):
        copied, reworded = found["claims"]
        assert (copied["verdict"], reworded["verdict"]) == ("supported", "supported")
        assert (copied["by"], reworded["evidence"][0]["source"]) == ("code", "shop.md")
        assert reworded["by"] in web.market.config.models


async def test_a_judge_that_pauses_leaves_the_verdicts_of_code(run):
    ran = await run("check", "drafts/good.md", "--input", "in", "--budget-tokens", "5", "--json")
    assert (ran.code, ran.json["status"]) == (3, "paused")
    assert [claim["verdict"] for claim in ran.json["claims"]] == ["supported", "unjudged"]
    assert f"gavel resume {ran.json['id']}" in ran.json["warnings"][0]


async def test_a_goal_sums_up_its_claims_and_lists_them_when_asked(run):
    ran = await run("run", "goal.yaml")
    assert ran.code == 0
    assert "unsupported  It grew by 14 - 10 = 5." in ran.err
    assert "fond" not in ran.err
    (listing,) = re.findall(r"3 claims: 2 supported \(1 by code, .* each: gavel (.*)", ran.err)
    listed = await run(*listing.split())
    assert re.findall(r"(?m)^\w+", listed.out) == ["supported", "supported", "unsupported"]
    assert 'Evidence: "Customers like the delivery vans' in listed.out


async def test_an_upload_is_checked_against_the_others_but_not_its_copies(web):
    def post(name, **texts):
        files = [("files", (f"{stem}.md", text.encode())) for stem, text in texts.items()]
        goal = json.dumps({"check_document": name})
        return web.ann.post("/goals", data={"goal": goal}, files=files)

    posted = await post("a.md", a=DOCUMENT, copy=DOCUMENT, shop=SOURCE)
    goal = await finished(web.ann, posted.json()["id"])
    assert [claim["evidence"][0]["source"] for claim in goal["claims"]] == ["shop.md"] * 2
    assert list(goal["documents"]["skipped"]) == ["copy.md"]
    for name, message in (("b.md", "no input is named 'b.md'"), ("a.md", "no sources")):
        refused = await post(name, a=DOCUMENT)
        assert refused.status_code == 400
        assert message in refused.json()["error"]["message"]
