"""A goal as a conversation: from the form, through questions and messages, to its revisions."""

import threading

import pytest
from playwright.async_api import expect

from support import desk_offers
from support.api import api, finished, one_task
from support.browser import PHONE, WIDE
from support.dictation import dictated
from support.endpoint import calls
from support.page_models import HOSTILE, planned

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(400)]

QUESTION = {"question": "Who is the invitation for?", "choices": ["Colleagues", "Customers"]}


def inviting(request):
    if "Now in German" in request.text:
        return "Liebe Kunden, feiern Sie mit uns."
    if not request.tool_results:
        return calls(("ask_user", QUESTION))
    return f"Dear {'customers' if 'Customers' in request.tool_results[0] else 'all'}, join us."


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
async def test_from_a_new_goal_through_a_question_to_a_revision_by_keyboard_alone(
    web, endpoint, tab, size
):
    endpoint.handler, keys = planned(inviting), tab.page.keyboard
    await tab.page.set_viewport_size(size)
    await tab.sign_in(web.url)
    await expect(tab.field("Goal")).to_be_focused()
    await keys.type("Write an invitation.")
    await keys.press("Shift+Enter")
    await keys.type("It is for our summer party.")
    await keys.press("Enter")

    await tab.shows(".question", QUESTION["question"])
    await tab.shows(".goal .status", "paused")
    first = tab.goal_id
    await tab.look("question")
    await tab.tab_to(tab.button("Customers"))
    await keys.press("Enter")
    await tab.shows(".answer", "Dear customers")
    await tab.lacks(".question")

    await tab.tab_to(tab.field("Revision"))
    await keys.type("Now in German.")
    await keys.press("Enter")
    await tab.shows(".latest .answer", "Liebe Kunden")
    await expect(tab.page.locator(".latest .answer")).to_be_in_viewport()
    await expect(tab.page.locator(".bubble, .asked, .answer")).to_have_text(
        [
            "Write an invitation.\nIt is for our summer party.",
            QUESTION["question"],
            "Customers",
            "Dear customers, join us.",
            "Now in German.",
            "Liebe Kunden, feiern Sie mit uns.",
        ]
    )
    await tab.look("revised")

    assert (await web.ann.delete(f"/goals/{first}")).status_code == 204
    await tab.page.reload()
    await tab.shows(".turn", "An earlier goal was deleted")


async def test_a_goal_from_the_form_to_its_cited_passage_and_its_bids(
    link, tmp_path, endpoint, tab
):
    script = endpoint.handler = desk_offers.Script()
    page = tab.page
    async with api(link, tmp_path, endpoint, desk_offers.BUYER, models=desk_offers.MODELS) as web:
        await tab.sign_in(web.url)
        await tab.shows(".goals", "will be listed here")
        assert page.url == f"{web.url}/"
        await tab.look("new")
        await tab.field("Add files").set_input_files(desk_offers.FILES)
        await tab.shows(".chip", "cedar.md")
        await page.get_by_role("button", name="Options").click()
        await tab.field("Dollars").fill("0.25")
        await tab.start(desk_offers.GOAL)

        await tab.shows(".progress li:has([data-status=running])", "prices")
        await tab.shows(".progress li:has([data-status=waiting])", "report")
        await tab.shows(".said .chip", "birchline.md")
        await tab.look("running")
        script.watched.set()
        await tab.shows(".question .arguments", "Alder Workspace")
        await tab.look("approval")
        await tab.button("Approve").click()

        await tab.shows(".answer h2", "Choose Alder Workspace")
        await tab.shows(".goal .status", "done")
        await page.evaluate("scrollTo(0, 0)")
        await tab.look("deliverable")
        citation = page.get_by_role("row").filter(has_text="Birchline").get_by_role("button")
        await citation.press("Enter")
        await tab.shows(".panel h2", "birchline.md")
        await tab.shows(".panel .passage mark", "10,950")
        await tab.look("passage")
        await page.keyboard.press("Escape")
        await expect(citation).to_be_focused()
        async with page.expect_download() as saved:
            await tab.button("Download report.md").click()
        assert (await (await saved.value).path()).read_text().startswith("# Choose Alder")

        await tab.link("Work").click()
        await tab.shows(".gauges", "of $0.25")
        await tab.shows(".bar.rejected", "prices")
        await tab.look("work")
        await page.locator(".node", has_text="prices").click()
        await tab.shows(".attempt[data-status=rejected] .verdict", "9,150")
        await expect(page.locator(".attempt mark")).to_have_text(["9,150"])
        await expect(page.locator(".bid.won")).to_contain_text(["on small", "on large"])
        await page.get_by_text("Terms of the bids").first.click()
        await tab.shows(".attempt tr", "cheapness")
        await page.locator("summary", has_text="step").first.click()
        await page.get_by_text("Model call").first.click()
        await tab.shows(".step pre", "EUR 9,150")
        await tab.look("task")
        await tab.button("Close").click()

        await tab.link("Thread").click()
        await tab.shows(".fold-out summary", "6 supported")
        await page.get_by_role("button", name="Options").click()
        await expect(tab.field("Dollars")).to_have_value("0.25")

        await tab.link("Market").click()
        await tab.shows(".bidders tr:has-text('writer'):has-text('small')", "1 of 1")
        await tab.look("market")


async def test_words_are_shown_as_they_are_written_and_a_message_changes_them(web, endpoint, tab):
    watching, more, end = (threading.Event() for _ in range(3))
    endpoint.handler = lambda request: (
        "Brief."
        if "Be brief" in request.text
        else dictated(watching, f"😀 {HOSTILE}", more, " And on.", end)
    )
    id = (await web.ann.post("/goals", json=one_task())).json()["id"]
    await tab.sign_in(web.url, goal=id)
    await tab.shows(".progress li", "running")
    watching.set()
    await tab.shows(".progress .tail", HOSTILE)
    await tab.field("Message").fill("Be brief.")
    await tab.button("Send").click()
    await tab.shows(".bubble", "Be brief.")
    await expect(tab.field("Message")).to_have_value("")
    await tab.look("writing")
    await tab.field("Message").fill("Half a thou")
    await tab.page.locator(".progress li button").click()
    more.set()
    await expect(tab.page.locator(".panel .tail")).to_have_text(f"😀 {HOSTILE} And on.")
    await tab.lacks(".tail p *")
    end.set()
    await tab.shows(".answer", "Brief.")
    await tab.lacks(".tail")
    await expect(tab.field("Revision")).to_have_value("Half a thou")


async def test_a_goal_is_retried_forked_and_found(web, endpoint, tab):
    endpoint.handler = lambda request: calls(("give_up", {"reason": "The printer is on fire."}))
    failed = await finished(web.ann, one_task(goal="Print the poster.", attempts=1))
    endpoint.handler = lambda request: "Ahoy." if "like a sailor" in request.text else "Hello."
    await finished(web.ann, one_task(goal="Water the plants."))
    await tab.sign_in(web.url, goal=failed["id"])
    await tab.shows(".notice.bad", "The printer is on fire")
    await tab.look("failed")
    await tab.button("Retry").click()
    await tab.shows(".answer", "Hello.")

    await tab.page.locator(".progress summary").click()
    await tab.page.locator(".progress li button").click()
    await tab.page.get_by_text("Fork from this task").click()
    await tab.page.get_by_label("Instruction").fill("Greet like a sailor.")
    await tab.look("fork")
    await tab.button("Fork").click()
    await tab.shows(".answer", "Ahoy.")

    await expect(tab.page.locator(".goals .entry")).to_have_count(4)
    await tab.field("Search goals").fill("plants")
    await expect(tab.page.locator(".goals .clamp")).to_have_text(["Water the plants."])
    await tab.field("Search goals").fill("giraffe & co")
    await tab.shows(".goals", "No goal has these words")
