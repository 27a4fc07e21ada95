"""Stand-ins for the packages that only a specialist's own agents have.

Whoever lists the specialists imports every plugin, but runs none of their tools. Agents, which
do, never get a stand-in.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from inspect import isfunction
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic_core import CoreSchema, core_schema

T = TypeVar("T")


class _StandIn(type):
    """A class, so that it can also be a base class, an annotation or an exception to catch."""

    def __getattr__(cls, name: str) -> Any:
        return _attribute(name)

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        for given in (*args, *keywords.values()):
            # The real thing may read it, and what a plugin opens as it is imported is watched.
            with suppress(OSError, ValueError):
                if isinstance(given, str | os.PathLike) and Path(given).is_file():
                    Path(given).open("rb").close()
        if cls.__module__ != __name__:
            # The plugin's own subclass, whose methods may be tools.
            return object.__new__(cls)  # type: ignore[arg-type]
        is_decorator = len(args) == 1 and isfunction(args[0])
        return args[0] if is_decorator else _Anything

    def __getitem__(cls, _: object) -> Any:
        return _Anything

    def __iter__(cls) -> Iterator[Any]:
        return iter(())

    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.any_schema()


class _Anything(metaclass=_StandIn):
    def __getattr__(self, name: str) -> Any:
        return _attribute(name)


def _attribute(name: str) -> Any:
    # Libraries look for private names to learn what a value is.
    if name.startswith("_") and name != "__version__":
        raise AttributeError(name)
    return _StandIn(name, (_Anything,), {})


class _Finder:
    def __init__(self, missing: list[str]) -> None:
        self._missing = missing
        self.made: list[str] = []

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_missing = any(f"{name}.".startswith(f"{each}.") for each in self._missing)
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if is_missing else None

    def create_module(self, spec: ModuleSpec) -> None:
        self.made.append(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _attribute


def with_stand_ins(load: Callable[[], T], plugin: str, missing: list[str]) -> T:
    """Load again for each other module that is not found, and add its name to `missing`."""
    finder: Any = _Finder(missing)
    sys.meta_path.append(finder)
    try:
        while True:
            try:
                return load()
            except ModuleNotFoundError as error:
                name = error.name or "gavel."
                if (
                    name in missing
                    or name.startswith("gavel.")
                    or f"{plugin}.".startswith(f"{name}.")
                ):
                    raise
                missing.append(name)
    finally:
        sys.meta_path.remove(finder)
        for name in finder.made:
            sys.modules.pop(name, None)
