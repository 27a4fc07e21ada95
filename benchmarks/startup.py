"""How long the command takes, cold and on a warm stack, and what that stack holds while idle.

The config is one model that answers at once, with every built-in specialist. Cold runs take turns
with a bare Ray: a new Python process that starts Ray, asks one actor for one answer, and exits.
"""

import argparse
import asyncio
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from stack import load_line

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.cli import Gavel
from support.endpoint import Endpoint
from support.stack import attached, everything

TASK = {"id": "a", "skill": "write", "do": "Say hello."}
ONE_TASK = {"goal": "Greet.", "strategy": "solo", "tasks": [TASK]}
PLANNED = {"goal": "Greet.", "strategy": "reviewed"}
BARE_RAY = """
import sys, time, ray

class Actor:
    def answer(self):
        return 42

# If it found a TPU, Ray would ask a metadata address for its type.
ray.init("local", include_dashboard=False, resources={"TPU": 0}, _temp_dir=sys.argv[1])
assert ray.get(ray.remote(Actor).remote().answer.remote()) == 42
print(time.time())
"""
TARGET_RATIO, TARGET_MB = 1.3, 650


async def reply(request):
    if request.schema is None:
        return "Hello."
    if "tasks" in request.schema["properties"]:
        return {"tasks": [TASK | {"needs": []}]}
    return {"approved": True, "reasons": [], "score": 1}


def bare_ray(environ):
    """With Ray's own defaults, but on loopback and calling nobody.

    Returns the seconds until it had its answer, and until it had exited.
    """
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks cloud metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        private = {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        command, began = [sys.executable, "-P", "-c", BARE_RAY, home], time.time()
        ran = subprocess.run(command, env=environ | private, cwd=home, capture_output=True)
        if ran.returncode:
            sys.exit(f"The bare Ray does not count: {os.fsdecode(ran.stderr)}")
        return float(ran.stdout.split()[-1]) - began, time.time() - began


def timed(gavel, *words):
    began = time.perf_counter()
    ran = gavel(*words)
    if ran.code:
        sys.exit(f"The run does not count: {ran.err}")
    return time.perf_counter() - began


def timed_goal(gavel, endpoint, goal, calls):
    before = len(endpoint.requests)
    seconds = timed(gavel, "run", gavel.write("goal.yaml", goal))
    if (made := len(endpoint.requests) - before) != calls:
        sys.exit(f"The run does not count: it made {made} calls, not {calls}.")
    return seconds


def report(what, seconds, note=""):
    spread = f"{min(seconds):.2f} to {max(seconds):.2f} in {len(seconds)} runs"
    print(f"{what:<32}{median(seconds):6.2f} s   ({spread}{note})")


def report_cold(gavel, endpoint, runs):
    bare, one_task, planned = [], [], []
    for _ in range(runs):
        one_task.append(timed_goal(gavel, endpoint, ONE_TASK, calls=1))
        bare.append(bare_ray(gavel.environ))
        planned.append(timed_goal(gavel, endpoint, PLANNED, calls=3))
    answered, exited = zip(*bare, strict=True)
    report("Bare Ray with one actor", exited)
    report("The same, until its answer", answered)
    for what, seconds in (("one task", one_task), ("a planned goal", planned)):
        whole, strict = (median(seconds) / median(each) for each in (exited, answered))
        note = f"; {whole:.2f} and {strict:.2f} times those; target {TARGET_RATIO}"
        report(f"gavel run, cold, {what}", seconds, note)


async def stack_processes(home):
    async with attached(home, project="..") as stack:
        roles = {process.pid: process.role for process in await stack.processes()}
        return {process: roles.get(process.pid, "other") for process in await everything(stack)}


def report_idle(when, home, seconds):
    processes = asyncio.run(stack_processes(home))

    def used_seconds():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = used_seconds()
    time.sleep(seconds)
    share = (used_seconds() - before) / seconds
    by_role = dict.fromkeys(sorted(processes.values()), 0)
    for process, role in processes.items():
        by_role[role] += process.memory_full_info().pss / 1e6
    print(
        f"{f'Idle, {when}':<32}{sum(by_role.values()):6.0f} MB  (summed PSS of {len(processes)} "
        f"processes; target {TARGET_MB} MB) and {share:.1%} of a core"
    )
    print(" " * 42 + ", ".join(f"{role} {mb:.0f}" for role, mb in by_role.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9, help="of each quick command")
    parser.add_argument("--cold-runs", type=int, default=5)
    parser.add_argument("--idle-seconds", type=int, default=10)
    args = parser.parse_args()
    print(load_line())
    with tempfile.TemporaryDirectory() as folder, Endpoint(reply) as endpoint:
        gavel = Gavel(folder, OPENAI_BASE_URL=endpoint.url, GAVEL_MODEL="m")
        report("gavel --help", [timed(gavel, "--help") for _ in range(args.runs)])
        report_cold(gavel, endpoint, args.cold_runs)
        try:
            timed(gavel, "up")
            report_idle("after gavel up", gavel.home, args.idle_seconds)
            timed_goal(gavel, endpoint, PLANNED, calls=3)
            report_idle("after a planned goal", gavel.home, args.idle_seconds)
            warm = [timed_goal(gavel, endpoint, ONE_TASK, calls=1) for _ in range(args.runs)]
            report("gavel run, warm, one task", warm)
        finally:
            gavel("down")


if __name__ == "__main__":
    main()
