"""A server whose model does what its task spells out, and a user who works with files."""

import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

import gavel
from support.api import TOKENS, api
from support.endpoint import calls

CLERK = {"skills": ["clerk"], "instructions": "Work.", "tools": ["read_file", "write_file"]}
_IDLE = {name: {"replicas": 0} for name in ("planner", "researcher", "coder", "critic")}


def job(writes=(), reads=(), says=None, *, passes=True):
    """A goal's fields. Unless it `says` something, the answer is what the task read."""
    do = json.dumps({"writes": dict(writes), "reads": list(reads), "says": says})
    checks = [] if passes else [{"file": "missing.txt"}]
    task = {"id": "a", "skill": "clerk", "do": do}
    return {"strategy": "solo", "attempts": 1, "tasks": [task], "checks": checks}


def clerk(request):
    asked = json.loads(re.search(r"Your task: (.*)", request.text)[1])
    wanted = [("read_file", {"path": path}) for path in asked["reads"]]
    wanted += [("write_file", {"path": p, "content": c}) for p, c in asked["writes"].items()]
    if wanted and not request.tool_results:
        return calls(*wanted)
    return asked["says"] or " | ".join(request.tool_results[: len(asked["reads"])]) or "Done."


class User:
    def __init__(self, web, client):
        self.web, self.client = web, client

    async def run(self, *args, inputs=(), parent=None, **kwargs):
        fields = job(*args, **kwargs)
        goal = await self.client.submit("Work.", inputs=list(inputs), from_goal=parent, **fields)
        await goal.result()
        return goal


@asynccontextmanager
async def working_in(folder, link, endpoint, monkeypatch, **config):
    """Yields a `User` whose current folder is `folder`/desk, with a cache of their own."""
    endpoint.handler = clerk
    (folder / "desk").mkdir()
    monkeypatch.chdir(folder / "desk")
    async with api(link, folder, endpoint, specialists={"clerk": CLERK, **_IDLE}, **config) as web:
        monkeypatch.setenv("GAVEL_CACHE", str(folder / "cache"))
        async with gavel.connect(web.url, token=TOKENS["ann"]) as client:
            yield User(web, client)


def put(files, mode=None):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        if mode:
            Path(name).chmod(mode)


def tree(folder):
    """Every regular file's text, by its path in the folder."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and not path.is_symlink())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def modes(folder):
    return {name: Path(folder, name).stat().st_mode & 0o7777 for name in tree(folder)}
