"""The environment in the user's own folder. test_real_installers.py has those of real tools."""

import shutil
import sys
import venv

import pytest

from gavel.agents.sandbox.virtual_env import read_virtual_env
from gavel.agents.workspace.environments import project
from support.environments import BACKENDS, attempt, sandbox_of
from support.repositories import Link, Runs, write

SITE = f".venv/lib/python3.{sys.version_info.minor}/site-packages"
FILES = {
    "src/shop/__init__.py": "from shop._version import VERSION\nWHOSE = 'task'",
    "src/json.py": "raise SystemExit('hides the standard library')",
    "src/sitecustomize.py": "raise SystemExit('runs unasked')",
    "code/__init__.py": "WHOSE = 'task'",
    "copied.py": "WHOSE = 'task'",
    "gone.py": "",
}
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, *_):
        if name == "mapped":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder)
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my shop"
    venv.create(folder / ".venv", symlinks=True)
    write(folder, {path: text.replace("task", "user") for path, text in FILES.items()})
    script = "import dependency, json, shop, mapped, copied\n"
    script += "print(shop.VERSION, shop.WHOSE, mapped.WHOSE, copied.WHOSE)"
    write(
        folder,
        {
            ".env": "hunter2",
            "src/shop/_version.py": "VERSION = 7",
            "src/shop/local_settings.py": "hunter2",
            ".venv/bin/activate": "export KEY=hunter2",
            ".venv/bin/shop": Runs(f"#!{folder}/.venv/bin/python\n{script}"),
            f"{SITE}/dependency.py": "",
            f"{SITE}/copied.py": "WHOSE = 'installed'",
            f"{SITE}/gone.py": "",
            f"{SITE}/shop.pth": f"{folder}/src\nimport finder",
            f"{SITE}/finder.py": FINDER.format(f"{folder}/code/__init__.py"),
            f"{SITE}/runs.pth": f"import os; os.system('touch {tmp_path}/ran 2>&-')",
        },
    )
    return folder


@pytest.mark.parametrize("backend", BACKENDS)
async def test_the_venv_is_lent_and_the_tasks_code_wins(tmp_path, folder, backend):
    async with attempt(tmp_path, FILES, folder=folder, config={"backend": backend}) as task:
        ran = await task.run(
            f". .venv/bin/activate; shop; rm gone.py; python -Ic 'import gone'; cd '{folder}';"
            "cat .env .venv/bin/activate src/shop/*.py copied.py;"
            f"echo changed >'{folder}/{SITE}/dependency.py'"
        )
        assert await task.workspace.collect() == {"gone.py": None}
    assert ran.output.startswith("7 task task task\n")
    assert "No module named 'gone'" in ran.output
    assert "hunter2" not in ran.output
    assert "'user'" not in ran.output
    assert (folder / SITE / "dependency.py").read_text() == ""
    assert not (tmp_path / "ran").exists()


async def test_code_in_lib_wins_over_its_installed_copy(tmp_path, folder):
    origin = f'{{"url": "{folder.as_uri()}"}}'
    write(folder, {f"{SITE}/copied-1.dist-info/direct_url.json": origin})
    async with attempt(tmp_path, {"lib/copied.py": "print('task')"}, folder=folder) as task:
        assert await task.output("python -c 'import copied'") == "task"


async def test_with_no_environment_a_src_layout_is_tested_and_not_gavels_copy(tmp_path):
    files = {"src/yaml/__init__.py": "MINE = 1", "test_it.py": "def test(): from yaml import MINE"}
    async with attempt(tmp_path, files, folder="") as task:
        assert "1 passed" in await task.output("pytest --disable-plugin-autoload")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
async def test_a_workspaces_link_leads_to_the_tasks_copy(tmp_path):
    files = {"package.json": "{}", "a/package.json": "{}", "a/index.js": "exports.whose = 'task'"}
    command = (
        "#!/usr/bin/env node\nconsole.log(require(process.cwd() + '/node_modules/@x/a').whose)"
    )
    installed = {
        "a/index.js": "exports.whose = 'user'",
        "node_modules/@x/a": Link("../../a"),
        "node_modules/tool/cli.js": Runs(command),
        "node_modules/.bin/tool": Link("../tool/cli.js"),
    }
    write(folder := tmp_path / "shop", files | installed)
    async with attempt(tmp_path, files, folder=folder, config={"backend": "landlock"}) as task:
        assert await task.output("mkdir node_modules/.cache && tool") == "task"
        assert await task.workspace.collect() == {}


@pytest.mark.parametrize(
    "trap",
    [
        {".venv": Link("../private")},
        {".venv/lib": Link("../../private/lib")},
        {SITE: Link("../../../../private")},
        {".venv/bin": Link("../../private/bin")},
        {".venv/bin/key": Link("../../../private/bin/key"), ".venv/share": Link("../../private")},
        {".venv/pyvenv.cfg": "home = {private}/bin"},
        {
            ".venv/pyvenv.cfg": "home = {folder}/bin",
            "bin/python": Runs(""),
            f"lib/python3.{sys.version_info.minor}/os.py": "",
            "include/.env": "",
        },
        {"node_modules": Link("../private")},
        {"src/shop/_version.py": Link("../../.env"), "src/a.egg-info": Link("../../private")},
    ],
    ids=lambda trap: next(iter(trap)),
)
def test_a_made_up_environment_opens_no_other_folder(tmp_path, folder, trap):
    private = tmp_path / "private"
    shutil.copytree(folder / ".venv", private, symlinks=True)
    write(private, {"bin/key": Runs("hunter2")})
    for path, content in trap.items():
        shutil.rmtree(folder / path, ignore_errors=True)
        write(folder, {path: type(content)(content.format(private=private, folder=folder))})
    inputs, sandbox = [*FILES, "package.json", *trap.keys() & {".venv"}], sandbox_of()

    python, name, _ = project.own_python(sandbox, folder, inputs)
    layout = project.in_folder(sandbox, folder, inputs, python, name)

    lent = {path.resolve() for path in layout.extras.readable if path.is_relative_to(tmp_path)}
    assert lent <= {folder / SITE, folder / "src/shop/_version.py", folder / ".venv/include"}
    assert "key" not in layout.installed.scripts


async def test_a_venv_whose_python_has_gone_is_named(tmp_path, folder):
    write(folder, {".venv/pyvenv.cfg": "home = /nowhere/bin"})
    assert read_virtual_env(folder / ".venv").base is None
    async with attempt(tmp_path, FILES, folder=folder) as task:
        await task.environment.prepare()
    assert [note[:31] for note in task.notes] == ["The project's .venv is not used"]
