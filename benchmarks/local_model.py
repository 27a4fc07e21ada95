"""Speed and accuracy of a local model's file: `python benchmarks/local_model.py [FILE.gguf]`."""

import json
import random
import sys
import tempfile
import urllib.request
from pathlib import Path

import psutil

from gavel.cluster.embedded.local_model.fetching import fetch_local_model
from gavel.cluster.embedded.local_model.server import LocalModelServer
from gavel.cluster.embedded.nats_binary import default_cache

FIRMS = ("Alder", "Birch", "Cedar", "Dune", "Elm", "Fjord", "Grove", "Heath", "Iris", "Juniper")
SCHEMA = {"type": "object", "properties": {"answer": {"type": "integer"}}, "required": ["answer"]}


def exam() -> tuple[str, list[tuple[str, int]]]:
    """Twenty passages, and forty questions on them with their answers."""
    dice = random.Random(1)
    passages, questions = [], []
    for firm in FIRMS:
        price, days, months = dice.randrange(10, 99) * 100, *dice.sample(range(3, 48), 2)
        passages += [
            f"{firm} Ltd offers the service for EUR {price} a year, with support on working days.",
            f"The offer of {firm} Ltd promises delivery in {days} days and {months} months' cover.",
        ]
        questions += [
            (f"What does {firm} charge a year, in EUR?", price),
            (f"How many months of cover does {firm} give?", months),
            (f"What do two years with {firm} cost, in EUR?", 2 * price),
            (f"In how many days does the firm that charges EUR {price} deliver?", days),
        ]
    dice.shuffle(passages)
    return "\n".join(f"[{n}] {text}" for n, text in enumerate(passages, 1)), questions


def measure(server: LocalModelServer) -> None:
    config, variables = server.start()
    process = psutil.Process(server.pid)
    passages, questions = exam()

    def ask(question: str, **options: object) -> tuple[dict, float]:
        messages = [{"role": "user", "content": f"{passages}\n\n{question}"}]
        request = urllib.request.Request(
            f"{config.base_url}/chat/completions",
            json.dumps({"messages": messages, "temperature": 0, **options}).encode(),
            {"Authorization": f"Bearer {variables[config.api_key_env]}"},
        )
        before = sum(process.cpu_times()[:2])
        with urllib.request.urlopen(request) as response:
            return json.load(response), sum(process.cpu_times()[:2]) - before

    # The second request finds its prompt cached, so its time is all output.
    for label, kind, cap in (("prompt", "prompt", 1), ("output", "predicted", 64)):
        reply, cpu_seconds = ask("Describe each offer.", max_tokens=cap)
        tokens, rate = reply["timings"][f"{kind}_n"], reply["timings"][f"{kind}_per_second"]
        print(f"{label}: {tokens} tokens, {rate:.1f}/s, {tokens / cpu_seconds:.1f} per CPU second")
    right = 0
    shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}
    for question, expected in questions:
        reply, _ = ask(f"{question} Answer in JSON.", max_tokens=64, response_format=shape)
        choice = reply["choices"][0]
        if choice["finish_reason"] == "stop":
            right += json.loads(choice["message"]["content"])["answer"] == expected
    print(f"right: {right} of {len(questions)}; memory: {process.memory_info().rss / 1e9:.1f} GB")


if __name__ == "__main__":
    path = Path(sys.argv[1]) if sys.argv[1:] else fetch_local_model(default_cache(), print)
    with tempfile.TemporaryDirectory() as folder:
        server = LocalModelServer(path, Path(folder, "server.log"))
        try:
            measure(server)
        finally:
            server.stop()
