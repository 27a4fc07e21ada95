"""Measures how much of a budget parallel tasks can use, and how soon `cancel` stops work.

The nodes run in this process on a real nats-server, against a fake endpoint with honest usage.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from gavel.cluster.nats.connection import connect
from gavel.cluster.telemetry import logs
from gavel.protocols.commands import Cancel, Resume
from gavel.protocols.goal import Budget
from support.endpoint import Endpoint, calls
from support.market import market
from support.nats import running_server
from support.office import OTHERS_OFF, Office, submit
from support.stack import survivors
from support.waiting import until

TASKS, COVERED, CANCELS = 200, 20, 5
# The output cap, and the tokens in each reply.
REPLIES = ((1000, 950), (4096, 3900), (4096, 1000), (4096, 300), (4096, 20), (64, 20))


def tasks(count):
    return [{"id": f"t{n}", "skill": "file", "do": f"File number {n}."} for n in range(count)]


async def share_spent(link, home, cap, reply_tokens):
    async def reply(request):
        await asyncio.sleep(0.05)
        return "wor " * reply_tokens

    with Endpoint() as endpoint:
        office = Office(endpoint)
        endpoint.handler = reply
        model = {"max_output_tokens": cap, "max_concurrency": 256}
        async with office.market(link, home, model, replicas=2, slots=TASKS // 2) as gavel:
            await gavel.result(await submit(gavel, tasks=tasks(2)))
            before = endpoint.tokens
            budget = before * COVERED // 2
            id = await submit(gavel, tasks=tasks(TASKS), budget={"tokens": budget})
            done = sum(task.status == "done" for task in (await gavel.result(id)).tasks)
            share = (endpoint.tokens - before) / budget
            await gavel.goals.command(id, Resume(budget=Budget(tokens=20 * budget)))
            status = (await gavel.result(id)).status
        print(
            f"cap {cap}, replies of {reply_tokens}: {share:.0%} of {budget} tokens, {done} tasks; "
            f"resumed: {status}, {len(endpoint.requests) - 2} calls in all"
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
            for cap, reply_tokens in REPLIES:
                await share_spent(link, home, cap, reply_tokens)
            for _ in range(CANCELS):
                await cancel(link, home)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
