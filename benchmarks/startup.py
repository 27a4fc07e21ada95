"""How long the command takes, cold and on a warm stack, and what that stack holds while idle.

The config is one model at an instant endpoint, with every built-in specialist.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

from instant import instant
from stack import load_line

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.cli import Gavel
from support.stack import attached, everything

GOAL = {"goal": "Greet.", "strategy": "solo", "tasks": [{"id": "a", "skill": "write", "do": "Hi."}]}


def timed(gavel, runs, *words):
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        ran = gavel(*words)
        seconds.append(time.perf_counter() - began)
        if ran.code:
            sys.exit(f"The run does not count: {ran.err}")
    return seconds


def report(what, seconds, target):
    spread = f"{min(seconds):.2f} to {max(seconds):.2f} in {len(seconds)} runs"
    print(f"{what:<28}{statistics.median(seconds):6.2f} s   ({spread}; target {target} s)")


async def stack_processes(home):
    async with attached(home) as stack:
        return await everything(stack)


def report_idle(home, seconds):
    processes = asyncio.run(stack_processes(home))

    def used_seconds():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = used_seconds()
    time.sleep(seconds)
    share = (used_seconds() - before) / seconds
    memory = [process.memory_full_info() for process in processes]
    resident, own = (sum(getattr(m, kind) for m in memory) / 1e9 for kind in ("rss", "pss"))
    print(
        f"{'Idle memory':<28}{own:6.2f} GB  ({len(processes)} processes; {resident:.2f} GB if "
        "shared pages count in each; target 1.5 GB)"
    )
    print(f"{'Idle processor':<28}{share:6.1%}     (of a core, over {seconds} s; target 5%)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9, help="of each quick command")
    parser.add_argument("--cold-runs", type=int, default=3)
    parser.add_argument("--idle-seconds", type=int, default=20)
    args = parser.parse_args()
    print(load_line())
    with tempfile.TemporaryDirectory() as folder, instant() as endpoint:
        gavel = Gavel(folder, OPENAI_BASE_URL=endpoint.url, GAVEL_MODEL="m")
        goal = gavel.write("goal.yaml", GOAL)
        report("gavel --help", timed(gavel, args.runs, "--help"), 0.5)
        report("gavel run, cold", timed(gavel, args.cold_runs, "run", goal), 15)
        try:
            timed(gavel, 1, "up")
            report("gavel run, warm", timed(gavel, args.runs, "run", goal), 1)
            report_idle(gavel.home, args.idle_seconds)
        finally:
            gavel("down")


if __name__ == "__main__":
    main()
