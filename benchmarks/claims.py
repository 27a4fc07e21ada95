"""How rightly and how fast claims are checked.

    python benchmarks/claims.py tatqa --data DATA
    python benchmarks/claims.py wice --data DATA
    python benchmarks/claims.py judge --data DATA --out replies.jsonl
    python benchmarks/claims.py speed

DATA holds tatqa/dev.json (NExTplusplus/TAT-QA, CC BY 4.0) and wice/dev.jsonl (ryokamoi/wice,
ODC-BY). docs/checking.md has the method.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import openai
from stack import load_line

from gavel.agents.checks.claims import judge
from gavel.agents.checks.claims.document import check_document
from gavel.agents.documents.passages import read
from gavel.agents.tools.parameters import json_schema
from gavel.cluster.embedded.local_model.fetching import fetch_local_model
from gavel.cluster.embedded.local_model.server import LocalModelServer
from gavel.cluster.embedded.nats_binary import default_cache
from gavel.protocols.errors import InputError
from gavel.protocols.product import Product

NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")
JUDGED, WORDS_A_PAGE, PAGES_A_SOURCE, TARGET_SECONDS = 60, 500, 3, 10


def check(text, sources):
    readings = {name: read(name, content.encode()) for name, content in sources.items()}
    try:
        return check_document(
            "claim.md", readings | {"claim.md": read("claim.md", text.encode())}, {}
        )
    except InputError:
        return Product(answer="")


def verdict(product):
    """That of its worst sentence."""
    found = {claim.verdict for claim in product.claims} or {"unjudged"}
    return next(each for each in ("unsupported", "unjudged", "supported") if each in found)


def shares(name, verdicts):
    counts, kinds = Counter(verdicts), ("supported", "unjudged", "unsupported")
    listed = ", ".join(f"{counts[kind] / len(verdicts):.1%} {kind}" for kind in kinds)
    print(f"{name} ({len(verdicts)}): {listed}")


def changed(number, chance):
    """By 2 to 30 percent, and by at least 2 in its last digit."""
    decimals = len(number.partition(".")[2])
    value = float(number.replace(",", ""))
    step = max(value * chance.uniform(0.02, 0.3), 2 * 10**-decimals)
    return f"{value + chance.choice((-step, step) if step < value else (step,)):,.{decimals}f}"


def value_of(derivation):
    plain = re.sub(r"[$,%]|million|thousand", "", derivation).translate(str.maketrans("[]", "()"))
    return eval(plain.strip(), {"__builtins__": {}})  # the data set's own arithmetic


def tatqa(options):
    chance, found = random.Random(0), {"true": [], "wrong result": [], "invented operand": []}
    for item in json.loads((options.data / "tatqa/dev.json").read_text()):
        rows = (",".join(f'"{cell}"' for cell in row) for row in item["table"]["table"])
        prose = "\n\n".join(paragraph["text"] for paragraph in item["paragraphs"])
        sources = {"table.csv": "\n".join(rows), "text.md": prose}
        present = set(NUMBER.findall(" ".join(sources.values())))
        for question in (q for q in item["questions"] if q["answer_type"] == "arithmetic"):
            working, answer = question["derivation"].strip(), question["answer"]
            unit = {"percent": "%", "": ""}.get(question["scale"], f" {question['scale']}")
            texts = {"true": f"{working} = {answer}{unit}"}
            wrong = "-" * (answer < 0) + changed(str(abs(answer)), chance)
            texts["wrong result"] = f"{working} = {wrong}{unit}"
            if operands := [m for m in NUMBER.finditer(working) if m[0] in present]:
                operand = chance.choice(operands)
                while (new := changed(operand[0], chance)) in present:
                    operand = NUMBER.search(
                        working := working.replace(operand[0], new, 1), operand.start()
                    )
                made_up = working[: operand.start()] + new + working[operand.end() :]
                is_ratio = unit == "%" and "/" in made_up and "%" not in made_up
                result = value_of(made_up) * (100 if is_ratio and "100" not in made_up else 1)
                texts["invented operand"] = f"{made_up} = {result:.2f}{unit}"
            for kind, text in texts.items():
                product = check(f"The figure is {text}.", sources)
                found[kind].append(verdict(product))
                if options.show and (found[kind][-1] == "supported") != (kind == "true"):
                    print(kind, *((c.text, c.verdict, c.reason) for c in product.claims))
    for kind, verdicts in found.items():
        shares(kind, verdicts)


def wice_items(options):
    return [json.loads(line) for line in (options.data / "wice/dev.jsonl").read_text().splitlines()]


def wice_check(item):
    return check(item["claim"], {"page.txt": "\n".join(item["evidence"])})


def balanced(items, rejects):
    right = {True: [], False: []}
    for item, rejected in zip(items, rejects, strict=True):
        right[item["label"] == "supported"].append(rejected != (item["label"] == "supported"))
    return f"{sum(sum(each) / len(each) for each in right.values()) / 2:.1%}"


def wice(options):
    items = wice_items(options)
    products = [wice_check(item) for item in items]
    for label in ("supported", "partially_supported", "not_supported"):
        own = [p for item, p in zip(items, products, strict=True) if item["label"] == label]
        shares(label, [verdict(product) for product in own])
        for product in own if options.show and label == "supported" else ():
            for claim in (claim for claim in product.claims if claim.verdict == "unsupported"):
                print("  ", claim.text, "|", claim.reason)
    rejects = [verdict(product) == "unsupported" for product in products]
    print(f"Balanced accuracy, where only unsupported is a no: {balanced(items, rejects)}")


def local_judge(options):
    """As many supported claims as others, each in one variant. A later run goes on from `--out`."""
    distinct = list({item["claim"]: item for item in wice_items(options)}.values())
    random.Random(0).shuffle(distinct)
    sides = [[i for i in distinct if (i["label"] == "supported") == side] for side in (True, False)]
    items = [item for pair in zip(*sides, strict=False) for item in pair][:JUDGED]
    options.out.touch()
    replies = dict(map(json.loads, options.out.read_text().splitlines()))
    products = [wice_check(item) for item in items]
    prompts = [judge.prompt(product, product.doubts) for product in products]
    if todo := [prompt for prompt in prompts if prompt and prompt not in replies]:
        replies.update(ask_local_model(todo, options.out))
    judged, said, denied = [], Counter(), []
    for product, prompt in zip(products, prompts, strict=True):
        ruled = dict(judge.rulings(replies.get(prompt, ""), product.doubts))
        said.update(ruling.verdict for ruling in ruled.values())
        denied.append(any(ruling.verdict != "supported" for ruling in ruled.values()))
        judged.append(verdict(judge.settle(product, ruled, "local", {})))
    by_code = [verdict(product) == "unsupported" for product in products]
    print(f"The model's own verdicts: {dict(said)}. Taken at its word: {balanced(items, denied)}")
    for side, name in enumerate(("supported", "other")):
        shares(name, judged[side::2])
    print(f"Balanced accuracy of code alone: {balanced(items, by_code)}")
    print(f"With the judge: {balanced(items, [each == 'unsupported' for each in judged])}")
    print(f"Where only supported is a yes: {balanced(items, [v != 'supported' for v in judged])}")


def ask_local_model(prompts, out):
    schema = {"name": "rulings", "schema": json_schema(judge.Rulings)}
    with tempfile.TemporaryDirectory() as folder, out.open("a") as file:
        server = LocalModelServer(fetch_local_model(default_cache(), print), Path(folder, "log"))
        try:
            model, variables = server.start()
            api = openai.OpenAI(base_url=model.base_url, api_key=variables[model.api_key_env])
            for prompt in prompts:
                reply = api.chat.completions.create(
                    model=model.model,
                    messages=[
                        {"role": "system", "content": judge.INSTRUCTIONS},
                        {"role": "user", "content": prompt},
                    ],
                    response_format={"type": "json_schema", "json_schema": schema},
                    temperature=0,
                    max_tokens=300,
                )
                print(json.dumps([prompt, reply.choices[0].message.content]), file=file, flush=True)
                yield prompt, reply.choices[0].message.content
        finally:
            server.stop()


def write_corpus(folder, pages, documents):
    """Words follow Zipf's law. A claim is copied, reworded, calculated, or has a false figure."""
    chance = random.Random(0)
    words = [
        "".join(chance.choices("etaoinshrdlucm", k=2 + min(n, 700) // 100)) for n in range(30_000)
    ]
    ranks = [1 / rank for rank in range(1, len(words) + 1)]
    pool = chance.choices(words, ranks, k=documents * PAGES_A_SOURCE * WORDS_A_PAGE)
    facts = [(pool[at : at + 14], chance.randrange(100, 10**6)) for at in range(0, len(pool), 14)]

    def sentence(said, figure):
        return f"{' '.join(said[:9]).capitalize()} {figure} {' '.join(said[9:])}."

    def paragraphs(lines):
        return "\n\n".join(" ".join(lines[at : at + 5]) for at in range(0, len(lines), 5))

    (folder / "sources").mkdir()
    for number in range(documents):
        own = [sentence(said, f"{n:,}") for said, n in facts[number::documents]]
        (folder / f"sources/{number}.md").write_text(paragraphs(own))
    lines, wanted = [], {}
    for at, (said, n) in enumerate(chance.sample(facts, pages * WORDS_A_PAGE // 15)):
        other = chance.choice(facts)[1]
        text, expected = (
            (sentence(said, f"{n:,}"), "supported"),
            (sentence(said[::-1], f"{n:,}"), "unjudged"),
            (sentence(said, f"{n:,} + {other:,} = {n + other:,}"), "supported"),
            (sentence(said, f"{n * 2 + 1:,}"), "unsupported"),
        )[at % 4]
        lines.append(text)
        wanted[text] = expected
    (folder / "report.md").write_text(paragraphs(lines))
    return wanted


def speed(options):
    print(load_line())
    for pages, documents in ((50, 200), (500, 2000)):
        with tempfile.TemporaryDirectory() as name:
            wanted = write_corpus(Path(name), pages, documents)
            command = [
                "-m",
                "gavel",
                "check",
                "report.md",
                "--input",
                "sources",
                "--no-judge",
                "--json",
            ]
            started = time.perf_counter()
            ran = subprocess.run([sys.executable, *command], cwd=name, capture_output=True)
            seconds = time.perf_counter() - started
        claims = json.loads(ran.stdout)["claims"]
        right = sum(wanted.get(claim["text"]) == claim["verdict"] for claim in claims)
        target = f" (target {TARGET_SECONDS} s)" * (pages == 50)
        print(f"{pages} pages, {documents} documents: {seconds:.1f} s{target}.", end=" ")
        print(f"{right:,} of {len(wanted):,} claims got the expected verdict.")


if __name__ == "__main__":
    runs = {"tatqa": tatqa, "wice": wice, "judge": local_judge, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", choices=runs)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("replies.jsonl"))
    parser.add_argument("--show", action="store_true", help="print the claims that it gets wrong")
    options = parser.parse_args()
    runs[options.run](options)
