"""A task's environment with no cluster, and an index of hand-made wheels."""

import os
import zipfile
from contextlib import asynccontextmanager, closing
from functools import cache

import pytest

from gavel.agents.sandbox.find import find_sandbox
from gavel.agents.workspace.environments.environment import Environment, Task
from gavel.agents.workspace.task_files import Workspace
from gavel.protocols.award import Brief
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.errors import UnavailableError
from gavel.protocols.repository import Repository
from support.bench import Contents

BACKENDS = ("bubblewrap", "landlock")


@cache
def sandbox_of(**config):
    try:
        return find_sandbox(SandboxConfig(**config))
    except UnavailableError as error:
        pytest.skip(str(error))


class Attempt:
    def __init__(self, environment, workspace, shown, notes):
        self.environment, self.workspace = environment, workspace
        self.shown, self.notes = shown, notes

    async def run(self, command):
        return await self.environment.run(command, self.workspace)

    async def output(self, command):
        ran = await self.run(command)
        assert ran.exit_code == 0, ran.output
        return ran.output.strip()


@asynccontextmanager
async def attempt(home, files, *, folder=None, config=(), goal="g", task="a", **brief):
    """With a `folder`, the files are those of a repository there. "" is one on another machine."""
    store, shown, notes = Contents(), [], []
    repository = None if folder is None else Repository(folder=str(folder))
    brief = Brief(task=task, skill="code", goal="g", do="do", repository=repository, **brief)
    workspace = Workspace(store, goal, home / "work", store.add(files), repository)
    sandbox = sandbox_of(**dict(config))
    task = Task(goal, brief, workspace, home / "cache", tuple, shown.append, notes.append)
    try:
        with closing(Environment(lambda: sandbox, task)) as environment:
            yield Attempt(environment, workspace, shown, notes)
    finally:
        await workspace.close()


def wheel(folder, name, version="1", *, needs=(), code=""):
    """Its module has `VERSION`, and its command of the same name prints that."""
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    required = "".join(f"Requires-Dist: {need}\n" for need in needs)
    files = {
        f"{name}.py": f"VERSION = {version!r}\ndef main(): print(VERSION)\n{code}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{required}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)


def only_index(monkeypatch, folder):
    """Makes a folder of wheels all that this machine's pip knows."""
    folder.mkdir(exist_ok=True)
    for name in [name for name in os.environ if name.startswith(("PIP_", "GAVEL_WORKBENCH"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder
