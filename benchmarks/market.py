"""What the market solves and spends, against single models and simpler ways to choose.

    python benchmarks/market.py --data DATA

DATA holds humaneval/HumanEval.jsonl.gz (openai/human-eval, MIT) and humaneval_runs/results.csv
(from benediktstroebl/agent-evals, MIT and Apache-2.0). docs/market.md has the method.
"""

import argparse
import asyncio
import csv
import gzip
import json
import random
import re
import shlex
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from stack import Endpoint, Says, command, configured, load_line

import gavel

ATTEMPTS = 3
BUDGET = {"usd": 100, "tokens": 10**8}
POLICIES = ("market", "best", "cheapest", "random", "priceless")


class Run(NamedTuple):
    model: str
    solved: bool
    tokens: tuple[int, int]
    usd: float


class Replay:
    """The recorded runs, as a model endpoint. It knows nothing of the policy that calls it."""

    def __init__(self, data):
        with gzip.open(data / "humaneval/HumanEval.jsonl.gz", "rt") as lines:
            self.problems = {p["task_id"]: p for p in map(json.loads, lines)}
        self.runs = defaultdict(lambda: defaultdict(list))
        with (data / "humaneval_runs/results.csv").open() as file:
            for row in sorted(csv.DictReader(file), key=lambda row: int(row["run"])):
                tokens = int(row["prompt_tokens"]), int(row["completion_tokens"])
                run = Run(row["model"], row["solved"] == "1", tokens, float(row["cost_usd"]))
                self.runs[row["model"]][row["task_id"]].append(run)
        self.saved = Counter()
        self.begin(0)

    def begin(self, order):
        self.order, self.served = order, defaultdict(list)

    def run(self, model, task, attempt, order):
        runs = self.runs[model][task]
        return runs[(order + attempt) % len(runs)]

    async def answer(self, request):
        task = re.search(r"Your task: (\S+)", request.text)[1]
        run = self.run(request.model, task, len(self.served[task]), self.order)
        self.served[task].append(run)
        problem = self.problems[task]
        body = problem["canonical_solution"] if run.solved else "    raise NotImplementedError\n"
        return Says(problem["prompt"] + body, usage=run.tokens)

    def count_saving(self):
        """Against each model, by the method of docs/metrics.md, from the runs that were served."""
        for runs in self.served.values():
            for model in self.runs:
                per_mtok = zip(runs[-1].tokens, usd_per_mtok(model), strict=True)
                repriced = sum(tokens * usd for tokens, usd in per_mtok) / 1e6
                own = sum(run.usd for run in runs if run.model == model)
                self.saved[model] += (own or repriced) - sum(run.usd for run in runs)

    def alone(self, model, orders):
        """Tasks solved and dollars spent by one model, straight from the table."""
        solved = usd = 0
        for order in orders:
            for task in self.problems:
                for attempt in range(ATTEMPTS):
                    run = self.run(model, task, attempt, order)
                    solved, usd = solved + run.solved, usd + run.usd
                    if run.solved:
                        break
        return solved, usd


def usd_per_mtok(model):
    return (0.5, 1.5) if "3.5" in model else (30, 60) if model == "gpt-4-0613" else (10, 30)


def prices(model):
    usd = usd_per_mtok(model)
    return {"input_usd_per_mtok": usd[0], "output_usd_per_mtok": usd[1], "max_output_tokens": 1024}


def task_of(problem, skill, model):
    test = (
        f"exec(open('gavel-answer.txt').read())\n{problem['test']}\ncheck({problem['entry_point']})"
    )
    return {
        "id": problem["task_id"],
        "skill": skill,
        "do": f"{problem['task_id']}\n{problem['prompt']}",
        "checks": [{"run": f"python -I -S -c {shlex.quote(test)}"}],
        "model": model,
    }


async def submit(client, tasks, attempts, tasks_per_goal):
    results = []
    for start in range(0, len(tasks), tasks_per_goal):
        goal = await client.submit(
            "Complete the Python functions.",
            tasks=tasks[start : start + tasks_per_goal],
            strategy="solo",
            attempts=attempts,
            budget=BUDGET,
        )
        results.append(await goal.result())
    return results


async def one_order(client, replay, policy, pinned, order, tasks_per_goal):
    """Tasks solved, and dollars spent, as Gavel reports them."""
    rng, left = random.Random(order), list(replay.problems)
    rng.shuffle(left)
    replay.begin(order)
    # The record is kept by skill, so a skill that no other run uses has an empty one.
    skill, usd = f"{policy}{order}", 0.0
    # Random choice draws anew for each attempt, so each attempt is a goal with its models pinned.
    for attempts in [1] * ATTEMPTS if policy == "random" else [ATTEMPTS]:
        models = [rng.choice(list(replay.runs)) if policy == "random" else pinned for _ in left]
        tasks = [task_of(replay.problems[t], skill, m) for t, m in zip(left, models, strict=True)]
        results = await submit(client, tasks, attempts, tasks_per_goal)
        left = [task.id for result in results for task in result.tasks if task.status != "done"]
        usd += sum(result.spent_usd for result in results)
    audit(replay, left, usd)
    replay.count_saving()
    return len(replay.problems) - len(left), usd


def audit(replay, unsolved, usd):
    """Gavel's verdicts and bill must be those of the runs that were served."""
    for task in replay.problems:
        outcomes = [run.solved for run in replay.served[task]]
        failures = ATTEMPTS if task in unsolved else len(outcomes) - 1
        if outcomes != [False] * failures + [True] * (task not in unsolved):
            sys.exit(f"The run does not count: the checks of {task} do not match {outcomes}.")
    recorded = sum(run.usd for runs in replay.served.values() for run in runs)
    if abs(recorded - usd) > 1e-4:
        sys.exit(f"The run does not count: ${usd} was charged for runs that cost ${recorded}.")


async def measure(client, replay, policy, pinned, options):
    totals, tasks = Counter(), len(replay.problems)
    for order in range(options.orders):
        solved, usd = await one_order(client, replay, policy, pinned, order, options.tasks_per_goal)
        print(f"{policy}, order {order}: {solved} of {tasks}, ${usd:.4f}", file=sys.stderr)
        totals.update(solved=solved, usd=usd)
    return totals["solved"], totals["usd"]


@asynccontextmanager
async def product(endpoint, models, worker, market):
    """A client of `gavel up`, and the address of its metrics."""
    server = {"port": 0, "metrics_port": 0}
    with configured(endpoint, models, worker, market=market, server=server) as where:
        up = [sys.executable, "-m", "gavel", "up", "--json"]
        up += [f"--{name}={path}" for name, path in where.items()]
        try:
            facts = json.loads(await asyncio.to_thread(subprocess.check_output, up))
            async with gavel.connect(**where) as client:
                yield client, facts["metrics"]
        finally:
            command(where, "down")


async def saving_shown(url):
    """Against each model, since the metrics began, as the dashboard works it out."""
    async with aiohttp.request("GET", url) as response:
        families = {
            f.name: f.samples for f in text_string_to_metric_families(await response.text())
        }
    spent = sum(sample.value for sample in families["gavel_spend_usd"])
    return Counter({s.labels["model"]: s.value - spent for s in families["gavel_alone_usd"]})


def compare_savings(shown, counted, true, tasks):
    print(
        "Dollars saved a task, as the metrics show, as counted here, and against real runs alone:"
    )
    for model in true:
        figures = "  ".join(f"{each[model] / tasks:+.5f}" for each in (shown, counted, true))
        print(f"  {figures}  {model}", flush=True)
    if any(abs(shown[model] - counted[model]) > 0.05 * abs(counted[model]) for model in true):
        sys.exit("The metrics' saving is more than 5% from the count.")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--orders", type=int, default=5)
    parser.add_argument("--tasks-per-goal", type=int, default=164)
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=POLICIES)
    options = parser.parse_args()
    replay, orders = Replay(options.data), range(options.orders)
    alone = {model: replay.alone(model, orders) for model in replay.runs}
    pins = {
        "best": max(alone, key=lambda model: (alone[model][0], -alone[model][1])),
        "cheapest": min(alone, key=lambda model: alone[model][1]),
    }
    models = {model: prices(model) for model in replay.runs}
    tasks, best_usd = len(replay.problems) * options.orders, alone[pins["best"]][1]
    priced = [policy for policy in options.policies if policy != "priceless"]
    priceless = [policy for policy in options.policies if policy == "priceless"]
    for policies, market in ((priced, {}), (priceless, {"cheapness": 0})):
        if not policies:
            continue
        worker = {"skills": [f"{policy}{order}" for policy in policies for order in orders]}
        with Endpoint(replay.answer) as endpoint:
            async with product(endpoint, models, worker, market) as (client, metrics):
                for policy in policies:
                    before, replay.saved = await saving_shown(metrics), Counter()
                    solved, usd = await measure(client, replay, policy, pins.get(policy), options)
                    print(
                        f"{pins.get(policy, policy)}: {solved / tasks:.1%} solved, "
                        f"${usd / tasks:.5f} a task, {usd / best_usd:.0%} of the best model's cost",
                        flush=True,
                    )
                    if policy == "market":
                        shown = await saving_shown(metrics)
                        shown.subtract(before)
                        true = {model: cost - usd for model, (_, cost) in alone.items()}
                        compare_savings(shown, replay.saved, true, tasks)
    print(load_line())


if __name__ == "__main__":
    asyncio.run(main())
