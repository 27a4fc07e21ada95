"""Whole goals whose model writes badly."""

import json
from itertools import count

import pytest

from gavel import tool
from gavel.coordinator.deliverable import deliverable
from support.endpoint import Raw, Says, calls, in_turn
from support.solo import asks_for, solo, worker


@pytest.fixture
def ran():
    return []


@pytest.fixture
def clerk(ran):
    @tool
    def file_away(name: str, shelf: int = 0) -> str:
        """File a paper."""
        ran.append(name)
        return f"filed {name}"

    return worker(file_away)


def plan(*tasks):
    return {"tasks": [{"id": "a", "skill": "work", "do": "Do it.", **task} for task in tasks]}


async def test_wrapped_json(stage):
    do = "Show ```ls -l``` and `{braces}`."
    fenced = f"Here is the plan:\n```json\n{json.dumps(plan({'do': do}))}\n```\nGood luck!"
    async with stage(in_turn(fenced, "Shown."), "planner", worker()) as (gavel, endpoint):
        result = await gavel.run("Show", strategy="solo")

    assert (result.status, len(endpoint.requests)) == ("done", 2)
    assert do in endpoint.requests[1].text


async def test_leaked_reasoning(stage):
    thought = f"<think>musing {json.dumps(plan({'do': 'musing'}))}</think>\n"
    write = {"name": "write_file", "arguments": {"path": "a.md", "content": "Plain."}}
    replies = [json.dumps(plan({"skill": "write"})), json.dumps(write), "All set."]
    handler = in_turn(*(thought + reply for reply in replies))
    async with stage(handler, "planner", "writer") as (gavel, endpoint):
        id = await gavel.submit("Write a.md", strategy="solo", checks=[{"file": "a.md"}])
        result = await gavel.result(id)
        content = await gavel.link.files.get(id, deliverable(await gavel.state(id)).files["a.md"])

    assert (result.status, result.answer, content.strip()) == ("done", "All set.", b"Plain.")
    assert not any("musing" in request.text for request in endpoint.requests)


async def test_call_as_text(stage, clerk, ran):
    bare, tagged, quoted = (
        json.dumps({"name": "file_away", "arguments": {"name": name}}) for name in "abc"
    )
    prose = f"To file more, send {quoted} to me."
    async with stage(in_turn(bare, f"<tool_call>{tagged}</tool_call>", prose), clerk) as (gavel, _):
        result = await gavel.run("File", **solo())

    assert (ran, result.answer) == (["a", "b"], prose)


@pytest.mark.parametrize("id", ["", "same"])
async def test_loose_wire_types(stage, clerk, ran, id):
    functions = [{"name": "file_away", "arguments": {"name": name}} for name in "ab"]
    message = {"content": None, "tool_calls": [{"id": id, "function": f} for f in functions]}
    loose = Raw(200, {"choices": [{"message": message, "finish_reason": None}]})
    async with stage(in_turn(loose, "Filed."), clerk) as (gavel, endpoint):
        result = await gavel.run("File", **solo())

    assert (result.status, ran) == ("done", ["a", "b"])
    assert endpoint.requests[1].tool_results == ["filed a", "filed b"]


async def test_missing_fields(stage):
    models = {"m": {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1}}
    async with stage(in_turn(Says("Hi.", usage=None)), worker(), models=models) as (
        gavel,
        endpoint,
    ):
        result = await gavel.run("Greet", **solo())

    assert (result.status, result.estimated) == ("done", True)
    assert result.tokens > endpoint.requests[0].size // 4
    assert result.spent_usd > 0


async def test_cut_off_reply(stage, clerk, ran):
    cut = Says(calls=[("file_away", '{"name": "half')], cut_off=True)
    handler = in_turn(cut, calls(("file_away", {"name": "whole"})), "Filed.")
    async with stage(handler, clerk) as (gavel, endpoint):
        result = await gavel.run("File", **solo())

    assert (result.status, ran) == ("done", ["whole"])
    assert "cut off" in endpoint.requests[1].messages[-1]["content"]


@pytest.mark.parametrize(
    "cycle",
    [
        ['{"name": "a", "shelf": 1}', '{"shelf":1,"name":"a"}'],
        ['{"name": "a"}', '{"name": "b"}'],
    ],
    ids=["reordered", "alternating"],
)
async def test_loop(stage, clerk, cycle):
    turns = count()
    async with stage(lambda _: calls(("file_away", cycle[next(turns) % 2])), clerk) as staged:
        gavel, endpoint = staged
        result = await gavel.run("File", **solo(attempts=1))

    assert result.status == "failed"
    assert "loop" in result.reason
    assert "Warning" in endpoint.requests[-1].text
    assert len(endpoint.requests) <= 8


async def test_loop_is_not_running_the_tests_after_each_edit(stage):
    @tool(effect="idempotent")
    def edit(line: int) -> str:
        return "Edited."

    @tool(effect="read")
    def run_tests() -> str:
        return "1 failed"

    rounds = [calls(("edit", {"line": line}), ("run_tests", {})) for line in range(6)]
    async with stage(in_turn(*rounds, "Done."), worker(edit, run_tests)) as (gavel, endpoint):
        result = await gavel.run("Fix", **solo(attempts=1))

    assert result.status == "done"
    assert "Warning" not in endpoint.requests[-1].text


async def test_a_small_model_must_read_first_and_must_answer_once_it_repeats_itself(stage, ran):
    @tool(effect="read")
    def look() -> str:
        return "unpaid"

    @tool
    def pay() -> str:
        ran.append("paid")
        return "paid"

    def handler(request):
        """It answers from nothing if it may, and after looking pays for as long as it may."""
        choices = [choice["properties"] for choice in request.schema["anyOf"]]
        tools = [choice["tool"]["enum"][0] for choice in choices if "tool" in choice]
        if "Result of look" in request.text and "pay" in tools:
            return {"tool": "pay", "arguments": {}}
        if len(tools) < len(choices):
            return {"answer": "Paid." if "Result of pay" in request.text else "No idea."}
        return {"tool": tools[-1], "arguments": {}}

    models = {"m": {"tool_mode": "json", "guided": True}}
    async with stage(handler, worker(look, pay), models=models) as (gavel, _):
        result = await gavel.run("Pay", **solo(attempts=1))

    assert (result.answer, ran) == ("Paid.", ["paid"])


async def test_invented_tool(stage, clerk):
    turns = count()
    async with stage(lambda _: calls((f"no such {next(turns)}", {})), clerk) as (gavel, endpoint):
        result = await gavel.run("File", **solo(attempts=2))

    assert (result.status, len(endpoint.requests)) == ("failed", 6)
    assert "file_away" in endpoint.requests[1].tool_results[0]


@pytest.mark.parametrize(
    ("skill", "claim", "named"),
    [
        ("write", "I saved report.md with the findings.", "report.md"),
        ("research", "The page says that the fee is 40 EUR [1].", "[1]"),
    ],
)
async def test_invented_work(stage, skill, claim, named):
    def handler(request):
        return {"approved": True} if asks_for(request, "approved") else claim

    async with stage(handler, "writer", "researcher", "critic") as (gavel, _):
        result = await gavel.run("Report", **solo(skill, strategy="reviewed", attempts=2))

    assert (result.status, result.tasks[0].status) == ("partial", "failed")
    assert named in result.reason


async def test_bad_plan(stage):
    cycle = plan({"needs": ["b"]}, {"id": "b", "needs": ["a"]})
    handler = in_turn(plan(), plan({"skill": "juggle"}), cycle)
    async with stage(handler, "planner", worker()) as (gavel, endpoint):
        result = await gavel.run("Plan", strategy="solo")
        verdicts = await gavel.events(result.id, "judged")

    assert (result.status, result.tasks, len(endpoint.requests)) == ("failed", [], 3)
    assert "no tasks" in endpoint.requests[1].text
    assert "unknown skill 'juggle'" in endpoint.requests[2].text
    assert "No valid plan in 3 attempts" in result.reason
    assert "cycle" in verdicts[-1].reasons[0]


async def test_a_model_that_only_speaks_json_may_answer_without_reading(stage):
    @tool(effect="read")
    def look() -> str:
        return "unpaid"

    def handler(request):
        may_answer = any("answer" in choice["properties"] for choice in request.schema["anyOf"])
        return {"answer": "Free to answer." if may_answer else "Made to read."}

    async with stage(handler, worker(look), models={"m": {"tool_mode": "json"}}) as (gavel, _):
        result = await gavel.run("Greet", **solo(attempts=1))

    assert result.answer == "Free to answer."
