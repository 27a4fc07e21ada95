"""Measures a 30-step loop's bill in each wire format, and a loop that meets a long overload.

The whole product runs, against a loopback endpoint that caches and bills as a provider does.
"""

import argparse
import asyncio
import time

from stack import Endpoint, configured

import gavel
from support.endpoint import error
from support.provider import RATES, Provider

STEPS, PAGE_BYTES = 30, 4000
PROMPT_BYTES = 400_000
PLUGIN = '''
from gavel import tool

@tool(effect="read")
def page(number: int) -> str:
    """Read a page."""
    return "Nothing is here. " * ({} // 17) + f"Page {{number}} holds FACT{{number}}."
'''
TASK = {"id": "t", "skill": "work", "do": "Read every page."}


async def run(endpoint, apis, page_bytes, before_each):
    """Yields each format's result, from one stack."""
    models = {api: {"api": api, "model": RATES[api].model} for api in apis}
    with configured(endpoint, models, {"skills": ["work"], "tools": ["page"]}) as where:
        config = where["config"]
        config.with_name("pages.py").write_text(PLUGIN.format(page_bytes))
        config.write_text(f'plugins = ["pages.py"]\n{config.read_text()}')
        async with gavel.connect(**where) as client:
            for api in apis:
                before_each(api, where["home"])
                goal = await client.submit("Read.", tasks=[TASK | {"model": api}], strategy="solo")
                yield api, await goal.result()


async def bills():
    with Endpoint() as endpoint:

        def begin(api, _):
            endpoint.handler = Provider(api, STEPS)

        async for api, result in run(endpoint, RATES, PAGE_BYTES, begin):
            print(
                f"{api:10} {result.status}: ${result.spent_usd:.6f} for a bill of "
                f"${endpoint.handler.usd:.6f}; cache reads are "
                f"{result.cached_tokens / endpoint.handler.input_tokens:.1%} of the input"
            )


class Overload:
    """Refuses everything for a time, from the first request that is large enough."""

    def __init__(self, seconds):
        self.provider, self.seconds = Provider("anthropic", 12), seconds
        self.refused, self.stored = [], []

    def begin(self, _, home):
        self.home = home

    def __call__(self, request):
        now = time.monotonic()
        if request.size >= PROMPT_BYTES:
            self.stored.append(sum(file.stat().st_size for file in self.home.rglob("*.blk")))
            if now - next(iter(self.refused), now) < self.seconds:
                self.refused.append(now)
                return error(529, "Overloaded", code="overloaded_error")
        return self.provider(request)


async def overload(seconds):
    with Endpoint(handler := Overload(seconds)) as endpoint:
        async for _, result in run(endpoint, ["anthropic"], PROMPT_BYTES // 10, handler.begin):
            provider, tries = handler.provider, len(handler.refused)
            print(
                f"{seconds:g} s of 529, {tries} refusals: {result.status}, "
                f"{len(provider.turns) - len(set(provider.turns))} steps repeated, "
                f"{(handler.stored[tries] - handler.stored[0]) / 1000:.0f} kB more stored, "
                f"${result.spent_usd:.6f} for a bill of ${provider.usd:.6f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--overload-seconds", type=float, default=300)
    seconds = parser.parse_args().overload_seconds
    asyncio.run(bills())
    asyncio.run(overload(seconds))
