"""Typed results, batches and keys through the API, the Python client and the command."""

import asyncio
import json
import re
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, model_validator

import gavel
from gavel.cluster.goals import validation
from support.api import TOKENS, api, finished
from support.cli import Gavel

LABEL = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
MODELS = {
    "cheap": {"input_usd_per_mtok": 0.1, "output_usd_per_mtok": 0.4},
    "strong": {"input_usd_per_mtok": 3, "output_usd_per_mtok": 15},
}


class Even(BaseModel):
    n: int

    @model_validator(mode="after")
    def is_even(self):
        if self.n % 2:
            raise ValueError(f"{self.n} is odd")
        return self


def number(request):
    """Doubled, once it has been told that it is odd."""
    n = int(re.search(r"ticket (\d+)", request.text)[1])
    return {"n": 2 * n if "is odd" in request.text else n}


async def test_a_batch_over_http(link, tmp_path, endpoint):
    endpoint.handler = number
    goal = {"goal": "Number it.", "for_each": "t.csv", "output": LABEL}
    table = ("t.csv", "text\n" + "".join(f"ticket {n}\n" for n in range(5)))
    async with api(link, tmp_path, endpoint) as web:

        def post(**fields):
            form = {"data": {"goal": json.dumps(goal | fields)}, "files": [("files", table)]}
            return web.ann.post("/goals", **form)

        done = await finished(web.ann, (await post()).json()["id"])
        path = f"/goals/{done['id']}"
        page = (await web.ann.get(f"{path}/items", params={"after": 3, "limit": 1})).json()
        saved = await web.ann.get(f"{path}/files/results.csv")
        listed = (await web.ann.get(f"{path}/files")).json()["delivered"]["results.csv"]
        trace = (await web.ann.get(f"{path}/trace", params={"task": "2"})).json()
        refused = [
            await post(for_each=str(tmp_path / "t.csv")),
            await post(**{"from": done["id"], "for_each": None}),
            await web.ann.post(f"{path}/fork", json={"task": "1"}),
            await web.bob.get(f"{path}/items"),
            await web.bob.post(f"{path}/validation", json={}),
        ]
        assert (await web.ann.get(path, params={"items": False})).json()["items"] == []

    assert [item["output"] for item in done["items"]] == [{"n": n} for n in range(5)]
    assert page["items"] == done["items"][3:4]
    assert saved.text.splitlines()[1] == "1,ticket 0,0,done," and listed["size"] == len(
        saved.content
    )
    assert [task["id"] for task in trace["tasks"]] == ["2"]
    assert [response.status_code for response in refused] == [400, 400, 400, 404, 404]
    assert "no uploaded file" in refused[0].text and "is a batch" in refused[1].text


async def test_a_types_own_validator_is_a_check_and_a_key_gives_the_same_goal(
    link, tmp_path, endpoint
):
    endpoint.handler = number
    fields = {"for_each": [f"ticket {n}" for n in range(4)], "output": Even, "key": "night 1"}
    async with (
        api(link, tmp_path, endpoint, models=MODELS) as web,
        gavel.connect(web.url, token=TOKENS["ann"]) as client,
    ):
        first = await (await client.submit("Number it.", **fields)).result()
        again = await (await client.submit("Number it.", **fields)).result()
        with pytest.raises(gavel.InputError, match="different request"):
            await client.submit("Something else.", **fields)

    assert [(item.output, item.model) for item in first.items] == [
        (Even(n=0), "cheap"),
        (Even(n=2), "strong"),
        (Even(n=2), "cheap"),
        (Even(n=6), "strong"),
    ]
    assert again == first and len(endpoint.requests) == 6


async def test_an_answer_that_passed_while_the_program_was_away_is_not_done_in_python(
    link, tmp_path, endpoint, monkeypatch
):
    monkeypatch.setattr(validation, "PATIENCE_SECONDS", 0.1)
    back = asyncio.Event()

    async def late(request):
        while not back.is_set():
            await asyncio.sleep(0.01)
        return number(request)

    endpoint.handler = late
    one = {"goal": "ticket 1", "skill": "write", "strategy": "solo", "output": Even, "key": "one"}
    many = {"goal": "Do.", "for_each": ["ticket 2", "ticket 3"], "output": Even, "key": "many"}
    async with api(link, tmp_path, endpoint) as web:
        async with gavel.connect(web.url, token=TOKENS["ann"]) as client:
            ids = [(await client.submit(**fields)).id for fields in (one, many)]
        back.set()
        assert [(await web.market.result(id)).status for id in ids] == ["done", "done"]
        async with gavel.connect(web.url, token=TOKENS["ann"]) as client:
            single, batch = [await (await client.submit(**f)).result() for f in (one, many)]

    assert "validators were not run" in single.warnings[0]
    assert (single.status, single.output) == ("partial", None) and "1 is odd" in single.reason
    assert (batch.status, [item.output for item in batch.items]) == ("partial", [Even(n=2), None])


async def test_slow_validators_are_waited_for_and_a_revision_keeps_the_schema(
    link, tmp_path, endpoint, monkeypatch
):
    class Slow(Even):
        def model_post_init(self, _):
            clock.now += 2

    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("gavel.client.typed.time", clock)
    endpoint.handler = number
    one = {"skill": "write", "strategy": "solo"}
    async with (
        api(link, tmp_path, endpoint) as web,
        gavel.connect(web.url, token=TOKENS["ann"]) as client,
    ):
        rows = [f"ticket {n}" for n in (1, 3, 5, 7)]
        batch = await (await client.submit("Do.", for_each=rows, output=Slow)).result()
        first = await (await client.submit("ticket 2", output=LABEL, **one)).result()
        revised = await (await client.submit("ticket 2", from_goal=first.id, **one)).result()

    assert [item.output.n for item in batch.items] == [2, 6, 10, 14]
    assert revised.output == {"n": 2}


async def test_the_command_runs_a_batch_twice_under_one_key(link, tmp_path, endpoint):
    endpoint.handler = number
    command = Gavel(tmp_path / "laptop", GAVEL_TOKEN=TOKENS["ann"])
    command.write("mail/a.txt", "ticket 1")
    command.write("mail/b.txt", "ticket 2")
    command.write("label.json", LABEL)
    async with api(link, tmp_path, endpoint) as web:
        words = ("Number it.", "--for-each", "mail", "--output", "label.json", "--key", "k")
        words += ("--url", web.url, "--json")
        first = await asyncio.to_thread(command, "run", *words, "--out", "mail/out")
        saved = (command.folder / "mail/out/results.csv").read_text()
        again = await asyncio.to_thread(command, "run", *words, "--out", "mail/out")
        calls_made = len(endpoint.requests)
        command.write("mail/c.txt", "")
        await asyncio.to_thread(command, "run", *words, "--key", "k2", "--out", "mail/out")

    assert [(i["key"], i["output"]) for i in first.json["items"]] == [
        ("a.txt", {"n": 1}),
        ("b.txt", {"n": 2}),
    ]
    assert "a.txt,a.txt,1,done" in saved
    assert "c.txt is empty" in (command.folder / "mail/out/results.csv").read_text()
    assert (again.json["id"], again.json["status"]) == (first.json["id"], "done")
    assert calls_made == 2
