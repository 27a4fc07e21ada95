"""Makes the task's copy of a project win over the one that is installed."""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from gavel.agents.sandbox.virtual_env import is_real, names_in, read_small
from gavel.agents.workspace.environments.installed import Installed

# What installing a project writes into its packages.
GENERATED = re.compile(r"(_\w*)?version(__)?\.py|\w+\.(cpython-[\w-]+|abi3|pypy[\w-]+)\.so")
_CODE_FOLDERS = ("src", ".", "lib", "python")


@dataclass
class OwnCode:
    """Folders are relative to the task's."""

    origins: Sequence[str] = ()
    """Where the project lay when it was installed."""
    first: dict[str, list[str]] = field(default_factory=dict)
    """By folder, the modules of which there is also an installed copy."""
    last: list[str] = field(default_factory=list)
    """The folders to import from."""
    hooks: dict[str, bytes] = field(default_factory=dict)
    """The modules by which editable installs find the project."""
    generated: dict[str, Path] = field(default_factory=dict)
    """The files without which the code cannot be imported."""

    def moved(self, hook: bytes, folder: Path) -> bytes:
        origins = b"|".join(re.escape(os.fsencode(origin)) for origin in self.origins)
        return re.sub(rb"(?<=['\"])(%b)(?=['\"/])" % origins, lambda _: bytes(folder), hook)


def find_own_code(installed: Installed, inputs: Collection[str], origins: Sequence[str]) -> OwnCode:
    """For a project. It reads only what the command may read too."""
    own = OwnCode(origins)
    for site in installed.sites if origins else ():
        for name in names_in(site):
            if name.endswith(".pth"):
                _read_pth(own, site, name)
    projects = dict.fromkeys(_installed_from(installed, origins), _CODE_FOLDERS)
    for project, folders in ({".": ("src", ".")} | projects).items():
        own.last += [os.path.normpath(f"{project}/{folder}") for folder in folders]
    sources = [path for path in inputs if path.endswith(".py")]
    packages = [p.removesuffix("/__init__.py") for p in sources if p.endswith("/__init__.py")]
    roots, own.last = [root for root in dict.fromkeys(own.last) if root not in packages], []
    taken: set[str] = set()
    for root in roots:
        prefix = "" if root == "." else f"{root}/"
        below = [path.removeprefix(prefix) for path in sources if path.startswith(prefix)]
        own.last += [root] if below or root.startswith((".venv/", "venv/")) else []
        for name in sorted({path.partition("/")[0].removesuffix(".py") for path in below} - taken):
            if name.isidentifier() and (copy := installed.find(name)):
                taken.add(name)
                own.first.setdefault(root, []).append(name)
                inside = (p for p in packages if f"{p}/".startswith(f"{prefix}{name}/"))
                for package in inside:
                    own.generated |= _generated(copy.parent / package[len(prefix) :], package)
    return own


def generated_in(folder: Path, inputs: Collection[str], roots: Sequence[str]) -> dict[str, Path]:
    """What an editable install has left in the user's folder, and git ignores."""
    found: dict[str, Path] = {}
    for path in inputs:
        if path.endswith("/__init__.py"):
            package = path.rpartition("/")[0]
            found |= _generated(folder / package, package)
    for root in roots:
        for name in names_in(folder / root):
            if name.endswith(".egg-info") and is_real(metadata := folder / root / name):
                found[os.path.normpath(f"{root}/{name}")] = metadata
    return found


def _generated(folder: Path, package: str) -> dict[str, Path]:
    paths = (folder / name for name in names_in(folder) if GENERATED.fullmatch(name))
    return {f"{package}/{path.name}": path for path in paths if is_real(path) and path.is_file()}


def _read_pth(own: OwnCode, site: Path, name: str) -> None:
    for line in os.fsdecode(read_small(site / name)).splitlines():
        if imported := re.match(r"import\s+(\w+)", line):
            hook = read_small(site / f"{imported[1]}.py")
            if own.moved(hook, Path()) != hook:
                own.hooks[f"{imported[1]}.py"] = hook
        elif not (path := Path(os.path.normpath(site / line.rstrip()))).is_relative_to(site):
            own.last += _within(path, own.origins)


def _installed_from(installed: Installed, origins: Sequence[str]) -> Iterator[str]:
    """The project's folders that were installed, as in a repository of several packages."""
    for metadata in installed.distributions().values() if origins else ():
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            url = json.loads(read_small(metadata / "direct_url.json"))["url"]
            yield from _within(Path(os.path.normpath(unquote(urlsplit(url).path))), origins)


def _within(path: Path, origins: Sequence[str]) -> list[str]:
    return [str(path.relative_to(origin)) for origin in origins if path.is_relative_to(origin)][:1]
