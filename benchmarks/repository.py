"""Measures what ten tasks on many files wait, cost and leave on disk.

The whole product runs, against a loopback endpoint that answers at once. Each task runs a command,
writes a file, runs more commands and searches twice. The home is measured as it goes.
"""

import argparse
import asyncio
import random
import re
import subprocess
import time
from collections import defaultdict
from statistics import median

from stack import Endpoint, configured, load_line, plan, processor_seconds

import gavel
from support.endpoint import calls
from support.repositories import commit, git, repository

TASKS, BUDGET = 10, {"tokens": 10**9}
PLUGIN = '''
from gavel import ToolContext, tool

@tool(effect="idempotent")
def change(context: ToolContext, path: str, line: str) -> str:
    """Add a line to a file."""
    with (context.folder / path).open("a") as file:
        file.write(f"# {line}\\n")
    return "Changed."
'''


def sources(count):
    """About 5 kB each, and as compressible as code is."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop_", k=7)) for _ in range(3000)]

    def text():
        lines = (f"{a} = {b}({c})\n" for a, b, c in (chance.sample(words, 3) for _ in range(60)))
        return "".join(chance.choices(list(lines), k=chance.randrange(20, 340)))

    return {".gitignore": "*.o\n"} | {f"p{n // 30}/m{n}.py": text() for n in range(count - 1)}


def steps(number, kind, ignored):
    """Each is a name for the figures, a tool and its arguments."""
    path = f"p0/m{number}.py"

    def command(text):
        if kind == "plugin":
            return "change", {"path": path, "line": text}
        return "run_command", {"command": text}

    build = f"seq {ignored} | sed 's/$/.o/' | (cd p1; xargs touch)" * (ignored and not number)
    return [
        ("first command", *command(f"echo '# changed' >>{path}")),
        *([("build", *command(build))] if build else []),
        ("write_file", "write_file", {"path": f"new{number}.py", "content": "x = 1\n"}),
        *(("later command", *command(f"echo '# {n}' >>{path}")) for n in range(4)),
        *([("git diff", *command("git diff --stat"))] if kind == "repo" else []),
        *(("search_files", "search_files", {"pattern": f"absent{n}"}) for n in range(2)),
    ]


class Script:
    def __init__(self, kind, ignored):
        self.kind, self.ignored = kind, ignored
        self.seconds, self._asked, self.last = defaultdict(list), {}, 0

    async def __call__(self, request):
        number, done = int(re.search(r"Your task: t(\d+)", request.text)[1]), request.tool_results
        script, now = steps(number, self.kind, self.ignored), time.monotonic()
        if done:
            assert "Exit code" not in done[-1] and "Error" not in done[-1], done[-1]
            self.seconds[script[len(done) - 1][0]].append(now - self._asked[number])
        self._asked[number] = self.last = now
        return calls(script[len(done)][1:]) if len(done) < len(script) else "Done."


def megabytes(folder):
    """As `du` counts them. It may miss what is renamed meanwhile."""
    said = subprocess.run(["du", "-sk", folder], capture_output=True).stdout
    return int(said.split()[0]) / 1024


async def sample(home, sizes):
    while True:
        began = time.monotonic()
        sizes.append(await asyncio.to_thread(megabytes, home))
        await asyncio.sleep(max(0.5, 10 * (time.monotonic() - began)))


async def measure(count, kind, backend, tasks, ignored):
    tools = ["change" if kind == "plugin" else "run_command", "write_file", "search_files"]
    worker, sandbox = {"skills": ["work"], "tools": tools}, {"backend": backend}
    with (
        Endpoint(script := Script(kind, ignored)) as endpoint,
        configured(endpoint, {"m": {}}, worker, sandbox=sandbox) as where,
    ):
        config, home = where["config"], where["home"]
        config.with_name("changing.py").write_text(PLUGIN)
        config.write_text(f'plugins = ["changing.py"]\n{config.read_text()}')
        git(repo := repository(config.with_name("project"), None), "config", "gc.auto", "0")
        commit(repo, sources(count))
        git(repo, "gc", "-q")
        if kind == "input":
            (repo / ".git").rename(config.with_name("history"))
        given, sizes = {"inputs": [repo]} if kind == "input" else {"repo": repo}, []
        async with gavel.connect(**where) as client:
            size = megabytes(repo)
            began = time.monotonic()
            goal = await client.submit(
                "Run it.", tasks=plan("wide", tasks), strategy="solo", budget=BUDGET, **given
            )
            submitted, sampling = time.monotonic(), asyncio.create_task(sample(home, sizes))
            used = -processor_seconds()["agents"]
            result = await goal.result()
            ended, used = time.monotonic(), used + processor_seconds()["agents"]
            assert result.status == "done", result.reason
            while list(home.glob("work/*/goal-*")):
                await asyncio.sleep(0.1)
            cleared = time.monotonic()
            sampling.cancel()
            left = megabytes(home)
    print(f"{count:,} files ({size:.0f} MB), {kind}, {backend}, {tasks} tasks; {load_line()}")
    print(f"  submitting      {submitted - began:6.2f} s")
    for name, seconds in script.seconds.items():
        print(f"  {name:15} {median(seconds):6.2f} s, at most {max(seconds):.2f}")
    print(f"  the end         {ended - script.last:6.2f} s")
    print(f"  clearing up     {cleared - ended:6.2f} s")
    print(f"  agent's CPU     {used:6.2f} s")
    print(f"  home            {max(sizes) / size:6.2f} times at its peak, {left / size:.2f} after")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[3000, 10_000, 30_000])
    parser.add_argument("--kind", choices=["repo", "input", "plugin"], default="repo")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--tasks", type=int, default=TASKS)
    parser.add_argument("--ignored", type=int, default=0, help="files that one task's build leaves")
    asked = parser.parse_args()
    for files in asked.files:
        asyncio.run(measure(files, asked.kind, asked.backend, asked.tasks, asked.ignored))
