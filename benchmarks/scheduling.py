"""How close real workflows come to the shortest time that their graphs and 8 slots allow.

    python benchmarks/scheduling.py --data DATA

DATA/task_graphs holds workflows from wfcommons/WfInstances (LGPL-3.0). Each task is one model call
that the endpoint answers after the task's recorded time, scaled. Gavel is not told the times.
"""

import argparse
import asyncio
import json
import re
import sys
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from pathlib import Path

from stack import Endpoint, load_line, product

SLOTS = 8


def read_graph(path):
    workflow = json.loads(path.read_text())["workflow"]
    needs = {task["id"]: task["parents"] for task in workflow["specification"]["tasks"]}
    return needs, {task["id"]: task["runtimeInSeconds"] for task in workflow["execution"]["tasks"]}


def bound_seconds(needs, seconds):
    ends = {}
    for task in TopologicalSorter(needs).static_order():
        ends[task] = seconds[task] + max((ends[need] for need in needs[task]), default=0)
    return max(*ends.values(), sum(seconds.values()) / SLOTS)


def ideal_seconds(needs, seconds):
    """A list scheduler that has no overhead and knows every time: longest remaining path first."""
    path = dict(seconds)
    for task in reversed(list(TopologicalSorter(needs).static_order())):
        for need in needs[task]:
            path[need] = max(path[need], seconds[need] + path[task])
    graph, ready, running, now = TopologicalSorter(needs), [], [], 0.0
    graph.prepare()
    while graph.is_active():
        ready = sorted([*ready, *graph.get_ready()], key=path.get)
        while ready and len(running) < SLOTS:
            task = ready.pop()
            heappush(running, (now + seconds[task], task))
        now, task = heappop(running)
        graph.done(task)
    return now


async def run(client, endpoint, needs, seconds):
    async def work(request):
        await asyncio.sleep(seconds[re.search(r"Your task: (\S+)", request.text)[1]])
        return "Done."

    endpoint.handler = work
    tasks = [{"id": id, "skill": "work", "do": id, "needs": needs[id]} for id in needs]
    result = await (await client.submit("Run it.", tasks=tasks, strategy="solo")).result()
    if result.status != "done":
        sys.exit(f"The run does not count: {result.reason}")
    return result.seconds


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=20, help="what each bound is scaled to")
    options = parser.parse_args()
    paths = sorted(options.data.glob("task_graphs/*.json"))
    if not paths:
        parser.error(f"{options.data / 'task_graphs'} holds no workflow")
    with Endpoint() as endpoint:
        async with product(endpoint, {"m": {}}, {"skills": ["work"], "slots": SLOTS}) as client:
            # An agent's first call imports the model's client.
            await run(client, endpoint, {"warm": []}, {"warm": 0})
            for path in paths:
                needs, recorded = read_graph(path)
                scale = options.seconds / bound_seconds(needs, recorded)
                took = await run(
                    client, endpoint, needs, {t: s * scale for t, s in recorded.items()}
                )
                ideal = ideal_seconds(needs, recorded) * scale
                print(
                    f"{path.stem}: {len(needs)} tasks in {took:.2f} s, "
                    f"{took / options.seconds:.3f} of the bound "
                    f"(ideal list scheduler: {ideal / options.seconds:.3f}); {load_line()}",
                    flush=True,
                )


if __name__ == "__main__":
    asyncio.run(main())
