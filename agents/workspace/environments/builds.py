"""What is built in the sandbox: the user's `setup`, wheels, and matplotlib's list of fonts."""

import asyncio
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gavel.agents.sandbox.sandbox import Extras, Place, Ran, Sandbox
from gavel.agents.workspace.environments import setup_tree
from gavel.agents.workspace.environments.cache import BuildError, Cache, key_of
from gavel.agents.workspace.environments.installed import Installed
from gavel.agents.workspace.environments.layout import Layout
from gavel.agents.workspace.environments.network import Network, machine_network
from gavel.agents.workspace.environments.programs import machine_programs
from gavel.agents.workspace.task_files import Workspace

_SHOWN_LINES, _SHOWN_CHARS = 20, 1500


@dataclass
class Builder:
    sandbox: Sandbox
    cache: Cache
    show: Callable[[str], None]

    async def setup(
        self, commands: Sequence[str], base: Workspace, python: Installed, user: str
    ) -> Path:
        """The tree with all that the commands added to the inputs, and without those."""
        files = await asyncio.to_thread(setup_tree.dependency_files, commands, base.inputs)
        key = key_of("setup", user, commands, self._identity(python), self.sandbox.name, files)

        async def build(tree: Path) -> None:
            copy = base.fresh()
            try:
                await asyncio.to_thread(shutil.copytree, await copy.folder(), tree, symlinks=True)
                private = base.repository.private if base.repository else ()
                await asyncio.to_thread(setup_tree.make_ready, tree, base.inputs, private)
                await self._set_up(commands, tree, python, copy.readable)
            finally:
                await copy.close()
            await asyncio.to_thread(setup_tree.finish, tree, base.inputs, files)

        waiting = partial(self.show, "waiting for setup")
        tree = await self.cache.get(key, build, waiting)
        if other := await asyncio.to_thread(setup_tree.other_sources, tree, base.inputs):
            return await self.cache.get(key_of("setup", key, other), build, waiting)
        return tree

    async def _set_up(
        self, commands: Sequence[str], tree: Path, python: Installed, objects: Sequence[Path]
    ) -> None:
        network = self._network(with_credentials=False)
        programs, needed = machine_programs() if self.sandbox.runs_own_programs else ({}, [])

        def prepare(folder: Place, own: Place) -> str:
            (own.real / "programs").mkdir()
            for name, program in programs.items():
                (own.real / "programs" / name).symlink_to(program)
            path = shlex.quote(f"{folder.inside}/.venv/bin:{own.inside}/programs")
            return network.script + (
                f'export PATH={path}:$PATH VIRTUAL_ENV="$PWD/.venv" PYTHONPATH= CI=1\n'
                f"export UV_PYTHON={python.version.removeprefix('python')} UV_VENV_CLEAR=1\n"
                "export UV_PYTHON_DOWNLOADS=never UV_LINK_MODE=copy UV_COMPILE_BYTECODE=1\n"
                "export UV_NO_SYSTEM_CONFIG=1\n"
                "export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_NO_INPUT=1\n"
            )

        readable = (*python.readable, *network.readable, *needed, *objects)
        extras = Extras(readable, prepare, is_build=True, has_network=True)
        self.show("setup: making a virtual environment")
        ran = await self.sandbox.run(self._fresh_venv(python), tree, extras)
        _check(ran, "Setup could not make a virtual environment")
        for number, command in enumerate(commands, 1):
            self.show(f"setup {number} of {len(commands)}: {command[:80]}")
            shell = f'exec "$(command -v bash || echo sh)" -ec {shlex.quote(command)}'
            advice = (
                "No task has run on it. Mend the command, or resume if the network was at fault."
            )
            if network.lost_credentials:
                advice += " Setup is not given the passwords of this machine's index or proxy."
            what = f"The setup command `{command[:200]}` failed"
            _check(await self.sandbox.run(shell, tree, extras), what, advice)

    def _fresh_venv(self, python: Installed) -> str:
        """virtualenv is quicker than venv, and has a pip for a Python that Debian has split."""
        own, base = (
            shlex.quote(str(p)) for p in (self.sandbox.interpreter.executable, python.base)
        )
        return (
            f"rm -rf .venv; {own} -I -m virtualenv -q --no-periodic-update -p {base} .venv "
            f">/dev/null 2>&1 || {base} -I -m venv --clear .venv"
        )

    def wheels_key(self, requirements: Sequence[str], below: Installed, user: str) -> str:
        there = sorted(path.name for path in below.distributions().values())
        return key_of("wheels", user, sorted(requirements), self._identity(below), there)

    async def wheels(self, requirements: Sequence[str], below: Installed, user: str) -> Path:
        """A virtual environment with what `below` lacks for these.

        pip sees only the metadata of what is there, and takes only wheels. So it runs no code but
        its own, and may have the index's password.
        """
        listed = ", ".join(requirements)

        async def build(tree: Path) -> None:
            self.show(f"installing {listed}"[:120])
            network = self._network(with_credentials=True)
            pip = await asyncio.to_thread(self.sandbox.own_packages, ["pip"])

            def prepare(folder: Place, own: Place) -> str:
                (own.real / "there").mkdir()
                for path in (*pip, *below.distributions().values()):
                    (own.real / "there" / path.name).symlink_to(path)
                there = shlex.quote(str(own.inside / "there"))
                return f"export PIP_RETRIES=2 PYTHONPATH={there}\n{network.script}"

            tree.mkdir()
            command = (
                f"{shlex.quote(str(below.base))} -I -m venv --without-pip .venv && "
                ".venv/bin/python -m pip install --quiet --no-input --no-cache-dir "
                "--disable-pip-version-check --no-warn-conflicts --only-binary :all: -- "
            ) + shlex.join(requirements)
            readable = (*below.readable, *network.readable, *pip)
            extras = Extras(readable, prepare, is_build=True, has_network=True)
            ran = await self.sandbox.run(command, tree, extras)
            _check(ran, f"Installing {listed} failed", "It needs the index, and a wheel of each.")

        key = await asyncio.to_thread(self.wheels_key, requirements, below, user)
        tree = await self.cache.get(key, build, lambda: self.show(f"waiting for {listed}"[:120]))
        return tree / ".venv"

    def fonts_key(self, matplotlib: Path) -> str:
        changed = [p.lstat().st_mtime_ns for p in (matplotlib, *Path("/usr/share/fonts").glob("*"))]
        return key_of("fonts", self.sandbox.name, str(matplotlib), changed)

    async def fonts(self, matplotlib: Path, installed: Installed) -> Path:
        """Without it, matplotlib would read every font of the machine in every command."""

        async def build(tree: Path) -> None:
            tree.mkdir()
            command = "MPLCONFIGDIR=$PWD python -c 'import matplotlib.font_manager'"
            await self.sandbox.run(command, tree, Layout(installed).extras._replace(is_build=True))

        return await self.cache.get(self.fonts_key(matplotlib), build, lambda: None)

    def _network(self, *, with_credentials: bool) -> Network:
        network = machine_network(with_credentials=with_credentials)
        if self.sandbox.runs_own_programs:
            return network
        return network._replace(readable=[p for p in network.readable if p.parts[1:2] != ("etc",)])

    def _identity(self, python: Installed) -> object:
        sandbox = self.sandbox
        image = "" if sandbox.runs_own_programs else sandbox.config.image
        return image, str(python.base), python.version


def _check(ran: Ran, what: str, advice: str = "") -> None:
    if ran.exit_code:
        end = "\n".join(ran.output.strip().splitlines()[-_SHOWN_LINES:])[-_SHOWN_CHARS:]
        said = f" Its output ends:\n{end}\n" if end else " "
        raise BuildError(f"{what} with exit code {ran.exit_code}.{said}{advice}".strip())
