"""Gavel on the local model, against one call to the same model.

    python benchmarks/quality.py --data DATA --out results.jsonl

The set `goals` is quality_goals.yaml, beside this file. For the other two, DATA holds
musique/musique_train.json (StonyBrookNLP/musique, CC BY 4.0) and humaneval/HumanEval.jsonl.gz
(openai/human-eval, MIT). Each result is appended to the file as it ends, and a later run goes on
from there. docs/quality.md has the method.
"""

import argparse
import asyncio
import gzip
import json
import math
import os
import random
import re
import string
import tempfile
import time
from contextlib import AsyncExitStack
from itertools import zip_longest
from pathlib import Path

import openai
import psutil
import yaml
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
PROGRAMMER = "You are a careful programmer. Reply with one code block and nothing else."
WRITER = "You are a careful writer. Reply with the text alone."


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
        passages = await best_passages(item["question"], self.files(item), folder, self.embedder)
        return await short_answer(ask, item["question"], passages)

    async def gavel(self, item, client, folder):
        files = self.files(item)
        _, result = await one_task(client, "research", item["question"], inputs=save(files, folder))
        return {"answer": opening(result.answer), **outcome(result), **audit(result, files)}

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
            PROGRAMMER,
            f"Complete this Python function.\n\n```python\n{item['prompt'].strip()}\n```",
        )
        return {"answer": code_in(text), "tokens": tokens}

    async def gavel(self, item, client, folder):
        do = f"Complete this Python function in solution.py.\n\n```python\n{item['prompt'].strip()}"
        goal, result = await one_task(client, "code", f"{do}\n```")
        return {"answer": await delivered(goal, result, "solution.py", folder), **outcome(result)}

    async def score(self, item, answer, folder):
        """The prompt comes first, so that an answer need not repeat its imports and helpers."""
        test = f"{item['test']}\ncheck({item['entry_point']})"
        return await run_hidden(self.sandbox, f"{item['prompt']}\n{answer}", test, folder)


class Goals:
    """Whole goals, submitted as a user would: with the planner, and every default."""

    name = "goals"
    path = Path(__file__).with_name("quality_goals.yaml")

    def __init__(self, data):
        written = yaml.safe_load(self.path.read_text())
        self.folders, self.items = written["folders"], written["goals"]
        self.reported = range(len(self.items))
        self.embedder = make_embedder(MemoryConfig(), default_cache(), {})
        self.sandbox = find_sandbox(SandboxConfig(timeout_seconds=20))

    def files(self, item):
        texts = self.folders.get(item.get("folder"), item.get("files", {}))
        return {name: text.encode() for name, text in texts.items()}

    async def call(self, item, ask, folder):
        goal, files = item["goal"].strip(), self.files(item)
        if item["kind"] == "code":
            shown = [f"{name}:\n```python\n{body.decode()}```" for name, body in files.items()]
            text, tokens = await ask(PROGRAMMER, "\n\n".join([*shown, goal]))
            # The old file comes first, so that an answer need hold only what changes.
            old = files.get(f"{item['module']}.py", b"").decode()
            return {"answer": f"{old}\n{code_in(text)}", "tokens": tokens}
        passages = await best_passages(goal, files, folder, self.embedder) if files else []
        if item["kind"] == "question":
            return await short_answer(ask, goal, passages)
        shapes = [shaped(check["schema"]) for check in item.get("checks", ()) if "schema" in check]
        text, tokens = await ask(WRITER, "\n\n".join([*passages, goal]), **next(iter(shapes), {}))
        return {"answer": text, "tokens": tokens}

    async def gavel(self, item, client, folder):
        files = self.files(item)
        fields = {"inputs": save(files, folder), "checks": item.get("checks", [])}
        goal, result = await finished(client, item["goal"].strip(), **fields)
        if item["kind"] == "code":
            answer = await delivered(goal, result, f"{item['module']}.py", folder)
        elif item["kind"] == "question":
            answer = opening(result.answer)
        else:
            answer = re.sub(r" ?\[\d+\]", "", result.answer.partition("\n\nSources:\n")[0])
        return {"answer": answer, **outcome(result), **audit(result, files)}

    async def score(self, item, answer, folder):
        if item["kind"] == "code":
            return await run_hidden(self.sandbox, answer, item["test"], folder)

        def has(pattern, text=answer):
            return bool(re.search(pattern, str(text), re.IGNORECASE))

        try:
            fields = item.get("fields", {}).items()
            right = all(has(pattern, json.loads(answer)[name]) for name, pattern in fields)
        except (ValueError, LookupError, TypeError):
            right = False
        right &= all(map(has, item.get("has", ()))) and not any(map(has, item.get("lacks", ())))
        return {"right": right and len(answer.split()) <= item.get("words", math.inf)}


EXAMS = {exam.name: exam for exam in (Questions, Functions, Goals)}


async def best_passages(query, files, folder, embedder):
    shelf = await shelve(files, folder, embedder)
    return [hit.text for hit in await shelf.search(query, TOP_PASSAGES, meter=None)]


def shaped(schema):
    shape = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    return {"response_format": shape}


async def short_answer(ask, question, passages):
    text, tokens = await ask(
        "Answer the question from the passages, in as few words as you can. "
        "You may need to combine several passages.",
        "\n\n".join([*passages, f"Question: {question}"]),
        **shaped(ANSWER),
    )
    try:
        return {"answer": opening(json.loads(text)["answer"]), "tokens": tokens}
    except ValueError:
        return {"answer": opening(text), "tokens": tokens}


async def run_hidden(sandbox, code, test, folder):
    (folder / "answer.py").write_text(code)
    (folder / "hidden.py").write_text(f"from answer import *\n{test}\nprint('passed')")
    ran = await sandbox.run("python hidden.py", folder)
    right = ran.exit_code == 0 and ran.output.rstrip().endswith("passed")
    return {"right": right, "output": ran.output[-300:]}


def save(files, folder):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in files]


async def one_task(client, skill, do, **fields):
    tasks = [{"id": "task", "skill": skill, "do": do}]
    return await finished(client, do, tasks=tasks, strategy="solo", attempts=1, **fields)


async def finished(client, text, **fields):
    """In a memory space of its own, so that no item recalls another."""
    goal = await client.submit(text, space=f"s{time.time_ns()}", **fields)
    result = await goal.result()
    if result.status == "paused":
        raise SystemExit(f"The item does not count: {result.reason}")
    return goal, result


async def delivered(goal, result, path, folder):
    return (await goal.save(folder / "out") / path).read_text() if path in result.files else ""


def opening(answer):
    """The quotations that follow an answer may earn nothing."""
    return re.split(r"\[\d+\]|\n", answer)[0].strip()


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
    text = re.sub(r"(?s)```.*?```|`.*?`", "", result.answer.partition("\n\nSources:\n")[0])
    marks, sound = re.findall(r'(?:"([^"\n]*)" )?\[(\d+|\?)\]', text), 0
    for quotation, number in marks:
        if (source := sources.get(number)) and source.source in files:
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
        won, lost = ([n for n, x in zip(both, leads, strict=True) if x == by] for by in (1, -1))
        print(
            f"{name}: {len(won)} right only by Gavel {won}, {len(lost)} only by the call {lost}; "
            f"sign test p = {sign_test(len(won), len(lost)):.2f}"
        )
        ends = [(row["right"], row["status"] == "done") for row in done]
        print(
            f"{name}: of Gavel's {len(both) - total['right']} wrong answers, "
            f"{ends.count((False, True))} ended done; {ends.count((True, False))} right did not"
        )


def sign_test(won, lost):
    """How often chance alone splits the items that one side got as unevenly, in either way."""
    tail = sum(math.comb(won + lost, count) for count in range(min(won, lost) + 1))
    return min(2 * tail / 2 ** (won + lost), 1)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="needed for musique and humaneval")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=EXAMS, default=list(EXAMS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--items", nargs="+", type=int, help="other items than the reported ones")
    parser.add_argument("--count", type=int, help="only this many items of each set")
    parser.add_argument("--minutes", type=float, default=1e6, help="start no item after this")
    options = parser.parse_args()
    if options.data is None and options.sets != [Goals.name]:
        parser.error("give --data, or only --sets goals")
    exams, rows = [EXAMS[name](options.data) for name in options.sets], load(options.out)
    chosen = [(options.items or exam.reported)[: options.count] for exam in exams]
    # Item by item, so that a run that is cut short has both sides of every set.
    todo = [
        (exam, side, number)
        for numbers in zip_longest(*chosen)
        for exam, number in zip(exams, numbers, strict=True)
        for side in options.sides
        if number is not None and (exam.name, side, number) not in rows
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
