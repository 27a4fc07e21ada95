"""A user's program runs a batch under a key, every process is killed, and it is run again."""

import asyncio
import csv
import json
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from gavel.cluster.goals.client import Goals
from gavel.cluster.nats.connection import connect
from gavel.protocols import steps
from support.cli import Gavel, finished
from support.stack import attached, everything, survivors
from support.waiting import until

ROWS, BUDGET_USD, SLOTS = 10_000, 4.0, 32
PROGRAM = f"""
import json, gavel, pydantic

class Label(pydantic.BaseModel):
    n: int

    @pydantic.field_validator("n")
    def is_known(cls, n):
        assert n >= 0, "no ticket has such a number"
        return n

result = gavel.run(
    "Number it.", for_each="t.csv", output=Label, key="k", budget={{"usd": {BUDGET_USD}}}, out="out"
)
numbers = [item.output.n for item in result.items]
print(json.dumps(dict(id=result.id, status=result.status, usd=result.spent_usd, numbers=numbers)))
"""
MODEL = """
[models.m]
base_url = "{}"
model = "fake"
input_usd_per_mtok = 1
output_usd_per_mtok = 1
max_output_tokens = 100
"""


def ticket(text):
    return int(re.search(r"ticket (\d+)", text)[1])


async def model(request):
    """Wrong at first for every thousandth row, in a way that only the validator sees."""
    n = ticket(request.text)
    return {"n": -1 if n % 1000 == 7 and "no ticket has" not in request.text else n}


@pytest.mark.deploy
@pytest.mark.timeout(600)
async def test_no_row_is_lost_and_no_recorded_call_repeated(tmp_path, endpoint):
    gavel, endpoint.handler = Gavel(tmp_path), model
    gavel.write("t.csv", "text\n" + "".join(f"ticket {n}\n" for n in range(ROWS)))
    gavel.write("gavel.toml", MODEL.format(endpoint.url))
    command = [sys.executable, gavel.write("job.py", PROGRAM)]
    where = {"cwd": tmp_path, "env": gavel.environ, "stdout": -1, "stderr": -1, "text": True}
    with subprocess.Popen(command, **where) as first:
        try:
            while len(endpoint.requests) < ROWS // 2:
                assert first.poll() is None, first.communicate()
                await asyncio.sleep(0.05)
            async with attached(gavel.home, project="..") as stack:
                processes = [psutil.Process(first.pid), *await everything(stack)]
                # Stopped first, so that none of them can tidy up after another.
                for number in (signal.SIGSTOP, signal.SIGKILL):
                    for process in processes:
                        with suppress(psutil.NoSuchProcess):
                            process.send_signal(number)
                await until(lambda: not survivors(processes))
        finally:
            first.kill()
    before = len(endpoint.requests)

    result = (await asyncio.to_thread(finished, subprocess.Popen(command, **where), 400)).json

    assert before < ROWS * 0.7
    assert (result["status"], result["numbers"]) == ("done", list(range(ROWS)))
    assert endpoint.tokens / 1e6 <= result["usd"] <= BUDGET_USD
    with (tmp_path / "out/results.csv").open(encoding="utf-8-sig", newline="") as saved:
        assert [row["n"] for row in csv.DictReader(saved)] == list(map(str, range(ROWS)))
    async with attached(gavel.home, project="..") as stack, connect(stack.access, "test") as link:
        logs = await Goals(link.journal, link.files, float).step_logs(result["id"])
    entries = [entry for log in logs.values() for entry in log]
    replies = [entry.reply.message.content for entry in entries if isinstance(entry, steps.Replied)]
    assert Counter(json.loads(reply)["n"] for reply in replies) == Counter(
        [*range(ROWS), *[-1] * 10]
    )
    # Each call that was made was reserved, and only those in flight at the kill have no reply.
    reserved = sum(isinstance(entry, steps.Reserved) for entry in entries)
    assert len(endpoint.requests) <= reserved <= len(replies) + SLOTS
