"""Each process's peak memory, and the time, as a goal's files are sent, copied and saved.

A peak is the kernel's own high-water mark, so this needs Linux. Each step has a new client:
`idle` submits no files, `submit` and `post` submit them, `work` has an agent deliver them all under
new names, and `from`, `fork` and `save` start from that goal.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import socket
import time
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path

import httpx2
from stack import Endpoint, Says, command, configured, load_line, processes

import gavel
from gavel.client.sending import Part
from gavel.intake.contents import contents_of

SHAPES = {"large": "a few binary files", "text": "a few tables", "small": "files of 0.1 MiB"}
ROLES = ("API", "NATS", "agents")
TOKEN = "benchmark-0123456789"
RENAME = "import os\nfor name in os.listdir(): os.rename(name, 'new-' + name)"


def answer(request):
    if "Rename" in request.text and not request.tool_results:
        return Says(calls=[("run_python", {"code": RENAME})])
    return "Done."


def make_inputs(folder, shape, total_mib):
    """The files all differ, since equal ones are stored once."""
    folder.mkdir()
    count = total_mib * 10 if shape == "small" else max(2, -(-total_mib // 100))
    size = (total_mib << 20) // count
    for n in range(count):
        if shape == "text":
            rows = (f"{n},{row},a row of a large table,12.50\n" for row in range(size // 30))
            (folder / f"{n}.csv").write_text("".join(rows)[:size])
        else:
            (folder / f"{n}.bin").write_bytes(os.urandom(size))


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def fields(do):
    return {"tasks": [{"id": "only", "skill": "work", "do": do}], "strategy": "solo"}


async def take(step, access, folder, parent):
    """Returns a new goal's id, and the seconds that the step took."""
    async with gavel.connect(**access) as client:
        began, inputs = time.perf_counter(), [folder / "in"]
        if step == "save":
            await client.goal(parent).save(folder / "out")
            return None, time.perf_counter() - began
        if step == "fork":
            goal = await client.goal(parent).fork("only", do="Greet.")
        elif step == "from":
            goal = await client.submit("Go on.", from_goal=parent, **fields("Greet."))
        elif step == "work":
            goal = await client.submit("Work.", inputs=inputs, **fields("Rename."))
            assert (await goal.result()).files, "The run does not count: nothing was delivered."
        else:
            goal = await client.submit(
                "Work.", inputs=inputs * (step != "idle"), **fields("Greet.")
            )
        seconds = time.perf_counter() - began
        await goal.cancel()
        return goal.id, seconds


def post(access, folder):
    """As curl or the page would, which leaves the screening to the server."""
    began, goal = time.perf_counter(), json.dumps({"goal": "Work.", **fields("Greet.")})
    contents = asyncio.run(contents_of({f"in/{p.name}": p for p in (folder / "in").iterdir()}))
    parts = [("files", (name, Part(content))) for name, content in contents.items()]
    token = {"authorization": f"Bearer {access['token']}"}
    with httpx2.Client(base_url=access["url"], headers=token, timeout=600, trust_env=False) as web:
        id = web.post("/v1/goals", data={"goal": goal}, files=parts).raise_for_status().json()["id"]
    return id, time.perf_counter() - began


def client_process(step, access, folder, parent):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    is_post = step == "post"
    taken = post(access, folder) if is_post else asyncio.run(take(step, access, folder, parent))
    return *taken, peak_mib(os.getpid())


def measure(url, *arguments):
    """Returns a new goal's id, and the step's figures."""
    watched = [(role, process.pid) for role, process in processes() if role in ROLES]
    for _, pid in watched:
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    slowest = 0.0
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        httpx2.Client(trust_env=False) as web,
    ):
        step = pool.submit(client_process, *arguments)
        while wait([step], 0.05).not_done:
            slowest = max(slowest, web.get(f"{url}/healthz", timeout=60).elapsed.total_seconds())
        id, seconds, client = step.result()
    peaks = [max((peak_mib(pid) for r, pid in watched if r == role), default=0) for role in ROLES]
    return id, f"{seconds:8.1f}{slowest:10.2f}" + "".join(f"{p:8.0f}" for p in (client, *peaks))


def run(endpoint, shape, total_mib, steps):
    worker = {"skills": ["work"], "tools": ["run_python"], "replicas": 1}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    more = {"server": {"max_body_mb": 2048, "port": port}, "memory": {"embeddings": "none"}}
    with configured(endpoint, {"instant": {}}, worker, **more) as where:
        folder, parent = where["home"].parent, None
        make_inputs(folder / "in", shape, total_mib)
        try:
            command(where, "up")
            ways = {"local": where, "URL": {"url": url, "token": TOKEN}}
            for step in steps:
                for way in {"work": ["local"], "post": ["URL"]}.get(step, ways):
                    id, figures = measure(url, step, ways[way], folder, parent)
                    print(f"{shape:6}{total_mib:5}  {step:7}{way:6}{figures}", flush=True)
                    parent = id if step == "work" else parent
                    shutil.rmtree(folder / "out", ignore_errors=True)
        finally:
            command(where, "down")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, nargs="+", default=[95, 950], help="total sizes")
    parser.add_argument(
        "--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help=str(SHAPES)
    )
    parser.add_argument("--submit-only", action="store_true", help="no copying and no saving")
    options = parser.parse_args()
    steps = ["idle", "submit", "post"] + ["work", "from", "fork", "save"] * (
        not options.submit_only
    )
    os.environ["GAVEL_TOKEN"] = TOKEN
    print(f"{load_line()}. Peak resident memory in MiB, and the slowest answer of /healthz.")
    columns = "".join(f"{name:>8}" for name in ("client", *ROLES))
    print(f"{'shape':6}{'MiB':>5}  {'step':13}{'seconds':>8}{'/healthz':>10}{columns}")
    with Endpoint(answer) as endpoint:
        for shape in options.shapes:
            for total_mib in options.mib:
                run(endpoint, shape, total_mib, steps)


if __name__ == "__main__":
    main()
