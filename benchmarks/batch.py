"""The time and each process's peak memory of `gavel.run(for_each=..., output=...)`, by its rows.

The built-in writer does each row on an endpoint that answers at once. Every size has a new home
under `gavel up`. A peak is the kernel's own high-water mark, so this needs Linux.
"""

import argparse
import csv
import os
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Literal

from instant import instant
from pydantic import BaseModel
from stack import command, configured, load_line, processes
from uploads import TOKEN, peak_mib

import gavel

ROLES = ("client", "coordinator", "agents", "NATS", "API")
TEXT = "The parcel came two weeks late and the box was open. Please tell me what happens now."


class Label(BaseModel):
    queue: Literal["billing", "shipping", "other"]
    urgent: bool


def run(access, folder):
    """In a process of its own, which holds every row's typed result at its end."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    began = time.perf_counter()
    result = gavel.run(
        "Classify this ticket.",
        for_each=folder / "tickets.csv",
        output=Label,
        budget={"usd": 100, "minutes": 600},
        out=folder / "out",
        **access,
    )
    seconds = time.perf_counter() - began
    is_whole = all(
        item.input["id"] == str(number) and isinstance(item.output, Label)
        for number, item in enumerate(result.items)
    )
    return result.id, len(result.items) * is_whole, seconds, peak_mib(os.getpid())


def measure(endpoint, count, *, by_url, deletes):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = {"instant": {"input_usd_per_mtok": 0.1, "output_usd_per_mtok": 0.4}}
    more = {"server": {"port": port}, "specialists.writer": {"replicas": 1}}
    with configured(endpoint, model, {"skills": ["work"], "replicas": 0}, **more) as where:
        folder = where["home"].parent
        with (folder / "tickets.csv").open("w", newline="") as file:
            rows = ((n, f"{TEXT} Order {n}.") for n in range(count))
            csv.writer(file).writerows([("id", "text"), *rows])
        access = {"url": f"http://127.0.0.1:{port}", "token": TOKEN} if by_url else where
        try:
            command(where, "up")
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                id, done, seconds, client = pool.submit(run, access, folder).result()
            if (done, endpoint.take_counts()["calls"]) != (count, count):
                sys.exit("The run does not count: not every row had one call and its result.")
            peaks = Counter(client=client)
            for role, process in processes():
                peaks[role] += peak_mib(process.pid) if role not in ("client", "endpoint") else 0
            stored = sum(f.stat().st_size for f in where["home"].rglob("*") if f.is_file())
            later = [command(where, word, id) for word in ["status", "delete"][: 1 + deletes]]
        finally:
            command(where, "down")
    figures = (*(peaks[role] for role in ROLES), peaks.total(), stored / 2**20)
    print(
        f"{count:8,}{seconds:9.1f}{1000 * seconds / count:10.2f}"
        + "".join(f"{figure:12.0f}" for figure in figures)
        + "".join(f"{taken:10.1f}" for taken in later),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--url", action="store_true", help="go through the HTTP API")
    parser.add_argument("--delete", action="store_true", help="time the goal's deletion too")
    options = parser.parse_args()
    os.environ["GAVEL_TOKEN"] = TOKEN
    print(f"{load_line()}. Peak resident memory and the home in MiB; `all` includes Ray.")
    columns = "".join(f"{name:>12}" for name in (*ROLES, "all", "home"))
    later = f"{'status s':>10}" + f"{'delete s':>10}" * options.delete
    print(f"{'rows':>8}{'seconds':>9}{'ms a row':>10}{columns}{later}")
    with instant(answer='{"queue": "shipping", "urgent": false}') as endpoint:
        for count in options.rows:
            measure(endpoint, count, by_url=options.url, deletes=options.delete)


if __name__ == "__main__":
    main()
