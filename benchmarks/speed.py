"""The same work through Gavel, LangGraph, DBOS and the bare SDK, in milliseconds a task.

    python benchmarks/speed.py --peers PYTHON --store /dev/shm

Each task is one call to an instant endpoint, 64 at a time. PYTHON is the interpreter of an
environment made from peers.txt; without it only Gavel runs. The systems take turns, and a ratio
is of the same round.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from instant import instant
from stack import load_line, plan, processor_seconds, product, run_plan

SHAPES = {"wide": 1000, "chain": 2000}
PEERS = {
    "wide": ("SDK", "LangGraph", "DBOS"),
    "chain": ("SDK", "LangGraph", "LangGraph-lean", "DBOS"),
}
# From each one's source. SQLite's default, `synchronous=FULL`, syncs at every commit.
SYNCS = {
    "Gavel": "the goal when it is accepted; its steps are written, and synced every two minutes",
    "SDK": "nothing: it stores nothing",
    "LangGraph": "each checkpoint and each task's writes, in SQLite's write-ahead log",
    "LangGraph-lean": "the same",
    "DBOS": "each step's result, with SQLite's rollback journal",
}
_WARM_UP_TASKS = 200


async def gavel(endpoint, shape, tasks, store):
    """From the call to `submit` to the result in hand."""
    worker = {"skills": ["work"], "replicas": 2, "slots": 32}
    async with product(endpoint, {"m": {"max_concurrency": 64}}, worker, store=store) as client:
        await run_plan(client, plan(shape, _WARM_UP_TASKS))
        before, began = processor_seconds(), time.perf_counter()
        await run_plan(client, plan(shape, tasks))
        seconds = time.perf_counter() - began
        used = processor_seconds() - before
    shares = ", ".join(f"{role} {1000 * s / tasks:.2f}" for role, s in used.most_common())
    print(f"  Gavel's processor ms a task, {shape}: {shares}", flush=True)
    return seconds


def peer(python, name, endpoint, shape, tasks, store):
    with tempfile.TemporaryDirectory(dir=store) as folder:
        script = Path(__file__).with_name("peers.py")
        command = [python, script, name, endpoint.url, shape, str(tasks), folder]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def spread(values):
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--store", help="the folder for every system's store")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shape", choices=SHAPES, nargs="+", default=list(SHAPES))
    options = parser.parse_args()
    with instant() as endpoint:
        for shape in options.shape:
            tasks, each_ms = SHAPES[shape], defaultdict(list)
            work = (endpoint, shape, tasks, options.store)
            for name in ("Gavel", *(PEERS[shape] if options.peers else ())) * options.rounds:
                if name == "Gavel":
                    seconds = asyncio.run(gavel(*work))
                else:
                    seconds = peer(options.peers, name, *work)
                if (calls := endpoint.take_counts()["calls"]) != tasks + _WARM_UP_TASKS:
                    sys.exit(f"The run does not count: {name} made {calls} calls.")
                each_ms[name].append(1000 * seconds / tasks)
            print(f"{shape}, {tasks:,} tasks; {load_line()}")
            for name, ms in each_ms.items():
                ratios = [theirs / own for theirs, own in zip(ms, each_ms["Gavel"], strict=True)]
                rate = f"; Gavel's rate is {spread(ratios)} times this" * (name != "Gavel")
                print(f"{name:>15} {spread(ms)} ms{rate}", flush=True)
    print(f"What each syncs to disk, in {options.store or tempfile.gettempdir()}:")
    for name in ("Gavel", *(PEERS["chain"] if options.peers else ())):
        print(f"{name:>15} {SYNCS[name]}")


if __name__ == "__main__":
    main()
