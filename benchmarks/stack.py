"""The whole product in a fresh home, with one plain specialist and a loopback endpoint."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import psutil

import gavel
from gavel.agents.specialists.catalog import BUILT_IN

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.endpoint import Endpoint, Says

__all__ = ["Endpoint", "Says"]

_PREFIX = f"gavel-benchmark-{os.getpid()}-"


@contextmanager
def configured(endpoint, models, worker, store=None, **more):
    """A config file and a home. The arguments are the fields of gavel.toml's sections."""
    sections = {f"specialists.{specialist.name}": {"replicas": 0} for specialist in BUILT_IN}
    sections["specialists.worker"] = {"instructions": "Do the task.", **worker}
    for name, fields in models.items():
        sections[f'models."{name}"'] = {"base_url": endpoint.url, "model": name, **fields}
    lines = []
    for section, fields in (sections | more).items():
        lines += [f"[{section}]", *(f"{key} = {json.dumps(v)}" for key, v in fields.items())]
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=store) as folder:
        config = Path(folder, "gavel.toml")
        config.write_text("\n".join(lines))
        yield {"config": config, "home": Path(folder, "home")}


@asynccontextmanager
async def product(endpoint, models, worker, market=(), store=None):
    """A client of a stack that ends with it."""
    with configured(endpoint, models, worker, store, market=dict(market)) as where:
        async with gavel.connect(**where) as client:
            yield client


def command(where, *words):
    """Run `gavel` in a configured home, and return the seconds that it took."""
    flags = [f"--{name}={path}" for name, path in where.items()]
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "gavel", *words, *flags], check=True, capture_output=True)
    return time.perf_counter() - began


def load_line():
    return f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}"


def plan(shape, count):
    """Tasks side by side ("wide"), or each needing the one before ("chain")."""
    tasks = [{"id": f"t{n}", "skill": "work", "do": f"t{n}"} for n in range(count)]
    for earlier, task in pairwise(tasks) if shape == "chain" else ():
        task["needs"] = [earlier["id"]]
    return tasks


async def run_plan(client, tasks):
    goal = await client.submit("Run it.", tasks=tasks, strategy="solo", budget={"tokens": 10**9})
    result = await goal.result()
    if result.status != "done":
        sys.exit(f"The run does not count: {result.reason}")
    return result


def processes():
    """This process, its endpoint and its stack, each with its role."""
    own = psutil.Process()
    yield "client", own
    # The stack's daemon leaves the process that started it, but names its home.
    roots = [p for p in psutil.process_iter(["cmdline"]) if _PREFIX in str(p.info["cmdline"])]
    for process in {*roots, *(child for p in (own, *roots) for child in p.children(True))}:
        with suppress(psutil.Error):
            yield _role(process), process


def _role(process):
    words = " ".join(process.cmdline())
    if "NodeActor" in words:
        logs = [Path(file.path).name for file in process.open_files()]
        return "coordinator" if any(log.startswith("coordinator") for log in logs) else "agents"
    known = {"nats-server": "NATS", "instant.py": "endpoint", "embedded.reaper": "daemon"}
    known["web.process"] = "API"
    return next((role for word, role in known.items() if word in words), "Ray")


def processor_seconds():
    used = Counter()
    for role, process in processes():
        with suppress(psutil.Error):
            used[role] += sum(process.cpu_times()[:2])
    return used


def resident_megabytes():
    """The stack's, by role."""
    held = Counter()
    for role, process in processes():
        with suppress(psutil.Error):
            held[role] += 0 if role in ("client", "endpoint") else process.memory_info().rss / 1e6
    return +held
