"""/mcp, in front of a market in this process."""

import asyncio
import base64

import pytest

from gavel.web.context import Site
from support.api import ENVIRON, api, one_task, serving
from support.assistant import Person, over_http
from support.endpoint import Endpoint, calls, in_turn
from support.postal import sent
from support.solo import BUILT_IN
from support.waiting import until

OFF = {name: {"replicas": 0} for name in BUILT_IN}
WRITER = OFF | {"writer": {}}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
ACCEPT = {"accept": "application/json, text/event-stream"}
POSTAL = ["support.postal"]


def posting(request):
    return request.tool_results[-1] if request.tool_results else calls(("send", {"to": "Graz"}))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_long_goal_reports_progress_and_is_polled_to_its_result(link, tmp_path, mode):
    gate = asyncio.Event()

    async def answer(request):
        await until(gate.is_set)
        return "Hello."

    with Endpoint(answer) as endpoint:
        async with (
            api(link, tmp_path, endpoint, specialists=WRITER) as served,
            over_http(served.url, "ann", {"host": "gavel.example.com"}, mode=mode) as ann,
            over_http(served.url, "bob", mode=mode) as bob,
        ):
            note = {"name": "notes/a.md", "base64": base64.b64encode(b"Greet Graz.").decode()}
            goal = await ann("submit_goal", **one_task(), inputs=[note], wait=0)
            id = goal["id"]
            assert goal["status"] == "running" and "goal_status" in goal["next"]
            assert (await ann("goal_status", id=id, wait=0.2))["status"] == "running"
            waiting = asyncio.create_task(ann("goal_result", id=id, wait=600))
            await until(lambda: any(f"{id}: 0 of 1 tasks" in said for _, said in ann.progress))
            assert "no goal" in (await bob.refused("cancel_goal", id=id)).lower()
            gate.set()
            result = await waiting
            assert (result["status"], result["answer"]) == ("done", "Hello.")
            assert [goal["id"] for goal in (await ann("goal_status"))["goals"]] == [id]
            assert await bob("goal_status") == {"goals": []}
            assert [*(await served.ann.get(f"/goals/{id}/files")).json()["inputs"]] == [
                note["name"]
            ]

            gate.clear()
            id = (await ann("submit_goal", **one_task(), wait=0))["id"]
            assert (await ann("cancel_goal", id=id))["status"] == "cancelled"
            gate.set()


async def test_the_gate_and_the_limits_are_those_of_the_api(link, tmp_path, endpoint):
    config = {
        "users": {"ann": {"token_env": "ANN", "groups": ["desk"]}, "bob": {"token_env": "BOB"}},
        "specialists": WRITER | {"clerk": {"users": ["desk"]}},
        "limits": {"user_day_tokens": 10, "goal_minutes": 100},
        "server": {"max_body_mb": 0.01},
    }
    secret = tmp_path / "goal.yaml"
    secret.write_text("goal: Read on the server")
    async with (
        api(link, tmp_path, endpoint, plugins=POSTAL, **config) as served,
        over_http(served.url, "bob") as bob,
    ):
        url = f"{served.url}/mcp"
        refusal = await served.nobody.post(url, json=LIST, headers=ACCEPT)
        assert (refusal.status_code, refusal.headers["www-authenticate"]) == (401, "Bearer")
        large = await served.bob.post(url, json=LIST | {"pad": "a" * 20_000}, headers=ACCEPT)
        assert large.json()["error"]["code"] == "too_large"
        foreign = ACCEPT | {"origin": "https://elsewhere.example"}
        assert (await served.bob.post(url, json=LIST, headers=foreign)).status_code == 403

        assert "clerk" in await bob.refused("submit_goal", **one_task(skill="post"))
        over = await bob.refused("submit_goal", **one_task(), budget={"minutes": 101})
        assert "goal_minutes" in over
        capped = await bob("submit_goal", **one_task(), budget={"minutes": 100})
        assert capped["status"] == "paused" and "user_day_tokens" in capped["reason"]

        path = str(secret)
        for named in ({"goal": path}, {"inputs": [path]}, {"repo": path}, {"for_each": path}):
            assert "reads and writes none" in await bob.refused("submit_goal", **one_task() | named)
        assert "writes none" in await bob.refused("check_document", document=path, inputs=[])
        assert "saves nothing" in await bob.refused("goal_result", id=capped["id"], out="out")
        for file, said in [
            ({"name": "../a.md", "text": "a"}, "relative"),
            ({"name": "a.md"}, "either text or base64"),
            ({"name": "a.md", "content": "a"}, "The fields are: name, text, base64"),
            ({"name": "a.md", "base64": "é"}, "not valid"),
        ]:
            assert said in await bob.refused("submit_goal", goal="Read.", inputs=[file])
        assert "'budget'?" in await bob.refused("submit_goal", goal="Read.", budgte={})
    assert not endpoint.requests


async def test_a_full_queue_is_an_error_and_no_endless_wait(link, tmp_path, endpoint):
    config = {"specialists": WRITER, "server": {"max_queued_goals": 1}}
    async with (
        api(link, tmp_path, endpoint, **config) as served,
        over_http(served.url, "ann") as ann,
    ):
        await served.market.stop(next(n for n in served.market.nodes if "coordinator" in n))
        await ann("submit_goal", **one_task(), wait=0)
        assert "max_queued_goals" in await ann.refused("submit_goal", **one_task())


async def test_only_the_person_approves_and_the_model_may_deny(link, tmp_path):
    sent.clear()
    person = Person("decline", False, True)
    with Endpoint(posting) as endpoint:
        async with (
            api(link, tmp_path, endpoint, plugins=POSTAL, specialists=OFF) as served,
            over_http(served.url, "ann") as alone,
            over_http(served.url, "ann", person=person) as ann,
        ):
            goal = await alone("submit_goal", **one_task(skill="post"))
            id, (question,) = goal["id"], goal["questions"]
            refusal = await alone.refused("answer_question", id=id, approve=True)
            assert f"gavel approve {id} --question {question['id']}" in refusal
            for _ in range(2):
                assert "did not allow" in await ann.refused("answer_question", id=id, approve=True)
            assert not sent and (await ann("goal_status", id=id))["questions"] == [question]
            await ann("answer_question", id=id, approve=True)
            result = await ann("goal_result", id=id)
            assert (sent, result["effects"][0]["approved_by"]) == (["Graz"], "ann")
            assert 'Tool: send\nArguments: {"to": "Graz"}' in person.asked[-1]

            id = (await alone("submit_goal", **one_task(skill="post")))["id"]
            await alone("answer_question", id=id, approve=False, reason="Wrong city")
            assert "Wrong city" in (await alone("goal_result", id=id))["answer"]
            assert "is done" in await ann.refused("answer_question", id=id, approve=True)
            assert sent == ["Graz"]


async def test_a_question_with_approvers_is_theirs_alone(link, tmp_path):
    sent.clear()
    specialists = OFF | {"clerk": {"approvers": ["bob"]}}
    with Endpoint(posting) as endpoint:
        async with (
            api(link, tmp_path, endpoint, plugins=POSTAL, specialists=specialists) as served,
            over_http(served.url, "ann", person=Person()) as ann,
            over_http(served.url, "bob", person=Person(True)) as bob,
        ):
            id = (await ann("submit_goal", **one_task(skill="post")))["id"]
            assert "for bob" in await ann.refused("answer_question", id=id, approve=True)
            (question,) = (await bob("goal_status"))["questions"]
            answered = await bob("answer_question", id=question["goal"], approve=True)
            assert answered.keys() == {"id", "answered", "next"}
            assert (await ann("goal_result", id=id))["status"] == "done" and sent == ["Graz"]


async def test_a_budget_is_raised_only_with_consent(link, tmp_path, endpoint):
    person = Person(True, True)
    async with (
        api(link, tmp_path, endpoint, specialists=WRITER) as served,
        over_http(served.url, "ann", mode="legacy", person=Person()) as alone,
        over_http(served.url, "ann", person=person) as ann,
    ):
        large = one_task(budget={"tokens": 10**9})
        assert "Only the user" in await alone.refused("submit_goal", **large)
        goal = await alone("submit_goal", **one_task(budget={"tokens": 10}))
        more = {"id": goal["id"], "budget": {"tokens": 90_000}}
        assert "--budget-tokens 90000" in await alone.refused("answer_question", **more)
        assert not endpoint.requests
        assert (await ann("answer_question", **more))["status"] != "paused"
        assert (await ann("goal_result", id=goal["id"]))["status"] == "done"
        assert (await ann("submit_goal", **large))["status"] == "done"
        assert "90,000 tokens" in person.asked[0] and "1,000,000,000 tokens" in person.asked[1]


async def test_a_long_result_comes_whole_in_pages(link, tmp_path):
    answer, text = "Ein Gruß für alle. " * 800 + "Ende.", "€ für alle\n" * 2000
    writes = [("write_file", {"path": "a.txt", "content": text})]
    writes += [("write_file", {"path": "b.xlsx", "content": "| a |\n| - |\n| b |"})]
    with Endpoint(in_turn(calls(*writes), answer)) as endpoint:
        async with (
            api(link, tmp_path, endpoint, specialists=WRITER) as served,
            over_http(served.url, "ann") as ann,
        ):
            result = await ann("submit_goal", **one_task(), inputs={"name": "a.md", "text": "Hi."})
            assert len(result["answer"]) < len(answer)
            assert "".join([result["answer"], *await ann.rest(result, "answer")]) == answer
            first = await ann("goal_result", id=result["id"], file="a.txt")
            assert (
                first["more"] and "".join([first["text"], *await ann.rest(first, "text")]) == text
            )
            sheet = (await ann.raw("goal_result", id=result["id"], file="b.xlsx")).content[1]
            assert base64.b64decode(sheet.resource.blob).startswith(b"PK")
            assert "no file" in await ann.refused("goal_result", id=result["id"], file="c.txt")


async def test_a_document_is_checked_as_a_goal(link, tmp_path, endpoint):
    sales = {"name": "sales.md", "text": "Sales were 100 in May and 120 in June."}
    async with (
        api(link, tmp_path, endpoint, specialists=OFF | {"critic": {}}) as served,
        over_http(served.url, "ann") as ann,
    ):
        found = await ann(
            "check_document", document="Sales rose by 120 - 100 = 30.", inputs=[sales]
        )
        assert (found["status"], found["claims"][0]["verdict"]) == ("done", "unsupported")
        alone = await ann.refused("check_document", document="It rose.", inputs=[])
        assert "no sources" in alone


async def test_typed_results_batches_and_keys(link, tmp_path, monkeypatch):
    monkeypatch.setattr("gavel.mcp.tools._MAX_ITEMS", 2)
    output = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    typed = {"goal": "Judge it.", "skill": "write", "strategy": "solo", "output": output}
    with Endpoint(lambda request: {"ok": True}) as endpoint:
        async with (
            api(link, tmp_path, endpoint, specialists=WRITER) as served,
            over_http(served.url, "ann") as ann,
        ):
            assert (await ann("submit_goal", **typed))["output"] == {"ok": True}
            table = {"name": "rows.csv", "text": "city,size\nGraz,1\nLinz,2\nWels,3\n"}
            batch = await ann("submit_goal", **typed, for_each=table, key="one")
            items = [
                item for page in (batch["items"], *await ann.rest(batch, "items")) for item in page
            ]
            assert items == [
                {"key": key, "status": "done", "output": {"ok": True}} for key in "123"
            ]
            assert "Wels" in (await ann("goal_result", id=batch["id"], file="results.csv"))["text"]
            assert (await ann("submit_goal", **typed, for_each=table, key="one"))["id"] == batch[
                "id"
            ]
            assert "different request" in await ann.refused("submit_goal", **typed, key="one")


async def test_another_replica_takes_the_poll_and_a_revoked_token_ends_it(link, tmp_path, endpoint):
    (file := tmp_path / "gavel.toml").write_text('users.ann.token_env = "ANN"')
    async with api(link, tmp_path, endpoint, specialists=WRITER) as served:
        await served.market.stop(next(n for n in served.market.nodes if "coordinator" in n))
        async with over_http(served.url, "ann") as ann:
            id = (await ann("submit_goal", **one_task(), wait=0))["id"]
        place = {"host": "127.0.0.1", "port": 0, "site": Site(file)}
        async with (
            serving(link, served.market.config, ENVIRON, **place) as url,
            over_http(url, "ann") as ann,
        ):
            waiting = asyncio.create_task(ann.refused("goal_status", id=id, wait=50))
            await until(lambda: ann.progress)
            file.write_text("")
            assert "token is missing or wrong" in await waiting
