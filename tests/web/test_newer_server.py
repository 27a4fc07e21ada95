"""The Python client and the live view, against a server that has more to say than they know."""

import io
import re
import time

import gavel
from gavel.cli.figures import claim_list
from gavel.cli.output import Output
from gavel.cli.progress import follow
from gavel.client.opening import open_service
from gavel.intake.settings import Settings
from support.api import TOKENS, api, finished, one_task
from support.newer_server import newer_server


async def test_values_that_a_client_does_not_know_are_passed_on(
    link, tmp_path, endpoint, monkeypatch
):
    endpoint.handler = lambda request: time.sleep(0.4) or "Hello."
    async with api(link, tmp_path, endpoint) as web, newer_server(web.url) as newer:
        newer.renames = {
            ("status", "running"): "warming",
            ("status", "done"): "archived",
            ("role", "work"): "chore",
            ("phase", "accepted"): "praised",
            ("strategy", "solo"): "duet",
            ("kind", "awarded"): "granted",
            ("by", "coordinator"): "jury",
        }
        async with gavel.connect(newer.url, token=TOKENS["ann"]) as client:
            goal = await client.submit("Greet.", strategy="solo", tasks=one_task()["tasks"])
            assert (await goal.status()).status == "warming"

            monkeypatch.setattr(Output, "is_terminal", True)
            monkeypatch.setenv("FORCE_COLOR", "1")
            monkeypatch.setenv("TERM", "xterm")
            output = Output(as_json=False)
            output.stderr = io.StringIO()
            async with open_service(
                Settings(None, None, None, newer.url, TOKENS["ann"]), print
            ) as s:
                await follow(s, goal.id, output)
            result, trace = await goal.result(), await goal.trace()
            kinds = [event.kind async for event in goal.events()]

    screen = re.sub(r"\x1b\[[\d;?]*\w", "", output.stderr.getvalue())
    assert re.search(r"\? +a +writer on fake", screen) and "thought it over" in screen
    assert (result.status, result.tasks[0].status) == ("archived", "archived")
    assert (result.answer, "novelty" in result.model_dump()) == ("Hello.", False)
    assert kinds == ["mused", "opened", "granted", "finished", "stopped"]
    (task,) = trace["tasks"]
    assert (task["role"], task["strategy"]) == ("chore", "duet")
    assert task["attempts"][0]["phase"] == "praised"


async def test_a_verdict_that_a_client_does_not_know_is_no_support(link, tmp_path, endpoint):
    fact = b"The shop employs 14 people."
    files = [("files", ("a.md", fact)), ("files", ("b.md", fact + b" It has two vans."))]
    async with api(link, tmp_path, endpoint) as web, newer_server(web.url) as newer:
        sent = await web.ann.post(
            "/goals", data={"goal": '{"check_document": "a.md"}'}, files=files
        )
        (claim,) = (await finished(web.ann, sent.json()["id"]))["claims"]
        assert claim["verdict"] == "supported"
        newer.renames = {("verdict", "supported"): "disputed"}
        async with gavel.connect(newer.url, token=TOKENS["ann"]) as client:
            result = await client.goal(sent.json()["id"]).result()
    assert claim_list(result.claims).startswith("unjudged")
