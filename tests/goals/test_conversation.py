"""Questions, messages, giving up, and the thread behind a revision."""

import re

import pytest

from gavel import InputError, StepError, tool
from gavel.cluster.goals.answers import answer, tell
from gavel.cluster.nodes.agent_node import AgentNode
from gavel.protocols import messages as msg
from gavel.protocols.commands import Answer, Pause, Resume, Tell
from gavel.protocols.goal import Budget
from gavel.views.goals import goal_of
from support.endpoint import calls, in_turn
from support.solo import asks_for, solo, worker
from support.waiting import until

YEAR = calls(("ask_user", {"question": "Which year?", "choices": ["2024", "2025"]}))
GIVE_UP = calls(("give_up", {"reason": "There is no ledger."}))


@tool(effect="read")
def look() -> str:
    return "Seen."


def task(id, do="Do it.", **fields):
    return {"id": id, "skill": "work", "do": do, **fields}


async def reply(gavel, id, text, **how):
    (question,) = (await gavel.result(id)).questions
    await answer(gavel.goals, id, [question.id], **({"approved": True, "text": text} | how))


async def relayed(gavel, id, text):
    await tell(gavel.goals, id, text)
    agents = [node for node in gavel.nodes.values() if isinstance(node, AgentNode)]
    lines = [line for node in agents for _, line in node._held.values()]
    await until(lambda: any(said.text == text for line in lines for said in line.said))


class Held:
    """Keeps back the first reply to a request that fits."""

    def __init__(self, handler, fits=lambda request: True):
        self.handler, self.fits, self.is_reached, self.is_open = handler, fits, False, False

    async def reply(self, request):
        if not self.is_reached and self.fits(request):
            self.is_reached = True
            await until(lambda: self.is_open)
        return self.handler(request)

    async def tell(self, gavel, id, text):
        await until(lambda: self.is_reached)
        await relayed(gavel, id, text)
        self.is_open = True


async def test_a_question_holds_nothing_and_its_answer_reaches_later_tasks(stage):
    def handler(request):
        return YEAR if "Sum up." in request.text and not request.tool_results else "Done."

    tasks = [task("a", "Sum up."), task("b"), task("c", needs=["a"])]
    sections = {"worker": {"slots": 1, "approvers": ["finance"], "approval_minutes": 0.0001}}
    async with stage(handler, worker(), specialists=sections) as (gavel, endpoint):
        id = await gavel.submit("Report", strategy="solo", ask=True, tasks=tasks)
        state, result = await gavel.state(id), await gavel.result(id)
        assert (state.status, state.escrow, state.tasks["b"].status) == ("paused", (0, 0), "done")
        (asked,) = result.questions
        assert (asked.kind, asked.text, asked.choices) == ("ask", "Which year?", ["2024", "2025"])
        assert (asked.approvers, asked.expires_at) == ([], None)
        with pytest.raises(InputError, match="asks for words"):
            await answer(gavel.goals, id, [asked.id], approved=True)
        await reply(gavel, id, "The one before last")
        result = await gavel.result(id)
        with pytest.raises(InputError, match="already answered"):
            await answer(gavel.goals, id, [asked.id], approved=True, text="2025")
        with pytest.raises(InputError, match="has ended as done"):
            await tell(gavel.goals, id, "More.")
        verdicts = await gavel.events(id, "judged")

    asking, resumed, later = endpoint.requests[0], *endpoint.requests[2:]
    assert resumed.messages[:2] == asking.messages
    assert resumed.text.count("The one before last") == 1
    assert re.search(
        r"Which year\?.*2024 \| 2025\)\s+The user answered: The one before last", later.text
    )
    assert (result.status, result.tasks[0].attempts) == ("done", 1)
    assert [verdict.success for verdict in verdicts] == [None] * 3
    assert [(said.task, said.text) for said in result.conversation] == [
        ("a", "The one before last")
    ]


async def test_with_ask_off_the_model_is_to_state_its_assumption(stage):
    async with stage(in_turn(YEAR, "I assumed 2025."), worker()) as (gavel, endpoint):
        result = await gavel.run("Report", **solo())

    first, second = endpoint.requests
    assert "ask_user" not in first.tools and "assumption" in first.text
    assert "no tool 'ask_user'" in second.text and result.status == "done"


async def test_the_planner_asks_and_draws_again_for_a_denial_with_a_reason(stage):
    def handler(request):
        if "Skills:" not in request.text:
            return "Done."
        if "The user answered" not in request.text:
            return YEAR
        return {"tasks": [task("a", f"Plan {request.text.count('has not started')}.")]}

    async with stage(handler, "planner", worker()) as (gavel, endpoint):
        id = await gavel.submit("Report", strategy="solo", ask=True, approve_plan=True)
        await reply(gavel, id, "2025")
        for number in range(3):
            await reply(gavel, id, "", approved=False, reason=f"Too long, number {number}")
            await gavel.result(id)
            assert f"Too long, number {number}" in endpoint.requests[-1].text
        await reply(gavel, id, "")
        result = await gavel.result(id)

    assert [task.status for task in result.tasks] == ["skipped"] * 3 + ["done"]
    assert all(said in endpoint.requests[-1].text for said in ("answered: 2025", "number 0"))


async def test_a_denied_plan_never_runs_though_no_other_can_be_drawn(stage):
    async with stage(in_turn({"tasks": [task("a")]}, {"tasks": []}), "planner", worker()) as staged:
        gavel, _ = staged
        id = await gavel.submit("Tidy", strategy="solo", approve_plan=True)
        await reply(gavel, id, "", approved=False, reason="Not that")
        result = await gavel.result(id)

    assert (result.status, [task.attempts for task in result.tasks]) == ("failed", [0])


async def test_what_a_model_wrote_before_the_answer_is_not_done(stage):
    @tool(effect="once")
    def send(to: str) -> str:
        return "Sent."

    asking = ("ask_user", {"question": "To Bob?", "choices": None})
    both = calls(asking, ("send", {"to": "Bob"}), *GIVE_UP.calls)
    async with stage(in_turn(both, "Not sent."), worker(send)) as (gavel, endpoint):
        id = await gavel.submit("Write", **solo(ask=True))
        await reply(gavel, id, "No!")
        result = await gavel.result(id)

    assert (result.status, result.effects) == ("done", [])
    assert [text[:7] for text in endpoint.requests[-1].tool_results[1:]] == ["Not run"] * 2


async def test_a_routine_asks_once_for_all_of_its_attempts(stage):
    async def routine(steps):
        first, second = [await steps.ask_user("Next?", ["stop"]) for _ in range(2)]
        with pytest.raises(StepError, match="Not yours"):
            await steps.ask_user("Salary?")
        return f"{first} {second} {len(steps.feedback)}"

    async with stage(in_turn("unused"), worker(routine=routine)) as (gavel, _):
        id = await gavel.submit("Go", **solo(ask=True, checks=[{"contains": "1"}]))
        await reply(gavel, id, "left")
        await reply(gavel, id, "right")
        await reply(gavel, id, "", approved=False, reason="Not yours")
        result = await gavel.result(id)

    assert (result.status, result.answer, result.tasks[0].attempts) == ("done", "left right 1", 2)


async def test_a_routine_that_may_not_ask_has_its_default_named(stage):
    async def routine(steps):
        return await steps.ask_user("Which year?", default="2025")

    async with stage(in_turn("unused"), worker(routine=routine)) as (gavel, _):
        result = await gavel.run("Go", **solo())

    assert (result.status, result.answer) == ("done", "2025")
    assert "'2025' was assumed" in result.warnings[0]


async def test_one_answer_does_for_a_swarm(stage):
    asked = []

    def handler(request):
        if "The user answered" in request.text:
            return "Done."
        asked.append(request)
        return calls(("ask_user", {"question": "Which year?" + "?" * len(asked)}))

    async with stage(handler, worker()) as (gavel, _):
        id = await gavel.submit("Go", **solo(ask=True) | {"strategy": "swarm"})
        first, *others = (await gavel.result(id)).questions
        await answer(gavel.goals, id, [first.id], approved=True, text="2025")
        assert (len(others), (await gavel.result(id)).status) == (2, "done")


async def test_a_rows_answer_is_for_that_row_alone(stage):
    def handler(request):
        return request.tool_results[0] if request.tool_results else YEAR

    async with stage(handler, worker()) as (gavel, endpoint):
        id = await gavel.submit("Date it", for_each=["a", "b"], skill="work", ask=True)
        for question in sorted((await gavel.result(id)).questions, key=lambda each: each.task):
            await answer(gavel.goals, id, [question.id], approved=True, text=f"<{question.task}>")
            await gavel.result(id)
        items = await gavel.items(id)

    assert [item.output[-3:] for item in items] == ["<1>", "<2>"]
    assert "<1>" not in endpoint.requests[-1].text


async def test_an_answer_undoes_a_pause_that_is_still_under_way(stage):
    def handler(request):
        return YEAR if "Sum up." in request.text and not request.tool_results else "Done."

    held = Held(handler, lambda request: "Sum up." not in request.text)
    async with stage(held.reply, worker()) as (gavel, _):
        tasks = [task("a", "Sum up."), task("b")]
        id = await gavel.submit("Report", strategy="solo", ask=True, tasks=tasks)

        async def questions():
            return held.is_reached and list((await gavel.goals.load(id)).state.questions)

        (question,) = await until(questions)
        await gavel.stop(next(name for name in gavel.nodes if "coordinator" in name))
        for command in (Pause(), Answer(question=question, approved=True, text="2025")):
            await gavel.goals.command(id, command)
        await gavel.start()
        held.is_open = True
        assert (await gavel.result(id)).status == "done"


@pytest.mark.parametrize("is_lost", [False, True])
async def test_a_message_reaches_the_next_step_and_later_tasks(stage, monkeypatch, is_lost):
    receive, lost = AgentNode._receive, []

    def lossy(node, message):
        if isinstance(message, msg.Relay) and is_lost and not lost:
            return lost.append(message)
        return receive(node, message)

    monkeypatch.setattr(AgentNode, "_receive", lossy)
    held = Held(lambda request: "Done." if request.tool_results else calls(("look", {})))
    async with stage(held.reply, worker(look)) as (gavel, endpoint):
        id = await gavel.submit("Go", strategy="solo", tasks=[task("a"), task("b", needs=["a"])])
        await held.tell(gavel, id, "Leave out the appendix")
        result = await gavel.result(id)

    before, after, *later = endpoint.requests
    assert after.messages[:2] == before.messages and after.messages[-1]["role"] == "user"
    assert [r.text.count("Leave out the appendix") for r in (after, *later)] == [1, 1, 1]
    assert (result.status, result.warnings, len(lost)) == ("done", [], is_lost)


def heeding(request):
    if asks_for(request, "approved"):
        return {"approved": True}
    return "Short." if "Be brief" in request.text else "Long."


async def test_a_message_during_the_last_call_is_heeded(stage):
    held = Held(heeding)
    async with stage(held.reply, worker()) as (gavel, endpoint):
        id = await gavel.submit("Go", **solo())
        await held.tell(gavel, id, "Be brief")
        result = await gavel.result(id)

    assert (result.answer, result.warnings, len(endpoint.requests)) == ("Short.", [], 2)


async def test_a_message_during_the_review_costs_no_attempt(stage):
    held = Held(heeding, lambda request: asks_for(request, "approved"))
    async with stage(held.reply, worker(), "critic") as (gavel, endpoint):
        id = await gavel.submit("Go", **solo(attempts=1) | {"strategy": "reviewed"})
        await held.tell(gavel, id, "Be brief")
        result = await gavel.result(id)

    assert (result.status, result.answer, result.tasks[0].attempts) == ("done", "Short.", 1)
    assert "Be brief" in endpoint.requests[-1].text and not result.warnings


async def test_the_judge_is_not_given_the_users_wishes(stage, tmp_path):
    def handler(request):
        if asks_for(request, "rulings"):
            return {"rulings": [{"claim": 1, "verdict": "no_fact"}]}
        return {"approved": True} if request.schema else "The firm is doing very well indeed [1]."

    (tmp_path / "firm.md").write_text("Orders have doubled since spring.")
    held, goal = Held(handler), solo("write", inputs=[str(tmp_path / "firm.md")])
    async with stage(held.reply, "writer", "critic") as (gavel, endpoint):
        id = await gavel.submit("How is the firm?", **goal | {"strategy": "reviewed"})
        await held.tell(gavel, id, "Be kind")
        await gavel.result(id)

    *_, critic, judge = endpoint.requests
    assert critic.text.index("Be kind") < critic.text.index("The work:")
    assert asks_for(judge, "rulings") and "Heed it" not in judge.text


async def test_a_message_that_no_model_got_is_named(stage):
    async with stage(in_turn("Long."), worker()) as (gavel, _):
        id = (await gavel.run("Go", **solo())).id
        await gavel.goals.command(id, Tell(text="Be brief"))
        await until(lambda: gavel.events(id, "told"))
        result = await gavel.result(id)

    assert result.warnings == ["This message came too late for the deliverable: Be brief"]


async def test_a_message_outlives_a_summary_and_may_be_cited_for_figures(stage):
    @tool(effect="read")
    def page(number: int) -> str:
        return f"Page {number}. " + "words " * 60

    def handler(request):
        if "Summarise these steps" in request.text:
            return "I read pages."
        if "summarised" in request.text:
            return "The limit is 4,750 euros."
        return calls(("page", {"number": len(request.tool_results)}))

    held = Held(handler)
    models = {"fake": {"context_tokens": 2048, "max_output_tokens": 200}}
    async with stage(held.reply, worker(page, cites=True), models=models) as (gavel, endpoint):
        id = await gavel.submit("Go", **solo())
        await held.tell(gavel, id, "The limit is 4,750 euros")
        result = await gavel.result(id)

    assert "4,750" in endpoint.requests[-1].text
    assert result.status == "done" and not [w for w in result.warnings if "4,750" in w]


async def test_giving_up_is_never_done_and_a_revision_goes_on_from_it(stage, tmp_path):
    def handler(request):
        if "Skills:" in request.text:
            return {"tasks": [task("a"), task("b", needs=["a"])]}
        return "Done." if "Files: ledger.txt" in request.text else GIVE_UP

    (tmp_path / "ledger.txt").write_text("Nothing owed.")
    async with stage(handler, "planner", worker()) as (gavel, endpoint):
        failed = await gavel.run("Audit the ledger", strategy="solo")
        assert len(endpoint.requests) == 2
        inputs = [str(tmp_path / "ledger.txt")]
        revised = await gavel.run("Here it is", strategy="solo", revises=failed.id, inputs=inputs)

    assert (failed.status, failed.answer) == ("failed", "")
    assert "gave up: There is no ledger." in failed.reason
    assert [task.status for task in failed.tasks] == ["failed", "skipped"]
    assert revised.status == "done"
    assert re.search("(?s)Audit the ledger.*There is no ledger", endpoint.requests[-1].text)


async def test_another_tasks_failure_brings_no_new_plan_after_giving_up(stage):
    has_given_up = []

    async def handler(request):
        if "Skills:" in request.text:
            return {"tasks": [task("a", "Audit."), task("b")]}
        if "Audit." in request.text:
            return GIVE_UP
        await until(lambda: has_given_up)
        return calls(("no_such_tool", {}))

    async with stage(handler, "planner", worker()) as (gavel, _):
        id = await gavel.submit("Go", strategy="solo", attempts=1)

        async def has_ended():
            return (await gavel.goals.load(id)).state.has_given_up

        has_given_up.append(await until(has_ended))
        state = await gavel.state(id)

    assert (state.status, state.replans) == ("failed", [])


async def test_a_swarm_gives_up_if_most_of_it_does(stage):
    async with stage(in_turn("I could not do it.", GIVE_UP), worker()) as (gavel, _):
        result = await gavel.run("Go", **solo() | {"strategy": "swarm"})

    assert result.status != "done" and "gave up" in result.reason


async def test_a_draft_is_kept_when_its_revision_gives_up(stage):
    async with stage(in_turn("A draft.", GIVE_UP), worker()) as (gavel, _):
        result = await gavel.run("Go", **solo(checks=[{"contains": "ledger"}]))

    assert (result.status, result.answer) == ("partial", "A draft.")


async def test_a_task_that_gives_up_leaves_its_files(stage):
    write = calls(("write_file", {"path": "half.py", "content": "x = 1\n"}))
    async with stage(in_turn(write, GIVE_UP), "coder") as (gavel, _):
        result = await gavel.run("Code it", **solo("code"))

    assert (result.status, result.files) == ("partial", ["half.py"])


async def test_a_revision_knows_the_whole_thread(stage):
    def handler(request):
        if "Goal: Write a poem" in request.text and not request.tool_results:
            return YEAR
        return f"Version {request.text.count('Request ')}."

    async with stage(handler, worker()) as (gavel, endpoint):
        ids = [await gavel.submit("Write a poem", **solo(ask=True, constraints=["No rhymes"]))]
        await reply(gavel, ids[0], "The year of the flood")
        for words in ("In German", "Shorter", "Add a title"):
            await gavel.result(ids[-1])
            ids.append(await gavel.submit(words, revises=ids[-1], **solo()))
        goal = goal_of(await gavel.state(ids[-1]))

    order = "Write a poem|No rhymes|the flood|Version 0|In German|Version 1|Shorter|Add a title"
    text = endpoint.requests[-1].text
    assert re.search("(?s)" + order.replace("|", ".*") + ".*Version 2", text)
    assert (goal.earlier, text.count("Version 2")) == (ids[:-1], 1)


@pytest.mark.parametrize("budget", [{"tokens": 50}, {"usd": 0.000001}])
async def test_a_goal_goes_on_with_the_budget_that_it_says_it_needs(stage, budget):
    models = {"fake": {"input_usd_per_mtok": 10, "output_usd_per_mtok": 50}}
    async with stage(in_turn("Done."), worker(), models=models) as (gavel, _):
        id = await gavel.submit("Go", **solo(budget=budget))
        paused = goal_of(await gavel.state(id))
        needed = paused.needed.model_dump(exclude_none=True)
        await gavel.goals.command(id, Resume(budget=Budget(**needed)))
        goal = goal_of(await gavel.state(id))

    ((unit, total),) = needed.items()
    assert unit in budget and f"--budget-{unit} {total}" in paused.reason
    assert (goal.status, goal.needed) == ("done", None)
