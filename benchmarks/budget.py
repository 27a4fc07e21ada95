"""Measures how much of a budget parallel tasks can use, and how soon `cancel` stops work.

The nodes run in this process on a real nats-server, against a fake endpoint that keeps a bill.
"""

import asyncio
import sys
import tempfile
import time
from itertools import takewhile
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from gavel.cluster.nats.connection import connect
from gavel.cluster.telemetry import logs
from gavel.protocols.commands import Cancel, Resume
from gavel.protocols.goal import Budget
from support.endpoint import Endpoint, calls, streamed
from support.market import market
from support.nats import running_server
from support.office import OTHERS_OFF, Office, submit
from support.stack import survivors
from support.streams import completion_chunks
from support.waiting import until

TASKS, COVERED, CANCELS = 200, 20, 5
BREAKS_EVERY = 10
PRICES = {
    "input_usd_per_mtok": 3,
    "cached_input_usd_per_mtok": 0.3,
    "cache_write_usd_per_mtok": 3.75,
    "output_usd_per_mtok": 15,
}
RULES = "Keep each letter in its folder. " * 1250
PROMPTS = {
    "short": "File number {}.",
    "40 kB, written to the cache": "File number {}. " + RULES,
    "40 kB, read from the cache": RULES + "File number {}.",
}
# The output cap, the tokens in each reply, and the prompt.
CASES = (
    (1000, 950, "short"),
    (4096, 3900, "short"),
    (4096, 1000, "short"),
    (4096, 300, "short"),
    (4096, 20, "short"),
    (64, 20, "short"),
    (1000, 300, "40 kB, written to the cache"),
    (1000, 300, "40 kB, read from the cache"),
)


def tasks(count, prompt="short"):
    do = PROMPTS[prompt]
    return [{"id": f"t{n}", "skill": "file", "do": do.format(n)} for n in range(count)]


class Provider:
    """Streams, caches each prompt, and bills a stream that breaks off as if it had not."""

    def __init__(self, reply_tokens):
        self.bills_usd = []
        self.broken = 0
        self._reply_tokens = reply_tokens
        self._cached = ""

    async def reply(self, request):
        prompt, output = request.size // 4, min(self._reply_tokens, request.cap)
        pairs = zip(self._cached, request.text, strict=False)
        read = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs)) // 4
        self._cached = request.text
        counts = {"cached_input": read, "cache_write": prompt - read, "output": output}
        self.bills_usd.append(sum(n * PRICES[f"{k}_usd_per_mtok"] for k, n in counts.items()) / 1e6)
        breaks = len(self.bills_usd) % BREAKS_EVERY == 0
        self.broken += breaks
        finish = "stop" if output == self._reply_tokens else "length"
        choice = {"message": {"content": "wor " * output}, "finish_reason": finish}
        usage = {
            "prompt_tokens": prompt,
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": prompt - read},
            "completion_tokens": output,
        }
        *words, last, bill = completion_chunks({"choices": [choice], "usage": usage})
        await asyncio.sleep(0.05)
        return streamed(*words) if breaks else streamed(*words, last, bill, "[DONE]")


async def share_spent(link, home, cap, reply_tokens, prompt):
    provider = Provider(reply_tokens)
    with Endpoint() as endpoint:
        office = Office(endpoint)
        endpoint.handler = provider.reply
        model = {"max_output_tokens": cap, "max_concurrency": 256, "context_tokens": 200_000}
        async with office.market(link, home, model | PRICES, replicas=2, slots=TASKS // 2) as gavel:
            await gavel.result(await submit(gavel, tasks=tasks(2, prompt)))
            usd = provider.bills_usd[-1] * COVERED
            provider.bills_usd.clear()
            budget = {"usd": usd, "tokens": 10**8}
            id = await submit(gavel, tasks=tasks(TASKS, prompt), budget=budget)
            paused = await gavel.result(id, 600)
            done = sum(task.status == "done" for task in paused.tasks)
            billed = sum(provider.bills_usd)
            assert billed <= usd, f"${billed} was billed against a budget of ${usd}"
            await gavel.goals.command(id, Resume(budget=Budget(usd=100 * usd)))
            ended = await gavel.result(id, 600)
            assert sum(provider.bills_usd) <= ended.spent_usd + 1e-6, "The bill is over the spend."
        print(
            f"cap {cap}, replies of {reply_tokens}, prompts {prompt}: {billed / usd:.0%} of "
            f"${usd:.4f} billed, {done} tasks; resumed: {ended.status}, "
            f"{len(provider.bills_usd) - provider.broken} whole calls and {provider.broken} broken"
        )


def sleepers():
    family = psutil.Process().children(recursive=True)
    return [p for p in family if p.as_dict(["cmdline"])["cmdline"] == ["sleep", "600"]]


async def cancel(link, home):
    called_at = []

    async def reply(request):
        called_at.append(time.monotonic())
        if "Your task: Sleep." in request.text:
            return calls(("run_command", {"command": "sleep 600"}))
        await asyncio.sleep(0.2)
        return "Filed."

    runner = {"skills": ["file"], "instructions": "Run.", "tools": ["run_command"]}
    with Endpoint(reply) as endpoint:
        async with market(link, home, endpoint, specialists=OTHERS_OFF | {"run": runner}) as gavel:
            sleep = {"id": "sleep", "skill": "file", "do": "Sleep."}
            id = await submit(gavel, tasks=[sleep, *tasks(2000)])
            sandboxed = await until(sleepers)
            began = time.monotonic()
            await gavel.goals.command(id, Cancel())
            await until(lambda: not survivors(sandboxed))
            killed = time.monotonic() - began
            await gavel.result(id)
            await asyncio.sleep(2)
    last_call = max(called_at[-1] - began, 0)
    print(f"cancel: last model call after {last_call:.2f} s, sandbox gone after {killed:.2f} s")


async def main(home):
    logs.log_to(home, "benchmark")
    with running_server(home / "nats") as server:
        async with connect(server.access, "benchmark") as link:
            for case in CASES:
                await share_spent(link, home, *case)
            for _ in range(CANCELS):
                await cancel(link, home)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
