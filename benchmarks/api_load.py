"""What the API costs two users of `gavel up`, beside many open goals and many event streams.

python benchmarks/api_load.py [goals] [streams] [burst] [--open 5000] [--store /dev/shm]
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from statistics import median
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx2
from instant import instant
from stack import command, configured, load_line, plan, processor_seconds, resident_megabytes

import gavel

TOKENS = {name: f"{name}-0123456789abcdef" for name in ("ann", "bob")}
ROUNDS, FEW_OPEN, STREAMS, TASKS = 21, 50, 250, 2000
BURST, QUEUED = 500, 300
MAX_RATIO, MAX_SECONDS = 3.0, 1.0


def goal(tasks=1):
    fields = {"strategy": "solo", "budget": {"tokens": 10**9}}
    return {"goal": "Run it.", "tasks": plan("wide", tasks), **fields}


@asynccontextmanager
async def up(endpoint, store, queued=100_000):
    os.environ.update({name.upper(): token for name, token in TOKENS.items()})
    sections = {f"users.{name}": {"token_env": name.upper()} for name in TOKENS}
    sections["server"] = {"max_queued_goals": queued}
    models, worker = {"m": {"max_concurrency": 32}}, {"skills": ["work"], "slots": 32}
    async with AsyncExitStack() as stack:
        where = stack.enter_context(configured(endpoint, models, worker, store, **sections))
        stack.callback(command, where, "down")
        flags = [f"--{name}={path}" for name, path in where.items()]
        url = json.loads(run("up", "--json", *flags))["url"]
        clients = {}
        for name, token in TOKENS.items():
            headers = {"authorization": f"Bearer {token}"}
            client = httpx2.AsyncClient(base_url=url, headers=headers, timeout=120, trust_env=False)
            clients[name] = await stack.enter_async_context(client)
        yield SimpleNamespace(url=url, flags=flags, **clients)


def run(*words, **environ):
    words = [sys.executable, "-m", "gavel", *words]
    return subprocess.run(words, check=True, capture_output=True, env=os.environ | environ).stdout


async def submit(client, tasks=1):
    return (await client.post("/v1/goals", json=goal(tasks))).raise_for_status().json()["id"]


async def get(client, path):
    return (await client.get(path)).raise_for_status()


async def seconds(call, *args, **more):
    began = time.perf_counter()
    await call(*args, **more)
    return time.perf_counter() - began


async def fill(web, count):
    """With goals of ann's, which a coordinator has taken up when this returns."""
    left, ids = iter(range(count)), []

    async def keep_submitting():
        for _ in left:
            ids.append(await submit(web.ann))

    await asyncio.gather(*(keep_submitting() for _ in range(16)))
    while (await get(web.ann, f"/v1/goals/{ids[-1]}")).json()["pending"]:
        await asyncio.sleep(0.2)
    await asyncio.sleep(1)


async def costs(web):
    """Median seconds. Submissions come last, so that bob's goals are older than ann's newest."""
    calls = {}
    for path in ("/v1/goals?limit=10", "/v1/goals?limit=10&status=done", "/v1/me", "/v1/questions"):
        calls |= {f"{name}: GET {path}": (get, getattr(web, name), path) for name in TOKENS}
    calls |= {f"{name}: POST /v1/goals": (submit, getattr(web, name)) for name in TOKENS}
    found = {n: median([await seconds(*call) for _ in range(ROUNDS)]) for n, call in calls.items()}
    commands = {"gavel status": (web.flags, {})}
    for name, token in TOKENS.items():
        commands[f"{name}: gavel status --url"] = (["--url", web.url], {"GAVEL_TOKEN": token})
    for name, (flags, environ) in commands.items():
        found[name] = await seconds(asyncio.to_thread, run, "status", *flags, **environ)
    return found


async def many_goals(args):
    """The endpoint never answers, so every goal stays open."""
    with instant(3600) as endpoint:
        async with up(endpoint, args.store) as web:
            for _ in range(11):
                await submit(web.bob)
            await fill(web, FEW_OPEN)
            few = await costs(web)
            took = await seconds(fill, web, args.open - FEW_OPEN - ROUNDS)
            many = await costs(web)
    print(f"\nSubmitting and adopting ann's goals took {took:.0f} s.")
    print(f"{'ms, with open goals of ann:':48}{FEW_OPEN:8,}{args.open:8,}   ratio")
    for name in few:
        print(
            f"{name:48}{few[name] * 1e3:8.1f}{many[name] * 1e3:8.1f}{many[name] / few[name]:8.2f}"
        )
    return all(many[name] <= MAX_RATIO * few[name] for name in few if "/v1/" in name)


async def open_stream(web, id):
    """On a bare socket, since 250 of a client library's would cost more than the server does."""
    address, loop = urlsplit(web.url), asyncio.get_running_loop()
    connection = socket.socket()
    connection.setblocking(False)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    await loop.sock_connect(connection, (address.hostname, address.port))
    path = f"/v1/goals/{id}/events?text=true&progress=true&result=true"
    request = f"GET {path} HTTP/1.0\r\nauthorization: Bearer {TOKENS['ann']}\r\n\r\n"
    await loop.sock_sendall(connection, request.encode())
    return connection


async def events_in(connection):
    """How many it brings before its `end`."""
    loop, body = asyncio.get_running_loop(), bytearray()
    while data := await loop.sock_recv(connection, 2**20):
        body += data
    if b"event: end\n" not in body:
        sys.exit(f"A stream broke off: {bytes(body[:200])}")
    return body.count(b"event: event\n")


async def beside_streams(web, id, other):
    """Prints the slowest of bob's requests while the streams are opened and half of them read."""
    calls = {
        "/readyz": (get, web.bob, "/readyz"),
        "a list": (get, web.bob, "/v1/goals?limit=10"),
        "a submission": (submit, web.bob),
        "another goal": (get, web.bob, f"/v1/goals/{other}"),
    }
    taken, connections = {name: [] for name in calls}, []

    async def read_half():
        connections.extend([await open_stream(web, id) for _ in range(STREAMS)])
        return await asyncio.gather(*map(events_in, connections[::2]))

    async def probe(name):
        while not reading.done():
            taken[name].append(await seconds(*calls[name]))
            await asyncio.sleep(0.1)

    async def poll_as_the_page(path):
        while not reading.done():
            await asyncio.sleep(max(0.25, 2 * await seconds(get, web.ann, path)))

    began, before = time.perf_counter(), processor_seconds()["API"]
    reading = asyncio.create_task(read_half())
    page = map(poll_as_the_page, (f"/v1/goals/{id}", f"/v1/goals/{id}/tasks"))
    await asyncio.gather(*map(probe, calls), *page)
    used, megabytes = processor_seconds()["API"] - before, resident_megabytes()["API"]
    print(
        f"  {time.perf_counter() - began:.1f} s; the API used {used:.1f} s and {megabytes:.0f} MB"
    )
    for name, times in taken.items():
        print(f"  {name:14}median {median(times):.3f} s, at worst {max(times):.3f} s")
    counts = {*reading.result(), *await asyncio.gather(*map(events_in, connections[1::2]))}
    for connection in connections:
        connection.close()
    print(f"  Events in each stream, the unread ones read at last: {sorted(counts)}")
    return len(counts) == 1 and max(map(max, taken.values())) < MAX_SECONDS


async def many_streams(args):
    with instant(0.1) as endpoint:
        async with up(endpoint, args.store) as web:
            other = await submit(web.bob)
            await get(web.bob, f"/v1/goals/{other}?wait=60")
            print(f"\nThe API has {resident_megabytes()['API']:.0f} MB with no streams.")
            id, held = await submit(web.ann, TASKS), []
            for when in ("while it runs", "after its end"):
                print(f"{STREAMS} streams on a goal of {TASKS:,} tasks, {when}:")
                held.append(await beside_streams(web, id, other))
    return all(held)


async def burst(args):
    """Past both limits of a user: the goals that are queued, and the streams that await them."""
    with instant(1.5) as endpoint:
        async with (
            up(endpoint, args.store, QUEUED) as web,
            gavel.connect(web.url, token=TOKENS["ann"]) as client,
        ):
            began, fields = time.perf_counter(), goal()
            text = fields.pop("goal")

            async def result():
                return await (await client.submit(text, **fields)).result()

            results = await asyncio.gather(*(result() for _ in range(BURST)))
            took = time.perf_counter() - began
    done = sum(result.status == "done" for result in results)
    print(f"\n{BURST} goals at once with room for {QUEUED}: {done} done in {took:.0f} s.")
    return done == BURST


def main():
    parts = {"goals": many_goals, "streams": many_streams, "burst": burst}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="goals, streams, burst, or by default all")
    parser.add_argument("--open", type=int, default=5000, help="how many goals ann has open")
    parser.add_argument("--store", help="the folder for the home")
    args = parser.parse_args()
    print(load_line())
    if missed := [name for name in args.parts or parts if not asyncio.run(parts[name](args))]:
        sys.exit(f"Over {MAX_RATIO:g} times or {MAX_SECONDS:g} s, or events lost: {missed}")


if __name__ == "__main__":
    main()
