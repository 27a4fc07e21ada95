"""Questions, approvals, plans and budgets: all that a goal may wait for."""

import re
import threading

import pytest
from playwright.async_api import expect

from gavel import tool
from support.api import api, finished, one_task
from support.endpoint import calls
from support.goals import priced, task, task_of
from support.page_models import is_planning, planned
from support.solo import worker

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(400)]

ACCOUNT = 12345678901234567891
PLUGIN = '''
import gavel

@gavel.tool(effect="once", approval=True)
def refund(account: int, note: str) -> str:
    """Refund an order."""
    return "Sent."

CLERK = gavel.Specialist(name="clerk", skills=["clerk"], instructions="Work.", tools=[refund])
'''


def asking(request):
    return "".join(request.tool_results) or calls(("ask_user", {"question": "Which year?"}))


async def test_the_answer_to_a_paused_goals_last_question_resumes_it(web, endpoint, tab):
    endpoint.handler = asking
    goal = await finished(web.ann, one_task(ask=True))
    await web.ann.post(f"/goals/{goal['id']}/pause")
    await tab.sign_in(web.url, goal=goal["id"])
    await tab.shows(".goal .status", "paused")
    await tab.field("Your answer").fill("The last one")
    await tab.page.reload()
    await expect(tab.field("Your answer")).to_have_value("The last one")
    await tab.button("Answer").click()
    await tab.shows(".answer", "The last one")
    await tab.lacks(".question, .notice:has-text('Waiting')")


async def test_typing_goes_on_when_the_question_above_is_answered_elsewhere(web, endpoint, tab):
    endpoint.handler, fields = asking, tab.field("Your answer")
    tasks = [task(name, skill="write") for name in ("Ann", "Bob")]
    goal = await finished(web.ann, one_task(ask=True) | {"tasks": tasks})
    await tab.sign_in(web.url, goal=goal["id"])
    await fields.nth(1).press_sequentially("The la")
    answer = {"question": goal["questions"][0]["id"], "answer": "2025"}
    await web.ann.post(f"/goals/{goal['id']}/answer", json=answer)
    await expect(fields).to_have_count(1)
    await tab.page.keyboard.type("st one")
    assert await fields.input_value() == "The last one"


async def test_an_answer_that_comes_too_late_is_refused_in_words(web, endpoint, tab):
    endpoint.handler = asking
    goal = await finished(web.ann, one_task(ask=True))

    async def overtake(route):
        await web.ann.post(f"/goals/{goal['id']}/answer", json={"answer": "2025"})
        await route.continue_()

    await tab.page.route("**/answer", overtake)
    await tab.sign_in(web.url, goal=goal["id"])
    await tab.field("Your answer").fill("2024")
    await tab.button("Answer").click()
    await tab.shows("[role=alert]", "question")
    await tab.shows(".answer", "2025")


async def test_a_long_plan_is_shown_whole_and_drawn_again_for_a_reason(web, endpoint, tab):
    long = "Read every offer with care, and note what it leaves out. " * 12 + "\n  - Price (EUR): "
    steps = [{"id": f"s{n}", "skill": "write", "do": f"{long}End of {n}."} for n in range(3)]
    other = planned(lambda request: "Hello.")
    endpoint.handler = lambda r: (
        {"tasks": steps} if is_planning(r) and "One step will do" not in r.text else other(r)
    )
    await tab.sign_in(web.url)
    await tab.page.get_by_role("button", name="Options").click()
    await tab.field("Show me the plan first").check()
    await tab.start("Greet.")
    await expect(tab.page.locator(".plan .verbatim")).to_have_text([step["do"] for step in steps])
    is_clipped = "card => [card, ...card.children].some(n => n.scrollHeight > n.clientHeight + 1)"
    assert not await tab.page.locator(".question").evaluate(is_clipped)
    await tab.look("plan")
    await tab.field("What should change").fill("One step will do.")
    await tab.button("Plan again").click()
    await expect(tab.page.locator(".plan .verbatim")).to_have_text(["Write what was asked for."])
    await tab.shows(".headline", "0 of 1 task done")
    await tab.button("Approve").click()
    await tab.shows(".answer", "Hello.")

    await tab.link("Work").click()
    await tab.shows(".gauges dd", re.compile("^1 of 1$"))
    for name, forks in (("letter", 1), ("s0", 0)):
        await tab.page.locator(f".node[title^='{name}:']").press("Enter")
        await tab.shows(".panel h2", name)
        await expect(tab.page.get_by_text("Fork from this task")).to_have_count(forks)


async def test_the_budget_form_says_how_much_more_is_needed(link, tmp_path, endpoint, tab):
    endpoint.handler = lambda request: "Hello."
    async with api(link, tmp_path, endpoint, models=priced(dear=100)) as web:
        goal = await finished(web.ann, one_task(budget={"usd": 0.01}))
        total = goal["needed"]["usd"]
        await tab.sign_in(web.url, goal=goal["id"])
        await tab.shows(".question", f"need ${total - 0.01:.2f} more, which makes ${total:.2f}")
        assert float(await tab.field("Dollars").input_value()) == total
        await tab.look("budget")
        await tab.button("Resume").click()
        await tab.shows(".answer", "Hello.")
        await tab.lacks(".question, .notice:has-text('budget')")


async def test_a_goal_whose_time_is_up_is_offered_as_much_again(web, endpoint, tab):
    release = threading.Event()
    endpoint.handler = lambda request: release.wait(200) and "Hello."
    goal = await finished(web.ann, one_task(budget={"minutes": 0.01}))
    release.set()
    await tab.sign_in(web.url, goal=goal["id"])
    await tab.shows(".question", "Its time is up. Give it 0.6 s more")
    await expect(tab.field("Minutes")).to_have_value("0.02")


async def test_an_approver_answers_from_a_list_without_seeing_the_goal(
    link, tmp_path, endpoint, tab
):
    call = calls(("refund", {"account": ACCOUNT, "note": "Lost\u202e in the post)?"}))
    endpoint.handler = lambda request: "".join(request.tool_results) or call
    (plugin := tmp_path / "refunding.py").write_text(PLUGIN)
    config = {"specialists": {"clerk": {"approvers": ["bob"]}}, "plugins": [str(plugin)]}
    async with api(link, tmp_path, endpoint, **config) as web:
        fields = one_task("Confidential.", "clerk", goal="Confidential.", metadata={"ticket": "12"})
        goal = await finished(web.ann, fields)
        await tab.sign_in(web.url, goal=goal["id"])
        await tab.shows(".question", "Waiting for the approval of bob")
        await tab.lacks(".question button")

        await tab.sign_in(web.url, "bob")
        await tab.link("Questions 1").click()
        await tab.shows(".question", "For ann · ticket: 12")
        shown = [str(ACCOUNT), r"Lost\u{202e} in the post)?"]
        await expect(tab.page.locator(".arguments dd")).to_have_text(shown)
        await expect(tab.page.locator("body")).not_to_contain_text("Confidential")
        await tab.look("questions")
        await tab.field("Reason").fill("Wrong customer")
        await tab.button("Deny").click()
        await tab.shows(".empty", "Nothing waits for you")
        await tab.lacks(".badge")
        await tab.look("no-questions")
        assert "Wrong customer" in (await finished(web.ann, goal["id"]))["answer"]


async def test_a_double_click_answers_one_question(link, tmp_path, endpoint, tab):
    paid = []

    @tool(approval=True)
    def pay(to: str) -> str:
        paid.append(to)
        return "Paid."

    endpoint.handler = lambda r: "".join(r.tool_results) or calls(("pay", {"to": task_of(r)}))
    # The second click comes as soon as the other question has moved up.
    click_twice = """async (button) => {
        const asks = button.closest(".asks");
        button.click();
        do await new Promise(requestAnimationFrame);
        while (button.isConnected);
        asks.querySelector("button.primary").click();
    }"""
    async with api(link, tmp_path, endpoint, worker(pay)) as web:
        goal = await finished(web.ann, one_task() | {"tasks": [task("Ann"), task("Bob")]})
        first, second = (question["task"] for question in goal["questions"])
        await tab.sign_in(web.url, goal=goal["id"])
        await tab.button("Approve").first.evaluate(click_twice)
        await tab.shows(".progress li", re.compile(f"{first}.*done"))
        await tab.shows(".question", second)
        await tab.button("Deny").click()
        await tab.shows(".goal .status", "done")
        assert paid == [first]
