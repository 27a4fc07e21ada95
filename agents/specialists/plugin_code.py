"""The files that plugins are made of, so that a change to any of them is noticed."""

import ast
import os
import re
import site
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from gavel.agents.specialists.stamps import Stamps, stamps_of

PARSED_FILES = 2048
_READ_VARIABLE = re.compile(rb"""(?:environ(?:\.get)?|getenv)\s*[\[(]\s*["'](\w+)["']""")
# A helper or a library may do the reading, as in `setting("STAGE")`.
_VARIABLE_NAME = re.compile(rb"""["']([A-Z][A-Z0-9_]+)["']""")


@cache
def package_folders() -> tuple[Path, ...]:
    """Where packages are installed. Installing one changes its folder's time."""
    return tuple(map(Path, (*site.getsitepackages(), site.getusersitepackages())))


def is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, (Path(sysconfig.get_path("stdlib")), *package_folders())))


class _Imports:
    """What the last import of plugins left in this process, which may serve several projects."""

    def __init__(self) -> None:
        self.plugins: tuple[str, ...] = ()
        self.stamps: Stamps = {}
        self.modules: set[str] = set()
        self.folders: list[str] = []
        self.lock = threading.RLock()
        self.importer: int | None = None
        self.opened: set[str] = set()
        self.is_listening = False

    def forget(self) -> None:
        for name in self.modules:
            sys.modules.pop(name, None)
        sys.path[:] = own_path()
        self.stamps, self.modules, self.folders, self.opened = {}, set(), [], set()

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self.importer == threading.get_ident():
            path, _, flags = arguments
            if isinstance(path, str | os.PathLike) and flags & os.O_ACCMODE == os.O_RDONLY:
                self.opened.add(os.path.abspath(path))  # noqa: PTH100 (also folds "..")


_last = _Imports()


def own_path() -> list[str]:
    """The import path without what plugins have added to it."""
    with _last.lock:
        return [folder for folder in sys.path if folder not in _last.folders]


def loaded_files() -> list[Path]:
    """All that the last import of plugins was made of."""
    return list(map(Path, _last.stamps))


@contextmanager
def importing(plugins: tuple[str, ...]) -> Iterator[set[Path]]:
    """Around the import of plugins, which then meets no module of changed or other plugins.

    Add their files to the set. It gains those that they import, or read while they are imported.
    """
    with _last.lock:
        if plugins != _last.plugins or stamps_of(_last.stamps) != _last.stamps:
            _last.forget()
        if plugins and not _last.is_listening:
            sys.addaudithook(_last.hear)
            _last.is_listening = True
        files: set[Path] = set()
        modules, path = set(sys.modules), set(sys.path)
        _last.plugins, _last.importer = plugins, threading.get_ident()
        try:
            yield files
        except BaseException:
            _last.plugins = ()
            raise
        finally:
            _last.importer = None
            _last.folders += [folder for folder in sys.path if folder not in path]
            _last.modules |= {name for name in sys.modules.keys() - modules if _source(name)}
        folders = [_project_around(file) for file in files if not is_installed(file)]
        files |= set(filter(None, map(_source, _last.modules)))
        files |= imported_by(files)
        files |= {
            file
            for file in map(Path, _last.opened)
            if any(map(file.is_relative_to, folders))
            and not (is_installed(file) or file.suffix == ".pyc" or file.is_dir())
        }
        _last.stamps = stamps_of(files)


def _project_around(plugin: Path) -> Path:
    """A plugin in a subfolder may well read the .env or the data at the top."""
    return next((p for p in plugin.parents if os.path.lexists(p / "gavel.toml")), plugin.parent)


def _source(module: str) -> Path | None:
    """The file of a module that is the user's own."""
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    if not isinstance(file, str) or module.partition(".")[0] == "gavel":
        return None
    return None if is_installed(Path(file)) else Path(file)


def imported_by(files: Iterable[Path]) -> set[Path]:
    """These files, and the user's modules that they import, in a function or by way of others."""
    found = list(files)
    folders = dict.fromkeys((*(file.parent for file in found), *map(Path, sys.path)))
    roots = [folder.absolute() for folder in folders if not is_installed(folder)]
    for file in found:
        for level, parts in _imports(_code(file)):
            for root in file.parents[level - 1 : level] if level else roots:
                for end in range(len(parts) + 1):
                    stem = root.joinpath(*parts[:end])
                    forms = (Path(f"{stem}.py"), stem / "__init__.py") if end else ()
                    found += [form for form in forms if form not in found and form.is_file()]
    return set(found)


def _code(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes() if file.suffix == ".py" else b""
    return b""


@lru_cache(PARSED_FILES)
def _imports(code: bytes) -> list[tuple[int, list[str]]]:
    """Each as the number of its leading dots, and the parts of its name."""
    imports = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None)
                names = (f"{package}.{a.name}" if package else a.name for a in node.names)
                imports += [(level, name.split(".")) for name in names]
    return [(level, parts) for level, parts in imports if level or parts[0] != "gavel"]


def variables_read(files: Iterable[Path]) -> set[str]:
    """The environment variables that this code may ask for by name."""
    return {
        name.decode()
        for code in map(_code, files)
        for name in (*_READ_VARIABLE.findall(code), *_VARIABLE_NAME.findall(code))
    }
