"""Signing in, errors, and a Gavel that stops and comes back."""

import asyncio
import re
import threading

import pytest
from playwright.async_api import expect

from support.api import TOKENS, finished, one_task, serving
from support.browser import PHONE, WIDE, Tab
from support.cli import Gavel
from support.endpoint import Raw

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(400)]

OFF = "".join(f"specialists.{name}.replicas = 0\n" for name in ("researcher", "coder", "critic"))


async def test_a_token_stays_only_if_it_is_right_and_meant_to(web, tab):
    page = tab.page
    await page.goto(f"{web.url}/#token=wrong")
    await tab.shows("[role=alert]", "not accepted")
    await tab.look("sign-in")
    await page.goto(f"{web.url}/#/goals/g404")
    await tab.field("Token").fill(TOKENS["ann"])
    await page.keyboard.press("Enter")
    await tab.shows(".empty", "There is no such goal")
    await page.reload()
    await page.set_viewport_size(PHONE)
    await tab.button("Menu").click()
    await tab.look("menu")
    await tab.link("New goal").click()
    await tab.field("Goal").fill("Private.")
    assert await page.evaluate("localStorage.length") == 0

    await page.set_viewport_size(WIDE)
    await tab.field("Stay signed in").check()
    await page.goto(f"{web.url}/?again#token={TOKENS['ann']}")
    await expect(tab.field("Goal")).to_have_value("Private.")
    await tab.field("Stay signed in").uncheck()
    await page.reload()
    await expect(tab.field("Goal")).to_have_value("Private.")
    assert await page.evaluate("localStorage.length") == 0


async def test_a_providers_raw_error_is_folded_away(web, endpoint, tab):
    endpoint.handler = lambda request: Raw(401, '<html><body class="x">Denied</body></html>')
    await tab.sign_in(web.url, goal=(await finished(web.ann, one_task()))["id"])
    await tab.shows(".question > p", "answered HTTP 401. No key was sent")
    await tab.page.get_by_text("Details").click()
    await tab.shows(".question pre", "<html>")
    await tab.look("paused")


async def test_a_goal_is_steered_and_followed_through_an_outage(web, link, endpoint, tab):
    release, page = threading.Event(), tab.page
    endpoint.handler = lambda request: release.wait(200) and "Hello."

    def server(port):
        return serving(link, web.market.config, web.market.environ, host="127.0.0.1", port=port)

    first, second = [(await web.ann.post("/goals", json=one_task())).json()["id"] for _ in "12"]
    async with server(0) as url:
        await tab.sign_in(url, goal=first)
        page.once("dialog", lambda dialog: dialog.accept())
        await tab.button("Cancel").click()
        await tab.shows(".goal .status", "cancelled")
        await page.goto(f"{url}/#/goals/{second}")
        await tab.button("Pause").click()
        await page.get_by_text("Change the budget").click()
        await tab.field("Tokens").fill("70000")
        await tab.button("Resume").click()
        await tab.link("Work").click()
        await tab.shows(".gauges", "of 70K")
        await tab.shows(".node[data-status=running]", "writer")
    await expect(page.locator("#offline")).to_be_visible()
    await tab.button("Pause").click()
    await tab.shows(".notice.bad", "Gavel does not answer")
    await tab.look("offline")
    async with server(port := int(url.rpartition(":")[2])):
        await tab.lacks(".notice")
    release.set()
    await finished(web.ann, second)
    async with server(port):
        await tab.link("Events").click()
        await tab.shows(".events", "goal done")
        await expect(page.get_by_text("goal accepted")).to_have_count(1)
        await expect(page.locator("#offline")).to_be_hidden()


@pytest.fixture
def gavel(tmp_path, endpoint):
    gavel = Gavel(tmp_path, GAVEL_TOKEN=TOKENS["admin"])
    model = f'models.m = {{base_url = "{endpoint.url}", model = "fake"}}\n'
    gavel.write("gavel.toml", f'memory.embeddings = "none"\n{model}{OFF}')
    yield gavel
    gavel("down")


async def test_an_open_page_and_a_bookmark_outlast_a_restart_which_is_not_drawn_as_work(
    gavel, endpoint, tab
):
    release, page = threading.Event(), tab.page
    endpoint.handler = lambda request: release.wait(300) and "Hello."

    async def run(*words):
        return await asyncio.to_thread(gavel, *words)

    async def drawn_seconds():
        titles = await page.locator(".bar").evaluate_all("bars => bars.map(bar => bar.title)")
        found = [re.search(r" · (?:(\d+) min ?)?(?:([\d.]+) s)? · ", title) for title in titles]
        return sum(60 * int(each[1] or 0) + float(each[2] or 0) for each in found)

    await page.clock.install()
    await page.goto((await run("up", "--json")).json["link"])
    id = (await run("submit", gavel.write("goal.json", one_task()), "--json")).json["id"]
    await page.locator(".goals .entry").click()
    await tab.link("Work").click()
    await expect(page.locator(".bar.open")).to_be_visible()

    await run("down")
    await expect(page.locator("#offline")).to_be_visible()
    # To the page, Gavel is now away for an hour, which is longer than this test may take.
    await page.clock.fast_forward("01:00:00")
    await page.clock.run_for(2000)
    assert 0 < await drawn_seconds() < 1800
    release.set()
    await run("up")
    await run("resume", id)
    await tab.shows(".goal .status", "done")
    await expect(page.locator("#offline")).to_be_hidden()
    await tab.lacks(".bar.open")
    worked = (await run("result", id, "--json")).json["seconds"]
    assert await drawn_seconds() <= worked + 1

    await tab.field("Stay signed in").check()
    bookmarked = Tab(await page.context.new_page())
    await bookmarked.page.goto(page.url.removesuffix("/work"))
    await bookmarked.shows(".answer", "Hello.")
