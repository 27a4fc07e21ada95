"""A `run` check: the user's command and the user's tests, over the delivered files."""

import asyncio
import re
import sys
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from gavel.agents.sandbox import Sandbox
from gavel.agents.workspace import Workspace
from gavel.protocols.product import Product

ANSWER_FILE = "gavel-answer.txt"
TAIL_CHARS = 2000

_TEST = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata|fixtures)/"
    r"|(^|/)(test_[^/]*|tests?\.\w+|[^/]*[_.](test|spec)\.\w+)$"
)
_CONFIG = re.compile(r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml")
# `python -m` looks in the current folder first, so a file by one of these names would run instead.
_RUNNER_MODULES = {
    *("sitecustomize", "usercustomize", "pytest", "_pytest", "py", "pluggy", "iniconfig"),
    *("packaging", "pygments", "pytest_asyncio", "pytest_timeout", "pytest_cov", "anyio"),
}
_SCRIPT = re.compile(r"(?:^|[;&|]\s*)(?:(?:python3?|sh|bash|node)\s+(?:-\w\s+)*)?([\w./-]+)")
_CHECKER = re.compile(r"(?i)check|verif|valid|grade|test")


async def run_check(
    command: str, product: Product, workspace: Workspace, sandbox: Sandbox
) -> str | None:
    ignored = [path for path in product.versions if _would_sway(path, command, workspace.inputs)]
    fresh = workspace.fresh()
    fresh.restore({path: v.blob for path, v in product.versions.items() if path not in ignored})
    fresh.restore({ANSWER_FILE: None})
    try:
        folder = await fresh.folder()
        answer = product.answer.encode(errors="replace")
        await asyncio.to_thread(Path.write_bytes, folder / ANSWER_FILE, answer)
        ran = await sandbox.run(command, folder)
    finally:
        await fresh.close()
    if ran.exit_code == 0:
        return None
    note = f" It ran without your changes to {', '.join(ignored[:10])}." if ignored else ""
    output = tail(ran.output) or "(none)"
    return f"The check `{command}` failed with exit code {ran.exit_code}.{note} Output:\n{output}"


def tail(output: str, chars: int = TAIL_CHARS) -> str:
    output = output.strip()
    return output if len(output) <= chars else "…" + output[-chars:]


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def _would_sway(path: str, command: str, inputs: Collection[str]) -> bool:
    """Whether a change to this file alters the check itself, and not the work that it checks."""
    name = PurePosixPath(path).name
    if _CONFIG.fullmatch(name):
        return path in inputs or name != "pyproject.toml" or _has_tests(inputs)
    if path in inputs:
        scripts = {script.removeprefix("./") for script in _SCRIPT.findall(command)}
        is_checker = path in scripts and bool(_CHECKER.search(name))
        return is_test(path) or is_checker or (name == "Makefile" and "make" in scripts)
    if name.endswith((".pth", ".pyc")) or ".dist-info/" in path or ".egg-info/" in path:
        return True
    module = _top_level_module(path, inputs)
    if module in sys.stdlib_module_names and _has_tests(inputs):
        # An exercise may well be called queue.py, and then its tests are named after it.
        is_wanted = any(PurePosixPath(p).name == f"test_{module}.py" for p in inputs)
        return not (is_wanted or is_test(path) or path in command)
    return module in _RUNNER_MODULES


def _has_tests(inputs: Collection[str]) -> bool:
    return any(map(is_test, inputs))


def _top_level_module(path: str, inputs: Collection[str]) -> str | None:
    """The name under which a new file would be imported in place of an installed module."""
    file = PurePosixPath(path)
    if file.suffix not in (".py", ".so"):
        return None
    module = file.parent if file.stem in ("__init__", "__main__") else file
    # A command starts at the top, or in a folder of the inputs that is not a package.
    place = module.parent
    is_package = f"{place}/__init__.py" in inputs
    if place.name and (is_package or not any(p.startswith(f"{place}/") for p in inputs)):
        return None
    return module.name.partition(".")[0]
