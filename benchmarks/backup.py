"""Time and memory of `gavel backup` and `gavel restore`: python benchmarks/backup.py [GOALS] [MIB]

The home holds copies of one finished goal of ten tasks, and files of 10 MiB that do not compress.
"""

import asyncio
import os
import subprocess
import sys
import time

import psutil
from stack import Endpoint, configured, load_line, plan

import gavel
from gavel.cluster.embedded.nats_binary import default_cache
from gavel.cluster.embedded.stack import attach
from gavel.cluster.nats.connection import connect
from gavel.protocols import subjects


async def fill(where, goals, mib):
    async with gavel.connect(**where) as client:
        goal = await client.submit("Work.", strategy="solo", tasks=plan("wide", 10))
        id = (await goal.result()).id
    async with (
        attach(where["home"], default_cache(), print) as stack,
        connect(stack.access, "benchmark") as link,
    ):
        kinds = (subjects.steps(id, subjects.ANY), subjects.events(id), subjects.summary(id))
        records = [stored for kind in kinds for stored in await link.journal.read(kind)]
        for number in range(1, goals):
            for subject, _, body in records:
                await link.journal.append(subject.replace(id, f"g{number}"), body, after=None)
        for _ in range(mib // 10):
            await link.files.put(id, os.urandom(10 << 20))
    return goals * len(records)


def measure(*words):
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "gavel", *words], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    print(f"{words[0]}: {time.perf_counter() - began:.1f} s, {peak >> 20} MiB of memory")


def main(goals=2000, mib=200):
    with (
        Endpoint(lambda request: "Done.") as endpoint,
        configured(endpoint, {"fake": {}}, {"skills": ["work"]}) as where,
    ):
        records = asyncio.run(fill(where, goals, mib))
        print(f"{goals:,} goals in {records:,} records, and {mib} MiB of files; {load_line()}")
        file = where["home"].with_name("copy")
        measure("backup", file, "--home", where["home"])
        measure("restore", file, "--home", file.with_name("new"))
        print(f"The file has {file.stat().st_size >> 20} MiB.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
