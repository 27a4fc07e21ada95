"""A tab in real Chromium that records what it asked for and complained of."""

import os
import shutil
from contextlib import asynccontextmanager
from functools import cache
from itertools import product
from pathlib import Path

from playwright.async_api import async_playwright, expect

from support.api import TOKENS

WIDE, PHONE = {"width": 1440, "height": 940}, {"width": 360, "height": 800}
_TABLET = {"width": 820, "height": 1000}
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_PATIENCE_MS = 60_000
_MAX_TABS = 80
_SERIOUS = """async () => {
    const { violations } = await axe.run({ preload: false, resultTypes: ["violations"] });
    return violations
        .filter(({ impact }) => ["serious", "critical"].includes(impact))
        .flatMap(({ nodes }) => nodes.map((node) => `${node.html}: ${node.failureSummary}`));
}"""
# A delivered spreadsheet and the task graph scroll in frames of their own.
_TOO_WIDE = """() =>
    [document.documentElement, ...document.querySelectorAll(".panel, .scroll:has(> table)")]
        .filter((node) => node.scrollWidth > node.clientWidth + 1 && !node.closest(".preview"))
        .map((node) => node.outerHTML.slice(0, 200))"""


@cache
def _axe():
    found = Path(__file__).parents[2].glob(".venv/axe-core-*/node_modules/axe-core/axe.min.js")
    path = next(found, None)
    assert path, "axe-core is missing. `make test-served` fetches it."
    return path.read_text("utf-8")


class Tab:
    def __init__(self, page):
        self.page, self.urls, self.errors = page, [], []
        page.set_default_timeout(_PATIENCE_MS)
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._heard)

    def _heard(self, said):
        # Chromium logs every refusal and outage, which the page then shows in its own words.
        if said.type == "error" and not said.text.startswith("Failed to load resource"):
            self.errors.append(said.text)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(name, exact=True)

    @property
    def goal_id(self):
        return self.page.url.partition("#/goals/")[2].partition("/")[0]

    async def sign_in(self, url, user="ann", goal=None):
        await self.page.goto(f"{url}/#token={TOKENS[user]}")
        await self.page.locator(".sidebar footer").wait_for(state="attached")
        if goal:
            await self.page.goto(f"{url}/#/goals/{goal}")

    async def start(self, text):
        """Submits the new goal's form, and returns the goal's id."""
        await self.field("Goal").fill(text)
        await self.button("Start").click()
        await self.page.wait_for_url("**/#/goals/*")
        return self.goal_id

    async def shows(self, selector, text):
        await expect(self.page.locator(selector).filter(has_text=text).first).to_be_visible()

    async def lacks(self, selector):
        await expect(self.page.locator(selector)).to_have_count(0)

    async def tab_to(self, target):
        await expect(target).to_be_enabled()
        for _ in range(_MAX_TABS):
            if await target.evaluate("node => node === document.activeElement"):
                return
            await self.page.keyboard.press("Tab")
        raise AssertionError(f"The Tab key does not reach {target}.")

    async def look(self, name):
        """Wide and narrow, light and dark, the view must fit, and axe-core find nothing serious.

        If GAVEL_SCREENSHOTS names a folder, it gets a picture of each.
        """
        page, before = self.page, self.page.viewport_size
        if not await page.evaluate("() => 'axe' in window"):
            await page.evaluate(_axe())
        for size, scheme in product((WIDE, PHONE), ("dark", "light")):
            await page.set_viewport_size(size)
            await page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            if folder := os.environ.get("GAVEL_SCREENSHOTS"):
                await page.screenshot(path=Path(folder, f"{name}-{size['width']}-{scheme}.png"))
            faults = await page.evaluate(_TOO_WIDE) + await page.evaluate(_SERIOUS)
            assert not faults, "\n".join((f"{name}, {size['width']} wide, {scheme}:", *faults))
        await page.set_viewport_size(_TABLET)
        assert not await page.evaluate(_TOO_WIDE), f"{name} does not fit a tablet"
        await page.set_viewport_size(before)


@asynccontextmanager
async def open_tab():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install Chromium, and put it on PATH or name it in CHROMIUM."
    expect.set_options(timeout=_PATIENCE_MS)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            yield Tab(await (await browser.new_context(viewport=WIDE)).new_page())
        finally:
            await browser.close()
