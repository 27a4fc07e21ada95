"""What one user meets while another has thousands of goals open, and what those cost a coordinator.

    python benchmarks/crowd.py [--open 5000] [--store /dev/shm]

Both use `gavel up` over HTTP. Two specialists share one model, which serves eight calls at once.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager
from statistics import median

from stack import Endpoint, command, configured, load_line, plan, processes

import gavel

TOKENS = {name: f"{name}-0123456789abcdef" for name in ("ann", "bob")}
FEW_OPEN, TASKS, SLOTS, MEASURED_CALLS, ROUNDS = 50, 8, 8, 300, 3
MAX_CANCEL_SECONDS, MAX_RATIO = 2.0, 2.0


class Model:
    """Answers after `seconds`. While that is None, each call waits to be let go."""

    def __init__(self):
        self.seconds, self.held, self.calls = None, [], []

    def __call__(self, request):
        self.calls.append(("bob" if "Bob's" in json.dumps(request.body) else "ann", time.time()))
        if (seconds := self.seconds) is None:
            self.held.append(gate := threading.Event())
            gate.wait(600)
        else:
            time.sleep(seconds)
        return "Done."

    def go(self, seconds):
        self.seconds = seconds
        while self.held:
            self.held.pop().set()

    async def hold(self):
        self.seconds = None
        await until(lambda: len(self.held) >= SLOTS)

    def times(self, user):
        return [at for whose, at in self.calls if whose == user]


async def until(condition):
    async with asyncio.timeout(300):
        while not condition():
            await asyncio.sleep(0.005)


@asynccontextmanager
async def up(endpoint, store):
    os.environ.update({name.upper(): token for name, token in TOKENS.items()})
    sections = {f"users.{name}": {"token_env": name.upper()} for name in TOKENS}
    sections["server"] = {"max_queued_goals": 1_000_000}
    sections["specialists.other"] = {"instructions": "Do the task.", "skills": ["other"]}
    models, worker = {"m": {"max_concurrency": SLOTS}}, {"skills": ["work"], "slots": SLOTS}
    with configured(endpoint, models, worker, store, **sections) as where:
        words = [sys.executable, "-m", "gavel", "up", "--json"]
        words += [f"--{name}={path}" for name, path in where.items()]
        try:
            url = json.loads(await asyncio.to_thread(subprocess.check_output, words))["url"]
            async with (
                gavel.connect(url, token=TOKENS["ann"]) as ann,
                gavel.connect(url, token=TOKENS["bob"]) as bob,
            ):
                yield ann, bob
        finally:
            command(where, "down")


def submit(client, text, tasks):
    return client.submit(text, tasks=tasks, strategy="solo", budget={"tokens": 10**9})


async def fill(ann, count, goals):
    left = iter(range(count))

    async def keep_submitting():
        for _ in left:
            goals.append(await submit(ann, "Ann's.", plan("wide", TASKS)))

    await asyncio.gather(*(keep_submitting() for _ in range(16)))


async def settled(goal):
    """A coordinator has taken it up, and found no slot for it."""
    while not (reason := (await goal.status()).reason or "").startswith("Waiting"):
        await asyncio.sleep(0.1)
    return reason


def leader():
    """Of two coordinators, the one that has worked more."""
    found = [process for role, process in processes() if role == "coordinator"]
    return max(found, key=used_seconds)


def used_seconds(process):
    return sum(process.cpu_times()[:2])


async def ms_a_task(model):
    coordinator, calls = leader(), len(model.calls)
    before = used_seconds(coordinator)
    model.go(0.01)
    await until(lambda: len(model.calls) >= calls + MEASURED_CALLS)
    return 1000 * (used_seconds(coordinator) - before) / (len(model.calls) - calls)


async def cancel_seconds(model, bob, when):
    """From the call to `cancel` until the goal has ended, after which it can spend nothing."""
    calls = len(model.times("bob"))
    goal = await submit(bob, "Bob's.", plan("wide", 2000))
    await until(lambda: len(model.times("bob")) > calls + SLOTS and when())
    began = time.time()
    await goal.cancel()
    status = (await goal.result()).status
    seconds = time.time() - began
    await asyncio.sleep(1)
    if status != "cancelled" or max(model.times("bob")) > began + seconds:
        sys.exit(f"The run does not count: the goal is {status}, or went on spending.")
    return seconds, sum(at > began for at in model.times("bob"))


async def slots_missed(model, bob, skill):
    """With every slot taken, they are freed one by one until the small goal has one."""
    await model.hold()
    goal = await submit(bob, "Bob's.", [{"id": "t", "skill": skill, "do": "Do it."}])
    reason, missed = await settled(goal), 0
    while True:
        model.held.pop(0).set()
        await model.hold()
        if model.calls[-1][0] == "bob":
            model.held.pop().set()
            await goal.result()
            return missed, reason
        missed += 1


async def take_over_seconds(model, bob, last):
    """Until another's new goal has run, and until the last of the open goals is taken up."""
    model.go(0.5)
    began = time.time()
    leader().kill()
    await (await submit(bob, "Bob's.", plan("wide", 1))).result()
    first = time.time() - began
    async for event in last.events():
        if event.kind == "adopted":
            break
    return first, time.time() - began


async def measure(model, ann, bob, count):
    few = []
    for _ in range(ROUNDS):
        model.seconds, goals = None, []
        await fill(ann, FEW_OPEN, goals)
        await settled(goals[-1])
        few.append(await ms_a_task(model))
        for goal in goals:
            await goal.result()
    model.go(0.5)
    goals, held_before, began = [], leader().memory_info().rss, time.time()
    filling = asyncio.create_task(fill(ann, count, goals))
    cancels = {"as they arrive": await cancel_seconds(model, bob, lambda: len(goals) > count / 2)}
    await model.hold()
    await filling
    # In place of those that end while this is measured.
    await fill(ann, len(model.calls) // TASKS + ROUNDS * MEASURED_CALLS // TASKS, goals)
    await settled(goals[-1])
    print(f"{len(goals):,} goals were submitted and taken up in {time.time() - began:.0f} s.")
    grown = (leader().memory_info().rss - held_before) / len(goals) / 1e3
    await asyncio.sleep(2)
    before = used_seconds(coordinator := leader())
    await asyncio.sleep(3)
    idle = (used_seconds(coordinator) - before) / 3
    print(f"The coordinator holds {grown:.0f} kB for each, and uses {idle:.1%} of a core to wait.")

    many = []
    for _ in range(ROUNDS):
        many.append(await ms_a_task(model))
        await model.hold()
    ratio = median(many) / median(few)
    print(
        f"Its processor time a task: {median(few):.2f} ms with {FEW_OPEN} open and "
        f"{median(many):.2f} ms with {count:,}, a ratio of {ratio:.2f}."
    )
    missed = {skill: await slots_missed(model, bob, skill) for skill in ("work", "other")}
    for skill, (slots, reason) in missed.items():
        print(f"A small goal of the skill {skill} missed {slots} free slots, and said: {reason}")
    model.go(0.5)
    cancels["once all are open"] = await cancel_seconds(model, bob, lambda: True)
    for when, (seconds, calls) in cancels.items():
        print(f"A cancel {when} took {seconds:.2f} s, in which {calls} calls began.")
    first, whole = await take_over_seconds(model, bob, goals[-1])
    print(
        f"With the coordinator killed, a new goal ran in {first:.0f} s, and all in {whole:.0f} s."
    )
    is_quick = all(seconds <= MAX_CANCEL_SECONDS for seconds, _ in cancels.values())
    return is_quick and ratio <= MAX_RATIO and not any(slots for slots, _ in missed.values())


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open", type=int, default=5000, help="how many goals one user has open")
    parser.add_argument("--store", help="the folder for the home")
    args, model = parser.parse_args(), Model()
    with Endpoint(model) as endpoint:
        try:
            async with up(endpoint, args.store) as clients:
                is_met = await measure(model, *clients, args.open)
        finally:
            model.go(0)
    print(f"{'Every target is met' if is_met else 'A target is missed'}; {load_line()}")
    return not is_met


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
