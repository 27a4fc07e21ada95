"""What grows with tasks, goals and history, through the real product.

python benchmarks/scale.py [size slow crowd memory history]
"""

import argparse
import asyncio
import time
from statistics import median

from instant import instant
from stack import command, configured, load_line, plan, product, resident_megabytes, run_plan

import gavel

MODELS = {"m": {"max_concurrency": 64}}
WORKER = {"skills": ["work"], "replicas": 2, "slots": 32}
_GOALS_AT_A_TIME = 20


async def timed(awaitable):
    began = time.perf_counter()
    await awaitable
    return time.perf_counter() - began


async def with_peak(awaitable):
    """The seconds, and the most that the stack held over what it held before."""
    before = peak = resident_megabytes().total()
    running = asyncio.ensure_future(timed(awaitable))
    while not running.done():
        await asyncio.wait([running], timeout=2)
        peak = max(peak, resident_megabytes().total())
    return running.result(), peak - before


async def size():
    """Ten times the tasks in one goal, each size on a stack of its own."""
    for shape in ("wide", "chain"):
        for tasks in (1000, 10_000):
            with instant() as endpoint:
                async with product(endpoint, MODELS, WORKER) as client:
                    await run_plan(client, plan(shape, 200))
                    seconds, grown = await with_peak(run_plan(client, plan(shape, tasks)))
                prompt = endpoint.take_counts()["largest_bytes"]
            print(
                f"{shape}, {tasks:,} tasks: {1000 * seconds / tasks:.2f} ms and "
                f"{1000 * grown / tasks:.0f} kB a task; largest request {prompt} bytes"
            )


async def slow():
    with instant(seconds=1) as endpoint:
        models, worker = {"m": {"max_concurrency": 1000}}, WORKER | {"slots": 500}
        async with product(endpoint, models, worker) as client:
            await run_plan(client, plan("wide", 2))
            seconds = await timed(run_plan(client, plan("wide", 1000)))
    print(f"1,000 tasks on a 1 s endpoint: {seconds:.2f} s")


async def crowd():
    with instant(seconds=0.05) as endpoint:
        async with product(endpoint, MODELS, WORKER) as client:
            await run_plan(client, plan("wide", 64))
            goals = (run_plan(client, plan("wide", 5)) for _ in range(200))
            print(f"200 goals of 5 tasks at once: {await timed(asyncio.gather(*goals)):.2f} s")
            small = plan("chain", 3)
            alone = await timed(run_plan(client, small))
            huge = await client.submit(
                "Huge.", tasks=plan("wide", 10_000), strategy="solo", budget={"tokens": 10**9}
            )
            await asyncio.sleep(2)
            beside = [await timed(run_plan(client, small)) for _ in range(5)]
            left = sum(task.status != "done" for task in (await huge.status()).tasks)
            await huge.cancel()
    print(
        f"A chain of 3 tasks: {alone:.2f} s alone, and {max(beside):.2f} s at worst beside a goal "
        f"with {left:,} tasks still to go"
    )


async def run_goals(client, count):
    async def in_turn():
        for _ in range(count // _GOALS_AT_A_TIME):
            await run_plan(client, plan("wide", 2))

    await asyncio.gather(*(in_turn() for _ in range(_GOALS_AT_A_TIME)))


async def memory():
    """Goals expire as soon as they may, which is 20 s after their end."""
    with (
        instant() as endpoint,
        configured(endpoint, MODELS, WORKER, server={"expire_days": 1e-6}) as where,
    ):
        command(where, "up")
        try:
            async with gavel.connect(**where) as client:
                for done in range(400, 2001, 400):
                    await asyncio.gather(run_goals(client, 400), asyncio.sleep(20))
                    held = resident_megabytes()
                    parts = ", ".join(f"{role} {size:.0f}" for role, size in sorted(held.items()))
                    print(f"After {done:,} goals: {held.total():.0f} MB ({parts})", flush=True)
        finally:
            command(where, "down")


async def history():
    """Nothing expires here."""
    with instant() as endpoint, configured(endpoint, MODELS, WORKER) as where:
        done = 0
        for count in (20, 1980):
            async with gavel.connect(**where) as client:
                await run_goals(client, count)
            done += count
            up = command(where, "up")
            try:
                status = median(command(where, "status") for _ in range(5))
            finally:
                command(where, "down")
            print(f"With {done:,} goals: gavel up {up:.1f} s, gavel status {status:.2f} s")


def main():
    parts = {part.__name__: part for part in (size, slow, crowd, memory, history)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all")
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    for name in names:
        asyncio.run(parts[name]())
    print(load_line())


if __name__ == "__main__":
    main()
