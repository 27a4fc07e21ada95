"""A help desk issues a refund through `gavel serve` on two Ray nodes, and everything is killed."""

import asyncio
import json

import httpx2
import psutil
import pytest

from gavel.cluster.nodes.processes import kill_tree
from support import served as serving
from support.endpoint import Endpoint, calls
from support.ray_cluster import HUB, in_own_network
from support.receiver import SECRET, Receiver
from support.waiting import blocking_until

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

TOKENS = {"DESK_TOKEN": "the-token-of-the-desk", "FIN_TOKEN": "the-token-of-finance"}
PLUGIN = '''
import httpx2

from gavel import Specialist, ToolContext, tool

@tool(effect="once", approval=lambda cents, **_: cents > 5000)
def refund(order: str, cents: int, context: ToolContext) -> str:
    """Refund an order."""
    note = f"{context.user} {context.metadata['ticket']} {order} {cents}"
    body = {"model": "bank", "messages": [{"role": "user", "content": note}]}
    httpx2.post("BANK/chat/completions", json=body, trust_env=False).raise_for_status()
    return "Refunded."

refunds = Specialist(name="refunds", skills=["refund"], instructions="Refund.", tools=[refund])
'''
TEAM = """
refunds = {users = ["support"], approvers = ["finance"]}
[users]
desk = {token_env = "DESK_TOKEN", groups = ["support"]}
fin = {token_env = "FIN_TOKEN", groups = ["finance"]}
[webhooks.helpdesk]
url = "HOOK"
secret_env = "HELPDESK_SECRET"
"""
GOAL = {
    "goal": "The zebra rug never came.",
    "strategy": "solo",
    "metadata": {"ticket": "T-7"},
    "tasks": [{"id": "pay", "skill": "refund", "do": "Refund order o-17."}],
}


def client(variable):
    headers = {"authorization": f"Bearer {TOKENS[variable]}"}
    url = f"http://{HUB}:8400/v1"
    return httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=300)


def kill_everything(gavel):
    """NATS, Ray's head and workers, and serve are all children of this test."""
    for name in ("one", "two", "head"):
        gavel.cluster.kill(name)
    for child in psutil.Process().children():
        kill_tree(child.pid)
        child.kill()
        child.wait(60)


@in_own_network
def test_a_refund_is_approved_by_another_and_outlives_every_process(monkeypatch):
    for name, value in (TOKENS | {"HELPDESK_SECRET": SECRET}).items():
        monkeypatch.setitem(serving.SECRETS, name, value)
    with (
        Endpoint(lambda request: "Paid.", host=HUB) as bank,
        Receiver(HUB) as helpdesk,
        serving.served(
            plugins={"refunds.py": PLUGIN.replace("BANK", bank.url)},
            more=TEAM.replace("HOOK", helpdesk.url),
        ) as gavel,
        client("DESK_TOKEN") as desk,
        client("FIN_TOKEN") as fin,
    ):

        async def model(request):
            if not request.tool_results:
                return calls(("refund", {"order": "o-17", "cents": 9000}))
            gavel.model.held.append(request)
            while not gavel.model.gate.is_set():
                await asyncio.sleep(0.05)
            return "The giraffe is refunded."

        gavel.endpoint.handler, helpdesk.status = model, 503
        assert fin.post("/goals", json=GOAL).status_code == 403
        id = desk.post("/goals", json=GOAL).raise_for_status().json()["id"]
        assert desk.get(f"/goals/{id}?wait=240").json()["status"] == "paused"
        assert desk.post(f"/goals/{id}/approve").status_code == 403
        (question,) = fin.get("/questions").json()["questions"]
        assert question["arguments"] == {"order": "o-17", "cents": 9000}
        assert not bank.requests
        answer = {"question": question["id"], "reason": "The carrier lost it."}
        assert fin.post(f"/goals/{question['goal']}/approve", json=answer).status_code == 202
        blocking_until(lambda: gavel.model.held and helpdesk.tries)

        kill_everything(gavel)
        assert not helpdesk.accepted
        helpdesk.status = 204
        gavel.model.gate.set()
        serving._start_nats(gavel.root)
        gavel.cluster.start_head()
        for name in ("one", "two"):
            gavel.cluster.start_worker(name)
        gavel.start()

        goal = desk.get(f"/goals/{id}?wait=240").json()
        assert (goal["status"], [each["approved_by"] for each in goal["effects"]]) == (
            "done",
            ["fin"],
        )
        assert [request.text for request in bank.requests] == ["desk T-7 o-17 9000"]
        blocking_until(lambda: len(helpdesk.accepted) == 3)
        (asked,), (ended,) = helpdesk.of_type("question.asked"), helpdesk.of_type("goal.ended")
        assert (asked["question"]["tool"], ended["id"], ended["status"]) == ("refund", id, "done")

        assert desk.delete(f"/goals/{id}").status_code == 204
        entries = gavel.http.get("/v1/audit").json()["entries"]
        told = {entry["action"]: entry["user"] for entry in entries if entry["goal"] == id}
        assert told.items() >= {"submitted": "desk", "approved": "fin", "effect": "desk"}.items()
        assert not any(word in json.dumps(entries) for word in ("zebra", "giraffe"))
