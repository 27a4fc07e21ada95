"""Who may use a specialist, who answers its questions, and what is left of it all afterwards."""

import asyncio
import json
import time
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import httpx2
import pytest

from gavel import Specialist, ToolContext, tool
from gavel.cluster.goals import audit, webhooks
from gavel.cluster.goals.questions import Questions
from gavel.coordinator.team import Team
from gavel.protocols import subjects
from gavel.protocols.commands import Cancel
from gavel.protocols.config import Config
from gavel.protocols.errors import InputError
from gavel.protocols.project import SERVER
from gavel.testing import Call, run_attempt
from gavel.views.result import result_of
from gavel.web.context import Site
from support.api import finished, serving
from support.endpoint import calls
from support.market import market
from support.office import OTHERS_OFF, Office, replace, submit
from support.receiver import SECRET, Receiver
from support.waiting import until

GROUPS = {"desk": ["support"], "fin": ["finance"], "both": ["support", "finance"], "intern": []}
ENVIRON = {f"{name}_token": f"{name}-0123456789abcdef" for name in (*GROUPS, "boss")}
USERS = {name: {"token_env": f"{name}_token", "groups": each} for name, each in GROUPS.items()}
USERS["boss"] = {"token_env": "boss_token", "admin": True}
RULES = {"users": ["support"], "approvers": ["finance"]}
PRICED = {"tool_mode": "native", "input_usd_per_mtok": 1, "output_usd_per_mtok": 1}


def refund_goal(cents=9000, skill="refund", **fields):
    tasks = [{"id": "a", "skill": skill, "do": f"Refund {cents} cents."}]
    goal = {"goal": "A zebra complains.", "strategy": "solo", "tasks": tasks}
    return goal | {"metadata": {"ticket": "T-7"}, **fields}


def clerk(request):
    if request.tool_results:
        return f"Giraffe: {request.tool_results[-1]}"
    if "delegate" in request.tools:
        return calls(("delegate", {"skill": "refund", "do": "Refund 1 cents."}))
    cents = int(request.text.rpartition("Refund ")[2].split()[0])
    return calls(("refund", {"order": "o1", "cents": cents}))


def write_users(path, users):
    """In a file that is otherwise broken, so that no reload can be what follows it."""
    path.write_text("".join(_section(name, user) for name, user in users.items()) + "[broken\n")


def _section(name, user):
    return f"[users.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in user.items())


@pytest.fixture
def company(link, tmp_path, endpoint):
    @asynccontextmanager
    async def start(rules=RULES, users=USERS, others=(), **config):
        paid = []

        @tool(approval=lambda cents, **_: cents > 5000)
        async def refund(order: str, cents: int, context: ToolContext) -> str:
            """Refund an order."""
            paid.append((cents, context.user, context.goal, context.task, context.metadata))
            return "R-1"

        specialists = (
            Specialist(name="refunds", skills=["refund"], instructions="Pay.", tools=[refund]),
            Specialist(
                name="triage", skills=["triage"], instructions="Sort.", delegates=["refund"]
            ),
        )
        endpoint.handler, file = clerk, tmp_path / "users.toml"
        write_users(file, users)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            gavel = await enter(
                market(
                    *(link, tmp_path, endpoint, *specialists),
                    models={"fake": PRICED},
                    environ=ENVIRON | {"DESK_SECRET": SECRET},
                    users=users,
                    specialists=OTHERS_OFF | dict(others) | {"refunds": rules},
                    memory={"embeddings": "none"},
                    **config,
                )
            )
            with pytest.MonkeyPatch.context() as patch:
                catalog = SimpleNamespace(
                    specialists=gavel.specialists, dormant_skills=(), secrets=(), variables={}
                )
                patch.setattr("gavel.web.server.load_catalog", lambda *given: catalog)
                url = await enter(
                    serving(
                        link, gavel.config, gavel.environ, host="127.0.0.1", port=0, site=Site(file)
                    )
                )
            clients = {
                name: await enter(
                    httpx2.AsyncClient(
                        base_url=f"{url}/v1",
                        headers={"authorization": f"Bearer {ENVIRON[f'{name}_token']}"},
                        timeout=60,
                        trust_env=False,
                        verify=False,
                    )
                )
                for name in users
            }
            yield SimpleNamespace(market=gavel, paid=paid, file=file, **clients)

    return start


async def waiting(client):
    return (await client.get("/questions")).json()["questions"]


async def trail(firm, **query):
    return (await firm.boss.get("/audit", params=query)).json()["entries"]


async def test_only_an_approver_answers_and_the_trail_outlives_the_goal(company):
    async with company() as firm:
        goal = await finished(firm.both, refund_goal())
        id, (question,) = goal["id"], goal["questions"]
        path = f"/goals/{id}"
        assert goal["reason"].startswith("Waiting for finance to approve")
        assert (question["tool"], question["arguments"]) == (
            "refund",
            {"cents": 9000, "order": "o1"},
        )
        for user, status in ((firm.both, 403), (firm.boss, 403), (firm.desk, 404)):
            assert await waiting(user) == []
            assert (await user.post(f"{path}/approve")).status_code == status
            assert (await user.post(f"{path}/deny")).status_code == status
        (listed,) = await waiting(firm.fin)
        assert (listed["goal"], listed["owner"], listed["id"]) == (id, "both", question["id"])
        assert not firm.paid

        yes = await firm.fin.post(f"{path}/approve", json={"reason": "The parcel was lost."})
        assert yes.status_code == 202
        assert await waiting(firm.fin) == []
        assert "zebra" not in yes.text + json.dumps(listed)
        (effect,) = (await finished(firm.both, id))["effects"]
        assert firm.paid == [(9000, "both", id, "a", {"ticket": "T-7"})]
        assert (effect["status"], effect["result"], effect["approved_by"]) == ("done", "R-1", "fin")
        assert (await firm.fin.get(path)).status_code == 404
        assert not await firm.market.link.journal.last(subjects.asking(id))

        assert (await firm.both.delete(path)).status_code == 204
        assert (await firm.fin.get("/audit")).status_code == 403
        entries = await trail(firm)

    assert [(entry["action"], entry["user"]) for entry in entries] == [
        *(("submitted", "both"), ("asked", "both"), ("paused", "both"), ("approved", "fin")),
        *(("effect", "both"), ("ended", "both"), ("deleted", "both")),
    ]
    assert entries[3]["reason"] == "The parcel was lost."
    assert entries[3]["arguments"] == entries[4]["arguments"] == question["arguments"]
    assert not any(word in json.dumps(entries) for word in ("zebra", "Giraffe", "cents."))


async def test_a_small_refund_asks_nobody_and_a_denial_tells_the_model_why(company):
    async with company() as firm:
        small = await finished(firm.desk, refund_goal(300))
        id = (await finished(firm.desk, refund_goal()))["id"]
        await firm.fin.post(f"/goals/{id}/deny", json={"reason": "Wrong customer."})
        denied = await finished(firm.desk, id)

    assert [(e["tool"], e["approved_by"]) for e in small["effects"]] == [("refund", None)]
    assert (denied["effects"], len(firm.paid)) == ([], 1)
    assert "Wrong customer." in denied["answer"]


async def test_no_plan_or_delegation_reaches_a_specialist_that_the_owner_may_not_use(
    company, endpoint
):
    async with company(others={"planner": {}}) as firm:
        for user in (firm.intern, firm.boss):
            refused = await user.post("/goals", json=refund_goal(1))
            assert refused.status_code == 403
            assert "[specialists.refunds]" in refused.text
        delegated = await finished(firm.intern, refund_goal(skill="triage"))
        assert "may not use the skill 'refund'" in delegated["answer"]

        endpoint.handler = lambda request: {"tasks": refund_goal(1)["tasks"]}
        planned = await finished(firm.intern, {"goal": "Pay me.", "strategy": "solo"})
        assert (planned["status"], firm.paid) == ("failed", [])
        assert "Pay." not in endpoint.requests[-1].text


async def test_a_change_to_users_holds_at_once_while_the_config_is_broken(company):
    async with company() as firm:
        id = (await finished(firm.desk, refund_goal()))["id"]
        moved = {"desk": [], "intern": ["support", "finance"], "fin": []}
        write_users(firm.file, USERS | {n: USERS[n] | {"groups": g} for n, g in moved.items()})

        assert (await firm.desk.post("/goals", json=refund_goal(1))).status_code == 403
        assert (await firm.fin.post(f"/goals/{id}/approve")).status_code == 404
        assert (await firm.intern.post(f"/goals/{id}/approve")).status_code == 202
        assert "desk may not give work" in (await finished(firm.desk, id))["reason"]
        assert (await finished(firm.intern, refund_goal(2)))["status"] == "done"
        assert [cents for cents, *_ in firm.paid] == [2]


async def test_a_name_that_is_nobodys_lets_nobody_in_and_is_named(company):
    async with company({"users": ["suport"]}) as firm:
        refused = await firm.desk.post("/goals", json=refund_goal(1))
        assert "specialists.refunds.users: there is no user or group 'suport'" in refused.text
        assert (await finished(firm.desk, refund_goal(skill="triage")))["status"] == "done"


async def test_daily_caps_differ_by_user(company):
    users = USERS | {"both": USERS["both"] | {"day_usd": 5}}
    async with company(users=users, limits={"user_day_usd": 0}) as firm:
        assert "user_day_usd in [limits]" in (await finished(firm.desk, refund_goal(1)))["reason"]
        assert (await finished(firm.both, refund_goal(1)))["status"] == "done"
        write_users(firm.file, users | {"both": USERS["both"] | {"day_usd": 0}})
        assert "[users.both]" in (await finished(firm.both, refund_goal(1)))["reason"]


async def test_a_question_expires_into_a_denial_under_another_coordinator(company):
    async with company(RULES | {"approval_minutes": 0.01}) as firm:
        goal = await finished(firm.desk, refund_goal())
        id, gavel = goal["id"], firm.market
        await gavel.stop(next(name for name in gavel.nodes if name.startswith("coordinator")))
        await asyncio.sleep(goal["questions"][0]["expires_at"] - time.time())
        assert await waiting(firm.fin) == []
        assert (await firm.fin.post(f"/goals/{id}/approve")).status_code == 409
        await gavel.start()
        async with asyncio.timeout(60):
            while (goal := await finished(firm.desk, id))["status"] == "paused":
                await asyncio.sleep(0.05)
        expired = [entry["user"] for entry in await trail(firm) if entry["action"] == "expired"]

    assert "Nobody answered in time." in goal["answer"]
    assert (expired, firm.paid) == ([None], [])


async def test_webhooks_are_signed_retried_and_outlive_their_coordinator(company, monkeypatch):
    monkeypatch.setenv("DESK_SECRET", SECRET)
    with Receiver() as desk:
        hook = {"desk": {"url": desk.url, "secret_env": "DESK_SECRET"}}
        desk.status = lambda message: 307 if message["type"] == "question.asked" else 204
        async with company(webhooks=hook) as firm:
            id = (await finished(firm.desk, refund_goal()))["id"]
            await until(lambda: desk.of_type("goal.paused") and len(desk.tries) > 1)
            await replace(firm.market, "coordinator")
            desk.status = 200
            await firm.fin.post(f"/goals/{id}/approve")
            await until(lambda: len(desk.accepted) == 3)
            async with asyncio.timeout(60):
                while await firm.market.link.journal.read(subjects.undelivered("", subjects.ANY)):
                    await asyncio.sleep(0.02)

    assert {(id, path) for id, path, _ in desk.tries} == {(id, "/hook") for id in desk.accepted}
    ((asked,), (ended,)) = desk.of_type("question.asked"), desk.of_type("goal.ended")
    assert asked["question"]["arguments"] == {"cents": 9000, "order": "o1"}
    assert (ended["id"], ended["status"], ended["metadata"]) == (id, "done", {"ticket": "T-7"})


@pytest.mark.parametrize("secret", ["", "whsec_", "whsec_c2hvcnQ=", "a pass phrase, not base64!!"])
def test_a_webhook_needs_a_real_secret(secret):
    config = Config.model_validate({"webhooks": {"desk": {"url": "http://a/", "secret_env": "S"}}})
    with pytest.raises(InputError, match=r"webhooks\.desk: set S"):
        webhooks.signers(config.webhooks, {"S": secret})


async def test_a_goal_that_is_deleted_in_the_middle_of_a_call_leaves_it_in_the_trail(
    link, tmp_path, endpoint
):
    async def actions():
        found = [entry async for _, entries in audit.records(link.journal) for entry in entries]
        return [(entry.action, entry.tool, entry.status) for entry in found]

    office = Office(endpoint, "look", "store", "send Ann")
    office.hold("send Ann")
    async with office.market(link, tmp_path) as gavel:
        id = await submit(gavel)
        await office.reached("send Ann")
    await gavel.goals.delete(id, agents_alive=False)

    effects = [("effect", "store", "done"), ("effect", "send", "unknown")]
    assert await actions() == [("submitted", None, None), *effects, ("deleted", None, None)]

    for days_later, is_kept in ((1, True), (3, False)):
        now = time.time() + days_later * 86_400
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(audit.keep_for(2, link.journal, SERVER, lambda n=now: n), 0.5)
        assert bool(await actions()) == is_kept


async def later(cents):
    return cents > 10


@pytest.mark.parametrize(
    ("approval", "runs"),
    [
        (lambda cents, **_: cents > 10, True),
        (lambda cents: cents > 1, False),
        (lambda note, context: note != "none" or not context.task, True),
        (lambda tags: tags.clear(), True),
        (lambda cents: 1 / 0, False),
        (later, True),
    ],
)
def test_approval_is_a_function_of_the_validated_arguments(approval, runs):
    @tool(approval=approval)
    def pay(cents: int, tags: list[str], context: ToolContext, note: str = "none") -> str:
        """Pay."""
        paid.append((cents, tags))
        return "Paid."

    paid, payer = [], Specialist(name="payer", skills=["pay"], instructions="Pay.", tools=[pay])
    replies = [Call("pay", cents="5", tags=["a"]), "Done."]
    run_attempt(payer, "Pay.", replies=replies, approve=False)

    assert paid == [(5, ["a"])] * runs


@pytest.mark.parametrize("amount", ["NaN", "nan", "-inf"])
def test_an_amount_that_is_no_number_passes_under_no_threshold(amount):
    @tool(approval=lambda amount: amount > 50)
    def pay(amount: float) -> None:
        """Pay."""
        paid.append(amount)

    paid, payer = [], Specialist(name="payer", skills=["pay"], instructions="Pay.", tools=[pay])
    replies = [Call("pay", amount=amount), Call("pay", amount=1), "Done."]
    run_attempt(payer, "Pay.", replies=replies, approve=False)

    assert paid == [1]


async def test_an_interrupted_idempotent_call_is_an_effect(link, tmp_path, endpoint):
    office = Office(endpoint, "store")
    office.hold("store")
    async with office.market(link, tmp_path) as gavel:
        id = await submit(gavel)
        await office.reached("store")
        await gavel.goals.command(id, Cancel(user="boss"))
        state = await gavel.state(id)

    assert [(each.tool, each.status) for each in result_of(state).effects] == [("store", "unknown")]
    assert (state.trail.entries[-1].action, state.trail.entries[-1].user) == ("ended", "boss")


async def test_approvers_follow_the_file_before_any_reload(company):
    async with company({}) as firm:
        id = (await finished(firm.desk, refund_goal()))["id"]
        firm.file.write_text('[specialists.refunds]\napprovers = ["fin"]\n' + firm.file.read_text())

        assert (await firm.desk.post(f"/goals/{id}/approve")).status_code == 403
        assert [question["approvers"] for question in await waiting(firm.fin)] == [["fin"]]


async def test_a_resume_denies_what_has_expired(company, monkeypatch):
    """On one machine the agents may be gone again before they look at the clock."""
    monkeypatch.setattr(Questions, "expire", lambda self: asyncio.sleep(0))
    async with company(RULES | {"approval_minutes": 1e-6}) as firm:
        id = (await finished(firm.desk, refund_goal()))["id"]
        await firm.boss.post(f"/goals/{id}/resume")
        assert "Nobody answered" in (await finished(firm.desk, id))["answer"]
        told = [(entry["action"], entry["user"]) for entry in await trail(firm)]

    assert told[3:5] == [("resumed", "boss"), ("expired", None)]


def test_a_user_who_is_locked_out_keeps_their_cap():
    config = Config.model_validate({"users": {"desk": USERS["desk"] | {"day_usd": 1}}})
    assert Team(config, {}).limits_of("desk").user_day_usd == 1


async def test_a_webhook_with_no_secret_stops_no_goal_and_loses_no_message(company):
    hook = {"desk": {"url": "http://127.0.0.1:9/", "secret_env": "DESK_SECRET"}}
    async with company(webhooks=hook) as firm:
        assert (await finished(firm.desk, refund_goal(1)))["status"] == "done"
        assert await firm.market.link.journal.read(subjects.undelivered("", subjects.ANY))


def test_an_approval_function_that_names_no_argument_of_its_tool_is_refused():
    with pytest.raises(InputError, match=r"tool pay: approval .* \(cents\): .*'amount'"):

        @tool(approval=lambda amount, **_: amount > 5)
        def pay(cents: int) -> None: ...
