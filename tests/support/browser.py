"""A tab in real Chromium that records what it asked for and complained of."""

import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import async_playwright, expect

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_PATIENCE_MS = 60_000
_WIDE = {"width": 1440, "height": 940}


class Tab:
    def __init__(self, page):
        self.page, self.urls, self.errors = page, [], []
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda said: said.type == "error" and self.errors.append(said.text))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def shows(self, selector, text):
        await expect(self.page.locator(selector).filter(has_text=text).first).to_be_visible()

    async def fits_a_phone(self, name):
        await self.page.set_viewport_size({"width": 380, "height": 800})
        await self.photograph(f"{name}-narrow")
        width = await self.page.evaluate("() => document.documentElement.scrollWidth")
        await self.page.set_viewport_size(_WIDE)
        return width <= 380

    async def photograph(self, name):
        """In light and dark, if GAVEL_SCREENSHOTS names a folder."""
        if folder := os.environ.get("GAVEL_SCREENSHOTS"):
            for scheme in ("dark", "light"):
                await self.page.emulate_media(color_scheme=scheme)
                path = Path(folder, f"{name}-{scheme}.png")
                await self.page.screenshot(path=path, animations="disabled")


@asynccontextmanager
async def open_tab():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install Chromium, and put it on PATH or name it in CHROMIUM."
    expect.set_options(timeout=_PATIENCE_MS)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            page = await browser.new_page(viewport=_WIDE)
            page.set_default_timeout(_PATIENCE_MS)
            yield Tab(page)
        finally:
            await browser.close()
