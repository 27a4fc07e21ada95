"""Runs the deterministic simulator over many seeds, replays one, or counts bus messages."""

import argparse
import asyncio
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.simulator.storm import SeedFailed, simulate
from support.simulator.trace import lines
from support.simulator.world import World

_TASKS_PER_AGENT = 2


def replay(seed):
    trace = []
    try:
        simulate(seed, trace)
    finally:
        print("\n".join(lines(trace)))


def sweep(seeds):
    faults, endings, failed, compared, seconds = Counter(), Counter(), 0, 0, 0.0
    started = time.process_time()
    for seed in seeds:
        try:
            world = simulate(seed)
        except SeedFailed as failure:
            failed += 1
            print(failure, flush=True)
            continue
        faults += world.faults
        endings.update(books.state.status for books in world.referee.goals.values())
        compared += world.compared
        seconds += world.loop.now
    each_ms = 1000 * (time.process_time() - started) / len(seeds)
    print(f"{len(seeds):,} seeds, {failed:,} failed, {each_ms:.0f} ms of processor time each")
    print(f"{seconds / 3600:.1f} simulated hours; {compared:,} open boards compared")
    print("Goals:", ", ".join(f"{n:,} {status}" for status, n in endings.most_common()))
    for fault, times in sorted(faults.items()):
        print(f"{times:>10,}  {fault}")
    return failed


def count_messages(agents, tasks_per_goal):
    """Independent one-call tasks, all submitted at once, on agents with one slot."""
    goals = max(agents * _TASKS_PER_AGENT // tasks_per_goal, 1)
    tasks = goals * tasks_per_goal
    specs = [{"id": f"t{n}", "skill": "think", "do": f"t{n}"} for n in range(tasks_per_goal)]

    async def story(world):
        await asyncio.sleep(1.5)
        world.published.clear()
        world.delivered.clear()
        names = [f"g{n}" for n in range(goals)]
        for name in names:
            world.submit(name, tasks=specs, strategy="solo", budget={"usd": 100})
        await world.until(lambda: all(map(world.at_rest, names)), 600)
        return Counter(world.published), Counter(world.delivered), world.loop.now - 1.5

    world = World(["coordinator"] + ["thinker"] * agents, slots=1, concurrency=agents)
    published, delivered, seconds = world.run(story)
    for what, counts in (("published", published), ("delivered", delivered)):
        kinds = ", ".join(f"{kind} {n / tasks:.1f}" for kind, n in sorted(counts.items()))
        print(
            f"{agents:>5} agents, {goals} goals, {seconds:.1f} s: "
            f"{counts.total() / tasks:.1f} {what} a task ({kinds})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first of them")
    parser.add_argument("--seed", type=int, nargs="+", help="replay a seed and print its trace")
    parser.add_argument(
        "--messages", type=int, nargs="+", metavar="AGENTS", help="count bus messages a task"
    )
    parser.add_argument("--tasks-per-goal", type=int, default=20, help="with --messages")
    options = parser.parse_args()
    if min(options.seeds, options.tasks_per_goal, *(options.messages or ())) < 1:
        parser.error("--seeds, --tasks-per-goal and --messages must be at least 1")
    if options.messages:
        for agents in options.messages:
            count_messages(agents, options.tasks_per_goal)
    elif options.seed:
        for seed in options.seed:
            replay(seed)
    elif sweep(range(options.first, options.first + options.seeds)):
        sys.exit(1)


if __name__ == "__main__":
    main()
