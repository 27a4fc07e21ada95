"""The form for a new goal: its files, its options, its mistakes and its draft."""

import asyncio
import os
import re
from base64 import b64encode

import pytest
from playwright.async_api import expect

from gavel.intake.submission import stored_inputs
from support.api import TOKENS, api, finished, one_task
from support.browser import Tab
from support.endpoint import calls
from support.goals import priced
from support.page_models import planned
from support.repositories import write

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(400)]

PASSWORD = "DB_PASSWORD=correct-horse-battery"
NOTES = f"Sign in with {TOKENS['bob']} from now on."
IS_UNCOVERED = """(node) => {
    const { x, y, width, height } = node.getBoundingClientRect();
    return document.elementFromPoint(x + width / 2, y + height / 2) === node;
}"""


@pytest.fixture
async def form(web, endpoint, tab):
    endpoint.handler = planned(lambda request: "# Hello\n\nHello, and welcome to you all.")
    await tab.sign_in(web.url)
    return tab


async def inputs_of(web, id):
    state, _ = await web.market.goals.load(id)
    blobs = await stored_inputs(web.market.goals, state)
    return {name: (await web.market.link.files.get(id, b)).decode() for name, b in blobs.items()}


async def drop(tab, *paths):
    """As the system does, so that a folder is one."""
    browser = await tab.page.context.new_cdp_session(tab.page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": 800, "y": 300, "data": data}
        await browser.send("Input.dispatchDragEvent", event)


async def test_a_key_file_goes_up_only_with_consent(web, form, tmp_path):
    bodies = []
    form.page.on("request", lambda request: bodies.append(request.post_data_buffer or b""))
    write(own := tmp_path / "own", {".env": PASSWORD, "notes.txt": NOTES, "a.md": "Plain."})
    await form.field("Add files").set_input_files([own / ".env"])
    await form.shows(".skipped", ".env is left out: may hold secrets")
    await form.field("Goal").fill("Greet.")
    await form.button("Start").click()
    await form.shows("[role=alert]", "All that you added is left out")
    await drop(form, own / "notes.txt", own / "a.md")
    await form.shows(".skipped", "notes.txt is left out: holds a key")
    await form.shows(".chip", "a.md")
    await form.lacks(".notice.bad")
    await form.look("skipped")
    assert await inputs_of(web, await form.start("Greet.")) == {"a.md": "Plain."}
    assert any(b64encode(b"Plain.") in body for body in bodies)
    assert not any(b64encode(PASSWORD.encode()) in body for body in bodies)
    await form.page.locator("summary", has_text="2 skipped").click()
    await form.shows(".input", ".env: may hold secrets")

    await form.field("Add files").set_input_files([own / ".env"])
    await form.button("Send anyway: .env").click()
    await form.field("Revision").fill("Use my settings.")
    await form.button("Revise").click()
    await expect(form.page.locator(".latest .said .chip")).to_have_text([".env"])
    assert await inputs_of(web, form.goal_id) == {"a.md": "Plain.", ".env": PASSWORD}


async def test_a_second_click_or_enter_is_no_consent_for_the_next_secret(form, tmp_path):
    write(folder := tmp_path / "site", {"a.md": "Plain."} | {f".env.{n}": PASSWORD for n in "123"})
    await form.field("Add folder").set_input_files(folder)
    consents = form.page.get_by_role("button", name="Send anyway")
    await expect(consents).to_have_count(3)
    await consents.first.dblclick()
    assert await consents.count() == 2
    await consents.first.press("Enter")
    await form.page.keyboard.press("Enter")
    assert await consents.count() == 1


async def test_a_draft_that_is_still_being_read_does_not_reach_the_next_user(web, form):
    held = asyncio.get_running_loop().create_future()
    await form.page.route("**/screening", lambda route: held.set_result(route), times=1)
    await form.field("Goal").fill("Private.")
    upload = {"name": ".env", "mimeType": "text/plain", "buffer": b""}
    await form.field("Add files").set_input_files(upload)
    route = await held
    await form.sign_in(web.url, "bob")
    await form.shows(".sidebar footer", "bob")
    async with form.page.expect_event("requestfinished", lambda sent: "screening" in sent.url):
        await route.continue_()
    await form.link("Market").click()
    await form.shows("h1", "The market")
    await form.link("New goal").click()
    assert await form.field("Goal").input_value() == ""


@pytest.mark.parametrize("how", ["picked", "dropped"])
async def test_a_folder_is_added_and_what_is_skipped_is_named(web, form, tmp_path, how):
    kept = {".gitignore": "*.log\n", **{f"deep/er/{n}.md": f"Part {n}." for n in range(120)}}
    left = {".env": PASSWORD, "run.log": "x", "node_modules/a/b.js": "x", "node_modules/c.js": "x"}
    write(folder := tmp_path / "site", kept | left | {"notes.txt": NOTES})
    await (
        drop(form, folder) if how == "dropped" else form.field("Add folder").set_input_files(folder)
    )
    await form.shows(".chip", "122 files")
    named = await form.page.locator(".skipped code").all_text_contents()
    assert sorted(named) == ["site/.env", "site/node_modules/", "site/run.log"]
    id = await form.start("Greet.")
    assert await inputs_of(web, id) == {f"site/{name}": text for name, text in kept.items()}
    await form.page.locator("summary", has_text="4 skipped").click()
    await form.shows(".input", "site/notes.txt: holds a key")


async def test_screening_refuses_what_is_no_files_name(web):
    for body in ({"names": ["../a"]}, {"names": ["a"], "contents": {"a": "x"}}, {}):
        assert (await web.ann.post("/screening", json=body)).status_code == 400
    assert (await web.nobody.post("/screening", json={"names": []})).status_code == 401


async def test_uploads_of_one_name_all_arrive(web, form):
    def upload(text):
        return {"name": "offer.md", "mimeType": "text/plain", "buffer": text}

    await form.field("Add files").set_input_files([upload(b"one"), upload(b"two"), upload(b"3")])
    await form.shows(".chip", "offer-3.md")
    await form.button("Remove offer-2.md").click()
    id = await form.start("Compare.")
    assert await inputs_of(web, id) == {"offer.md": "one", "offer-3.md": "3"}


@pytest.mark.parametrize("now", ["Second.", None], ids=["changed", "gone"])
async def test_an_input_that_changed_is_no_outage(web, form, tmp_path, now):
    write(tmp_path, {"a.md": "First."})
    os.utime(tmp_path / "a.md", (1e9, 1e9))
    await form.field("Add files").set_input_files(tmp_path / "a.md")
    await form.shows(".chip", "a.md")
    write(tmp_path, {"a.md": now})
    await form.field("Goal").fill("Greet.")
    await form.button("Start").click()
    await form.shows("[role=alert]", "a.md has changed or gone")
    await expect(form.page.locator("#offline")).to_be_hidden()
    write(tmp_path, {"a.md": "Third."})
    await form.field("Add files").set_input_files(tmp_path / "a.md")
    await form.shows(".chip:not(.lost)", "a.md")
    await form.lacks(".notice.bad, .lost")
    assert await inputs_of(web, await form.start("Greet.")) == {"a.md": "Third."}


async def test_checks_and_files_to_deliver_reach_the_goal_and_mistakes_are_worded(web, form):
    await form.page.get_by_role("button", name="Options").click()
    await form.field("Goal").fill("Greet.")
    await form.field("Files to deliver").fill("greeting.exe")
    await form.button("Start").click()
    alert = form.page.get_by_role("alert").filter(visible=True)
    await expect(alert).to_have_text(re.compile(r"^Files to deliver: 'greeting.exe' must be"))
    await form.field("Files to deliver").fill("greeting.md")
    await expect(alert).to_have_count(0)
    await form.field("Dollars").fill("1")
    await form.button("Start").click()
    await expect(alert).to_contain_text("cap the goal with a budget in tokens")
    await form.field("Dollars").fill("")
    for number, (kind, text) in enumerate([("contains", "Hello"), ("max_words", "50")], 1):
        await form.button("Add a check").click()
        await form.field(f"Kind of check {number}").select_option(kind)
        await form.field(f"Check {number}").fill(text)
    await form.look("options")
    spec = (await web.market.state(await form.start("Greet."))).spec
    assert list(map(str, spec.checks)) == ["contains: Hello", "max_words: 50"]
    assert (spec.deliver, spec.ask) == (("greeting.md",), True)
    await form.shows(".file", "greeting.md")


async def test_a_batch_is_a_table_with_its_progress_and_forecast(link, tmp_path, endpoint, tab):
    endpoint.handler = lambda request: f"Reply to {re.search(r'ticket [0-9]+', request.text)[0]}."
    rows = "".join(f"C{n},ticket {n}\n" for n in range(1, 61))
    write(tmp_path, {"tickets.csv": f"customer,text\n{rows}"})
    limits = {"user_day_tokens": 12_000}
    async with api(link, tmp_path, endpoint, models=priced(fake=10), limits=limits) as web:
        await tab.sign_in(web.url)
        await tab.field("Add files").set_input_files(tmp_path / "tickets.csv")
        await tab.page.get_by_role("button", name="Options").click()
        await tab.page.get_by_label("Repeat for each").select_option("tickets.csv")
        await tab.start("Answer this ticket.")
        await tab.shows(".goal .status", "paused")
        await tab.shows(".batch", re.compile(r"[1-9]\d? of 60 rows done.*Still to come: about \$"))
        cells = tab.page.locator(".batch tbody tr").first.locator("td")
        await expect(cells).to_have_text(["1", "C1", "ticket 1", "Reply to ticket 1.", "done"])
        await tab.look("batch")
        # The box at the foot of the window must not lie over the way to go on.
        await tab.page.set_viewport_size({"width": 360, "height": 640})
        await tab.page.reload()
        await tab.shows(".batch", "ticket 1")
        assert await tab.button("Resume").evaluate(IS_UNCOVERED)
        await tab.button("Next").click()
        await expect(cells.first).to_have_text("26")
        async with tab.page.expect_download() as saved:
            await tab.button("Download results.csv").click()
        assert "Reply to ticket 1." in (await (await saved.value).path()).read_text()


async def test_a_row_that_failed_is_not_drawn_as_done(web, endpoint, tab):
    giving_up = calls(("give_up", {"reason": "It is blank."}))
    endpoint.handler = lambda request: giving_up if "ticket 2" in request.text else "Hello."
    batch = {"goal": "Answer.", "skill": "write", "for_each": ["ticket 1", "ticket 2"]}
    await tab.sign_in(web.url, goal=(await finished(web.ann, batch))["id"])
    await tab.shows(".batch", "1 of 2 rows done · 1 failed")
    assert await tab.page.locator(".batch .meter span").evaluate("n => n.style.width") == "50%"


async def test_drafts_and_the_chosen_tab_outlast_the_view_and_a_reload(web, form, tmp_path):
    page, id = form.page, (await finished(web.ann, one_task()))["id"]
    entry = page.locator(".goals .entry")
    write(tmp_path, {"a.md": "Plain."})
    await form.field("Goal").fill("Half a goal")
    await form.field("Add files").set_input_files(tmp_path / "a.md")
    await form.shows(".chip", "a.md")
    await entry.click()
    await form.field("Revision").fill("Half a revision")
    await form.link("Events").click()
    await form.link("New goal").click()
    await expect(form.field("Goal")).to_have_value("Half a goal")
    await form.shows(".chip:not(.lost)", "a.md")
    await page.reload()
    await expect(form.field("Goal")).to_have_value("Half a goal")
    await form.shows(".chip.lost", "a.md")
    await form.button("Start").click()
    await form.shows("[role=alert]", "Add a.md again")
    await entry.click()
    await form.shows(".events", "goal done")
    assert page.url.endswith(f"#/goals/{id}/events")

    await form.field("Stay signed in").check()
    bookmarked = Tab(await page.context.new_page())
    await bookmarked.page.goto(page.url)
    await bookmarked.link("Thread").click()
    await expect(bookmarked.field("Revision")).to_have_value("Half a revision")
    await bookmarked.button("Sign out").click()
    await expect(form.field("Token")).to_be_attached()
    assert await page.evaluate("localStorage.length + sessionStorage.length") == 0
