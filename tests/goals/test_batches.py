"""`for_each`, on real NATS and real agents."""

import asyncio
import csv
import io
import re
from collections import Counter

import pytest

from gavel import Specialist, tool
from gavel.cluster.goals.track_records import replayed_track_record
from gavel.coordinator import batching
from gavel.protocols.commands import Answer, Cancel, Resume
from gavel.protocols.goal import Budget
from gavel.views.items import results_csv
from gavel.views.trace import Trace
from support.endpoint import calls, error
from support.solo import asks_for, worker

LABEL = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
MODELS = {
    "cheap": {"input_usd_per_mtok": 0.1, "output_usd_per_mtok": 0.4},
    "strong": {"input_usd_per_mtok": 3, "output_usd_per_mtok": 15},
}


def tickets(count):
    return [f"ticket {n}" for n in range(count)]


def number(request):
    return int(re.search(r"ticket (\d+)", request.text)[1])


async def echo(request):
    return {"n": number(request)}


async def table(gavel, id):
    state = await gavel.state(id)
    body = b"".join([piece async for piece in results_csv(gavel.link.files, state)])
    assert body.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"), newline="")))


@pytest.fixture
def few_in_hand(monkeypatch):
    monkeypatch.setattr(batching, "_WAITING_ROWS", 8)
    monkeypatch.setattr(batching, "_KEPT_ROWS", 2)
    monkeypatch.setattr("gavel.protocols.ports.PAGE_RECORDS", 10)
    monkeypatch.setattr("gavel.intake.rows._PAGE_CHARS", 200)


async def test_rows_keep_their_order_with_one_call_each_and_few_in_memory(stage, few_in_hand):
    async def slow_first(request):
        while number(request) == 0 and len(endpoint.requests) < 120:
            await asyncio.sleep(0.01)
        nodes = (node for name, node in gavel.nodes.items() if name.startswith("writer"))
        held.extend(node.boards.get(goal) for node in nodes for goal in node.boards.goals)
        return await echo(request)

    held = []
    cast = ("planner", "writer", "critic")
    async with stage(slow_first, *cast, specialists={"writer": {"slots": 4}}) as (gavel, endpoint):
        id = await gavel.submit(
            "Number it, as in tickets.csv.", for_each=tickets(120), output=LABEL
        )
        result, items, state = await gavel.result(id), await gavel.items(id), await gavel.state(id)
        trace = await Trace.read(gavel.goals, id, "5")
        trace.logs = await gavel.goals.step_logs(id, trace.award_ids)

    assert [(i.key, i.input, i.status, i.output) for i in items] == [
        (str(n + 1), f"ticket {n}", "done", {"n": n}) for n in range(120)
    ]
    assert sorted(map(number, endpoint.requests)) == list(range(120))
    assert all((request.schema, request.tools) == (LABEL, []) for request in endpoint.requests)
    assert (result.status, result.files, result.warnings) == ("done", ["results.csv"], [])
    assert (result.rows.done, result.rows.to_come.tokens) == (120, 0)
    assert len(state.tasks) < 25
    assert "ticket 4" in trace.view("5", prompts=True).model_dump_json()
    assert held and not any(board.replica.store.kernel.entries for board in held)


async def test_the_cheap_model_keeps_going_first_and_only_its_misfits_escalate(stage, link):
    async def model(request):
        if request.model == "cheap" and number(request) % 4 == 3:
            return "no idea"
        # Of the rows that start together, all that fail end before any that passes.
        while request.model == "cheap" and len(endpoint.requests) < 45:
            await asyncio.sleep(0.01)
        return await echo(request)

    async with stage(model, "writer", models=MODELS) as (gavel, endpoint):
        id = await gavel.submit("Number it.", for_each=tickets(200), output=LABEL)
        items = await gavel.items(id)
        record = await replayed_track_record(link.journal, "", gavel.goals.clock())

    assert [item.model for item in items] == ["cheap", "cheap", "cheap", "strong"] * 50
    assert Counter(request.model for request in endpoint.requests) == {"cheap": 200, "strong": 50}
    cheap = record.bidders["write"]["writer"]["cheap"]
    assert (cheap.attempts, cheap.passed, cheap.failed) == (200, 0, 50)
    assert 0.6 < cheap.first.rate(0.88, 2) < 0.75


async def test_a_model_that_fails_every_row_soon_gets_none(stage):
    async def model(request):
        return "no idea" if request.model == "cheap" else await echo(request)

    slots = {"writer": {"slots": 8}}
    async with stage(model, "writer", models=MODELS, specialists=slots) as (gavel, endpoint):
        id = await gavel.submit("Number it.", for_each=tickets(100), output=LABEL)
        assert {item.model for item in await gavel.items(id)} == {"strong"}

    assert sum(request.model == "cheap" for request in endpoint.requests) <= 16


async def test_a_bad_row_harms_no_other(stage, tmp_path):
    lines = ['{"t": "ticket 1"}', '{"t": "ticket 2', '{"t": "ticket 3"}', '{"t": "ticket 4"}']
    (tmp_path / "t.jsonl").write_text("\n".join(lines))

    def model(request):
        return "wrong" if number(request) == 3 else "I saved report.pdf, says [1]. Right."

    async with stage(model, "writer") as (gavel, endpoint):
        checks = [{"contains": "right"}]
        result = await gavel.run("Translate.", for_each=tmp_path / "t.jsonl", checks=checks)
        items = await gavel.items(result.id)

    assert [item.status for item in items] == ["done", "failed", "failed", "done"]
    assert [items[0].output, items[2].output] == ["I saved report.pdf, says [1]. Right.", None]
    assert "Line 2 is not JSON" in items[1].reason and "contains" in items[2].reason
    assert Counter(map(number, endpoint.requests)) == {1: 1, 3: 3, 4: 1}
    assert (result.status, result.reason[:19]) == ("partial", "2 of 4 rows failed.")


async def test_results_open_in_a_spreadsheet_with_text_as_text(stage):
    rows = [
        {"status": "open", "text": '=HYPERLINK("x")\nticket 1, «é»'},
        {"text": "ticket 2", "key": 7},
    ]
    fields = {"text": {"type": "string"}, "sum": {"type": "number"}, "tags": {"type": "array"}}
    reply = '{"text": "@SUM(A1)", "sum": -1.10, "tags": ["a", 2]}'
    async with stage(lambda request: reply, "writer") as (gavel, _):
        output = {"type": "object", "properties": fields}
        first, second = await table(gavel, await gavel.submit("Do.", for_each=rows, output=output))

    assert first == {
        "key": "1",
        "input.status": "open",
        "input.text": '\'=HYPERLINK("x")\nticket 1, «é»',
        "input.key": "",
        "text": "'@SUM(A1)",
        "sum": "-1.10",
        "tags": '["a", 2]',
        "status": "done",
        "error": "",
    }
    assert second["input.key"] == "7"


async def test_a_folder_is_a_task_a_file_and_each_sees_only_its_own(stage, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for n in (10, 2):
        (folder / f"mail {n}.txt").write_text(f"ticket {n}")
    (folder / "broken.pdf").write_bytes(b"%PDF-1.4 nothing more")
    (folder / "empty.txt").touch()
    (folder / ".env").write_text("A=1")
    (tmp_path / "rules.md").write_text("Refunds go to billing.")

    async with stage(echo, "writer") as (gavel, endpoint):
        fields = {"for_each": folder, "inputs": [tmp_path / "rules.md"], "output": LABEL}
        items = await gavel.items(await gavel.submit("Number it.", **fields))

    assert [(item.key, item.output) for item in items] == [
        ("broken.pdf", None),
        ("empty.txt", None),
        ("mail 2.txt", {"n": 2}),
        ("mail 10.txt", {"n": 10}),
    ]
    assert "cannot be read" in items[0].reason
    assert len(endpoint.requests) == 2
    for request in endpoint.requests:
        assert request.schema and "Refunds go" in request.text and request.text.count("ticket") == 1


async def test_each_rows_files_are_delivered_in_its_own_folder(stage):
    def model(request):
        written = calls(("write_file", {"path": "reply.txt", "content": f"No. {number(request)}"}))
        return "Written." if request.tool_results else written

    async with stage(model, "writer") as (gavel, _):
        result = await gavel.run("Reply.", for_each=tickets(2), checks=[{"file": "reply.txt"}])
        rows = await table(gavel, result.id)

    assert result.files == ["results.csv", "1/reply.txt", "2/reply.txt"]
    assert [row["files"] for row in rows] == result.files[1:]


async def test_a_critic_sees_each_row_when_it_is_asked_for(stage):
    def model(request):
        if asks_for(request, "approved"):
            return {
                "approved": "second" in request.text or number(request) == 0,
                "reasons": ["Curt."],
            }
        return "second" if "Curt." in request.text and "first" in request.text else "first"

    async with stage(model, "writer", "critic") as (gavel, _):
        items = await gavel.items(
            await gavel.submit("Do.", for_each=tickets(2), strategy="reviewed")
        )

    assert [item.output for item in items] == ["first", "second"]


async def test_a_batch_out_of_money_gives_what_it_has_and_says_what_the_rest_costs(
    stage, few_in_hand
):
    models = {"m": {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1, "max_output_tokens": 50}}
    async with stage(echo, "writer", models=models) as (gavel, endpoint):
        fields = {"for_each": tickets(60), "output": LABEL, "budget": {"usd": 0.008}}
        paused = await gavel.run("Number it.", **fields)
        so_far = Counter(row["status"] for row in await table(gavel, paused.id))
        billed = endpoint.tokens / 1e6
        await gavel.goals.command(paused.id, Resume(budget=Budget(usd=1)))
        done = await gavel.result(paused.id)

    assert paused.status == "paused" and 0 < billed <= 0.008
    assert so_far == {"done": paused.rows.done, "waiting": 60 - paused.rows.done}
    assert re.search(r"--budget-usd.*of 60 rows done, about \$0.0\d+ to come", paused.reason)
    assert paused.spent_usd + paused.rows.to_come.usd == pytest.approx(done.spent_usd, rel=0.02)
    assert sorted(map(number, endpoint.requests)) == list(range(60))


async def test_a_batch_whose_first_rows_all_fail_pauses_once(stage, few_in_hand, monkeypatch):
    monkeypatch.setattr(batching, "_HOPELESS_ROWS", 5)
    async with stage(lambda request: "no", "writer", specialists={"writer": {"slots": 2}}) as (
        gavel,
        _,
    ):
        paused = await gavel.run("Do.", for_each=tickets(30), output=LABEL, attempts=1)
        await gavel.goals.command(paused.id, Resume())
        ended = await gavel.result(paused.id)

    assert paused.status == "paused" and "rows has failed" in paused.reason
    assert (ended.status, ended.rows.failed) == ("failed", 30)


@pytest.mark.parametrize(("fault", "bad"), [("", (3, 59)), (error(500, "Oops"), (3,))])
async def test_a_row_that_the_endpoint_chokes_on_fails_alone(stage, monkeypatch, fault, bad):
    monkeypatch.setattr("gavel.coordinator.patience._FIRST_DELAY_SECONDS", 0.0)

    async def model(request):
        return fault if number(request) in bad else await echo(request)

    async with stage(model, "writer", specialists={"writer": {"slots": 3}}) as (gavel, _):
        result = await gavel.run("Do.", for_each=tickets(60), output=LABEL, attempts=1)
        items = await gavel.items(result.id)

    assert result.status == "partial"
    assert [int(item.key) - 1 for item in items if item.status == "failed"] == list(bad)


async def test_an_outage_fails_no_row(stage, monkeypatch):
    monkeypatch.setattr("gavel.coordinator.patience._FIRST_DELAY_SECONDS", 0.0)

    async def model(request):
        return error(500, "Down") if 20 < len(endpoint.requests) < 80 else await echo(request)

    async with stage(model, "writer", specialists={"writer": {"slots": 3}}) as (gavel, endpoint):
        result = await gavel.run("Do.", for_each=tickets(30), output=LABEL, attempts=1)

    assert result.status == "done"


async def test_a_row_that_waits_for_approval_holds_up_no_other(stage, few_in_hand):
    paid = []

    @tool(effect="once", approval=lambda n: n == 1)
    def pay(n: int) -> str:
        """Pay."""
        paid.append(n)
        return "paid"

    def model(request):
        return "Paid." if request.tool_results else calls(("pay", {"n": number(request)}))

    async with stage(model, worker(pay)) as (gavel, _):
        paused = await gavel.run("Pay it.", for_each=tickets(20), skill="work")
        assert (paused.rows.done, [q.task for q in paused.questions]) == (19, ["2"])
        await gavel.goals.command(paused.id, Answer(question=paused.questions[0].id, approved=True))
        done = await gavel.result(paused.id)

    assert (done.status, sorted(paid), len(done.effects)) == ("done", list(range(20)), 20)


async def test_a_routine_gets_its_row_and_may_delegate(stage, few_in_hand):
    async def triage(steps):
        ticket = re.search(r"ticket \d+", steps.task)[0]
        return {"n": int(await steps.delegate("work", f"Look up {ticket}"))}

    desk = Specialist(
        name="desk", skills=["triage"], instructions="", routine=triage, delegates=["work"]
    )
    async with stage(lambda request: str(number(request)), desk, worker()) as (gavel, _):
        id = await gavel.submit("Triage.", for_each=tickets(20), skill="triage", output=LABEL)
        items = await gavel.items(id)

    assert [item.output for item in items] == [{"n": n} for n in range(20)]


async def test_a_cancelled_batch_keeps_the_rows_that_were_done(stage):
    reached = asyncio.Event()
    loop = asyncio.get_running_loop()

    async def model(request):
        if number(request) == 2:
            loop.call_soon_threadsafe(reached.set)
            await asyncio.sleep(60)
        return await echo(request)

    async with stage(model, "writer", specialists={"writer": {"slots": 1}}) as (gavel, _):
        id = await gavel.submit("Number it.", for_each=tickets(4), output=LABEL)
        await reached.wait()
        await gavel.goals.command(id, Cancel())
        rows = await table(gavel, id)

    assert [(row["n"], row["status"]) for row in rows] == [
        ("0", "done"),
        ("1", "done"),
        ("", "skipped"),
        ("", "skipped"),
    ]
