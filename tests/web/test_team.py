"""Questions, answers and the audit trail, as an owner, an approver and an admin reach them."""

import asyncio
import json

import pytest

import gavel
from gavel.views.result import arguments_of
from support.api import TOKENS, USERS, api, finished, one_task
from support.cli import Gavel
from support.endpoint import calls
from support.newer_server import newer_server

ORDER = "7\x1b[2J"
ARGUMENTS = {"order": ORDER, "cents": 900}
PLUGIN = '''
import gavel

@gavel.tool(effect="once", approval=True)
def refund(order: str, cents: int) -> str:
    """Refund an order."""
    return "Sent."

CLERK = gavel.Specialist(name="clerk", skills=["clerk"], instructions="Work.", tools=[refund])
'''
GOAL = one_task("Confidential task.", "clerk", goal="Confidential goal.")


@pytest.fixture
async def web(link, tmp_path, endpoint):
    endpoint.handler = lambda r: (
        f"Confidential: {r.tool_results[0]}" if r.tool_results else calls(("refund", ARGUMENTS))
    )
    users = USERS | {"bob": USERS["bob"] | {"groups": ["finance"]}}
    specialists = {"clerk": {"approvers": ["finance"], "approval_minutes": 60}}
    (plugin := tmp_path / "refunding.py").write_text(PLUGIN)
    config = {"users": users, "specialists": specialists, "plugins": [str(plugin)]}
    async with api(link, tmp_path, endpoint, **config) as web:
        yield web


async def test_an_approver_answers_and_sees_nothing_else_of_the_goal(web):
    goal = await finished(web.ann, GOAL | {"metadata": {"ticket": "12"}})
    path, (asked,) = f"/goals/{goal['id']}", goal["questions"]
    about = {"goal": goal["id"], "owner": "ann", "metadata": {"ticket": "12"}}
    assert (asked["tool"], asked["arguments"]) == ("refund", ARGUMENTS)
    assert (asked["approvers"], asked["expires_at"] - asked["asked_at"]) == (["finance"], 3600)
    assert (await web.bob.get("/questions")).json() == {"questions": [asked | about]}
    assert (await web.bob.get("/me")).json()["groups"] == ["finance"]
    for other in (web.ann, web.admin):
        assert (await other.get("/questions")).json() == {"questions": []}
        for verb in ("approve", "deny"):
            assert (await other.post(f"{path}/{verb}")).status_code == 403
    assert (await web.bob.post(f"{path}/deny", json={"reason": "x" * 1001})).status_code == 400

    answered = await web.bob.post(f"{path}/approve", json={"reason": f"Is {TOKENS['bob']} right?"})
    assert (answered.status_code, "Confidential" in answered.text) == (202, False)
    (effect,) = (await finished(web.ann, goal["id"]))["effects"]
    assert (effect["arguments"], effect["status"]) == (ARGUMENTS, "done")
    assert (effect["result"], effect["approved_by"]) == ("Sent.", "bob")
    assert (await web.bob.post(f"{path}/deny")).status_code == 409
    for part in ("", "/trace", "/files", "/events"):
        assert (await web.bob.get(path + part)).status_code == 404

    assert (await web.admin.delete(path)).status_code == 204
    assert (await web.bob.post(f"{path}/deny")).status_code == 404
    assert (await web.bob.get("/audit")).status_code == 403
    assert (await web.admin.get("/audit", params={"goal": "*"})).status_code == 400
    pages = [(await web.admin.get("/audit", params={"limit": 1})).json()]
    while after := pages[-1]["next"]:
        pages.append((await web.admin.get("/audit", params={"limit": 1, "after": after})).json())
    entries = [entry for page in pages for entry in page["entries"]]
    assert len(pages) > 2 and entries == (await web.admin.get("/audit")).json()["entries"]
    who = {entry["action"]: entry["user"] for entry in entries}
    assert (who["submitted"], who["approved"], who["deleted"]) == ("ann", "bob", "local")
    (bobs,) = (await web.admin.get("/audit", params={"user": "bob"})).json()["entries"]
    assert (bobs["arguments"], bobs["reason"]) == (ARGUMENTS, "Is [redacted] right?")
    assert "Confidential" not in json.dumps(entries)


async def test_the_commands_and_python_serve_each_role(web, tmp_path):
    async with newer_server(web.url) as newer:
        command = Gavel(tmp_path / "laptop", GAVEL_URL=newer.url)

        def run(user, *words):
            return asyncio.to_thread(command, *words, environ={"GAVEL_TOKEN": TOKENS[user]})

        file = command.write("goal.yaml", GOAL)
        paused = await run("ann", "run", file, "--metadata", "ticket=a=b", "--json")
        id = paused.json["id"]
        assert (paused.code, "waits for finance" in paused.err) == (3, True)
        own, listed = await asyncio.gather(run("ann", "approve", id), run("bob", "questions"))
        assert (own.code, "Only finance may answer" in own.err) == (2, True)
        assert f"Goal {id}, question a1 (of ann, ticket=a=b, expires" in listed.out

        denied = await run("bob", "deny", id, "--reason", "Wrong customer")
        assert (denied.code, denied.out.startswith("Denied a1")) == (0, True)
        assert "Wrong customer" in (await finished(web.ann, id))["answer"]
        newer.renames = {("action", "asked"): "wondered"}
        audit = await run("admin", "audit", id)
        assert ("wondered" in audit.out, 'reason="Wrong customer"' in audit.out) == (True, True)
        assert "\x1b" not in listed.out + denied.out + audit.out

    second = (await finished(web.ann, GOAL))["id"]
    async with gavel.connect(web.url, token=TOKENS["bob"]) as client:
        (asked,) = await client.questions()
        await client.goal(asked.goal).approve(asked.id, reason="Checked.")
        with pytest.raises(gavel.InputError, match="no question that waits"):
            await client.goal(second).approve()
        with pytest.raises(gavel.InputError, match="Only an admin"):
            await client.audit()
    assert (await finished(web.ann, second))["status"] == "done"


def test_arguments_too_deep_for_a_client_are_shown_as_text():
    deep = f'{{"a": {"[" * 195}{"]" * 195}}}'
    assert (arguments_of(deep), arguments_of('{"a": [1]}')) == ({"": deep}, {"a": [1]})
