"""The environment of a project: the one in the user's folder, or the one that `setup` built."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from gavel.agents.sandbox.sandbox import PYTEST, Sandbox
from gavel.agents.sandbox.virtual_env import VirtualEnv, is_real, names_in, read_virtual_env
from gavel.agents.workspace.environments.description import VENV_NAMES
from gavel.agents.workspace.environments.installed import Installed, of_sandbox, of_virtual_env
from gavel.agents.workspace.environments.layout import Layout
from gavel.agents.workspace.environments.own_code import find_own_code, generated_in
from gavel.agents.workspace.environments.programs import machine_programs
from gavel.agents.workspace.environments.setup_tree import left_by_setup

_PYTEST_SCRIPT = b"import runpy\nrunpy.run_module('pytest', run_name='__main__')\n"


def own_python(
    sandbox: Sandbox, folder: Path | None, inputs: Collection[str]
) -> tuple[Installed, str, str]:
    """Also its name in the user's folder, and what to tell them if one there is of no use."""
    notice = ""
    for name in VENV_NAMES if folder and not sandbox.config.python else ():
        # A link that came with the repository could lead to another project's packages.
        if not folder or name in inputs or not (venv := read_virtual_env(folder / name, folder)):
            continue
        if venv.base and sandbox.runs_own_programs:
            return of_virtual_env(venv, venv.base), name, ""
        notice = (
            f"The project's {name} is not used, because its Python cannot run in the sandbox. "
            "Make it again, or give `setup` commands."
        )
    return of_sandbox(sandbox.interpreter), "", notice


def in_folder(
    sandbox: Sandbox, folder: Path | None, inputs: Collection[str], python: Installed, name: str
) -> Layout:
    """With no folder, as on a server, there is only the sandbox's Python."""
    own = find_own_code(python, inputs, [str(folder)] if folder else [])
    things = {}
    if folder and sandbox.runs_own_programs:
        if name or sandbox.config.python:
            things = own.generated | generated_in(folder, inputs, own.last)
        for path in inputs:
            if f"/{path}".endswith("/package.json") and "node_modules/" not in path:
                modules = path.removesuffix("package.json") + "node_modules"
                things |= {modules: folder / modules} if is_real(folder / modules) else {}
    things = _new(things, inputs)
    layout = Layout(python, own, things, _free(name, inputs), readable=tuple(things.values()))
    return with_tools(sandbox, layout)


def after_setup(sandbox: Sandbox, tree: Path, inputs: Collection[str], python: Installed) -> Layout:
    left = left_by_setup(tree)
    venvs = {
        name: venv
        for name in (*VENV_NAMES, *left)
        if "/" not in name
        and is_real(tree / name)
        and (venv := read_virtual_env(tree / name, tree))
    }
    # The commands may have made one of their own, and left Gavel's empty.
    name = max(venvs, key=lambda name: _fullness(venvs[name]), default="")
    if name:
        venv = venvs[name] if sandbox.runs_own_programs else venvs[name]._replace(base=None)
        python = of_virtual_env(venv, venv.base or python.base)
    own = find_own_code(python, inputs, [str(sandbox.inside(tree)), str(tree)])
    things = _new(own.generated | {p: s for p, s in left.items() if p not in venvs}, inputs)
    return with_tools(sandbox, Layout(python, own, things, _free(name, inputs), readable=(tree,)))


def _fullness(venv: VirtualEnv) -> int:
    seeds = ("pip-", "setuptools-", "wheel-")
    return sum(n.endswith("-info") and not n.startswith(seeds) for n in names_in(venv.site))


def _new(things: dict[str, Path], inputs: Collection[str]) -> dict[str, Path]:
    """Those where the inputs have nothing."""
    things = {path: source for path, source in things.items() if path not in inputs}
    below = tuple(f"{path}/" for path in things)
    for taken in [path for path in inputs if path.startswith(below)]:
        things = {path: s for path, s in things.items() if not taken.startswith(f"{path}/")}
    return things


def _free(name: str, inputs: Collection[str]) -> str:
    return name if _new({name: Path()}, inputs) else ""


def with_tools(sandbox: Sandbox, layout: Layout) -> Layout:
    python, lent = layout.installed, []
    if not python.find("pytest"):
        lent = sandbox.own_packages(PYTEST)
        python = replace(python, scripts={"pytest": _PYTEST_SCRIPT} | python.scripts)
    programs, readable = machine_programs() if sandbox.runs_own_programs else ({}, [])
    programs = {name: path for name, path in programs.items() if name not in python.scripts}
    return replace(
        layout,
        installed=replace(python, programs=programs | python.programs),
        lent=tuple(lent),
        readable=(*layout.readable, *readable),
    )
