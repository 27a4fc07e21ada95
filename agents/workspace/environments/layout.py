"""An environment as one command gets it.

Its Python is a virtual environment of a few small files, made for that command, which leads to
the folders of packages and to the task's own code. So any Python that it starts finds the same.
"""

import os
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from gavel.agents.sandbox.sandbox import Extras, Place
from gavel.agents.workspace.environments import placing, startup
from gavel.agents.workspace.environments.installed import Installed
from gavel.agents.workspace.environments.own_code import OwnCode


@dataclass(frozen=True)
class Layout:
    installed: Installed
    own: OwnCode = field(default_factory=OwnCode)
    things: dict[str, Path] = field(default_factory=dict)
    """What is put into the task's folder, by its path there."""
    venv_name: str = ""
    """Where in that folder the project expects its virtual environment."""
    lent: tuple[Path, ...] = ()
    """Packages of Gavel's own that it would otherwise lack."""
    fonts: Path | None = None
    """The list of fonts that matplotlib has made."""
    readable: tuple[Path, ...] = ()

    @property
    def placed(self) -> list[str]:
        return [*self.things, *filter(None, [self.venv_name])]

    @property
    def extras(self) -> Extras:
        more = (*self.lent, *self.readable, *filter(None, [self.fonts]))
        return Extras((*self.installed.readable, *more), self._prepare)

    def _prepare(self, folder: Place, own: Place) -> str:
        venv = Place(own.real / "venv", own.inside / "venv")
        self._write_commands(venv)
        self._write_site(venv, folder.inside)
        placing.place(folder.real, folder.inside, self.things, self.own.origins)
        if self.venv_name:
            placing.point(folder.real / self.venv_name, venv.inside)
        path = [venv.inside / "bin"]
        path += [folder.inside / "node_modules/.bin"] * ("node_modules" in self.things)
        lines = [
            f"export PATH={shlex.quote(':'.join(map(str, path)))}:$PATH",
            f"export VIRTUAL_ENV={shlex.quote(str(venv.inside))} PYTHONPATH=",
            # `uv run` and `npx` are to use what is there.
            'export UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" UV_NO_SYNC=1 UV_OFFLINE=1',
            "export npm_config_offline=true npm_config_update_notifier=false",
        ]
        if self.fonts:
            fonts = shlex.quote(str(self.fonts))
            lines += [f'mkdir "$HOME/.cache"; cp -R {fonts} "$HOME/.cache/matplotlib"']
        return "\n".join(lines)

    def _write_commands(self, venv: Place) -> None:
        installed, commands = self.installed, venv.real / "bin"
        commands.mkdir(parents=True)
        (venv.real / "pyvenv.cfg").write_bytes(
            b"home = %b\ninclude-system-site-packages = %b\n"
            % (bytes(installed.base.parent), b"true" if installed.has_system_sites else b"false")
        )
        for name, path in {path.name: path for path in installed.data}.items():
            (venv.real / name).symlink_to(path)
        pythons = dict.fromkeys(("python", "python3", installed.version), installed.base)
        for name, program in (installed.programs | pythons).items():
            (commands / name).symlink_to(program)
        python = bytes(venv.inside / "bin/python")
        first = b"#!%b\n" % (b"/usr/bin/env python" if b" " in python else python)
        # A project may well activate it first.
        for name, script in (installed.scripts | {"activate": b""}).items():
            if not os.path.lexists(commands / name):
                (commands / name).write_bytes(first + script)
                (commands / name).chmod(0o755)

    def _write_site(self, venv: Place, folder: Path) -> None:
        own, site = self.own, venv.real / "lib" / self.installed.version / "site-packages"
        site.mkdir(parents=True)
        (venv.real / "lent").mkdir()
        for package in self.lent:
            (venv.real / "lent" / package.name).symlink_to(package)
        for name, hook in own.hooks.items():
            (site / name).write_bytes(own.moved(hook, folder))
        # Or Python would run one of the task's before any check.
        if not self.installed.find("sitecustomize"):
            (site / "sitecustomize.py").touch()
        (site / "usercustomize.py").touch()
        shutil.copyfile(startup.__file__, site / "_gavel_startup.py")
        arguments = (
            [*map(str, self.installed.sites), str(venv.inside / "lent")],
            list(own.origins),
            {str(folder / root): names for root, names in own.first.items()},
            [str(folder / root) for root in own.last],
        )
        (site / "gavel.pth").write_text(f"import _gavel_startup as s; s.start{arguments!a}\n")
