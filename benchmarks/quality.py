"""Gavel on the local model, against one call to the same model.

    python benchmarks/quality.py --data DATA --out results.jsonl

DATA holds musique/musique_train.json (StonyBrookNLP/musique, CC BY 4.0) and
humaneval/HumanEval.jsonl.gz (openai/human-eval, MIT). Each result is appended to the file as it
ends, and a later run goes on from there. docs/quality.md has the method.
"""

import argparse
import asyncio
import gzip
import json
import os
import random
import re
import string
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import openai
import psutil
from search import shelve
from stack import load_line

import gavel
from gavel.agents.memory.embedding import make_embedder
from gavel.agents.sandbox.find import find_sandbox
from gavel.agents.specialists.coder_reading import code_in
from gavel.cluster.embedded.local_model.fetching import fetch_local_model
from gavel.cluster.embedded.local_model.server import LocalModelServer
from gavel.cluster.embedded.nats_binary import default_cache
from gavel.protocols.config.memory import MemoryConfig
from gavel.protocols.config.sandbox import SandboxConfig

COUNT, SEED, FIRST_QUESTION, TOP_PASSAGES = 30, 0, 40, 5
SIDES = ("call", "gavel")
SUMMED = ("tokens", "seconds", "model_seconds", "right", "exact", "citations", "sound")
ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}


class Questions:
    name = "musique"

    def __init__(self, data):
        self.items = json.loads((data / "musique/musique_train.json").read_text())
        self.reported = range(FIRST_QUESTION, FIRST_QUESTION + COUNT)
        self.embedder = make_embedder(MemoryConfig(), default_cache(), {})

    def files(self, item):
        texts = (f"{p['title']}\n\n{p['paragraph_text']}" for p in item["paragraphs"])
        return {f"p{n:02}.txt": text.encode() for n, text in enumerate(texts)}

    async def call(self, item, ask, folder):
        shelf = await shelve(self.files(item), folder, self.embedder)
        hits = await shelf.search(item["question"], TOP_PASSAGES, meter=None)
        text, tokens = await ask(
            "Answer the question from the passages, in as few words as you can. "
            "You may need to combine several passages.",
            "\n\n".join([*(hit.text for hit in hits), f"Question: {item['question']}"]),
            response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": ANSWER}},
        )
        try:
            return {"answer": json.loads(text)["answer"], "tokens": tokens}
        except ValueError:
            return {"answer": text, "tokens": tokens}

    async def gavel(self, item, client, folder):
        files = self.files(item)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        inputs = [folder / name for name in files]
        _, result = await one_task(client, "research", item["question"], inputs=inputs)
        # Neither the quotations that follow the answer nor two rival answers may earn anything.
        answer = re.split(r"\[\d+\]|\n", result.answer)[0].strip()
        answer = "" if answer.startswith("The sources disagree") else answer
        return {"answer": answer, **outcome(result), **audit(result, files)}

    async def score(self, item, answer, folder):
        golds = [plain(gold) for gold in (item["answer"], *item["answer_aliases"])]
        right = any(f" {gold} " in f" {plain(answer)} " for gold in golds)
        return {"right": right, "exact": plain(answer) in golds}


class Functions:
    name = "humaneval"

    def __init__(self, data):
        with gzip.open(data / "humaneval/HumanEval.jsonl.gz", "rt") as lines:
            self.items = list(map(json.loads, lines))
        self.reported = random.Random(SEED).sample(range(len(self.items)), COUNT)
        self.sandbox = find_sandbox(SandboxConfig(timeout_seconds=20))

    async def call(self, item, ask, folder):
        text, tokens = await ask(
            "You are a careful programmer. Reply with one code block and nothing else.",
            f"Complete this Python function.\n\n```python\n{item['prompt'].strip()}\n```",
        )
        return {"answer": code_in(text), "tokens": tokens}

    async def gavel(self, item, client, folder):
        do = f"Complete this Python function in solution.py.\n\n```python\n{item['prompt'].strip()}"
        goal, result = await one_task(client, "code", f"{do}\n```")
        code = ""
        if "solution.py" in result.files:
            code = (await goal.save(folder / "out") / "solution.py").read_text()
        return {"answer": code, **outcome(result)}

    async def score(self, item, answer, folder):
        """The prompt comes first, so that an answer need not repeat its imports and helpers."""
        (folder / "answer.py").write_text(f"{item['prompt']}\n{answer}")
        test = (
            f"from answer import *\n{item['test']}\ncheck({item['entry_point']})\nprint('passed')"
        )
        (folder / "hidden.py").write_text(test)
        ran = await self.sandbox.run("python hidden.py", folder)
        right = ran.exit_code == 0 and ran.output.rstrip().endswith("passed")
        return {"right": right, "output": ran.output[-300:]}


EXAMS = {exam.name: exam for exam in (Questions, Functions)}


async def one_task(client, skill, do, **fields):
    """In a memory space of its own, so that no item recalls another."""
    tasks = [{"id": "task", "skill": skill, "do": do}]
    space = f"s{time.time_ns()}"
    goal = await client.submit(do, tasks=tasks, strategy="solo", attempts=1, space=space, **fields)
    result = await goal.result()
    if result.status == "paused":
        raise SystemExit(f"The item does not count: {result.reason}")
    return goal, result


def outcome(result):
    return result.model_dump(include={"status", "reason", "tokens"}) | {"text": result.answer}


def plain(text):
    """MuSiQue's normal form of an answer."""
    words = text.lower().translate(str.maketrans("", "", string.punctuation)).split()
    return " ".join(word for word in words if word not in ("a", "an", "the"))


def audit(result, files):
    """Checks each citation again, against the input file and without Gavel's verifier."""

    def letters(text):
        return re.sub(r"\W", "", text.lower())

    sources = {str(source.number): source for source in result.sources}
    text = result.answer.partition("\n\nSources:\n")[0]
    marks, sound = re.findall(r'(?:"([^"\n]*)" )?\[(\d+|\?)\]', text), 0
    for quotation, number in marks:
        if source := sources.get(number):
            passage, file = letters(source.passage), letters(files[source.source].decode())
            sound += passage in file and letters(quotation) in passage
    return {"citations": len(marks), "sound": sound}


async def run(todo, server, home, options):
    """Both sides use one server, with the settings that Gavel gives its local model."""
    deadline = time.monotonic() + 60 * options.minutes
    model, variables = server.start()
    os.environ.update(variables)
    process, client = psutil.Process(server.pid), None
    api = openai.AsyncOpenAI(
        base_url=model.base_url, api_key=variables[model.api_key_env], max_retries=0
    )
    fields = model.model_dump(mode="json", exclude_defaults=True).items()
    config = home / "gavel.toml"
    config.write_text("[models.local]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in fields))

    async def ask(system, prompt, **more):
        reply = await api.chat.completions.create(
            model=model.model,
            messages=[{"role": "system", "content": system}, {"role": "user", "content": prompt}],
            temperature=0,
            max_tokens=model.max_output_tokens,
            **more,
        )
        return reply.choices[0].message.content, reply.usage.total_tokens

    async with api, AsyncExitStack() as stack:
        for exam, side, number in todo:
            if time.monotonic() > deadline:
                break
            if side == "gavel" and client is None:
                client = await stack.enter_async_context(gavel.connect(config=config, home=home))
            item, folder = exam.items[number], Path(tempfile.mkdtemp(dir=home))
            start, cpu = time.monotonic(), sum(process.cpu_times()[:2])
            row = await getattr(exam, side)(item, client if side == "gavel" else ask, folder)
            row["seconds"] = time.monotonic() - start
            row["model_seconds"] = sum(process.cpu_times()[:2]) - cpu
            row |= await exam.score(item, row["answer"], folder)
            key = {"set": exam.name, "side": side, "item": number, "model": model.model}
            with options.out.open("a") as file:
                print(json.dumps(key | row), file=file)


def load(path):
    rows = map(json.loads, path.read_text().splitlines() if path.exists() else ())
    return {(row["set"], row["side"], row["item"]): row for row in rows}


def report(name, numbers, rows):
    """Only the items that both sides have done count."""
    both = [n for n in numbers if all((name, side, n) in rows for side in SIDES)]
    for side in SIDES if both else ():
        done = [rows[name, side, n] for n in both]
        total = {key: sum(row[key] for row in done) for key in done[0] if key in SUMMED}
        line = f"{name}, {side}: {total['right']} of {len(both)} right"
        if "exact" in total:
            line += f" ({total['exact']} exactly)"
        tokens, seconds, cpu = (total[key] / len(both) for key in SUMMED[:3])
        line += f"; {tokens:.0f} tokens, {seconds:.0f} s and {cpu:.0f} model CPU s an item"
        if "citations" in total:
            line += f"; {total['sound']} of {total['citations']} citations hold"
        print(line)
    if both:
        leads = [rows[name, "gavel", n]["right"] - rows[name, "call", n]["right"] for n in both]
        print(f"{name}: {leads.count(1)} right only by Gavel, {leads.count(-1)} only by the call")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=EXAMS, default=list(EXAMS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--items", nargs="+", type=int, help="other items than the reported ones")
    parser.add_argument("--count", type=int, help="only this many items of each set")
    parser.add_argument("--minutes", type=float, default=1e6, help="start no item after this")
    options = parser.parse_args()
    exams, rows = [EXAMS[name](options.data) for name in options.sets], load(options.out)
    chosen = [(options.items or exam.reported)[: options.count] for exam in exams]
    # Item by item, so that a run that is cut short has both sides of both sets.
    todo = [
        (exam, side, number)
        for numbers in zip(*chosen, strict=True)
        for exam, number in zip(exams, numbers, strict=True)
        for side in options.sides
        if (exam.name, side, number) not in rows
    ]
    if todo:
        with tempfile.TemporaryDirectory() as home:
            server = LocalModelServer(fetch_local_model(default_cache(), print), Path(home, "log"))
            try:
                await run(todo, server, Path(home), options)
            finally:
                server.stop()
    for exam, numbers in zip(exams, chosen, strict=True):
        report(exam.name, numbers, load(options.out))
    print(load_line())


if __name__ == "__main__":
    asyncio.run(main())
