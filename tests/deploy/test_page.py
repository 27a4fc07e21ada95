"""The page in real Chromium, in front of the real API and nodes."""

import json
import threading

import pytest
from playwright.async_api import expect

from gavel import tool
from gavel.agents.runtime import notes
from gavel.blackboard.kernel import Kernel
from gavel.intake.submission import stored_inputs
from gavel.protocols import steps, subjects
from gavel.protocols.board import Dot
from support import desk_offers
from support.api import TOKENS, api, finished, one_task, serving
from support.browser import open_tab
from support.dictation import dictated
from support.endpoint import calls
from support.goals import task, task_of
from support.solo import worker

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(400)]

HOSTILE = (
    '<img src="/planted" onerror="document.title=1"><script>document.title=1</script> '
    "![a](/planted) [b](javascript:document.title=1)"
)


@pytest.fixture
async def tab():
    async with open_tab() as tab:
        yield tab


async def open_goal(tab, url, id):
    await tab.page.goto(f"{url}/#token={TOKENS['ann']}")
    await tab.page.locator(f'a[href="#/goals/{id}"]').click()


async def post_unaware(link, goal, topic, text):
    """As an agent would whose copy of the board is still empty."""
    delta = Kernel().draft(Dot("a99", 1), notes.writes("warranty", text, topic))
    body = steps.ENTRIES.encode((steps.Posted(delta=delta),))
    await link.journal.append(subjects.steps(goal, "a99"), body, after=0)


async def test_a_goal_from_the_form_to_its_cited_passage(link, tmp_path, endpoint, tab):
    script = endpoint.handler = desk_offers.Script()
    page = tab.page
    async with api(link, tmp_path, endpoint, desk_offers.BUYER, models=desk_offers.MODELS) as web:
        await page.goto(f"{web.url}/#token={TOKENS['ann']}")
        await tab.shows(".goals", "None yet")
        assert page.url == f"{web.url}/"
        await page.get_by_role("textbox", name="Goal").fill(desk_offers.GOAL)
        await page.get_by_label("Add files").set_input_files(desk_offers.FILES)
        await page.get_by_label("Dollars").fill("0.25")
        await tab.photograph("new")
        assert await tab.fits_a_phone("new")
        await tab.button("Submit goal").click()

        await tab.shows(".node[data-status=running]", "prices")
        await tab.shows(".node[data-status=waiting]", "report")
        script.watched.set()
        await tab.shows(".asks", 'request_sample({"supplier"')
        await tab.shows(".gauges", "of $0.25")
        await tab.photograph("approval")
        assert await tab.fits_a_phone("approval")
        await tab.button("Approve").click()

        await tab.shows(".paper h2", "Choose Alder Workspace")
        row = page.get_by_role("row").filter(has_text="Birchline")
        await row.get_by_role("button").press("Enter")
        await tab.shows(".panel h2", "birchline.md")
        await tab.shows(".passage mark", "10,950")
        await tab.photograph("deliverable")
        await page.keyboard.press("Escape")
        await expect(row.get_by_role("button")).to_be_focused()
        assert await tab.fits_a_phone("deliverable")
        async with page.expect_download() as saved:
            await tab.button("Download report.md").click()
        assert (await (await saved.value).path()).read_text().startswith("# Choose Alder")

        await tab.button("Work").click()
        await tab.shows(".bar.rejected", "prices")
        await page.locator(".node", has_text="prices").click()
        await tab.shows(".attempt[data-status=rejected] .verdict", "9,150")
        await expect(page.locator(".bid.won")).to_contain_text(["on small", "on large"])
        await tab.photograph("work")
        await page.get_by_text("Terms of the bids").first.click()
        await tab.shows(".attempt tr", "cheapness")
        await page.locator("summary", has_text="step").first.click()
        await page.get_by_text("Model call").first.click()
        await tab.shows(".step pre", "EUR 9,150")
        await tab.shows(".panel > .verbatim", "total price")
        await tab.photograph("steps")
        await tab.button("Close").click()

        await post_unaware(link, page.url.rpartition("/")[2], "front-runner", "Cedar: it lasts.")
        await tab.button("Board").click()
        await expect(page.locator(".conflict .note")).to_contain_text(["Alder", "Cedar"])
        await tab.photograph("board")
        await page.get_by_role("link", name="Market").click()
        await tab.shows(".bidders tr:has-text('writer'):has-text('small')", "1 of 1")
        await tab.photograph("market")
        assert await tab.fits_a_phone("market")
        assert tab.errors == []
    assert all(url.removeprefix("blob:").startswith(f"{web.url}/") for url in tab.urls)
    assert not any(TOKENS["ann"] in url.partition("#")[0] for url in tab.urls)


async def test_uploads_of_one_name_all_arrive(link, tmp_path, endpoint, tab):
    page = tab.page

    def upload(text):
        return {"name": "offer.md", "mimeType": "text/plain", "buffer": text}

    drop = """(form) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["dropped"], "offer.md"));
        form.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    async with api(link, tmp_path, endpoint) as web:
        await page.goto(f"{web.url}/#token={TOKENS['ann']}")
        await page.get_by_role("textbox", name="Goal").fill("Compare.")
        await page.get_by_label("Add files").set_input_files([upload(b"one"), upload(b"two")])
        await page.get_by_label("Add files").set_input_files(upload(b"three"))
        await page.locator("form.compose").evaluate(drop)
        await tab.shows("[role=alert]", "sent as offer-4.md")
        await tab.button("Remove offer-2.md").click()
        await tab.button("Submit goal").click()
        await page.wait_for_url("**/#/goals/*")
        state, _ = await web.market.goals.load(page.url.rpartition("/")[2])
        inputs = await stored_inputs(web.market.goals, state)
        sent = {name: await link.files.get(state.id, blob) for name, blob in inputs.items()}
    assert sent == {"offer.md": b"one", "offer-3.md": b"three", "offer-4.md": b"dropped"}


async def test_a_double_click_answers_one_question(link, tmp_path, endpoint, tab):
    paid = []

    @tool(approval=True)
    def pay(to: str) -> str:
        paid.append(to)
        return "Paid."

    endpoint.handler = lambda r: "".join(r.tool_results) or calls(("pay", {"to": task_of(r)}))
    # The second click comes as soon as the server has replied and the other question has moved up.
    click_twice = """async (button) => {
        const asks = button.closest(".asks");
        const fetched = window.fetch;
        const replied = new Promise((resolve) => {
            window.fetch = (url, options) =>
                fetched(url, options).finally(() => options.method === "POST" && resolve());
        });
        button.click();
        await replied;
        do await new Promise(requestAnimationFrame);
        while (button.isConnected);
        await new Promise(requestAnimationFrame);
        asks.querySelector("button.primary").click();
    }"""
    async with api(link, tmp_path, endpoint, worker(pay)) as web:
        goal = await finished(web.ann, one_task() | {"tasks": [task("Ann"), task("Bob")]})
        first, second = (question["task"] for question in goal["questions"])
        await open_goal(tab, web.url, goal["id"])
        await tab.button("Approve").first.evaluate(click_twice)
        await tab.shows(".node[data-status=done]", first)
        await expect(tab.button("Deny")).to_be_enabled()
        await tab.shows(".asks", second)
        await tab.button("Deny").click()
        await tab.shows(".goal .status", "done")
        assert (paid, tab.errors) == ([first], [])


async def test_hostile_text_stays_text(link, tmp_path, endpoint, tab):
    blocks = ("# {0}", "- {0}", "> **{0}**", "| a |\n| - |\n| {0} |", "```\n{0}\n```", "{0} [1]")
    endpoint.handler = lambda request: "\n\n".join(blocks).format(HOSTILE)
    name, page = "<img src=planted>?#%/x", tab.page
    goal = {"goal": HOSTILE, "strategy": "solo", "tasks": [{"id": name, "skill": "research"}]}
    goal["tasks"][0]["do"] = HOSTILE

    async def shows_as_text(selector):
        await tab.shows(selector, HOSTILE)
        planted = page.locator("#app :is(img:not(.brand img), script, a:not([href^='#/']))")
        assert await planted.count() == 0

    async with api(link, tmp_path, endpoint) as web:
        files = [("files", ("<img src=planted>.txt", HOSTILE.encode()))]
        sent = await web.ann.post("/goals", data={"goal": json.dumps(goal)}, files=files)
        await open_goal(tab, web.url, (await finished(web.ann, sent.json()["id"]))["id"])
        for block in ("h2", "li", "blockquote strong", "td", "pre", "p"):
            await shows_as_text(f".paper {block}")
        await tab.button("Source 1").click()
        await shows_as_text(".passage")
        await tab.button("Board").click()
        await page.locator(".results summary").click()
        await shows_as_text(".results .prose")
        await tab.button("Events").click()
        await tab.button(name).first.click()
        await shows_as_text(".panel .verbatim")
        assert tab.errors == []
    assert not any(url.endswith("/planted") for url in tab.urls)


async def test_words_are_shown_as_text_while_they_are_written(link, tmp_path, endpoint, tab):
    watching, more, end = (threading.Event() for _ in range(3))
    endpoint.handler = lambda request: dictated(watching, f"😀 {HOSTILE}", more, " And on.", end)
    async with api(link, tmp_path, endpoint) as web:
        id = (await web.ann.post("/goals", json=one_task())).json()["id"]
        await open_goal(tab, web.url, id)
        await tab.button("Events").click()
        await tab.shows(".events td", "won by")
        await tab.button("Work").click()
        watching.set()
        await tab.shows(".writing .tail", HOSTILE)
        await tab.photograph("writing")
        assert await tab.fits_a_phone("writing")
        await tab.page.locator(".writing button").click()
        more.set()
        await expect(tab.page.locator(".panel .tail")).to_have_text(f"😀 {HOSTILE} And on.")
        assert await tab.page.locator(".tail pre *").count() == 0
        end.set()
        await expect(tab.page.locator(".tail")).to_have_count(0)
        assert tab.errors == []


async def test_mistakes_an_outage_and_steering(link, tmp_path, endpoint, tab):
    release, page = threading.Event(), tab.page
    endpoint.handler = lambda request: release.wait(200) and "Hello."
    async with api(link, tmp_path, endpoint) as web:

        def server(port):
            return serving(link, web.market.config, web.market.environ, host="127.0.0.1", port=port)

        first, second = [(await web.ann.post("/goals", json=one_task())).json()["id"] for _ in "12"]
        async with server(0) as url:
            await page.goto(f"{url}/#token=wrong")
            await tab.shows("[role=alert]", "not accepted")
            await tab.photograph("sign-in")
            await page.get_by_label("Token").fill(TOKENS["ann"])
            await page.keyboard.press("Enter")
            await page.get_by_role("textbox", name="Goal").fill("Greet.")
            await page.get_by_label("Dollars").fill("1")
            await tab.button("Submit goal").click()
            await tab.shows("[role=alert]", "no known price")
            await expect(page.get_by_role("textbox", name="Goal")).to_have_value("Greet.")
            await page.goto(f"{url}/#/goals/g404")
            await tab.shows("[role=alert]", "g404")

            await page.goto(f"{url}/#/goals/{first}")
            page.once("dialog", lambda dialog: dialog.accept())
            await tab.button("Cancel").click()
            await tab.shows(".goal .status", "cancelled")
            await page.goto(f"{url}/#/goals/{second}")
            await tab.button("Pause").click()
            await page.get_by_label("Tokens").fill("70000")
            await tab.photograph("paused")
            await tab.button("Resume").click()
            await tab.shows(".gauges", "of 70K")
            await tab.shows(".node[data-status=running]", "writer")
        await expect(page.locator("#offline")).to_be_visible()
        release.set()
        await finished(web.ann, second)
        async with server(int(url.rpartition(":")[2])):
            await tab.shows(".paper", "Hello.")
            await expect(page.locator("#offline")).to_be_hidden()
            await tab.button("Events").click()
            await tab.shows(".events td", "goal done")
            await expect(page.get_by_text("goal accepted")).to_have_count(1)
    assert [error for error in tab.errors if "Failed to load resource" not in error] == []


async def test_one_of_a_thousand_tasks_is_found_and_opened(link, tmp_path, endpoint, tab):
    release, page = threading.Event(), tab.page
    endpoint.handler = lambda request: release.wait(200) and "Hello."
    tasks = [
        {"id": f"t{n}", "skill": "write", "do": "Greet.", "needs": [f"t{n - 250}"] * (n >= 250)}
        for n in range(1000)
    ]
    async with api(link, tmp_path, endpoint) as web:
        id = (await web.ann.post("/goals", json=one_task() | {"tasks": tasks})).json()["id"]
        await open_goal(tab, web.url, id)
        await expect(page.locator(".tile")).to_have_count(1000)
        await page.get_by_label("Find tasks").fill("t99")
        await expect(page.locator(".tile")).to_have_count(11)
        for key in ("Tab", "ArrowRight", "Enter"):
            await page.keyboard.press(key)
        await tab.shows(".panel h2", "t990")
        await page.get_by_label("Find tasks").fill("")
        release.set()
        await expect(page.locator(".tile[data-status=done]").first).to_be_visible()
        await tab.photograph("thousand")
        assert tab.errors == []


async def test_thousands_of_claims_are_paged_with_the_unsupported_first(
    link, tmp_path, endpoint, tab
):
    facts = "\n\n".join(f"Depot D{n} holds {n + 10} vans." for n in range(3000))
    wrong = f"{HOSTILE}\n\nThe fleet grew by 12 - 10 = 5 vans."
    files = [
        ("files", ("a.md", f"{facts}\n\n{wrong}".encode())),
        ("files", ("b.md", facts.encode())),
    ]
    async with api(link, tmp_path, endpoint) as web:
        goal = {"goal": '{"check_document": "a.md"}'}
        id = (await web.ann.post("/goals", data=goal, files=files)).json()["id"]
        await open_goal(tab, web.url, id)
        await expect(tab.page.locator(".claim")).to_have_count(50)
        await expect(tab.page.locator(".claim .status").first).to_have_text("unsupported")
        await tab.photograph("claims")
        assert await tab.fits_a_phone("claims")
        await tab.button("3,000 supported").click()
        await tab.button("Next").click()
        await expect(tab.page.locator(".claim .passage").first).to_contain_text("D50 holds 60")
        assert tab.errors == []
