"""Environments as real installers make them, from this machine's package indexes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.environments import BACKENDS, attempt
from support.repositories import write

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

UV = shutil.which("uv", path=str(Path(sys.executable).parent)) or shutil.which("uv")
SYSTEMS = {
    "setuptools": ("setuptools", "setuptools.build_meta"),
    "flit": ("flit_core", "flit_core.buildapi"),
    "hatch": ("hatchling", "hatchling.build"),
    "pdm": ("pdm-backend", "pdm.backend"),
    "poetry": ("poetry-core", "poetry.core.masonry.api"),
    "uv": ("uv_build", "uv_build"),
}


def project(system, package, more=""):
    needs, backend = SYSTEMS[system]
    return {
        "pyproject.toml": (
            f'[build-system]\nrequires = ["{needs}"]\nbuild-backend = "{backend}"\n'
            '[project]\nname = "shop"\nversion = "1"\ndescription = "A shop"\n'
            'requires-python = ">=3.11"\ndependencies = ["six"]\nscripts = {shop = "shop:main"}\n'
            f"{more}"
        ),
        f"{package}/__init__.py": "import six\ndef main(): print('old')\n",
        "tests/test_it.py": "import shop\ndef test_it(): assert shop.NEW\n",
        ".gitignore": ".venv/\n",
    }


async def sees_its_edit(task, package):
    edited = b"import six\nNEW = 1\ndef main(): print('new')\n"
    await task.workspace.write(f"{package}/__init__.py", edited)
    await task.workspace.collect()
    said = await task.output(
        "pytest -q -p no:cacheprovider | tail -1 | cut -c1-8; .venv/bin/shop; uv run shop;"
        "cd /usr/lib; shop; env -i $(command -v python) -IBc 'import shop; shop.main()'"
    )
    assert said.split("\n") == ["1 passed", *["new"] * 4]
    assert await task.workspace.collect() == {}


@pytest.mark.parametrize(
    ("system", "package", "how", "more"),
    [
        *((system, "src/shop", "-e.", "") for system in SYSTEMS),
        *((system, "shop", "-e.", "") for system in ("setuptools", "flit", "hatch")),
        ("setuptools", "code", "-e.", '[tool.setuptools]\npackage-dir = {shop = "code"}'),
        ("hatch", "src/shop", "-e.", "[tool.hatch.build]\ndev-mode-exact = true"),
        ("setuptools", "src/shop", ".", ""),
        ("flit", "shop", ".", ""),
    ],
)
async def test_the_tasks_code_wins_over_the_install(tmp_path, system, package, how, more):
    files, folder = project(system, package, more), tmp_path / "my shop"
    write(folder, files)
    for words in (
        ("venv", "-p", sys.executable),
        ("pip", "install", "-p", ".venv", how, "editables"),
    ):
        subprocess.run([UV, "-q", *words], cwd=folder, check=True)
    for backend in BACKENDS:
        async with attempt(tmp_path, files, folder=folder, config={"backend": backend}) as task:
            await sees_its_edit(task, package)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "setup",
    [
        ["pip install -e ."],
        ["pip install ."],
        ["uv sync"],
        ["uv venv && uv pip install -e ."],
        ["python -m venv .venv && source .venv/bin/activate && pip install -e . && shop"],
    ],
)
async def test_setup_as_people_write_it(tmp_path, backend, setup):
    files, config = project("setuptools", "src/shop"), {"backend": backend}
    async with attempt(tmp_path, files, folder="", setup=setup, config=config) as task:
        await sees_its_edit(task, "src/shop")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("is_own", [True, False])
async def test_npm_workspaces_lead_to_the_tasks_code(tmp_path, backend, is_own):
    root = {"workspaces": ["packages/*"], "scripts": {"test": "semver 1.2.3 && price"}}
    files = {
        "package.json": json.dumps(root | {"dependencies": {"semver": "7"}}),
        "packages/price/package.json": json.dumps(
            {
                "name": "@shop/price",
                "version": "1.0.0",
                "bin": "cli.js",
                "dependencies": {"semver": "6"},
            }
        ),
        "packages/price/cli.js": "#!/usr/bin/env node\nconsole.log(require('@shop/price'))",
        "packages/price/index.js": "module.exports = 'old'",
    }
    write(folder := tmp_path / "shop", files)
    subprocess.run(["npm", "install", "--silent"], cwd=folder, check=True)
    files["package-lock.json"] = (folder / "package-lock.json").read_text()
    how = {"folder": folder} if is_own else {"folder": "", "setup": ["npm ci"]}
    async with attempt(tmp_path, files, config={"backend": backend}, **how) as task:
        edited = b"module.exports = 'new ' + require('semver/package.json').version[0]"
        await task.workspace.write("packages/price/index.js", edited)
        await task.workspace.collect()
        said = await task.output("chmod +x packages/price/cli.js; npm test --silent")
        assert said.split("\n") == ["1.2.3", "new 6"]
        assert set(await task.workspace.collect()) <= {"packages/price/cli.js"}


@pytest.mark.parametrize("backend", BACKENDS)
async def test_the_workbench_draws_a_chart(tmp_path, tmp_path_factory, backend, monkeypatch):
    monkeypatch.delenv("GAVEL_WORKBENCH", raising=False)
    script = (
        "import duckdb, seaborn, scipy.stats\n"
        "frame = duckdb.sql(\"select * from 'a.csv'\").df()\n"
        "frame.to_parquet('a.parquet'); frame.to_excel('a.xlsx'); frame.to_markdown()\n"
        "frame.plot().figure.savefig('a.png'); print(frame.n.sum())"
    )
    files, home = {"a.csv": "n\n1\n2\n", "a.py": script}, tmp_path_factory.getbasetemp()
    async with attempt(home, files, config={"backend": backend}) as task:
        assert await task.output("python a.py") == "3"
        assert set(await task.workspace.collect()) == {"a.parquet", "a.xlsx", "a.png"}
        assert "fontlist" in await task.output("ls ~/.cache/matplotlib")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("install", ["pip install -e .", "pip install ."])
async def test_an_extension_that_setup_compiled_is_there_for_the_task(tmp_path, backend, install):
    files = project("setuptools", "src/shop") | {
        "setup.py": "from setuptools import *\n"
        "setup(ext_modules=[Extension('shop.fast', ['src/shop/fast.c'])])",
        "src/shop/fast.c": "#include <Python.h>\n"
        'static PyModuleDef m = {PyModuleDef_HEAD_INIT, "fast"};\n'
        "PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&m); }",
    }
    config = {"backend": backend}
    async with attempt(tmp_path, files, folder="", setup=[install], config=config) as task:
        await sees_its_edit(task, "src/shop")
        assert await task.output("python -c 'import shop.fast; shop.main()'") == "new"


@pytest.mark.parametrize("backend", BACKENDS)
async def test_vitest_and_jest_run_on_the_projects_own_packages(tmp_path, backend):
    files = {
        "package.json": json.dumps({"devDependencies": {"vitest": "3", "jest": "29"}}),
        "vitest.config.mjs": "import {defineConfig} from 'vitest/config'\n"
        "export default defineConfig({test: {globals: true}})",
        "a.test.js": "test('a', () => expect(1 + 1).toBe(2))",
    }
    write(folder := tmp_path / "shop", files)
    subprocess.run(["npm", "install", "--silent"], cwd=folder, check=True)
    async with attempt(tmp_path, files, folder=folder, config={"backend": backend}) as task:
        for command in ("npx vitest run", "jest"):
            assert "1 passed" in await task.output(command)
        assert await task.workspace.collect() == {}
