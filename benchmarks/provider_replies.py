"""Replays recorded replies of hosted models to `EndpointModel`, over a loopback socket.

    python benchmarks/provider_replies.py replies.jsonl [--cuts 20] [--seed 0]

Each line has a `name`, `api`, `model`, `stream`, `status`, `content_type` and `body`, and in
`expect` either `error` or the `text`, `calls` and counts of tokens that the body holds.
"""

import argparse
import asyncio
import json
import random
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gavel.agents.models.endpoint import EndpointModel
from gavel.protocols.chat import Message, ModelFaultError, Request, ToolSchema
from gavel.protocols.config.models import ModelConfig

Recording = dict[str, Any]

# Dollars for a million tokens, so far apart that a wrong count of any kind changes the bill.
INPUT, CACHED, WRITTEN, OUTPUT = 1000, 1, 30_000, 900_000
MOST_CUTS = 200


class Replayer:
    def __init__(self) -> None:
        self.recording: Recording = {}
        self.chunks: list[bytes] = []

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        await request.read()
        headers = {"Content-Type": self.recording["content_type"]}
        response = web.StreamResponse(status=self.recording["status"], headers=headers)
        await response.prepare(request)
        for chunk in self.chunks:
            await response.write(chunk)
            for _ in range(3):  # The client reads each chunk before the next is written.
                await asyncio.sleep(0)
        return response


def cut(data: bytes, chance: random.Random) -> list[bytes]:
    places = chance.sample(range(1, len(data)), min(chance.randint(1, MOST_CUTS), len(data) - 1))
    return [data[start:end] for start, end in pairwise([0, *sorted(places), len(data)])]


async def difference(url: str, recording: Recording) -> str:
    """How what Gavel reads differs from what is expected, if it does."""
    config = ModelConfig(
        base_url=url,
        **{name: recording[name] for name in ("api", "stream")},
        model=recording["model"] or "unnamed",
        input_usd_per_mtok=INPUT,
        cached_input_usd_per_mtok=CACHED,
        cache_write_usd_per_mtok=WRITTEN,
        output_usd_per_mtok=OUTPUT,
    )
    expect, model, words = recording["expect"], EndpointModel("recorded", config, {}), list[str]()
    names = dict.fromkeys(call["name"] for call in expect.get("calls", ()))
    tools = tuple(ToolSchema(name=name, description="", parameters={}) for name in names)
    request = Request(step="1", messages=(Message(role="user", content="Go."),), tools=tools)
    try:
        reply = await model.send(await model.prepare(request), words.append)
    except ModelFaultError as fault:
        if "error" in expect:
            return ""
        is_empty = not expect["text"].strip() and not expect["calls"]
        tokens = expect["input_tokens"] + expect["output_tokens"]
        return "" if is_empty and fault.cost and fault.cost.tokens == tokens else str(fault)
    finally:
        await model.close()
    if "error" in expect:
        return "" if reply.slip else "an error was taken for a reply"
    cached = expect["cached_tokens"]
    written = min(expect["cache_write_tokens"], expect["input_tokens"] - cached)
    micro_usd = (expect["input_tokens"] - cached - written) * INPUT + cached * CACHED
    micro_usd += written * WRITTEN + expect["output_tokens"] * OUTPUT
    states_bill = '"cost"' in recording["body"]
    calls = [
        {"name": call.name, "arguments": json.loads(call.arguments)}
        for call in reply.message.tool_calls
    ]
    pairs = {
        "text": (reply.message.content, expect["text"]),
        "live text": ("".join(words), expect["text"]),
        "calls": (calls, expect["calls"]),
        "tokens": (reply.cost.tokens, expect["input_tokens"] + expect["output_tokens"]),
        "cached tokens": (reply.cached_tokens, cached),
        "bill": (reply.cost.nano_usd, reply.cost.nano_usd if states_bill else micro_usd * 1000),
    }
    if not expect["input_tokens"]:
        del pairs["tokens"], pairs["bill"]
    pairs["estimated"] = (reply.estimated, not expect["input_tokens"])
    return "; ".join(f"{name} {a!r:.80} for {b!r:.80}" for name, (a, b) in pairs.items() if a != b)


async def replay(recordings: list[Recording], cuts: int, chance: random.Random) -> bool:
    replayer, right = Replayer(), Counter[str]()
    async with RawTestServer(replayer.respond, host="127.0.0.1") as server:
        for recording in recordings:
            data = recording["body"].encode()
            ways = [[data], *(cut(data, chance) for _ in range(cuts * recording["stream"]))]
            for chunks in ways:
                replayer.recording, replayer.chunks = recording, chunks
                if wrong := await difference(str(server.make_url("/v1")), recording):
                    print(f"{recording['name']} in {len(chunks)} chunks: {wrong}")
                    break
            else:
                right[recording["api"]] += 1
    for api, total in sorted(Counter(recording["api"] for recording in recordings).items()):
        print(f"{api}: {right[api]} of {total}")
    streams = sum(recording["stream"] for recording in recordings)
    print(f"all: {right.total()} of {len(recordings)}; {streams} streams, each cut in {cuts} ways")
    return right.total() == len(recordings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--cuts", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    recordings = list(map(json.loads, options.path.read_bytes().splitlines()))
    return 0 if asyncio.run(replay(recordings, options.cuts, random.Random(options.seed))) else 1


if __name__ == "__main__":
    sys.exit(main())
